package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestAFencedLeaderIsReplacedFromTheISRAtAHigherEpoch(t *testing.T) {
	r := withPartition(t, 1, 2, 3)
	r.setISR(1, 3)
	before := r.p()
	r.fence(1)
	r.requireLeader(3)
	assert.Greater(t, r.p().LeaderEpoch, before.LeaderEpoch)
	assert.Equal(t, nodes{1}, r.p().Eligible, "until the new leader releases it")
}

func TestAReplicaDroppedWhileNothingCouldBeCommittedMayLead(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.fence(2, 1)
	r.requireLeader(metadata.NoNode)
	r.restart(2, cleanly)
	r.requireLeader(2)
}

func TestAReleasedReplicaLeadsOnlyByAnUncleanElection(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.setISR(1)
	r.fence(1)
	r.requireLeader(metadata.NoNode)
	assert.Empty(t, r.Stranded(func(*metadata.Topic) bool { return false }))
	assert.Equal(t, []metadata.PartitionID{only}, r.Stranded(func(*metadata.Topic) bool { return true }))

	require.NoError(t, r.elect(true))
	r.requireLeader(2)
	assert.EqualValues(t, 1, r.UncleanElections)
	assert.False(t, r.p().HasCandidates())
	assert.ErrorIs(t, r.elect(true), kerr.ElectionNotNeeded)
}

func TestACrashedReplicaWaitsForOneThatMayBeWhole(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.fence(2, 1)
	r.restart(1)
	r.requireLeader(metadata.NoNode)
	r.unfence(2)
	r.requireLeader(2)
}

func TestAfterAllHaveCrashedTheHighestEpochThenTheLongestLogLeads(t *testing.T) {
	r := withPartition(t, 1, 2, 3)
	r.fence(1, 2, 3)
	for _, id := range r.p().Replicas {
		r.restart(id)
	}
	assert.Empty(t, r.Stranded(func(*metadata.Topic) bool { return true }), "a clean election is on its way")
	r.report(1, 0, 900)
	r.report(3, 1, 20)
	r.requireLeader(metadata.NoNode)
	r.report(2, 1, 10)
	r.requireLeader(3)
	assert.Zero(t, r.UncleanElections)
}

func TestAWipedReplicaNeverLeads(t *testing.T) {
	r := withPartition(t, 1)
	r.restart(1, withNewDisk, withoutReplica)
	r.requireLeader(metadata.NoNode)
	r.restart(1, cleanly)
	r.requireLeader(metadata.NoNode)
}

func TestAReplicaThatWasNeverCreatedMayLead(t *testing.T) {
	r := withPartition(t, 1)
	r.restart(1, cleanly, withoutReplica)
	r.requireLeader(1)
}

func TestAFailedReplicaLeadsAgainIfMendedButNotIfDeleted(t *testing.T) {
	fail := func() *rig {
		r := withPartition(t, 1, 2)
		r.setISR(1)
		require.NoError(t, r.update(1, metadata.ReplicaUpdate{Failed: true}))
		r.requireLeader(metadata.NoNode)
		return r
	}
	mended, deleted := fail(), fail()
	mended.restart(1)
	mended.requireLeader(1)
	deleted.restart(1, withoutReplica) // Leading, it would make broker 2 truncate all that is left.
	deleted.requireLeader(metadata.NoNode)
}

func TestAnISRChangeFromAnOutdatedViewIsRejected(t *testing.T) {
	r := withPartition(t, 1, 2, 3)
	stale := r.isrChange(1, 2)
	r.setISR(1)
	assert.ErrorIs(t, r.update(1, metadata.ReplicaUpdate{ISR: stale}), metadata.ErrConflict)
	assert.ErrorIs(t, r.update(2, metadata.ReplicaUpdate{ISR: r.isrChange(1, 2)}), metadata.ErrConflict, "not the leader")

	joining := r.isrChange(1, 2)
	r.restart(2)
	assert.ErrorIs(t, r.update(1, metadata.ReplicaUpdate{ISR: joining}), kerr.IneligibleReplica)
	assert.Equal(t, nodes{1}, r.p().ISR)
}

func TestThePreferredReplicaLeadsAgainOnceInSync(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.restart(1)
	assert.Empty(t, r.Imbalanced())
	assert.ErrorIs(t, r.elect(false), kerr.PreferredLeaderNotAvailable)
	r.setISR(1, 2)
	assert.Equal(t, []metadata.PartitionID{only}, r.Imbalanced())
	require.NoError(t, r.elect(false))
	r.requireLeader(1)
}

func TestAnUncleanElectionPassesOverReplicasThatBeganEmpty(t *testing.T) {
	stranded := func(format metadata.Format) *rig {
		r := withPartition(t, 1, 2, 3)
		r.RaisedFormat = format
		r.setISR(1)
		r.restart(1, withNewDisk, withoutReplica)
		r.restart(1, cleanly)
		return r
	}
	for name, c := range map[string]struct {
		format metadata.Format
		then   func(*rig)
		leader metadata.NodeID
	}{
		"one that kept its files": {metadata.Format2, func(*rig) {}, 2},
		"the only one alive":      {metadata.Format2, func(r *rig) { r.fence(2, 3) }, 1},
		"not one being added":     {metadata.Format2, func(r *rig) { require.NoError(t, r.move(4, 2)) }, 2},
		"format 1 keeps its rule": {metadata.Format1, func(*rig) {}, 1},
		"the first to be emptied": {metadata.Format2, func(r *rig) {
			for _, id := range (nodes{3, 2, 1}) {
				r.restart(id, withoutReplica)
			}
		}, 3},
	} {
		r := stranded(c.format)
		c.then(r)
		require.NoError(t, r.elect(true), name)
		assert.Equal(t, c.leader, r.p().Leader, name)
	}

	r := stranded(metadata.Format2)
	require.NoError(t, r.elect(true))
	r.setISR(1, 2)
	assert.Empty(t, r.p().Emptied, "it has caught up")
}

func TestOnlyTheLeadersLogEndLowersCopiedTo(t *testing.T) {
	r := withPartition(t, 1, 2)
	r.RaisedFormat = metadata.Format2
	require.NoError(t, r.update(1, metadata.ReplicaUpdate{CopiedTo: 40}))
	require.Error(t, r.update(2, metadata.ReplicaUpdate{Report: &metadata.ReportLog{End: 3}}))
	r.report(1, 0, 7)
	assert.EqualValues(t, 7, r.p().CopiedTo)
}
