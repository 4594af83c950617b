package quorum

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
)

func TestOnlyAWholeAcceptedAppendPutsAHeartbeatOff(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2)
	c.adjust = steady
	c.start(1, 2)
	id := c.leader()
	leader, follower := c.nodes[id], c.others(id)[0]
	term, began := leader.raft.CurrentTerm(), time.Now()

	c.commit(id, "whole")
	assert.False(t, leader.transport.heartbeatDue(follower, term).Before(began.Add(leader.config.ElectionTimeout/5)))

	// Raft sends this node nothing, so all it has answered is a part of an append, and one that it refused.
	const behind = 3
	for _, accepted := range []bool{true, false} {
		reply := &raft.AppendEntriesResponse{Term: term, Success: accepted}
		leader.answered(behind, time.Now(), &raft.AppendEntriesRequest{Term: term}, reply)
		assert.True(t, leader.transport.heartbeatDue(behind, term).Before(began), "accepted: %v", accepted)
	}
}
