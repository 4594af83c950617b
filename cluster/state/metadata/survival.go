package metadata

import (
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// Survival says how much of a classic partition came through a recovery. A log that is shorter than it was gives the
// lost offsets out again, so a group that had committed one of them would skip new records.
type Survival struct {
	TimeMs int64 `cbor:"1,keyasint"` // Of the recovery.
	// Epoch is at least every leader epoch from before the recovery, and below all later ones.
	Epoch batch.LeaderEpoch `cbor:"2,keyasint"`
	// End is the first offset that is given out after the recovery. It is Known once a leader has said so.
	End   batch.Offset `cbor:"3,keyasint,omitempty"`
	Known bool         `cbor:"4,keyasint,omitempty"`
}

// AwaitedSurvival returns a recovery of which the partition's leader has yet to say what survived.
func (p *Partition) AwaitedSurvival() (Survival, bool) {
	if p.Notes == nil || p.Mode() != Classic {
		return Survival{}, false
	}
	at := slices.IndexFunc(p.Notes.Survivals, func(s Survival) bool { return !s.Known })
	if at < 0 {
		return Survival{}, false
	}
	return p.Notes.Survivals[at], true
}

// ResumeAt returns where a group goes on that committed an offset at some time: there, or at the end of what survived a
// later recovery. If that end is not known yet, awaitedMs is the time of the recovery, and otherwise it is 0.
func (p *Partition) ResumeAt(committed batch.Offset, committedMs int64) (offset batch.Offset, awaitedMs int64) {
	if p.Notes == nil {
		return committed, 0
	}
	for _, s := range p.Notes.Survivals {
		switch {
		case committedMs >= s.TimeMs:
		case s.Known:
			committed = min(committed, s.End)
		case p.Mode() == Classic:
			return committed, s.TimeMs
		}
	}
	return committed, 0
}

// ResumeFromEpoch is ResumeAt for a group that knows in which leader epoch it reached an offset. An end that is not
// known yet leaves the offset as it is.
func (p *Partition) ResumeFromEpoch(reached batch.Offset, epoch batch.LeaderEpoch) batch.Offset {
	if p.Notes == nil || epoch < 0 {
		return reached
	}
	for _, s := range p.Notes.Survivals {
		if s.Known && epoch <= s.Epoch {
			reached = min(reached, s.End)
		}
	}
	return reached
}

// withSurvival returns the notes with what a leader has said, unless another has said it before.
func (n *RetentionNotes) withSurvival(said Survival) *RetentionNotes {
	if n == nil {
		return nil
	}
	at := slices.IndexFunc(n.Survivals, func(s Survival) bool { return s.Epoch == said.Epoch && !s.Known })
	if at < 0 {
		return n
	}
	next := *n
	next.Survivals = slices.Clone(n.Survivals)
	next.Survivals[at].End, next.Survivals[at].Known = said.End, true
	return &next
}

// awaitingSurvival returns the notes with one more recovery.
func (n *RetentionNotes) awaitingSurvival(timeMs int64, epoch batch.LeaderEpoch) *RetentionNotes {
	var next RetentionNotes
	if n != nil {
		next = *n
	}
	next.Survivals = append(slices.Clip(next.Survivals), Survival{TimeMs: timeMs, Epoch: epoch})
	return &next
}
