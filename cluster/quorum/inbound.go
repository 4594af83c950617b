package quorum

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

var (
	errMayNotFollow = errors.New("this node has an empty disk, and cannot yet tell that the leader is current")
	errMayNotVote   = errors.New("this node may not vote or lead")
)

// deliver passes a message to raft's main goroutine and waits for the reply.
func (t *transport) deliver(ctx context.Context, command any, body io.Reader) (any, error) {
	replies := make(chan raft.RPCResponse, 1)
	select {
	case t.incoming <- raft.RPC{Command: command, Reader: body, RespChan: replies}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.q.ctx.Done():
		return nil, errClosed
	}
	reply := <-replies // Raft answers whatever it has taken.
	return reply.Response, reply.Error
}

func (t *transport) receiveAppend(ctx context.Context, from NodeID, request *raft.AppendEntriesRequest) (reply any, err error) {
	q := t.q
	if !q.membership.mayFollow(request.Term) {
		return nil, errMayNotFollow
	}
	for i, entry := range request.Entries {
		if entry == nil || entry.Index != request.PrevLogEntry+uint64(i)+1 {
			return nil, fmt.Errorf("node %d sent entries that do not follow index %d", from, request.PrevLogEntry)
		}
	}
	switch {
	case !isHeartbeat(request):
		fitToSnapshot(request, q.store.snapshotted().Index)
		fallthrough
	case request.Term != q.raft.CurrentTerm() || q.raft.State() != raft.Follower:
		reply, err = t.deliver(ctx, request, nil)
	default: // A heartbeat that changes nothing need not wait for the disk.
		reply, err = t.deliverHeartbeat(request)
	}
	if err == nil && request.Term == q.raft.CurrentTerm() {
		q.heard(from, request.Term)
	}
	return reply, err
}

func (t *transport) deliverHeartbeat(request *raft.AppendEntriesRequest) (any, error) {
	replies := make(chan raft.RPCResponse, 1)
	t.onHeartbeat(raft.RPC{Command: request, RespChan: replies})
	select {
	case reply := <-replies:
		return reply.Response, reply.Error
	default:
		return nil, errClosed
	}
}

// fitToSnapshot cuts from a request what this node's snapshot covers. That much is committed, so it
// matches every leader's log; but raft would look for it in ours, and refuse the request for ever.
// It also keeps raft from committing entries of ours that the request does not vouch for.
func fitToSnapshot(request *raft.AppendEntriesRequest, covered uint64) {
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, max(requestEnd(request).Index, covered))
	if request.PrevLogEntry <= covered {
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
		request.Entries = slices.DeleteFunc(request.Entries, func(entry *raft.Log) bool { return entry.Index <= covered })
	}
}

func (t *transport) receiveSnapshot(ctx context.Context, request *raft.InstallSnapshotRequest, body io.Reader) (any, error) {
	q := t.q
	switch {
	case !q.membership.mayFollow(request.Term):
		return nil, errMayNotFollow
	case body == nil:
		return nil, errors.New("the snapshot is empty")
	case request.LastLogIndex <= q.raft.AppliedIndex() && request.Term >= q.raft.CurrentTerm():
		// Raft would install it, and so take the state machine back in time.
		return &raft.InstallSnapshotResponse{Term: request.Term, Success: true}, nil
	}
	return t.deliver(ctx, request, body)
}

// receiveBallot takes a pre-vote, a vote, or an invitation to lead.
func (t *transport) receiveBallot(ctx context.Context, command any) (any, error) {
	q := t.q
	_, invited := command.(*raft.TimeoutNowRequest)
	if !q.membership.mayVote() || invited && q.closing.Load() {
		return nil, errMayNotVote
	}
	if vote, ok := command.(*raft.RequestVoteRequest); ok {
		q.sawBallot(vote.Term)
		// Raft refuses a candidate that is no voter in our log. But a better log may have made it one, and it
		// would not vote for us either. Raft leaves that check out of a request without an id.
		if (position{Term: vote.LastLogTerm, Index: vote.LastLogIndex}).compare(q.store.end()) > 0 {
			vote.ID = nil
		}
	} else if invited {
		q.sawBallot(q.raft.CurrentTerm() + 1)
	}
	return t.deliver(ctx, command, nil)
}
