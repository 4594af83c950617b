package replica_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

var start = time.Unix(1000, 0)

func anyRun(metadata.NodeID, metadata.NodeEpoch) bool { return true }

// lead makes broker 1 the leader of an empty partition on brokers 1 to 3.
func lead(minISR int, isr ...metadata.NodeID) *replica.Leader {
	p := &metadata.Partition{Replicas: metadata.NodeSet{1, 2, 3}, Leader: 1, ISR: isr}
	return replica.NewLeader(start, p, replica.Limits{MinISR: minISR, MaxLag: time.Second}, 0, 0)
}

func TestNothingIsCommittedBelowMinISR(t *testing.T) {
	l := lead(2, 1)
	l.Appended(start, 5, replica.NoCeiling)
	assert.Zero(t, l.HighWatermark())
	assert.Equal(t, 3, lead(5, 1, 2, 3).MinISR(), "capped at the replica count")
}

func TestNothingIsCommittedThatAwaitsTheLeadersFsync(t *testing.T) {
	l := lead(1, 1, 2)
	l.Appended(start, 5, 3)
	l.Fetched(start, 2, 1, 0, 5)
	assert.EqualValues(t, 3, l.HighWatermark())
}

func TestAFollowerThatKeepsUpWithABusyLeaderStaysInSync(t *testing.T) {
	l, now := lead(1, 1, 2), start
	for end := range batch.Offset(50) { // It is always one fetch behind.
		now = now.Add(300 * time.Millisecond)
		l.Appended(now, end+1, replica.NoCeiling)
		l.Fetched(now, 2, 1, 0, end)
		require.Nil(t, l.Propose(now, anyRun))
	}
	change := l.Propose(l.NextCheck(), anyRun)
	require.NotNil(t, change)
	assert.Equal(t, metadata.NodeSet{1}, change.ISR)
}

func TestAnIdlePartitionDropsNoFollower(t *testing.T) {
	l, later := lead(1, 1, 2), start.Add(time.Hour)
	l.Fetched(start, 2, 1, 0, 0)
	assert.Zero(t, l.NextCheck())
	l.Appended(later, 1, replica.NoCeiling)
	assert.Nil(t, l.Propose(later, anyRun))
}
