package controller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/controller"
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

func TestAFencedNodeJoinsAgainOnlyOnceItsActorsHaveHeardOfTheFence(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		follower := c.nodes[(c.leader().id+1)%3]
		follower.frozenView.Store(follower.Image())
		c.cut(follower)
		time.Sleep(session + tick)
		c.cut(nil)
		time.Sleep(3 * session)
		require.True(t, follower.Image().Nodes[follower.id].Fenced)

		follower.frozenView.Store(nil)
		follower.tell(controller.MetadataChanged{})
		time.Sleep(session)
		require.False(t, follower.Image().Nodes[follower.id].Fenced)
	})
}
