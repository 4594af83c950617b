package metadata

import (
	"cmp"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// maxOverdue leaves a partition's entries about a thirtieth of the hold's cap apart, at most.
	maxOverdue = 64
	// maxBlanks has room for replicas whose segments, and so whose starts, are not the same.
	maxBlanks = 8
)

// RetentionNotes is what retention remembers about a partition of either mode, because neither the
// records' timestamps nor, once they are deleted, the records themselves can tell. It never changes
// once it is in an image. Nil has no notes.
type RetentionNotes struct {
	// Overdue says since when a hold has kept records, in order of both offset and time.
	Overdue []Overdue `cbor:"1,keyasint,omitempty"`
	// Blanks are the last stretches without a record at which a deletion ended, in order and apart.
	Blanks []Blank `cbor:"2,keyasint,omitempty"`
	// Gaps are the offsets that recoveries have passed over, in order. They are never forgotten.
	Gaps []Blank `cbor:"3,keyasint,omitempty"`
	// Survivals has an entry for each recovery that found the partition classic, in order. They are never forgotten.
	Survivals []Survival `cbor:"4,keyasint,omitempty"`
}

// Overdue says that at SinceMs only a hold kept retention from deleting the offsets below End.
type Overdue struct {
	End     batch.Offset `cbor:"1,keyasint,omitempty"`
	SinceMs int64        `cbor:"2,keyasint,omitempty"`
}

// Blank is a stretch of offsets, [From, To), that has only markers, aborted records and the gaps that
// log compaction leaves.
type Blank struct {
	From batch.Offset `cbor:"1,keyasint,omitempty"`
	To   batch.Offset `cbor:"2,keyasint,omitempty"`
}

// OverdueSince returns when retention would first have deleted an offset, or 0 if it has yet to.
func (n *RetentionNotes) OverdueSince(offset batch.Offset) (sinceMs int64) {
	if n == nil {
		return 0
	}
	for _, overdue := range n.Overdue {
		if offset < overdue.End {
			return overdue.SinceMs
		}
	}
	return 0
}

// OverdueBy returns the end of the offsets that retention would have deleted by a time.
func (n *RetentionNotes) OverdueBy(timeMs int64) (end batch.Offset) {
	if n == nil {
		return 0
	}
	for _, overdue := range n.Overdue {
		if overdue.SinceMs <= timeMs {
			end = overdue.End
		}
	}
	return end
}

// BlankOffsets counts the offsets in [from, to) that are known to have had no record.
func (n *RetentionNotes) BlankOffsets(from, to batch.Offset) (count int64) {
	if n == nil {
		return 0
	}
	count = n.GapOffsets(from, to)
	for _, blank := range n.Blanks {
		low, high := max(blank.From, from), min(blank.To, to)
		count += int64(max(high-low, 0)) - n.GapOffsets(low, high)
	}
	return count
}

// GapOffsets counts the offsets in [from, to) that a recovery passed over.
func (n *RetentionNotes) GapOffsets(from, to batch.Offset) (count int64) {
	if n == nil {
		return 0
	}
	for _, gap := range n.Gaps {
		count += int64(max(min(gap.To, to)-max(gap.From, from), 0))
	}
	return count
}

// LastGap returns the latest of the gaps, which is empty if there is none.
func (n *RetentionNotes) LastGap() Blank {
	if n == nil || len(n.Gaps) == 0 {
		return Blank{}
	}
	return n.Gaps[len(n.Gaps)-1]
}

func (n *RetentionNotes) onlyRecoveries() *RetentionNotes {
	if n == nil || len(n.Gaps)+len(n.Survivals) == 0 {
		return nil
	}
	return &RetentionNotes{Gaps: n.Gaps, Survivals: n.Survivals}
}

// RetentionNote is what one check of retention, or one DeleteRecords, found in a partition.
type RetentionNote struct {
	// Start is the partition's, before anything is deleted.
	Start   batch.Offset `cbor:"1,keyasint,omitempty"`
	Overdue Overdue      `cbor:"2,keyasint,omitzero"`
	Blank   Blank        `cbor:"3,keyasint,omitzero"`
}

