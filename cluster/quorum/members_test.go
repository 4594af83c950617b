package quorum

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
)

func TestAClusterFormsOnlyOnceEveryVoterIsUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.launch(1, 2)
	err := c.nodes[1].WaitReady(within(t, 3*testElectionTimeout))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, addressOf(3))
	c.start(3)
	c.awaitReady(1, 2)
	assert.Equal(t, c.nodes[1].ClusterID(), c.nodes[3].ClusterID())
}

func TestAWipedVoterLosesNothingWhileAnotherIsCutOff(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3)
	stale := c.others(c.leader())[0]
	c.cut(stale)
	holder, wiped := c.others(stale)[0], c.others(stale)[1]
	records := numbered("committed", 10)
	c.commit(holder, records...)

	c.cut(holder)
	c.wipe(wiped)
	c.heal(stale)
	for range 2 { // Its restraint outlasts a restart.
		c.launch(wiped)
		require.ErrorIs(t, c.nodes[stale].Barrier(within(t, 4*testElectionTimeout)), context.DeadlineExceeded)
		c.kill(wiped)
	}
	c.launch(wiped)
	c.heal(holder)
	c.awaitReady(wiped)
	assert.Equal(t, records, c.agreed())

	c.kill(holder) // Having caught up, it votes again.
	c.commit(wiped, "after")
	assert.Equal(t, append(records, "after"), c.agreed())
}

func TestEveryVoterCanBeWipedInTurn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3)
	id := c.nodes[1].ClusterID()
	for i, record := range numbered("r", 3) {
		voter := NodeID(i + 1)
		c.commit(voter, record)
		c.wipe(voter)
		c.start(voter)
		assert.Equal(t, id, c.nodes[voter].ClusterID())
	}
	assert.Equal(t, numbered("r", 3), c.agreed())
}

func TestObserversJoinCatchUpAndAreForgotten(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3)
	c.commit(1, "early")
	follower := c.others(c.leader())[0]
	c.adjust = func(config *Config) { config.Voters, config.Bootstrap = nil, []string{addressOf(follower)} }
	c.start(broker, broker+1)
	c.wipe(broker)
	c.start(broker)
	assert.Equal(t, []string{"early"}, c.nodes[broker].list())
	voters, observers := c.members(broker)
	assert.Equal(t, []NodeID{1, 2, 3}, voters)
	assert.Equal(t, []NodeID{broker, broker + 1}, observers)

	require.ErrorIs(t, c.nodes[broker].Forget(within(t, patience), 2), kerr.InvalidRequest)
	c.stop(broker + 1)
	require.NoError(t, c.nodes[broker].Forget(within(t, patience), broker+1))
	_, observers = c.members(1)
	assert.Equal(t, []NodeID{broker}, observers)

	require.NoError(t, c.nodes[1].Forget(within(t, patience), broker))
	c.commit(broker, "still here")
}

func TestBootstrapAddressesNameTheFirstVoters(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.adjust = func(config *Config) { config.Bootstrap = []string{addressOf(2), addressOf(3), addressOf(4)} }
	c.start(1, 2, 3, 4, broker)
	voters, observers := c.members(broker)
	assert.Equal(t, []NodeID{2, 3, 4}, voters)
	assert.Equal(t, []NodeID{1, broker}, observers)
}

