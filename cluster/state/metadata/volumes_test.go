package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestAReportOutlivesItsBrokersRunAndKeepsItsReplicas(t *testing.T) {
	r := newRig(t, "", "")
	epoch := r.Nodes[1].Epoch
	r.apply(&metadata.ReportVolumes{Node: 1, Epoch: epoch, Volumes: []metadata.Volume{{Path: "/a", RoomBytes: 5, Replicas: []metadata.PartitionID{only}}}})
	r.apply(&metadata.ReportVolumes{Node: 1, Epoch: epoch, Volumes: []metadata.Volume{{Path: "/a"}}, SameReplicas: true})
	_, _, err := r.Apply(99, &metadata.ReportVolumes{Node: 1, Epoch: epoch, Volumes: []metadata.Volume{{Path: "/b"}}, SameReplicas: true})
	require.ErrorIs(t, err, metadata.ErrConflict)

	r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true, Process: 7}})
	_, _, err = r.Apply(99, &metadata.ReportVolumes{Node: 1, Epoch: epoch})
	require.ErrorIs(t, err, kerr.StaleBrokerEpoch)
	require.Equal(t, []metadata.Volume{{Path: "/a", Replicas: []metadata.PartitionID{only}}}, r.Volumes[1])
	r.apply(&metadata.UnregisterNode{Node: 1})
	require.Empty(t, r.Volumes)
}

func TestFullBrokersGetReplicasOnlyWhenTheOthersAreTooFew(t *testing.T) {
	r := newRig(t, "", "", "", "")
	r.apply(&metadata.ReportVolumes{Node: 2, Epoch: r.Nodes[2].Epoch, Volumes: []metadata.Volume{{Path: "/a"}}})
	r.apply(&metadata.ReportVolumes{Node: 3, Epoch: r.Nodes[3].Epoch, Volumes: []metadata.Volume{{Path: "/a"}, {Path: "/b", RoomBytes: 1}}})
	r.setFenced(true, 1)
	for factor, want := range map[int]nodes{2: {3, 4}, 3: {2, 3, 4}} {
		placed, err := r.Place(6, factor, 0)
		require.NoError(t, err)
		for _, replicas := range placed {
			require.ElementsMatch(t, want, replicas)
		}
	}
}
