package quorum

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
)

// reign is an unbroken stretch of time in which this node trusts one leader in one term.
type reign struct {
	leader NodeID
	term   uint64
	ctx    context.Context // ends with the reign
	end    context.CancelFunc
}

// firstBallotTime is how long an election is left alone. One can fail because the dead leader's last
// entries landed after the survey, so the first wait is short. It doubles, to suit slow disks.
const firstBallotTime = 200 * time.Millisecond

// ballot is the latest election that this node knows of. Once decided, it is allowed no time.
type ballot struct {
	term    uint64
	began   time.Time
	allowed time.Duration
}

// leadership is this node's belief about who leads. It is stricter and quicker than raft's own.
type leadership struct {
	handingOver atomic.Bool
	announced   atomic.Pointer[reign] // the one that LeaderChanged was last called for

	mu        sync.Mutex
	current   *reign
	heardFrom NodeID
	heardTerm uint64
	heardAt   time.Time
	ballot    ballot
}

// Leader returns the leader, if this node is in touch with one.
func (q *Quorum) Leader() (id NodeID, known bool) {
	if current := q.reign(); current != nil {
		return current.leader, true
	}
	return -1, false
}

// IsLeader reports whether this node leads, and a majority has confirmed so within the lease.
func (q *Quorum) IsLeader() bool {
	leader, known := q.Leader()
	return known && leader == q.config.Node
}

// reign returns the current reign, or nil. It is worked out afresh, so it is right after a pause.
func (q *Quorum) reign() *reign {
	l := &q.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	term := q.raft.CurrentTerm()
	leader, known := q.config.Node, false
	if q.raft.State() == raft.Leader {
		known = !l.handingOver.Load() && q.holdsLease(term)
	} else if l.heardTerm == term && time.Since(l.heardAt) < q.config.ElectionTimeout {
		if leader, known = l.heardFrom, !q.mesh.Unreachable(l.heardFrom); !known {
			l.heardAt = time.Time{} // If it comes back, that may be as a follower.
		}
	}
	if before := l.current; before == nil && !known || before != nil && known && before.leader == leader && before.term == term {
		return before
	}
	if l.current != nil {
		l.current.end()
		l.current = nil
	}
	if known {
		l.current, l.ballot = &reign{leader: leader, term: term}, ballot{term: term}
		l.current.ctx, l.current.end = context.WithCancel(q.ctx)
	}
	q.changed.fire()
	return l.current
}

// heard notes a message from a leader whose term raft has accepted.
func (q *Quorum) heard(leader NodeID, term uint64) {
	l := &q.leadership
	l.mu.Lock()
	if term >= l.heardTerm {
		l.heardFrom, l.heardTerm, l.heardAt = leader, term, time.Now()
	}
	l.mu.Unlock()
	q.reign()
}

// sawBallot notes that an election for the term is under way, and should be given time. A request
// for a vote can arrive after its sender has won without it.
func (q *Quorum) sawBallot(term uint64) {
	l := &q.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	if term > l.ballot.term {
		allowed := min(max(2*l.ballot.allowed, firstBallotTime), q.config.ElectionTimeout)
		l.ballot = ballot{term: term, began: time.Now(), allowed: allowed}
	}
}

// leaderless reports whether this node would take part in a new election.
func (q *Quorum) leaderless() bool {
	if !q.membership.mayVote() || q.closing.Load() || q.raft.State() == raft.Leader || q.reign() != nil {
		return false
	}
	q.leadership.mu.Lock()
	defer q.leadership.mu.Unlock()
	return time.Since(q.leadership.ballot.began) > q.leadership.ballot.allowed
}

// watchLeader notices silence and a lease running out, and reports each change of reign.
func (q *Quorum) watchLeader() {
	for {
		changed := q.changed.next()
		if current := q.reign(); current != q.leadership.announced.Load() {
			q.announce(current)
		}
		if !q.pause(changed, q.nextLook()) {
			return
		}
	}
}

// nextLook returns how long watchLeader may sleep. A follower knows when its leader's silence will be too long.
func (q *Quorum) nextLook() time.Duration {
	l, timeout := &q.leadership, q.config.ElectionTimeout
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && l.current.leader != q.config.Node {
		return time.Until(l.heardAt.Add(timeout))
	}
	return timeout / 8
}

