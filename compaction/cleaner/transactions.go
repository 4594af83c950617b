package cleaner

import "github.com/tarnlog/tarn/storage/batch"

// Aborted reports whether a transactional batch, which a run has just been given, was aborted. A
// run must end at or before the last stable offset, so that every transaction in it has ended.
type Aborted func(batch.Batch) bool

// remains is what is left of a producer's transaction, as far as a run has filtered it.
type remains struct {
	found bool // It had records before this run.
	kept  bool // It will have some after.
}

func (r *Run) isAborted(b batch.Batch) bool { return b.Transactional() && r.aborted(b) }

func (r *Run) noteRemains(b, kept batch.Batch) {
	if b.Transactional() && b.Count() > 0 {
		r.remains[b.ProducerID()] = remains{found: true, kept: kept.Count() > 0 || r.remains[b.ProducerID()].kept}
	}
}

// filterMarker treats a marker whose records are gone as a tombstone: it stays for
// delete.retention.ms, for the readers that have seen them. It goes only in a run that finds none,
// because this run's other batches may never replace the old ones.
func (r *Run) filterMarker(b batch.Batch) (kept batch.Batch, changed bool, err error) {
	if b.Count() == 0 {
		return b, false, nil
	}
	left := r.remains[b.ProducerID()]
	delete(r.remains, b.ProducerID())
	if left.kept || b.BaseOffset() == r.last {
		return b, false, nil
	}
	if !r.expired(b) || left.found {
		return r.awaitHorizon(b, false)
	}
	if kept, err = b.Filter(func(batch.Record) bool { return false }); err != nil {
		return nil, false, inBatch(b, err)
	}
	return kept, true, nil
}
