// Package replica holds the rules of classic replication, without I/O: when a record is committed,
// who is in sync, and where a follower's log parts from its leader's.
package replica

import (
	"math"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// NoCeiling lets the high watermark rise as far as the replicas allow.
const NoCeiling batch.Offset = math.MaxInt64

// Limits are the settings that a leader works by.
type Limits struct {
	MinISR int           // min.insync.replicas, before it is capped at the replica count.
	MaxLag time.Duration // replica.lag.time.max.ms
}

// Leader is one broker's leadership of one partition, for one leader epoch.
type Leader struct {
	partition     *metadata.Partition
	limits        Limits
	epochStart    batch.Offset
	end           batch.Offset
	ceiling       batch.Offset
	highWatermark batch.Offset
	followers     []follower
	// proposed is an ISR that may be in force already, so its members count until the answer comes.
	proposed metadata.NodeSet
}

type follower struct {
	id         metadata.NodeID
	epoch      metadata.NodeEpoch
	start, end batch.Offset // The end is -1 until it has fetched.
	caughtUp   time.Time    // When it last held all that the leader did.
	// The last fetch, and the leader's end then. A follower that reaches that end was caught up then.
	fetched    time.Time
	endAtFetch batch.Offset
}

// NewLeader takes over a log that reaches end and is known to be committed up to highWatermark.
func NewLeader(now time.Time, p *metadata.Partition, limits Limits, highWatermark, end batch.Offset) *Leader {
	l := &Leader{epochStart: end, end: end, ceiling: NoCeiling, highWatermark: highWatermark}
	l.Update(now, p, limits)
	return l
}

// Update takes in a newer state of the partition, at the same leader epoch.
func (l *Leader) Update(now time.Time, p *metadata.Partition, limits Limits) {
	followers := make([]follower, 0, len(p.Replicas)-1)
	for _, id := range p.Replicas.Without(p.Leader) {
		f := follower{id: id, end: -1, caughtUp: now, endAtFetch: NoCeiling}
		// What we knew of a replica that the controller dropped may be of a run that has ended.
		if known := l.follower(id); known != nil && (p.ISR.Has(id) || !l.partition.ISR.Has(id)) {
			f = *known
		}
		followers = append(followers, f)
	}
	l.partition, l.limits, l.followers = p, limits, followers
	l.advance()
}

// HighWatermark is the end of the committed records.
func (l *Leader) HighWatermark() batch.Offset { return l.highWatermark }

// Established reports whether the high watermark is known to be no lower than an earlier leader's.
func (l *Leader) Established() bool { return l.highWatermark >= l.epochStart }

// MinISR is the number of in-sync replicas that committing takes.
func (l *Leader) MinISR() int { return min(l.limits.MinISR, l.partition.ReplicationFactor()) }

// HasMinISR reports whether enough replicas are in sync to commit.
func (l *Leader) HasMinISR() bool { return len(l.partition.ISR) >= l.MinISR() }

// Appended notes that the leader's log now reaches end. The high watermark will not pass ceiling,
// beyond which the leader's own copy awaits an fsync.
func (l *Leader) Appended(now time.Time, end, ceiling batch.Offset) {
	for i := range l.followers {
		if f := &l.followers[i]; f.end == l.end {
			f.caughtUp = now
		}
	}
	l.end, l.ceiling = end, ceiling
	l.advance()
}

// Fetched notes that a run of a follower holds the records from start to end. It reports false
// for a broker that is not a follower, or a run that a newer one has replaced.
func (l *Leader) Fetched(now time.Time, id metadata.NodeID, epoch metadata.NodeEpoch, start, end batch.Offset) bool {
	f := l.follower(id)
	if f == nil || epoch < f.epoch {
		return false
	}
	if end >= l.end {
		f.caughtUp = now
	} else if end >= f.endAtFetch && f.fetched.After(f.caughtUp) {
		f.caughtUp = f.fetched
	}
	f.epoch, f.start, f.end, f.fetched, f.endAtFetch = epoch, start, end, now, l.end
	l.advance()
	return true
}

// Holds reports whether a follower is in sync and could serve a fetch at offset.
func (l *Leader) Holds(id metadata.NodeID, offset batch.Offset) bool {
	f := l.follower(id)
	return f != nil && l.partition.ISR.Has(id) && f.start <= offset && offset <= f.end
}

// CopiedByAll returns the end of the committed records that every replica holds, in sync or not. A
// follower whose current run has not fetched from this leader is taken to hold none.
func (l *Leader) CopiedByAll(isCurrent func(metadata.NodeID, metadata.NodeEpoch) bool) batch.Offset {
	copied := l.highWatermark
	for _, f := range l.followers {
		if f.end < 0 || !isCurrent(f.id, f.epoch) {
			return 0
		}
		copied = min(copied, f.end)
	}
	return copied
}

// TrimmedTo reports whether every in-sync follower has moved its start up to offset.
func (l *Leader) TrimmedTo(offset batch.Offset) bool {
	for _, f := range l.followers {
		if l.partition.ISR.Has(f.id) && f.start < offset {
			return false
		}
	}
	return true
}

// Propose returns the ISR change that is due, if any. isCurrent says whether a run of a broker is
// registered and can serve. Nothing more is proposed until Answered.
func (l *Leader) Propose(now time.Time, isCurrent func(metadata.NodeID, metadata.NodeEpoch) bool) *metadata.ChangeISR {
	if l.proposed != nil {
		return nil
	}
	isr, changed := l.partition.ISR, false
	var joining map[metadata.NodeID]metadata.NodeEpoch
	for _, f := range l.followers {
		lagging := f.end != l.end && now.Sub(f.caughtUp) >= l.limits.MaxLag
		if member := isr.Has(f.id); member && lagging {
			isr, changed = isr.Without(f.id), true
		} else if !member && !lagging && f.end >= max(l.highWatermark, l.epochStart) && isCurrent(f.id, f.epoch) {
			if joining == nil {
				joining = map[metadata.NodeID]metadata.NodeEpoch{}
			}
			isr, changed, joining[f.id] = isr.With(f.id), true, f.epoch
		}
	}
	release := len(isr) >= l.MinISR()
	if !changed && (!release || !l.partition.HasCandidates()) {
		return nil
	}
	l.proposed = isr
	return &metadata.ChangeISR{Version: l.partition.Version, ISR: isr, Joining: joining, Release: release}
}

// Answered ends a proposal. If it was accepted, Update must have brought its result already.
func (l *Leader) Answered() {
	l.proposed = nil
	l.advance()
}

// NextCheck returns when Propose may have a follower to drop, or the zero time. While a proposal
// is out, its answer is the next occasion.
func (l *Leader) NextCheck() (at time.Time) {
	for _, f := range l.followers {
		if l.proposed == nil && f.end != l.end && l.partition.ISR.Has(f.id) {
			if due := f.caughtUp.Add(l.limits.MaxLag); at.IsZero() || due.Before(at) {
				at = due
			}
		}
	}
	return at
}

// advance commits what every in-sync replica holds. It stands still while a replica outside the
// ISR is a candidate for leadership, since that one would not have the records.
func (l *Leader) advance() {
	if !l.HasMinISR() || l.partition.HasCandidates() {
		return
	}
	held := min(l.end, l.ceiling)
	for _, f := range l.followers {
		if l.partition.ISR.Has(f.id) || l.proposed.Has(f.id) {
			held = min(held, f.end)
		}
	}
	l.highWatermark = max(l.highWatermark, held)
}

func (l *Leader) follower(id metadata.NodeID) *follower {
	for i := range l.followers {
		if l.followers[i].id == id {
			return &l.followers[i]
		}
	}
	return nil
}
