package quorum

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
	"github.com/tarnlog/tarn/storage/pause"
)

// errUndelivered marks the failures that are normal while nodes come and go, and are not logged.
var errUndelivered = errors.New("not delivered")

// transport is raft's way to other nodes. This file sends; inbound.go receives.
//
// Raft answers a failed append by backing off for up to 10 s. So an append does not fail: it waits,
// at no cost, until the follower is back or this node no longer leads it.
type transport struct {
	q           *Quorum
	incoming    chan raft.RPC
	onHeartbeat func(raft.RPC) // set once, as raft starts
}

func (t *transport) Consumer() <-chan raft.RPC { return t.incoming }

func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.onHeartbeat = handle }

// LocalAddr is what raft records votes under, so it holds the id and nothing that may change.
func (t *transport) LocalAddr() raft.ServerAddress { return serverAddress(t.q.config.Node, "") }

func (*transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (*transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// AppendEntries sends the entries in parts of a bounded size, because raft only bounds their number.
func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	if isHeartbeat(request) {
		t.awaitSilence(nodeID(id), request.Term)
	}
	part, rest := *request, request.Entries
	for {
		count := 0
		for size := 0; count < len(rest) && size < batchBytes; count++ {
			size += len(rest[count].Data)
		}
		part.Entries, rest = rest[:count], rest[count:]
		if err := t.persist(nodeID(id), &part, reply); err != nil || !reply.Success {
			return err
		}
		if len(rest) == 0 {
			t.q.followers.update(nodeID(id), request.Term, func(p *progress) { p.completedAt = time.Now() })
			return nil
		}
		end := requestEnd(&part)
		part.PrevLogEntry, part.PrevLogTerm = end.Index, end.Term
	}
}

// awaitSilence holds a heartbeat back while other appends do its job.
func (t *transport) awaitSilence(id NodeID, term uint64) {
	q := t.q
	for {
		changed := q.changed.next()
		wait := time.Until(t.heartbeatDue(id, term))
		if wait <= 0 || !q.pause(changed, wait) {
			return
		}
	}
}

// heartbeatDue is a fifth of the election timeout, which is raft's own longest pause, after the last append
// that did a heartbeat's job. One that was refused did not, as the follower's raft counts it as no contact.
// Nor did a part of one: our raft sees only the whole, and steps down if that takes a timeout.
func (t *transport) heartbeatDue(id NodeID, term uint64) time.Time {
	p := t.q.followers.of(id, term)
	last := p.confirmedAt
	if p.completedAt.Before(last) {
		last = p.completedAt
	}
	return last.Add(t.q.config.ElectionTimeout / 5)
}

// persist sends a request until it is answered, or the node is no longer ours to lead.
func (t *transport) persist(id NodeID, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	q := t.q
	backoff := pause.Backoff{Shortest: retryDelay, Longest: q.config.ElectionTimeout / 4}
	for {
		changed := q.changed.next()
		if q.raft.CurrentTerm() != request.Term || q.raft.State() != raft.Leader {
			return errUndelivered
		}
		sentAt := time.Now()
		err := q.call(q.ctx, id, callAppend, request, reply)
		if err == nil {
			q.answered(id, sentAt, request, reply)
			return nil
		}
		wait := backoff.Next()
		if errors.Is(err, peer.ErrNoLink) {
			wait = never
		}
		if _, member := q.member(id); !member || !q.pause(changed, wait) {
			return errUndelivered
		}
	}
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest,
	reply *raft.InstallSnapshotResponse, data io.Reader,
) error {
	q, node := t.q, nodeID(id)
	absent := !q.mesh.Linked(node)
	if file, ok := data.(io.Closer); ok && absent {
		file.Close() // By the time the node is back there may be a later snapshot: raft will ask again.
	}
	if err := t.persist(node, t.heartbeat(request.Term), new(raft.AppendEntriesResponse)); err != nil || absent {
		return errUndelivered
	}
	return undelivered(q.upload(q.ctx, node, peer.Request{Kind: callSnapshot, Body: data, BodyBytes: request.Size}, request, reply))
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse) error {
	return t.once(id, callPreVote, request, reply)
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	t.q.sawBallot(request.Term)
	return t.once(id, callVote, request, reply)
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, reply *raft.TimeoutNowResponse) error {
	return t.once(id, callTimeoutNow, request, reply)
}

func (t *transport) once(id raft.ServerID, kind uint16, request, reply any) error {
	ctx, cancel := context.WithTimeout(t.q.ctx, 2*t.q.config.ElectionTimeout)
	defer cancel()
	return undelivered(t.q.call(ctx, nodeID(id), kind, request, reply))
}

func undelivered(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errUndelivered, err)
}

// heartbeat returns an append without content from this node.
func (t *transport) heartbeat(term uint64) *raft.AppendEntriesRequest {
	return &raft.AppendEntriesRequest{Term: term, RPCHeader: raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(serverID(t.q.config.Node)), Addr: []byte(t.LocalAddr()),
	}}
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0
}

// requestEnd returns how far a follower's log matches the leader's once it has accepted the request.
func requestEnd(request *raft.AppendEntriesRequest) position {
	if count := len(request.Entries); count > 0 {
		return position{Term: request.Entries[count-1].Term, Index: request.Entries[count-1].Index}
	}
	return position{Term: request.PrevLogTerm, Index: request.PrevLogEntry}
}