func (q *Quorum) announce(current *reign) {
	if current != nil {
		q.metrics.leaderChanges.Inc()
		q.config.Log.Info().Int32("leader", int32(current.leader)).Uint64("term", current.term).Msg("The quorum has a leader")
		if current.leader == q.config.Node && q.fsm.appliedTerm.Load() != current.term {
			q.proposals.wantBarrier() // See Answering.
		}
	} else if !q.closing.Load() {
		q.config.Log.Warn().Msg("Lost touch with the quorum's leader")
	}
	if q.config.LeaderChanged != nil {
		q.config.LeaderChanged()
	}
	q.leadership.announced.Store(current)
	q.changed.fire()
}

// Answering reports whether this node may answer as the leader: it leads, has said so, and has applied a
// record of its own term, and with it everything that earlier leaders committed.
func (q *Quorum) Answering() bool {
	current := q.reign()
	return current != nil && current.leader == q.config.Node &&
		current == q.leadership.announced.Load() && q.fsm.appliedTerm.Load() == current.term
}

// startElectionTimers lets raft call elections, if this node may vote. A sole voter does so at once.
// Others wait a timeout first, which leaves time for a survey to pick one candidate.
func (q *Quorum) startElectionTimers() {
	if !q.membership.mayVote() {
		return
	}
	if len(q.voters()) > 1 && q.raft.LastContact().IsZero() {
		q.calm(q.raft.CurrentTerm())
	}
	timers := q.raft.ReloadableConfig()
	timers.HeartbeatTimeout, timers.ElectionTimeout = q.config.ElectionTimeout, q.config.ElectionTimeout
	if err := q.raft.ReloadConfig(timers); err != nil {
		q.fail(fmt.Errorf("setting raft's timeouts: %w", err))
	}
}

// stand starts an election without waiting for raft's timers, unless the term has moved on. A
// survey has done the job of the pre-vote.
func (q *Quorum) stand(term uint64) {
	q.sawBallot(term + 1)
	campaigning := func() bool { return q.raft.CurrentTerm() == term && q.raft.State() == raft.Candidate }
	if campaigning() { // Raft ignores TimeoutNow in a candidate.
		q.calm(term)
	}
	if campaigning() { // One that TimeoutNow made gives way only to a later term.
		term++
		q.calm(term)
	}
	if q.raft.CurrentTerm() == term && q.raft.State() == raft.Follower {
		q.tellRaft(&raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}})
	}
}

// calm sends raft a heartbeat from nobody. Unless it is past that term, it becomes a follower that
// knows no leader, with its timeout starting afresh.
func (q *Quorum) calm(term uint64) {
	q.tellRaft(&raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: term})
}

func (q *Quorum) tellRaft(command any) {
	_, _ = q.transport.deliver(q.ctx, command, nil) // It fails only at shutdown.
}

// handOver passes the leadership, if this node has it, to the most up-to-date voter that takes it.
func (q *Quorum) handOver() error {
	if q.raft.State() != raft.Leader || len(q.voters()) < 2 {
		return nil
	}
	q.leadership.handingOver.Store(true)
	defer q.leadership.handingOver.Store(false)
	err := errors.New("no other voter is in touch")
	for _, id := range q.successors() {
		// Raft reports a failed transfer a moment before it will take another.
		if err = q.transferTo(id); errors.Is(err, raft.ErrLeadershipTransferInProgress) && q.pause(nil, retryDelay) {
			err = q.transferTo(id)
		}
		if err == nil || q.raft.State() != raft.Leader {
			return nil
		}
		err = fmt.Errorf("handing over to node %d: %w", id, err)
	}
	return err
}

// transferTo waits for a transfer, but unlike raft not for a successor that has gone meanwhile.
func (q *Quorum) transferTo(id NodeID) error {
	outcome := make(chan error, 1)
	go func() { outcome <- q.raft.LeadershipTransferToServer(serverID(id), serverAddress(id, "")).Error() }()
	for {
		changed := q.changed.next()
		if !q.mesh.Linked(id) {
			return peer.ErrNoLink
		}
		select {
		case err := <-outcome:
			return err
		case <-changed:
		}
	}
}

func (q *Quorum) linkClosed(node NodeID) {
	q.followers.lost(node)
	if q.config.Gone != nil {
		q.config.Gone(node)
	}
}