// WantsNote reports whether a note would add to what is known of a partition, and may be proposed.
func (im *Image) WantsNote(id PartitionID, note RetentionNote) bool {
	p := im.Partition(id)
	if p == nil || im.Format() < Format2 {
		return false
	}
	return p.Notes.lacksOverdue(note) || p.Notes.lacksBlank(note.Blank)
}

// NotesOf returns a partition's notes, or nil.
func (im *Image) NotesOf(id PartitionID) *RetentionNotes {
	if p := im.Partition(id); p != nil {
		return p.Notes
	}
	return nil
}

func (n *RetentionNotes) lacksOverdue(note RetentionNote) bool {
	return note.Overdue.End > note.Start && n.OverdueSince(note.Overdue.End-1) == 0
}

func (n *RetentionNotes) lacksBlank(blank Blank) bool {
	return n.BlankOffsets(blank.From, blank.To) < int64(blank.To-blank.From)
}

// with returns the notes with one more.
func (n *RetentionNotes) with(note RetentionNote) *RetentionNotes {
	var next RetentionNotes
	if n != nil {
		next = *n
		next.Overdue, next.Blanks = slices.Clone(n.Overdue), slices.Clone(n.Blanks)
	}
	next.Overdue = slices.DeleteFunc(next.Overdue, func(o Overdue) bool { return o.End <= note.Start })
	if n.lacksOverdue(note) {
		next.addOverdue(note.Overdue)
	}
	if n.lacksBlank(note.Blank) {
		next.addBlank(note.Blank)
	}
	return &next
}

// addOverdue makes room by dropping the entry whose neighbours are closest. Its offsets then count
// from the next one, so they are kept a little longer, and never for less than the cap.
func (n *RetentionNotes) addOverdue(overdue Overdue) {
	if len(n.Overdue) > 0 { // Another node's clock may have been ahead.
		overdue.SinceMs = max(overdue.SinceMs, n.Overdue[len(n.Overdue)-1].SinceMs)
	}
	n.Overdue = append(n.Overdue, overdue)
	if len(n.Overdue) <= maxOverdue {
		return
	}
	span := func(i int) int64 { return n.Overdue[i+1].SinceMs - n.Overdue[i-1].SinceMs }
	spare := 1
	for i := 2; i < len(n.Overdue)-1; i++ {
		if span(i) < span(spare) {
			spare = i
		}
	}
	n.Overdue = slices.Delete(n.Overdue, spare, spare+1)
}

// addBlank joins a stretch with those that it touches.
func (n *RetentionNotes) addBlank(added Blank) {
	var blanks []Blank
	for _, blank := range n.Blanks {
		if blank.To < added.From || added.To < blank.From {
			blanks = append(blanks, blank)
		} else {
			added = Blank{From: min(added.From, blank.From), To: max(added.To, blank.To)}
		}
	}
	blanks = append(blanks, added)
	slices.SortFunc(blanks, func(a, b Blank) int { return cmp.Compare(a.From, b.From) })
	n.Blanks = blanks[max(len(blanks)-maxBlanks, 0):]
}

// NoteRetention adds to partitions' notes from their bodies. What a replica finds comes in a ReplicaUpdate.
type NoteRetention struct {
	Notes []PartitionNote `cbor:"1,keyasint"`
}

// PartitionNote is a note and its partition.
type PartitionNote struct {
	Partition PartitionID   `cbor:"1,keyasint"`
	Note      RetentionNote `cbor:"2,keyasint"`
}

// Needs returns the format that added the record.
func (*NoteRetention) Needs() Format { return Format2 }

func (r *NoteRetention) applyTo(d *draft) (any, error) {
	for _, each := range r.Notes {
		if d.WantsNote(each.Partition, each.Note) {
			d.editPartition(each.Partition, func(p *Partition) { p.Notes = p.Notes.with(each.Note) })
		}
	}
	return nil, nil
}
