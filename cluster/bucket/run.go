package bucket

import (
	"context"
	"io"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

// One read visits a bounded number of objects, however little of each belongs to its partition.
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
	// The first so many extents are likely to fit. Those within reach may, if they hold less than expected.
	likely, reach int
	ahead         *sequencer.Extent // Where a reader that keeps going will soon be, or nil.
	end           batch.Offset      // No extent that begins here or later is read.
	committed     *committedRun     // Nil unless the run comes from PlanCommitted.
	once          bool

	size      int
	more      bool
	loaded    *buffer.Buffer
	full      bool        // A batch did not fit.
	lastEmpty batch.Batch // A copy of the last batch that was passed over.
}

// Plan chooses the batches from the one that holds offset, up to maxBytes, which atLeastOne waives
// for the first. It returns nil if there are none, and does no I/O.
func (r *Reader) Plan(index sequencer.Index, offset batch.Offset, maxBytes int, atLeastOne bool) *Run {
	return r.plan(index, offset, index.End, maxBytes, atLeastOne)
}

// plan copies no extent, as it runs in the partition's actor, and again each time that a fetch wakes.
func (r *Reader) plan(index sequencer.Index, offset, end batch.Offset, maxBytes int, atLeastOne bool) *Run {
	run := Run{reader: r, offset: offset, end: end, maxBytes: maxBytes, atLeastOne: atLeastOne, epochs: index.Epochs}
	run.extents = index.Extents.From(offset)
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

// Once says that the caller reads each batch only once. The row groups that Load finishes then leave the
// cache, unless others are reading them too.
func (run *Run) Once() { run.once = true }

// part is Reader.part for this run. A WAL object has other partitions' batches too, so it always stays.
func (run *Run) part(e sequencer.Extent) object.Part {
	part := run.reader.part(e)
	part.Once = run.once && e.Object.Packed()
	return part
}

// Size is the run's length in bytes. Before Load it is an estimate, which only a first batch that
// maxBytes was waived for can exceed.
func (run *Run) Size() int { return run.size }

// More reports whether batches follow the run.
func (run *Run) More() bool { return run.more }

// Remote reports that Load may wait on the network.
func (run *Run) Remote() bool { return true }

// Check has nothing to do, as a run is always loaded.
func (run *Run) Check() error { return nil }

// Load fetches the batches, verifies them and gives them their offsets. If an object fails, the run
// ends before it; if the first does, Load fails. A missing object is an error like any other: the
// caller looks the offset up again.
//
// Batches that the cleaner has emptied are left out, as they make kafka-go panic or lose its place.
// Only if no record is in reach does the last of them come, alone, to move the reader on.
func (run *Run) Load(ctx context.Context) error {
	if run.ahead != nil {
		run.reader.Cache.FetchAhead(run.part(*run.ahead))
	}
	run.loaded = buffer.Get(run.size)
	run.loaded.Bytes = run.loaded.Bytes[:0]
	extents := run.extents.Take(run.reach)
	err := run.loadFrom(ctx, extents[:run.likely])
	for spare := extents[run.likely:]; len(spare) > 0 && err == nil && !run.full; {
		room := run.maxBytes - len(run.loaded.Bytes)
		if leastOf(spare[0]) > int64(room) {
			break
		}
		count := likelyToFit(spare, run.offset, room)
		err, spare = run.loadFrom(ctx, spare[:count]), spare[count:]
	}
	foundNothing := func() bool { return err == nil && !run.full && len(run.loaded.Bytes) == 0 }
	tries := 0
	for e := range run.extents.From(extents[run.reach-1].End).All() { // The cleaner may have left no record in reach.
		if tries++; tries > maxParts || e.Base >= run.end || !foundNothing() {
			break
		}
		err = run.loadFrom(ctx, []sequencer.Extent{e})
	}
	if foundNothing() {
		run.loaded.Bytes = append(run.loaded.Bytes, run.lastEmpty...)
	}
	if run.size = len(run.loaded.Bytes); run.size > 0 {
		return nil
	}
	return err
}

func (run *Run) loadFrom(ctx context.Context, extents []sequencer.Extent) (err error) {
	parts := run.open(ctx, extents)
	defer func() {
		for _, p := range parts {
			p.lease.Release()
		}
	}()
	for i := 0; i < len(extents) && err == nil && !run.full; i++ {
		if err = parts[i].err; err == nil {
			err = run.takeFrom(extents[i], parts[i].lease)
		}
		if run.once && extents[i].Object.Packed() && !run.full {
			run.reader.Cache.Finish(run.part(extents[i]))
		}
	}
	return err
}

func (run *Run) takeFrom(e sequencer.Extent, lease *object.Lease) error {
	c := run.committed
	if c == nil {
		return run.reader.eachCached(e, lease, run.take)
	}
	err := run.reader.eachCached(e, lease, func(row packed.Row) bool { c.rows = append(c.rows, row); return true })
	if err == nil {
		run.takeCommitted()
	}
	return err
}

// take adds a batch to the run, and reports whether there may be room for another.
func (run *Run) take(row packed.Row) bool {
	switch out := run.loaded.Bytes; {
	case row.End() <= run.offset:
	case row.Batch.Count() == 0: // Only a row group has these, so it has its offsets.
		run.lastEmpty = append(run.lastEmpty[:0], row.Batch...)
	case len(out)+len(row.Batch) > run.size && (len(out) > 0 || !run.atLeastOne):
		run.full = true
	default:
		run.loaded.Bytes = append(out, row.Batch...)
		batch.Batch(run.loaded.Bytes[len(out):]).Rebase(row.Base, run.epochs.At(row.Base))
	}
	return !run.full
}

type openPart struct {
	lease *object.Lease
	err   error
}

// open returns the part of each extent. Neighbours in one WAL object share theirs.
func (run *Run) open(ctx context.Context, extents []sequencer.Extent) []*openPart {
	parts := make([]*openPart, len(extents))
	gets, _ := parallel.New(ctx, parallelGets)
	for i, e := range extents {
		if i > 0 && !e.Object.Packed() && e.Object == extents[i-1].Object {
			parts[i] = parts[i-1]
			continue
		}
		p := &openPart{}
		parts[i] = p
		gets.Run(func() { p.lease, p.err = run.reader.open(ctx, e, run.part(e)) })
	}
	gets.Join()
	return parts
}

// Bytes returns the loaded batches, which are valid until Release.
func (run *Run) Bytes() []byte { return run.loaded.Bytes }

// SendTo writes the loaded batches.
func (run *Run) SendTo(w io.Writer) error {
	_, err := w.Write(run.Bytes())
	return err
}

// Release gives back the run's memory.
func (run *Run) Release() {
	run.loaded.Release()
	run.loaded = nil
}
