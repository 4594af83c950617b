package bucket

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/producer"
)

// AbortsAmong returns the aborted transactions that have records among all the rows of one or more
// adjacent extents. The index lists those that span extents. The others show in the rows themselves.
func AbortsAmong(index sequencer.Index, rows []packed.Row) producer.Aborts {
	if !slices.ContainsFunc(rows, func(row packed.Row) bool { return row.Batch.Transactional() }) {
		return nil
	}
	aborts, began := producer.Aborts{}, map[int64]batch.Offset{}
	aborts.Add(index.AbortedIn(rows[0].Base, rows[len(rows)-1].End())...)
	for _, row := range rows {
		id := row.Batch.ProducerID()
		first, open := began[id]
		if marker, ok := row.Batch.Marker(); ok {
			if delete(began, id); open && (!marker.Commit || index.Voided.Has(row.Base)) {
				aborts.Add(producer.Transaction{ProducerID: id, First: first, Last: row.Base})
			}
		} else if !open && row.Batch.Transactional() && row.Batch.Count() > 0 {
			began[id] = row.Base
		}
	}
	return aborts
}

func abortOf(aborts producer.Aborts, row packed.Row) (producer.Transaction, bool) {
	if !row.Batch.Transactional() || row.Batch.Control() {
		return producer.Transaction{}, false
	}
	return aborts.Find(row.Batch.ProducerID(), row.Base)
}

// PlanCommitted is Plan for a read_committed consumer. The run ends at the last stable offset, and
// Load finds its aborted transactions.
func (r *Reader) PlanCommitted(index sequencer.Index, offset batch.Offset, maxBytes int, atLeastOne bool) *Run {
	stable := index.Stable()
	if offset >= stable {
		return nil
	}
	run := r.plan(index, offset, stable, maxBytes, atLeastOne)
	if run != nil {
		run.committed = &committedRun{index: index}
	}
	return run
}

// committedRun is what a Run keeps for a read_committed consumer.
type committedRun struct {
	index   sequencer.Index
	rows    []packed.Row // Of the extent being read.
	aborted []producer.Transaction
	listed  map[batch.Offset]bool // The markers of aborted.
}

// takeCommitted takes from all the rows of one extent. It lists a transaction only with a record of
// it, because the cleaner may have removed the marker that would tell a consumer where it ends.
func (run *Run) takeCommitted() {
	c := run.committed
	aborts, stable := AbortsAmong(c.index, c.rows), c.index.Stable()
	for _, row := range c.rows {
		before := run.loaded.size
		if row.Base >= stable || !run.take(row) {
			break
		}
		if t, aborted := abortOf(aborts, row); aborted && run.loaded.size > before && !c.listed[t.Last] {
			if c.listed == nil {
				c.listed = map[batch.Offset]bool{}
			}
			c.aborted, c.listed[t.Last] = append(c.aborted, t), true
		}
	}
	c.rows = c.rows[:0]
}

// Aborted lists, after Load, the aborted transactions in a run from PlanCommitted.
func (run *Run) Aborted() []producer.Transaction {
	if run.committed == nil {
		return nil
	}
	return run.committed.aborted
}

// markerRow is the batch of an extent that no object holds. The extent of a recovery's gap begins long before it.
func markerRow(e sequencer.Extent) packed.Row {
	return packed.Row{Batch: e.Marker.Marker.With(sequencer.Serial{}).Batch(e.MaxTimestamp), Base: e.End - 1}
}
