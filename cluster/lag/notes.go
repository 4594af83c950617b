package lag

import (
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// NotesTag is a tagged field on a partition of ListOffsets, far above Kafka's own. It is empty in a
// request, and has Notes in CBOR in the reply. Other brokers ignore it.
const NotesTag = 10_001

// Notes is what the metadata knows of a partition's retention, beyond what its records show. Brokers
// send it to each other and to clients, so never reuse a key.
type Notes struct {
	Retention *metadata.RetentionNotes `cbor:"1,keyasint,omitempty"`
	// TableCurrentMs is when the topic's table last had every record. It is set only in format 1, where the
	// table's hold counts from then.
	TableCurrentMs int64 `cbor:"2,keyasint,omitempty"`
	// Transactions says that the cluster has had some, so the partition may have markers and aborted records.
	Transactions bool `cbor:"3,keyasint,omitempty"`
}

// NotesOf returns a partition's notes. A note is made before the deletion that it describes, so the
// image must be no older than the start that it is used with.
func NotesOf(image *metadata.Image, id metadata.PartitionID) Notes {
	notes := Notes{Retention: image.NotesOf(id), Transactions: image.Topic(metadata.TransactionsTopic) != nil}
	if image.Format() < metadata.Format2 {
		notes.TableCurrentMs = image.Progress.Get(id.Topic).CurrentMs
	}
	return notes
}

// Position returns where a group stands.
func (n Notes) Position(committed, start, end batch.Offset) Position {
	return Position{
		Committed: committed, Start: start, End: end,
		Blank: n.Retention.BlankOffsets(committed, start), Gap: n.Retention.GapOffsets(max(committed, start), end),
	}
}

// pastGaps returns the first offset, from the given one on, that no recovery has passed over.
func (n Notes) pastGaps(offset batch.Offset) batch.Offset {
	if n.Retention == nil {
		return offset
	}
	for _, gap := range n.Retention.Gaps {
		if gap.From <= offset && offset < gap.To {
			offset = gap.To
		}
	}
	return offset
}

// HeldSince returns when the cap of a policy's hold began to count for an offset, or 0 if it has yet to.
func (n Notes) HeldSince(policy Policy, offset batch.Offset) (sinceMs int64) {
	if policy.Table && n.TableCurrentMs != 0 {
		return n.TableCurrentMs
	}
	return n.Retention.OverdueSince(offset)
}

// DeletedBlanks answers the lookups of offsets that were deleted since they were asked for, where
// there was no record from there to the start.
func (o Outline) DeletedBlanks(lookups []batch.Offset) (marks []Mark) {
	for _, offset := range lookups {
		if offset < o.Start && o.Notes.Retention.BlankOffsets(offset, o.Start) == int64(o.Start-offset) {
			marks = append(marks, Mark{Offset: offset, Ms: batch.NoTimestamp, SkipTo: o.Start})
		}
	}
	return marks
}