func TestVotersAreAddedAndRemovedFromAnyNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.adjust = func(config *Config) {
		steady(config)
		config.Bootstrap = []string{addressOf(1)}
	}
	c.start(1, 2, 3, broker)
	c.commit(1, "before")
	admin, ctx := c.nodes[broker], within(t, patience)

	assert.ErrorIs(t, admin.AddVoter(ctx, 1, addressOf(1)), kerr.DuplicateVoter)
	assert.ErrorIs(t, admin.AddVoter(ctx, 9, addressOf(9)), kerr.RequestTimedOut)
	assert.ErrorIs(t, admin.AddVoter(ctx, 2, addressOf(3)), kerr.InvalidRequest)
	assert.ErrorIs(t, admin.AddVoter(ctx, 2, "no port"), kerr.InvalidRequest)
	assert.ErrorIs(t, admin.AddVoter(ctx, broker, addressOf(broker)), kerr.InvalidRequest)
	assert.ErrorIs(t, admin.RemoveVoter(ctx, 2), kerr.VoterNotFound)
	assert.ErrorIs(t, admin.RemoveVoter(ctx, 1), kerr.InvalidRequest)

	require.NoError(t, admin.AddVoter(ctx, 2, addressOf(2)))
	require.NoError(t, admin.AddVoter(ctx, 3, addressOf(3)))
	require.NoError(t, admin.RemoveVoter(ctx, 1), "the leader itself")
	voters, observers := c.members(broker)
	assert.Equal(t, []NodeID{2, 3}, voters)
	assert.Equal(t, []NodeID{1, broker}, observers)

	c.agreed()
	c.kill(1)
	c.kill(broker)
	c.start(broker) // Its bootstrap address is dead, but its log knows the voters.
	c.commit(broker, "after")
	assert.Equal(t, []string{"before", "after"}, c.agreed())
}

func TestANodeOfAnotherClusterIsRefusedAndHarmsNobody(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3)
	c.wipe(3)
	c.adjust = func(config *Config) { config.ClusterID = "AnotherClusterAAAAAAAA" }
	c.launch(3, broker)
	for _, id := range []NodeID{3, broker} {
		err := c.nodes[id].WaitReady(within(t, patience))
		require.ErrorIs(t, err, peer.ErrOtherCluster)
		assert.ErrorContains(t, err, "AnotherClusterAAAAAAAA")
		assert.ErrorContains(t, err, c.nodes[1].ClusterID())
		assert.Zero(t, c.nodes[id].store.end())
	}
	c.commit(1, "unharmed")
	assert.Empty(t, c.nodes[1].Failed())
}

func TestABrokerFailsWhenItsControllerStartsAnew(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.start(1, broker)
	c.wipe(1)
	c.start(1)
	eventually(t, "the broker to fail", func() bool { return len(c.nodes[broker].Failed()) > 0 })
	assert.ErrorIs(t, <-c.nodes[broker].Failed(), peer.ErrOtherCluster)
}

func TestASecondProcessWithTheSameIDIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.start(1, broker)
	config := c.config(broker)
	config.Dir = t.TempDir()
	twin, err := Open(config, new(journal))
	require.NoError(t, err)
	defer twin.Close()
	require.ErrorIs(t, twin.WaitReady(within(t, patience)), peer.ErrDuplicate)
	c.commit(broker, "the first carries on")
}

func TestASoleVoterThatLostItsLogRefusesToStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.start(1)
	id := c.nodes[1].ClusterID()
	c.stop(1)

	_, err := Open(Config{Node: 2, Controller: true, Dir: c.nodeDir(1)}, new(journal))
	assert.ErrorContains(t, err, "belongs to node 1")
	_, err = Open(Config{Node: 1, Controller: true, Dir: c.nodeDir(1), ClusterID: "AnotherClusterAAAAAAAA"}, new(journal))
	assert.ErrorContains(t, err, "belongs to cluster "+id)

	require.NoError(t, os.RemoveAll(c.nodeDir(1)))
	_, err = Open(Config{Node: 1, Controller: true, Dir: c.nodeDir(1), ClusterID: id}, new(journal))
	assert.ErrorContains(t, err, "is gone")
	c.adjust = func(config *Config) {
		config.ClusterID, config.Voters, config.Bootstrap = id, nil, []string{addressOf(1)}
	}
	c.launch(1)
	assert.ErrorContains(t, c.nodes[1].WaitReady(within(t, patience)), "is gone")
}
