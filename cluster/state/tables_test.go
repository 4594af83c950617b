package state

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// tabled is the only partition of the topic that withTable makes.
var tabled = metadata.PartitionID{Topic: metadata.TopicID{1}}

// withTable returns a state whose topic has a table, and three records in an object of 10 bytes each.
func withTable(t *testing.T, format metadata.Format) *State {
	s := New()
	if format > metadata.Format1 {
		require.NoError(t, applyNext(s, &metadata.RaiseFormat{To: format}))
	}
	creation := &metadata.CreateTopic{ID: tabled.Topic, Name: "t", Diskless: true, Replicas: make([]metadata.NodeSet, 1), Table: "default.t"}
	require.NoError(t, applyNext(s, creation))
	for range 3 {
		require.NoError(t, commitOne(s))
	}
	reportCursor(t, s, 0)
	return s
}

func commitOne(s *State) error { return outcomeOfCommit(s).Err }

func outcomeOfCommit(s *State) sequencer.Outcome {
	commit := &sequencer.Commit{
		Object:  sequencer.Object{Sequence: s.applied, Bytes: 10},
		Batches: []sequencer.Batch{{Partition: tabled, Length: 10, Records: 1, Producer: sequencer.Producer{ID: -1}}},
	}
	return s.Apply(s.applied+1, Encode(commit)).(Outcome).Value.([]sequencer.Outcome)[0]
}

func reportCursor(t *testing.T, s *State, cursor batch.Offset) {
	progress := metadata.TableProgress{Table: "default.t", Cursors: []batch.Offset{cursor}}
	require.NoError(t, applyNext(s, &metadata.ReportTable{Topic: tabled.Topic, Progress: progress}))
}

func restoredFrom(t *testing.T, s *State) *State {
	restored := New()
	require.NoError(t, restored.Restore(bytes.NewReader(snapshotOf(t, s))))
	return restored
}

func TestDeletedRecordsStayForTheTableAloneThroughSnapshots(t *testing.T) {
	s := withTable(t, metadata.Format2)
	// The start and size for consumers, the start for the table, and the objects that are dead.
	seen := func() []int64 {
		visible, _ := s.Index(tabled)
		stored, _ := s.StoredIndex(tabled)
		return []int64{int64(visible.Start), visible.Bytes, int64(stored.Start), int64(s.Summary().DeadObjects)}
	}
	require.NoError(t, applyNext(s, &sequencer.Trim{Partition: tabled, Start: 2}))
	require.Equal(t, []int64{2, 10, 0, 0}, seen())
	s = restoredFrom(t, s)
	require.Equal(t, []int64{2, 10, 0, 0}, seen())
	reportCursor(t, s, 1)
	require.Equal(t, []int64{2, 10, 1, 1}, seen())

	require.NoError(t, applyNext(s, &metadata.DeleteTopic{Topic: tabled.Topic}))
	s = restoredFrom(t, s)
	_, visible := s.Index(tabled)
	stored, kept := s.StoredIndex(tabled)
	require.Equal(t, []any{false, true, batch.Offset(1)}, []any{visible, kept, stored.Start})
	require.ErrorIs(t, applyNext(s, &sequencer.Trim{Partition: tabled, Start: 3}), kerr.UnknownTopicOrPartition)
	require.ErrorIs(t, commitOne(s), kerr.UnknownTopicOrPartition)

	for _, timeMs := range []int64{1000, 1099} {
		require.NoError(t, applyNext(s, &metadata.CheckDeletedTopic{Topic: tabled.Topic, TimeMs: timeMs, HoldMs: 100}))
		require.Equal(t, 1, s.Image().Deleted.Len())
	}
	require.NoError(t, applyNext(s, &metadata.CheckDeletedTopic{Topic: tabled.Topic, TimeMs: 1100, HoldMs: 100}))
	require.Zero(t, s.Image().Deleted.Len())
	require.Equal(t, s.Summary().Objects, s.Summary().DeadObjects)
	require.Equal(t, []batch.Offset{3}, s.Image().Progress.Get(tabled.Topic).Final)
}

func TestInFormat1DeletedRecordsGoAtOnce(t *testing.T) {
	s := withTable(t, metadata.Format1)
	require.NoError(t, applyNext(s, &sequencer.Trim{Partition: tabled, Start: 2}))
	require.Equal(t, 2, s.Summary().DeadObjects)
	require.NoError(t, applyNext(s, &metadata.DeleteTopic{Topic: tabled.Topic}))
	require.Equal(t, 3, s.Summary().DeadObjects)
	require.Zero(t, s.Image().Deleted.Len())
	require.Equal(t, []batch.Offset{3}, s.Image().Progress.Get(tabled.Topic).Final)
}

func TestAProducerIsToldTheStartThatConsumersSee(t *testing.T) {
	s := withTable(t, metadata.Format2)
	require.NoError(t, applyNext(s, &sequencer.Trim{Partition: tabled, Start: 2}))
	require.Equal(t, batch.Offset(2), outcomeOfCommit(s).Start)
}
