package controller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	session = 2500 * time.Millisecond
	// tick is how often the leader looks at the sessions.
	tick = 100 * time.Millisecond
)

func TestAnElectionAmongBusyNodesFencesNone(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		deposed := c.leader()
		catchUp := c.fallBehind()
		c.cut(deposed)
		successor := c.leader()
		c.cut(nil)
		time.Sleep(12 * session)
		catchUp()
		time.Sleep(2 * session)

		require.NotEqual(t, deposed.id, successor.id)
		require.False(t, successor.sawFencing.Load(), "a node was fenced")
	})
}

func TestANodeThatIsCutOffIsFencedAfterASession(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		leader := c.leader()
		follower := c.nodes[(leader.id+1)%3]
		c.cut(follower)
		time.Sleep(session + tick)
		require.True(t, leader.Image().Nodes[follower.id].Fenced)
	})
}

func TestALeaderThatIsCutOffIsFencedHalfASessionAfterTheElection(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		deposed := c.leader()
		c.cut(deposed)
		successor := c.leader()
		time.Sleep(session/2 + tick)
		require.True(t, successor.Image().Nodes[deposed.id].Fenced)
	})
}
