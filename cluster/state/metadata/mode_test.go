package metadata_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestAPartitionHasTheModeThatItsTopicGaveIt(t *testing.T) {
	r := withPartition(t, 1)
	id := metadata.TopicID{2}
	r.apply(&metadata.CreateTopic{ID: id, Name: "d", Diskless: true, Replicas: []nodes{{1}}}) // The replica is ignored.
	r.apply(&metadata.AddPartitions{Topic: id, From: 1, Replicas: []nodes{nil}})

	require.Equal(t, metadata.Classic, r.p().Mode())
	require.Empty(t, maps.Collect(r.Topics.Get(only.Topic).InMode(metadata.Diskless)))
	require.Len(t, maps.Collect(r.Topics.Get(id).InMode(metadata.Diskless)), 2)
	require.Empty(t, maps.Collect(r.Topics.Get(id).Classic()))
}

func TestAClassicPartitionStaysClassicWhateverBecomesOfItsReplicas(t *testing.T) {
	var r *rig
	steps := map[string]func(){
		"a move to no broker": func() { require.Error(t, r.move()) },
		"a move called off":   func() { require.NoError(t, r.move(2)); require.NoError(t, r.cancel()) },
		"a fenced broker":     func() { r.fence(1) },
		"a wiped disk":        func() { r.restart(1, withNewDisk) },
		"a recovery":          func() { r.Image = r.Recovered(1, 1) },
	}
	for name, step := range steps {
		r = withPartition(t, 1)
		step()
		require.Equal(t, metadata.Classic, r.p().Mode(), name)
	}
}
