package bucket

import (
	"context"
	"io"
	"net"
	"slices"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

// Expect tells the reader what Load will want. Runs that all do so before any is loaded share their GETs.
func (run *Run) Expect() {
	if run.expected {
		return
	}
	run.expected = true
	groups := byPart(run.extents.Take(run.likely))
	last := len(groups) - 1
	if run.ahead != nil {
		groups = append(groups, []sequencer.Extent{*run.ahead})
	}
	for i, group := range groups {
		o, wanted := group[0].Object, hullOf(group)
		if !sharesGets(group[0]) || run.reader.Cache.Has(o.Key(run.reader.ClusterID), wanted) {
			continue
		}
		if i == last && !o.Packed() { // The next fetch will want the partition's other batches there.
			for e := range run.extents.From(group[len(group)-1].End).All() {
				if e.Object != o {
					break
				}
				wanted = hull(wanted, rangeOf(e))
			}
		}
		run.reader.demand.expect(o, wanted)
	}
}

// byPart cuts extents into those that are opened together: neighbours in one WAL object, and any other alone.
func byPart(extents []sequencer.Extent) (groups [][]sequencer.Extent) {
	for len(extents) > 0 {
		first, count := extents[0], 1
		for count < len(extents) && first.Marker == nil && !first.Object.Packed() && extents[count].Object == first.Object {
			count++
		}
		groups, extents = append(groups, extents[:count]), extents[count:]
	}
	return groups
}

// Load fetches the batches, verifies them and gives them their offsets. If an object fails, the run
// ends before it; if the first does, Load fails. A missing object is an error like any other: the
// caller looks the offset up again.
//
// Batches that the cleaner has emptied are left out, as they make kafka-go panic or lose its place.
// Only if no record is in reach does the last of them come, alone, to move the reader on.
func (run *Run) Load(ctx context.Context) error {
	run.Expect()
	if run.ahead != nil {
		run.reader.Cache.FetchAhead(run.part(*run.ahead))
	}
	run.loaded.room = run.size
	extents := run.extents.Take(run.reach)
	err := run.loadFrom(ctx, extents[:run.likely])
	for spare := extents[run.likely:]; len(spare) > 0 && err == nil && !run.full; {
		room := run.maxBytes - run.loaded.size
		if leastOf(spare[0]) > int64(room) {
			break
		}
		count := likelyToFit(spare, run.offset, room)
		err, spare = run.loadFrom(ctx, spare[:count]), spare[count:]
	}
	foundNothing := func() bool { return err == nil && !run.full && run.loaded.size == 0 }
	tries := 0
	for e := range run.extents.From(extents[run.reach-1].End).All() { // The cleaner may have left no record in reach.
		if tries++; tries > maxParts || e.Base >= run.end || !foundNothing() {
			break
		}
		err = run.loadFrom(ctx, []sequencer.Extent{e})
	}
	if empty := run.lastEmpty; foundNothing() && empty != nil {
		run.loaded.add(packed.Row{Batch: empty, Base: empty.BaseOffset()}, empty.LeaderEpoch(), nil)
	}
	run.size = run.loaded.size
	if run.size > 0 {
		return nil
	}
	return err
}

// part is Reader.part for this run. A WAL object has other partitions' batches too, so it always stays.
func (run *Run) part(extents ...sequencer.Extent) object.Part {
	part := run.reader.part(extents...)
	part.Once = run.once && extents[0].Object.Packed()
	return part
}

func (run *Run) loadFrom(ctx context.Context, extents []sequencer.Extent) error {
	for groups := byPart(extents); len(groups) > 0; {
		count := run.openable(groups)
		if err := run.loadParts(ctx, groups[:count]); err != nil || run.full {
			return err
		}
		groups = groups[count:]
		if len(groups) > 0 && run.loaded.size > 0 {
			run.full = true // The others who share those GETs must read them before they are evicted.
			break
		}
	}
	return nil
}

// openable counts the parts that may be open at once, at least one.
func (run *Run) openable(groups [][]sequencer.Extent) int {
	room := min(maxPartBytes, run.reader.Cache.Capacity()/2)
	for i, group := range groups {
		room -= run.reader.bytesBeside(group[0])
		if room < 0 {
			return max(i, 1)
		}
	}
	return len(groups)
}

func (run *Run) loadParts(ctx context.Context, groups [][]sequencer.Extent) error {
	parts, failures := run.open(ctx, groups)
	defer func() {
		for _, part := range parts {
			run.loaded.doneWith(part.lease)
		}
	}()
	for i, group := range groups {
		if failures[i] != nil {
			return failures[i]
		}
		for _, e := range group {
			if err := run.takeFrom(e, parts[i]); err != nil || run.full {
				return err
			}
		}
		if run.once && group[0].Object.Packed() {
			run.reader.Cache.Finish(run.part(group...))
		}
	}
	return nil
}

// open returns the part of each group, or why it could not be had.
func (run *Run) open(ctx context.Context, groups [][]sequencer.Extent) ([]opened, []error) {
	parts, failures := make([]opened, len(groups)), make([]error, len(groups))
	gets, _ := parallel.New(ctx, parallelGets)
	for i, group := range groups {
		open := func() { parts[i], failures[i] = run.reader.open(ctx, group[0], run.part(group...)) }
		if i < len(groups)-1 {
			gets.Run(open)
		} else {
			open() // A reader at the tail has one part, and needs no goroutine.
		}
	}
	gets.Join()
	return parts, failures
}

func (run *Run) takeFrom(e sequencer.Extent, part opened) error {
	if !run.once {
		run.source = part.lease
	}
	c := run.committed
	if c == nil {
		return run.reader.eachCached(e, part, run.take)
	}
	err := run.reader.eachCached(e, part, func(row packed.Row) bool { c.rows = append(c.rows, row); return true })
	if err == nil {
		run.takeCommitted()
	}
	return err
}

// take adds a batch to the run, and reports whether there may be room for another.
func (run *Run) take(row packed.Row) bool {
	switch size := run.loaded.size; {
	case row.End() <= run.offset:
	case row.Batch.Count() == 0: // It is in a row group or from a mirror, so it has its offsets.
		run.lastEmpty = append(run.lastEmpty[:0], row.Batch...)
	case size+len(row.Batch) > run.size && (size > 0 || !run.atLeastOne):
		run.full = true
	default:
		row.Batch = run.voided.AsRead(row.Batch, row.Base)
		run.loaded.add(row, run.epochs.At(row.Base), run.source)
	}
	return !run.full
}

// AppendTo appends the pieces that make up the loaded batches. They are read-only, and valid until Release.
func (run *Run) AppendTo(pieces net.Buffers) net.Buffers { return append(pieces, run.loaded.pieces...) }

// Bytes returns the loaded batches, which are valid until Release. After Once that takes no copy.
func (run *Run) Bytes() []byte {
	if len(run.loaded.pieces) == 1 {
		return run.loaded.pieces[0]
	}
	return slices.Concat(run.loaded.pieces...)
}

// SendTo writes the loaded batches.
func (run *Run) SendTo(w io.Writer) error {
	pieces := run.AppendTo(nil)
	_, err := pieces.WriteTo(w)
	return err
}

// Release gives back the run's memory.
func (run *Run) Release() { run.loaded.release() }
