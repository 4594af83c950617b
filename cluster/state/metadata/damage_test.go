package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func (r *rig) damage(id metadata.NodeID, step metadata.DamageStep) error {
	return r.update(id, metadata.ReplicaUpdate{Damage: step})
}

func TestADamagedReplicaIsNoCandidateUntilItIsRepaired(t *testing.T) {
	r := withPartition(t, 1, 2)
	require.NoError(t, r.damage(1, metadata.DamageFound))
	r.requireLeader(2)
	require.False(t, r.p().HasCandidates())

	r.restart(1, cleanly)
	require.ErrorIs(t, r.update(2, metadata.ReplicaUpdate{ISR: r.isrChange(1, 2)}), kerr.IneligibleReplica)
	r.fence(2)
	r.requireLeader(metadata.NoNode)
	require.Error(t, r.damage(1, metadata.DamageStartOver))

	r.unfence(2)
	require.NoError(t, r.damage(1, metadata.DamageStartOver))
	require.Equal(t, nodes{1}, r.p().Emptied)
	require.NoError(t, r.damage(1, metadata.DamageRepaired))
	r.setISR(1, 2)
}

func TestTheLastReplicaInSyncLeadsThoughDamagedUntilASoundOneJoins(t *testing.T) {
	r := withPartition(t, 1, 2, 3)
	for _, id := range r.p().Replicas {
		require.NoError(t, r.damage(id, metadata.DamageFound))
	}
	r.requireLeader(3)
	for _, id := range r.p().Replicas {
		require.Error(t, r.damage(id, metadata.DamageStartOver))
	}
	r.restart(3)
	r.requireLeader(3)

	require.NoError(t, r.damage(2, metadata.DamageRepaired))
	r.setISR(2, 3)
	r.requireLeader(2)
	require.Equal(t, nodes{2}, r.p().ISR)
	require.False(t, r.p().HasCandidates())
}
