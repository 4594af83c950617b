package partition

import (
	"slices"
	"sort"

	"github.com/tarnlog/tarn/storage/batch"
)

// offsetQueue holds requests in the order of the offsets that they wait for, so that finding those
// which can be answered costs nothing for the others.
type offsetQueue[T any] struct {
	entries []queued[T] // A part of room, which moves towards its end.
	room    []queued[T] // Has length 0.
}

type queued[T any] struct {
	end   batch.Offset
	value T
}

func (q *offsetQueue[T]) len() int { return len(q.entries) }

// add queues a value that is due once all offsets below end are. Only a producer's duplicate has an end
// below that of the last entry.
func (q *offsetQueue[T]) add(end batch.Offset, value T) {
	if len(q.entries) == cap(q.entries) {
		q.makeRoom()
	}
	at := len(q.entries)
	if at > 0 && end < q.entries[at-1].end {
		at = sort.Search(at, func(i int) bool { return q.entries[i].end > end })
	}
	q.entries = slices.Insert(q.entries, at, queued[T]{end, value})
}

// makeRoom moves the entries to the front of a room that they fill at most half.
func (q *offsetQueue[T]) makeRoom() {
	if cap(q.room) <= 2*len(q.entries) {
		q.room = make([]queued[T], 0, 4*len(q.entries)+1)
	}
	old := q.entries
	q.entries = append(q.room, old...)
	clear(old)
}

// takeUpTo removes and visits the values whose end is at most reached.
func (q *offsetQueue[T]) takeUpTo(reached batch.Offset, visit func(T)) {
	taken := 0
	for taken < len(q.entries) && q.entries[taken].end <= reached {
		visit(q.entries[taken].value)
		taken++
	}
	clear(q.entries[:taken])
	q.entries = q.entries[taken:]
}

// takeIf removes the values for which take is true. It visits them all.
func (q *offsetQueue[T]) takeIf(take func(T) bool) {
	q.entries = slices.DeleteFunc(q.entries, func(e queued[T]) bool { return take(e.value) })
}
