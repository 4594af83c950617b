package cleaner

import "github.com/tarnlog/tarn/storage/batch"

// Withheld describes the tombstones and markers that a run kept past their time, because a replica may
// not have them yet. The zero value has none.
type Withheld struct {
	end         batch.Offset // Where the first of their batches ends.
	othersDueMs int64        // Progress.TombstonesDueMs, had they not been there.
}

// Apply returns the progress to give to Due. What was withheld is no reason for another run until the
// first of it lies below limit.
func (w Withheld) Apply(progress Progress, limit batch.Offset) Progress {
	if w.end > limit {
		progress.TombstonesDueMs = w.othersDueMs
	}
	return progress
}

// KeepDeletionsFrom makes the run keep every tombstone and marker from an offset on, however old. Call
// it before Filter.
func (r *Run) KeepDeletionsFrom(limit batch.Offset) { r.deletionLimit = limit }

// Withheld is what KeepDeletionsFrom has kept, once the run has filtered all its batches.
func (r *Run) Withheld() Withheld { return r.withheld }

// expired reports whether a batch's tombstones, or its marker, may go.
func (r *Run) expired(b batch.Batch) bool {
	horizonMs, has := b.DeleteHorizonMs()
	return has && horizonMs <= r.nowMs && b.EndOffset() <= r.deletionLimit
}

// comeBackFor notes that a batch which ends at an offset has something that is to go at a time.
func (r *Run) comeBackFor(end batch.Offset, horizonMs int64) {
	r.tombstonesDueMs = sooner(r.tombstonesDueMs, horizonMs)
	switch {
	case horizonMs > r.nowMs || end <= r.deletionLimit:
		r.withheld.othersDueMs = sooner(r.withheld.othersDueMs, horizonMs)
	case r.withheld.end == 0:
		r.withheld.end = end
	}
}

// sooner takes a dueMs of 0 for never.
func sooner(dueMs, otherMs int64) int64 {
	if dueMs == 0 {
		return otherMs
	}
	return min(dueMs, otherMs)
}
