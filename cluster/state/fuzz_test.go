package state

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// history is a cluster with a topic of each mode, and a batch.
func history() [][]byte {
	diskless := metadata.PartitionID{Topic: metadata.TopicID{2}}
	return [][]byte{
		Encode(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true}}),
		Encode(&metadata.CreateTopic{ID: metadata.TopicID{1}, Name: "c", Replicas: []metadata.NodeSet{{1}}}),
		Encode(&metadata.CreateTopic{ID: diskless.Topic, Name: "d", Diskless: true, Replicas: make([]metadata.NodeSet, 1)}),
		Encode(&sequencer.Commit{Object: sequencer.Object{Bytes: 9}, Batches: []sequencer.Batch{{Partition: diskless, Length: 1, Records: 1}}}),
	}
}

func stateWithHistory() *State {
	s := New()
	for i, payload := range history() {
		s.Apply(uint64(i+1), payload)
	}
	return s
}

func snapshotOf(t testing.TB, s *State) []byte {
	var snapshot bytes.Buffer
	require.NoError(t, s.Snapshot()(&snapshot))
	return snapshot.Bytes()
}

func FuzzAnyRecordLeavesAStateThatCanBeRestored(f *testing.F) {
	require.Equal(f, 2, stateWithHistory().Image().Topics.Len())
	for _, payload := range history() {
		f.Add(payload)
	}
	for _, kind := range kinds {
		if kind != nil {
			f.Add(Encode(sample(f, kind, "x").Interface()))
			f.Add(bytes.ReplaceAll(Encode(sample(f, kind, "x").Interface()), idOfSamples(f), []byte{2, 15: 0}))
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		s, restored := stateWithHistory(), New()
		if s.Apply(10, payload); len(s.Halted()) > 0 {
			return
		}
		snapshot := snapshotOf(t, s)
		require.NoError(t, restored.Restore(bytes.NewReader(snapshot)))
		require.Equal(t, snapshot, snapshotOf(t, restored))
	})
}

func FuzzASnapshotThatIsRestoredCanBeTakenAgain(f *testing.F) {
	f.Add(snapshotOf(f, New()))
	f.Add(snapshotOf(f, stateWithHistory()))
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		if s := New(); s.Restore(bytes.NewReader(snapshot)) == nil {
			require.NoError(t, New().Restore(bytes.NewReader(snapshotOf(t, s))))
		}
	})
}

// idOfSamples returns what sample puts in a field that is named Topic.
func idOfSamples(t testing.TB) []byte {
	id := sample(t, reflect.TypeFor[metadata.TopicID](), "Topic").Interface().(metadata.TopicID)
	return id[:]
}
