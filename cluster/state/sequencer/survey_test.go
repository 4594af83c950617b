package sequencer_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

func TestLaterChangesLeaveASurveyAndASnapshotAlone(t *testing.T) {
	topic := &metadata.Topic{Name: "t", Diskless: true, Partitions: []*metadata.Partition{{}}}
	image, id := metadata.NewImage(metadata.Globals{}, nil, []*metadata.Topic{topic}), topic.PartitionID(0)
	s, index := sequencer.New(), uint64(0)
	apply := func(change sequencer.Change) {
		index++
		_, _, err := s.Apply(index, image, change)
		require.NoError(t, err)
	}
	write := func(producerID int64) {
		batch := sequencer.Batch{Partition: id, Length: 1, Records: 1, Producer: sequencer.Producer{ID: producerID}}
		apply(&sequencer.Commit{Object: sequencer.Object{Sequence: index, Bytes: 1}, Batches: []sequencer.Batch{batch}})
	}

	write(1)
	frozen := s.Freeze()
	survey := s.Survey(image) // It must not make the sequencer forget that the snapshot shares the producers.
	ledger := maps.Collect(survey.Ledger.All())
	write(2)
	apply(&sequencer.Trim{Partition: id, Start: 1})

	require.EqualValues(t, 0, survey.Indexes.Get(id).Start)
	require.EqualValues(t, 1, survey.Indexes.Get(id).End)
	require.Equal(t, ledger, maps.Collect(survey.Ledger.All()))
	require.Zero(t, survey.Dead.Len())
	stored := slices.Collect(frozen.Partitions())[0]
	require.EqualValues(t, 1, stored.End)
	require.False(t, stored.Producers.Knows(2))

	now := s.Survey(image)
	require.EqualValues(t, 2, now.Indexes.Get(id).End)
	require.Equal(t, slices.Collect(survey.Ledger.Keys()), slices.Collect(now.Dead.Keys()))
	require.True(t, s.Producers(id).Knows(2))
}
