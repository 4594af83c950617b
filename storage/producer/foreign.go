package producer

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// A mirrored partition has batches from another cluster's producers, whose ids this cluster issues too.

// AbortsBefore returns a marker for each open transaction that began before an offset, in order of producer. Their
// epochs are 0, so that they fence no producer of this cluster that has the same id.
func (t *Table) AbortsBefore(offset batch.Offset) (markers []batch.Marker) {
	for _, id := range slices.Sorted(maps.Keys(t.open)) {
		if t.open[id] < offset {
			markers = append(markers, batch.Marker{ProducerID: id})
		}
	}
	return markers
}

// ForgetBefore forgets the batches and markers before an offset, and the producers that have no others and no
// open transaction.
func (t *Table) ForgetBefore(offset batch.Offset) {
	for id, p := range t.producers {
		for p.held > 0 && p.window[0].written.Last < offset {
			copy(p.window[:], p.window[1:])
			p.held--
			p.window[p.held] = remembered{}
		}
		if p.markedEnd <= offset {
			p.coordinatorEpoch, p.markedEnd = -1, 0
		}
		if _, open := t.open[id]; p.held == 0 && p.markedEnd == 0 && !open {
			delete(t.producers, id)
		}
	}
}
