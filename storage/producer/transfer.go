package producer

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// The methods in this file carry producers between a replica's log and the partition's body in the bucket.

// Select returns a copy of what the table knows of some producers.
func (t *Table) Select(ids []int64) *Table {
	selected := new(Table)
	for _, id := range ids {
		if t.Knows(id) {
			selected.take(id, t)
		}
	}
	return selected
}

// Merge replaces what the table knows of each producer that the other table knows.
func (t *Table) Merge(other *Table) {
	for id := range other.producers {
		t.take(id, other)
	}
}

// take copies one producer from another table, which must know it.
func (t *Table) take(id int64, from *Table) {
	if t.producers == nil {
		t.producers = map[int64]*state{}
	}
	t.producers[id] = new(*from.producers[id])
	t.close(id)
	if first, open := from.open[id]; open {
		t.begin(id, first)
	}
}

// Corrections returns what has to be merged into another table for it to judge every batch and marker as
// this one does. It has at most limit producers, and more says that there are others.
func (t *Table) Corrections(other *Table, limit int) (corrections *Table, more bool) {
	var differing []int64
	for id := range t.producers {
		if !t.agreesWith(other, id) {
			differing = append(differing, id)
		}
	}
	slices.Sort(differing)
	corrections = t.Select(differing[:min(len(differing), limit)])
	more = len(differing) > limit

	// A producer that this table has forgotten has no transaction open, as those are never forgotten.
	for _, id := range slices.Sorted(maps.Keys(other.open)) {
		if t.Knows(id) {
			continue
		}
		if corrections.Len() >= limit {
			return corrections, true
		}
		corrections.take(id, other)
		corrections.close(id)
	}
	return corrections, more
}

// agreesWith leaves out the time of the last write, which each table takes from a clock of its own.
func (t *Table) agreesWith(other *Table, id int64) bool {
	if !other.Knows(id) {
		return false
	}
	own := *t.producers[id]
	own.lastWriteMs = other.producers[id].lastWriteMs
	return own == *other.producers[id] && t.transactionStart(id) == other.transactionStart(id)
}

// Before returns a table for a log that begins at an offset, given this one from some later point. It leaves
// out what the batches from that offset on have done, so that replaying them brings it up to date. Until the
// replay has reached that later point, a producer may have too high an epoch.
func (t *Table) Before(offset batch.Offset) *Table {
	earlier := t.Clone()
	for id, p := range earlier.producers {
		if p.markedEnd > offset {
			p.coordinatorEpoch, p.markedEnd = -1, 0
		}
		for p.held > 0 && p.window[p.held-1].written.Last >= offset {
			p.held--
			p.window[p.held] = remembered{}
		}
		if earlier.transactionStart(id) >= offset {
			earlier.close(id)
		}
	}
	return earlier
}
