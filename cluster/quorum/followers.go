package quorum

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// progress is what the leader has seen of one follower. Raft keeps its own account private, and
// never lowers it, even for a follower that has lost its disk.
type progress struct {
	match       position
	toldCommit  uint64    // the commit index that it has been sent
	confirmedAt time.Time // when the latest request that it accepted was sent
	completedAt time.Time // when it last accepted the whole of one of raft's appends
	contactAt   time.Time
	caughtUpAt  time.Time
	announcing  bool
}

// followers holds the progress of each follower in the last term that this node led.
type followers struct {
	mu         sync.Mutex
	term       uint64
	byID       map[NodeID]*progress
	announcing sync.WaitGroup
}

// of returns a copy of a follower's progress in the term.
func (f *followers) of(id NodeID, term uint64) progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.byID[id]; p != nil && f.term == term {
		return *p
	}
	return progress{}
}

// update changes a follower's progress, unless the term is over.
func (f *followers) update(id NodeID, term uint64, change func(*progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if term > f.term {
		f.term, f.byID = term, map[NodeID]*progress{}
	}
	if term == f.term {
		if f.byID[id] == nil {
			f.byID[id] = new(progress)
		}
		change(f.byID[id])
	}
}

// lost withdraws a follower's confirmation: with its link closed, it may vote for another at once.
func (f *followers) lost(id NodeID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.byID[id]; p != nil {
		p.confirmedAt = time.Time{}
	}
}

// answered notes a follower's reply to a request that was sent at sentAt.
func (q *Quorum) answered(id NodeID, sentAt time.Time, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) {
	last := q.raft.LastIndex()
	q.followers.update(id, request.Term, func(p *progress) {
		p.contactAt = time.Now()
		if reply.Term > request.Term {
			p.confirmedAt = time.Time{}
			return
		}
		if sentAt.After(p.confirmedAt) {
			p.confirmedAt = sentAt
		}
		if !reply.Success {
			p.match, p.toldCommit = position{}, 0
		} else if end := requestEnd(request); end.Index >= p.match.Index {
			p.match, p.toldCommit = end, max(p.toldCommit, min(request.LeaderCommitIndex, end.Index))
		}
		if p.match.Index >= last || p.match.Index >= request.LeaderCommitIndex && !isHeartbeat(request) {
			p.caughtUpAt = p.contactAt
		}
	})
	q.reign()
	q.announceCommit()
}

// holdsLease reports whether a majority has confirmed this leader so lately that none of them has
// given up on it yet.
func (q *Quorum) holdsLease(term uint64) bool {
	voters, confirmed := 0, 0
	for _, server := range q.servers() {
		if server.Suffrage == raft.Voter {
			voters++
			if id := nodeID(server.ID); id == q.config.Node || q.inTouch(q.followers.of(id, term)) {
				confirmed++
			}
		}
	}
	return confirmed >= majority(voters)
}

func (q *Quorum) inTouch(p progress) bool {
	return time.Since(p.confirmedAt) < q.config.ElectionTimeout*9/10
}

// successors returns the other voters that are in touch, the most up to date first.
func (q *Quorum) successors() []NodeID {
	term := q.raft.CurrentTerm()
	var ids []NodeID
	match := map[NodeID]uint64{}
	for id := range q.voters() {
		if p := q.followers.of(id, term); q.inTouch(p) {
			ids, match[id] = append(ids, id), p.match.Index
		}
	}
	slices.SortFunc(ids, func(a, b NodeID) int { return cmp.Compare(match[b], match[a]) })
	return ids
}

// announceCommit tells followers of commits that they hold but have not heard of, which raft would
// leave until its next append. It writes nothing, and has one message per follower under way.
func (q *Quorum) announceCommit() {
	commit := q.raft.CommitIndex()
	f := &q.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	// The term is read after the index: one learnt from a later leader is not about our entries.
	if f.term != q.raft.CurrentTerm() || q.ctx.Err() != nil {
		return
	}
	for id, p := range f.byID {
		if p.announcing || min(commit, p.match.Index) <= p.toldCommit {
			continue
		}
		p.announcing, p.toldCommit = true, min(commit, p.match.Index)
		request := q.transport.heartbeat(f.term)
		request.PrevLogEntry, request.PrevLogTerm, request.LeaderCommitIndex = p.match.Index, p.match.Term, p.toldCommit
		f.announcing.Go(func() {
			ctx, cancel := context.WithTimeout(q.ctx, q.config.ElectionTimeout)
			defer cancel()
			_ = q.call(ctx, id, callAppend, request, new(raft.AppendEntriesResponse)) // Raft's next append makes up for a loss.
			f.update(id, request.Term, func(p *progress) { p.announcing = false })
			q.announceCommit()
		})
	}
}
