package quorum

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestANewVoterIsElectedByOneThatHasNotHeardOfIt(t *testing.T) {
	t.Parallel()
	const added = 3
	c := newCluster(t, 1, 2)
	c.adjust = steady
	c.start(1, 2, added)
	c.agreed()
	leader := c.leader()
	unaware := c.others(leader)[0]

	c.cut(unaware)
	require.NoError(t, c.nodes[leader].raft.AddVoter(serverID(added), serverAddress(added, ""), 0, patience).Error())
	c.kill(leader)
	c.heal(unaware)

	c.commit(unaware, "two of three are a majority")
}

func TestAVoterThatAloneHoldsItsRemovalSeesItThrough(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3, 4)
	c.adjust = steady
	c.start(1, 2, 3, 4)
	c.agreed()
	leader := c.leader()
	removed, unaware := c.others(leader)[0], c.others(leader)[1:]

	for _, id := range unaware {
		c.kill(id)
	}
	c.nodes[leader].raft.DemoteVoter(serverID(removed), 0, patience)
	eventually(t, "the removal to reach its voter", func() bool { return len(c.nodes[removed].voters()) == 3 })
	c.kill(leader)
	c.adjust = func(*Config) {}
	c.start(unaware...)

	c.leader(unaware...)
	c.commit(removed, "after")
	voters, _ := c.members(removed)
	assert.NotContains(t, voters, removed)
}

func TestNoVoterIsRemovedIfTheRestNeedOneThatHasLostItsDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.adjust = steady
	c.start(1, 2, 3)
	wiped, sound := c.others(c.leader())[0], c.others(c.leader())[1]
	catchingUp := c.nodes[wiped].membership
	catchingUp.termFloor.Store(1)
	require.NoError(t, catchingUp.update(func(own *identity) { own.Complete = false }))

	err := c.nodes[sound].RemoveVoter(within(t, patience), sound)
	require.ErrorIs(t, err, kerr.RequestTimedOut)
	assert.ErrorContains(t, err, "caught up")
	require.NoError(t, catchingUp.markComplete())
	require.NoError(t, c.nodes[sound].RemoveVoter(within(t, patience), sound))
}
