package bucket

import (
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
)

// One read visits a bounded number of objects, however little of each belongs to its partition. WAL objects count
// whole, so that a consumer of many partitions goes through them together, while they are in the cache.
const (
	maxParts     = 64
	maxPartBytes = 32 << 20
)

// Run is a fetch's share of a partition: chosen from the index, and then brought in by Load.
type Run struct {
	reader     *Reader
	offset     batch.Offset
	maxBytes   int
	atLeastOne bool
	extents    sequencer.Extents // From the one that holds offset.
	epochs     sequencer.Epochs
	voided     sequencer.Voided
	// The first so many extents are likely to fit. Those within reach may, if they hold less than expected.
	likely, reach int
	ahead         *sequencer.Extent // Where a reader that keeps going will soon be, or nil.
	end           batch.Offset      // No extent that begins here or later is read.
	committed     *committedRun     // Nil unless the run comes from PlanCommitted.
	once          bool
	expected      bool

	size      int
	more      bool
	loaded    loaded
	source    *object.Lease // That of the extent being read, if its batches may be borrowed.
	full      bool          // A batch did not fit.
	lastEmpty batch.Batch   // A copy of the last batch that was passed over.
}

// Plan chooses the batches from the one that holds offset, up to maxBytes, which atLeastOne waives
// for the first. It returns nil if there are none, and does no I/O.
func (r *Reader) Plan(index sequencer.Index, offset batch.Offset, maxBytes int, atLeastOne bool) *Run {
	return r.plan(index, offset, index.End, maxBytes, atLeastOne)
}

// plan copies no extent, as it runs in the partition's actor, and again each time that a fetch wakes.
func (r *Reader) plan(index sequencer.Index, offset, end batch.Offset, maxBytes int, atLeastOne bool) *Run {
	run := Run{reader: r, offset: offset, end: end, maxBytes: maxBytes, atLeastOne: atLeastOne, epochs: index.Epochs}
	run.extents, run.voided = index.Extents.From(offset), index.Voided
	var parts int
	var least, most, expected, partBytes int64 // The index knows only roughly how much a row group will yield.
	var last sequencer.Object
	for e := range run.extents.All() {
		if e.Base >= end {
			break
		}
		first := run.reach == 0
		if e.Object.Packed() {
			parts, partBytes = parts+1, partBytes+int64(e.Length)
		} else if e.Marker == nil && (first || e.Object != last) {
			parts, partBytes = parts+1, partBytes+int64(e.Object.Bytes)
		}
		least, last = least+leastOf(e), e.Object
		full := least > int64(maxBytes) && (!first || !atLeastOne)
		beyond := full || parts > maxParts || (parts > 1 && partBytes > maxPartBytes)
		switch {
		case run.more:
		case !beyond && (first || expected+leastOf(e) <= int64(maxBytes)):
			run.likely, expected = run.likely+1, expected+e.BytesFrom(offset)
		default:
			if run.more = true; expected < 2*int64(maxBytes) && e.Object.Packed() {
				run.ahead = new(e)
			}
		}
		if beyond {
			break
		}
		if first && !e.Object.Packed() {
			run.size = int(e.Length)
		}
		run.reach, most = run.reach+1, most+int64(e.Length)
	}
	if run.reach == 0 {
		return nil
	}
	run.size = max(run.size, int(min(most, int64(max(maxBytes, batch.HeaderBytes)))))
	run.more = run.more || expected > int64(maxBytes)
	return new(run)
}

// leastOf is the room without which an extent has nothing to give.
func leastOf(e sequencer.Extent) int64 {
	if e.Object.Packed() {
		return batch.HeaderBytes
	}
	return int64(e.Length)
}

// likelyToFit counts the extents that are worth fetching together, at least one.
func likelyToFit(extents []sequencer.Extent, offset batch.Offset, room int) (count int) {
	var expected int64
	for count < len(extents) && (count == 0 || expected+leastOf(extents[count]) <= int64(room)) {
		count, expected = count+1, expected+extents[count].BytesFrom(offset)
	}
	return count
}

// Once says that the caller reads each batch only once, through Bytes. The row groups that Load finishes then leave the
// cache, unless others are reading them too.
func (run *Run) Once() { run.once = true }

// Size is the run's length in bytes. Before Load it is an estimate, which only a first batch that
// maxBytes was waived for can exceed.
func (run *Run) Size() int { return run.size }

// More reports whether batches follow the run.
func (run *Run) More() bool { return run.more }

// Remote reports that Load may wait on the network.
func (run *Run) Remote() bool { return true }

// Check has nothing to do, as a run is always loaded.
func (run *Run) Check() error { return nil }
