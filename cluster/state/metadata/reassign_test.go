package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestAReassignmentEndsWhenTheNewReplicasAreInSync(t *testing.T) {
	r := withPartition(t, 1, 2)
	require.NoError(t, r.move(3, 2))
	assert.Equal(t, nodes{3}, r.p().Adding())
	assert.Equal(t, nodes{1}, r.p().Removing())
	assert.Equal(t, 2, r.p().ReplicationFactor())

	r.setISR(1, 2, 3)
	r.requireLeader(3)
	assert.Equal(t, nodes{3, 2}, r.p().Replicas)
	assert.False(t, r.p().Reassigning() || r.p().HasCandidates())
}

func TestAReassignmentKeepsAnInSyncCopyWhileATargetIsBehind(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.fence(2)
	require.NoError(t, r.move(2, 3))
	r.setISR(1, 3)
	assert.ElementsMatch(t, nodes{1, 3}, r.p().ISR)
	r.unfence(2)
	r.setISR(1, 2, 3)
	assert.Equal(t, nodes{2, 3}, r.p().Replicas)
}

func TestDeadReplicasCanBeReplacedOneAtATime(t *testing.T) {
	r := withPartition(t, 1, 2, 3)
	r.fence(2, 3)
	require.NoError(t, r.move(1, 2, 4))
	r.setISR(1, 4)
	assert.Equal(t, nodes{1, 2, 4}, r.p().Replicas)
}

func TestAnElectionCanEndAReassignment(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.setISR(1)
	r.fence(1)
	require.NoError(t, r.move(1))
	r.unfence(1)
	assert.Equal(t, nodes{1}, r.p().Replicas)
}

// Otherwise a replica that is added again, and hears late that it was removed, joins the ISR with
// a log that it is about to delete.
func TestRemovingAReplicaStartsANewLeaderEpoch(t *testing.T) {
	r := withPartition(t, 1, 2)
	before := r.p().LeaderEpoch
	require.NoError(t, r.move(1))
	r.requireLeader(1)
	assert.Greater(t, r.p().LeaderEpoch, before)
}

func TestCancellingRestoresTheReplicasFromBeforeTheFirstMove(t *testing.T) {
	r := withPartition(t, 1, 2)
	assert.ErrorIs(t, r.cancel(), kerr.NoReassignmentInProgress)
	require.NoError(t, r.move(3, 2))
	require.NoError(t, r.move(4, 3))
	require.NoError(t, r.cancel())
	assert.Equal(t, nodes{1, 2}, r.p().Replicas)
}

func TestCancellingIsRefusedIfItCouldLoseRecords(t *testing.T) {
	halfway := func() *rig {
		r := withPartition(t, 1)
		require.NoError(t, r.move(2, 3))
		r.setISR(1, 2)
		return r
	}
	r := halfway()
	r.fence(1)
	r.setISR(2)
	assert.ErrorIs(t, r.cancel(), kerr.InvalidReplicaAssignment, "only a new replica is in sync")

	r = halfway()
	r.restart(1)
	r.restart(2)
	assert.ErrorIs(t, r.cancel(), kerr.InvalidReplicaAssignment, "either may be the one that kept its tail")
}

func TestAMoveToImpossibleReplicasIsRefused(t *testing.T) {
	r := withPartition(t, 1, 2)
	for _, target := range []nodes{nil, {1, 1}, {1, 9}} {
		assert.ErrorIs(t, r.move(target...), kerr.InvalidReplicaAssignment)
	}
	err := r.try(&metadata.Reassign{Moves: []metadata.Move{{Partition: only, Target: nodes{1}}}, KeepCount: true})
	assert.ErrorIs(t, err, kerr.InvalidReplicationFactor)
	assert.Zero(t, r.p().Version)
}

func TestGrowingTopicsGainReplicasAndSpreadTheirLeaders(t *testing.T) {
	r := newRig(t, "", "", "", "")
	r.apply(&metadata.CreateTopic{ID: only.Topic, Name: "t", GrowTo: 3, Replicas: []nodes{{1}, {1}, {1}}})
	moves, preferred := r.Growth(), nodes{}
	require.Len(t, moves, 3)
	for _, move := range moves {
		assert.Len(t, move.Target, 3)
		assert.Contains(t, move.Target, metadata.NodeID(1))
		preferred = preferred.With(move.Target[0])
	}
	assert.Len(t, preferred, 3)
	r.apply(&metadata.Reassign{Moves: moves})
	assert.Empty(t, r.Growth())
}
