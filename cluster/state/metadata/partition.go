package metadata

import (
	"cmp"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// Partition says who holds and who leads a classic partition.
//
// The invariant: every replica in ISR or Eligible holds every committed record, and those in
// Unclean did when they stopped. It holds because a replica that leaves the ISR stays a candidate,
// and the leader commits nothing more until it has released the candidates (see ChangeISR).
type Partition struct {
	// Replicas is in order of preference for leadership.
	Replicas    NodeSet           `cbor:"1,keyasint,omitempty"`
	Leader      NodeID            `cbor:"2,keyasint"`
	LeaderEpoch batch.LeaderEpoch `cbor:"3,keyasint,omitempty"`
	// Version rises with every change.
	Version int32   `cbor:"4,keyasint,omitempty"`
	ISR     NodeSet `cbor:"5,keyasint,omitempty"`
	// Eligible replicas have left the ISR, and nothing has been committed since.
	Eligible NodeSet `cbor:"6,keyasint,omitempty"`
	// Unclean replicas would be eligible, but stopped uncleanly and may have lost their tails.
	Unclean NodeSet `cbor:"7,keyasint,omitempty"`
	// Reports say what the unclean replicas still hold, while there is no leader.
	Reports []LogEnd `cbor:"8,keyasint,omitempty"`
	// Failed replicas cannot use their logs, until they are repaired or their broker registers again.
	Failed NodeSet `cbor:"9,keyasint,omitempty"`
	// Origin and Target are the replicas before and after a reassignment that is under way.
	Origin NodeSet `cbor:"10,keyasint,omitempty"`
	Target NodeSet `cbor:"11,keyasint,omitempty"`
	// CopiedTo is an offset up to which every replica has had the log. Log compaction removes tombstones
	// and markers only below it. A replica that is added later may be short of it. It falls only when
	// such a replica, or one that has lost records, comes to lead.
	CopiedTo batch.Offset `cbor:"12,keyasint,omitempty"`
	// Notes is the one field, besides LeaderEpoch and Version, that a diskless partition uses too.
	Notes *RetentionNotes `cbor:"13,keyasint,omitempty"`
	// Emptied replicas were missing when their broker started, or have set a damaged log aside, and have
	// not been in sync since. The one that has had the least time to copy comes last. Format 1 does not keep it.
	Emptied NodeSet `cbor:"14,keyasint,omitempty"`
	// Damaged replicas have found a flaw in their logs, and stay here, across restarts, until they have
	// repaired it. They are candidates only while no sound replica is in sync. It needs Format2.
	Damaged NodeSet `cbor:"15,keyasint,omitempty"`

	// Copy says whether the partition has a body. The invariant then counts what is in the body as held by
	// every replica. It needs Format2.
	Copy Copy `cbor:"16,keyasint,omitempty"`
	// Sealed says that the leader takes no writes, as it is about to hand the partition over to the sequencer.
	Sealed bool `cbor:"17,keyasint,omitempty"`
	// FormerBody has the offsets of the body that was last dropped. The replicas may not have caught up with it: one may
	// still hold records from before its start, which a user had deleted, or be empty and have yet to move to its end.
	FormerBody Span `cbor:"18,keyasint,omitzero"`
}

// Span is the offsets from Start up to End.
type Span struct {
	Start batch.Offset `cbor:"1,keyasint,omitempty"`
	End   batch.Offset `cbor:"2,keyasint,omitempty"`
}

// Mode says where a partition takes its writes.
type Mode uint8

// The modes.
const (
	Classic  Mode = iota // In a log on the disks of its replicas.
	Diskless             // In the WAL, which lies in the bucket.
)

// Mode is not stored: a classic partition always has a replica, and a diskless one never has.
func (p *Partition) Mode() Mode {
	if len(p.Replicas) == 0 {
		return Diskless
	}
	return Classic
}

// ServedBy returns the broker that a broker should ask about the partition: the leader of a classic one,
// which may be NoNode, and itself for a diskless one.
func (p *Partition) ServedBy(self NodeID) NodeID {
	if p.Mode() == Diskless {
		return self
	}
	return p.Leader
}

// LogEnd is how far a replica's log reaches.
type LogEnd struct {
	Node  NodeID            `cbor:"1,keyasint"`
	Epoch batch.LeaderEpoch `cbor:"2,keyasint"`
	End   batch.Offset      `cbor:"3,keyasint"`
}

// HasCandidates reports whether a replica outside the ISR could still be elected.
func (p *Partition) HasCandidates() bool { return len(p.Eligible)+len(p.Unclean) > 0 }

// AwaitsReport reports whether an election is waiting to hear how far a replica's log reaches.
func (p *Partition) AwaitsReport(id NodeID) bool {
	return p.Leader == NoNode && p.Unclean.Has(id) &&
		!slices.ContainsFunc(p.Reports, func(r LogEnd) bool { return r.Node == id })
}

// drop takes a replica out of the ISR and of leadership. It stays a candidate.
func (p *Partition) drop(id NodeID) {
	if p.ISR.Has(id) {
		p.ISR, p.Eligible = p.ISR.Without(id), p.Eligible.With(id)
	}
	if p.Leader == id {
		p.Leader = NoNode
		p.LeaderEpoch++
	}
	p.Reports = slices.DeleteFunc(slices.Clone(p.Reports), func(r LogEnd) bool { return r.Node == id })
}

// doubt notes that a dropped replica may have lost its tail.
func (p *Partition) doubt(id NodeID) {
	if p.Eligible.Has(id) {
		p.Eligible, p.Unclean = p.Eligible.Without(id), p.Unclean.With(id)
	}
}

// disqualify ends a dropped replica's candidacy.
func (p *Partition) disqualify(id NodeID) {
	p.Eligible, p.Unclean = p.Eligible.Without(id), p.Unclean.Without(id)
}

// fail takes a replica offline. It stays a doubtful candidate, as its disk may come back.
func (p *Partition) fail(id NodeID) {
	p.drop(id)
	p.doubt(id)
	p.Failed = p.Failed.With(id)
}

func (p *Partition) lead(id NodeID) {
	p.disqualify(id)
	p.Emptied = p.Emptied.Without(id)
	p.Leader, p.ISR, p.Reports = id, p.ISR.With(id), nil
	p.LeaderEpoch++
}

// elect gives a partition without a leader one that loses no committed record, if there is one.
func (im *Image) elect(p *Partition) {
	if p.Leader != NoNode {
		return
	}
	for _, candidates := range []NodeSet{p.ISR, p.Eligible.Without(p.Damaged...), p.Eligible} {
		for _, id := range p.Replicas {
			if candidates.Has(id) && im.CanServe(p, id) {
				p.lead(id)
				return
			}
		}
	}
	switch {
	case len(p.Eligible) > 0: // It may come back whole.
	case len(p.Unclean) == 1 && im.CanServe(p, p.Unclean[0]):
		p.lead(p.Unclean[0])
	case len(p.Unclean) > 1 && len(p.Reports) == len(p.Unclean):
		p.lead(p.longestLog())
	}
}

// longestLog picks the report with the highest epoch, then the highest end, then the most
// preferred replica.
func (p *Partition) longestLog() NodeID {
	return slices.MaxFunc(p.Reports, func(a, b LogEnd) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.End, b.End),
			cmp.Compare(slices.Index(p.Replicas, b.Node), slices.Index(p.Replicas, a.Node)))
	}).Node
}

func (p *Partition) equal(q *Partition) bool {
	return p.Leader == q.Leader && p.LeaderEpoch == q.LeaderEpoch && slices.Equal(p.Reports, q.Reports) &&
		p.Copy == q.Copy && p.Sealed == q.Sealed &&
		p.CopiedTo == q.CopiedTo && p.Notes == q.Notes && slices.Equal(p.Emptied, q.Emptied) &&
		slices.Equal(p.Damaged, q.Damaged) && slices.Equal(p.Replicas, q.Replicas) && slices.Equal(p.ISR, q.ISR) &&
		slices.Equal(p.Eligible, q.Eligible) && slices.Equal(p.Unclean, q.Unclean) &&
		slices.Equal(p.Failed, q.Failed) && slices.Equal(p.Origin, q.Origin) && slices.Equal(p.Target, q.Target)
}
