// Package bucket reads a partition's body: it turns the sequencer's index and the bucket's
// objects, WAL and compacted alike, back into batches with their offsets. Every reader of a
// body goes through it.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

const (
	parallelGets = 8
	// A row group of at least ownGetBytes is worth a GET of its own.
	ownGetBytes = 256 << 10
	// slowestBytesPerSecond stretches the timeout of a large transfer.
	slowestBytesPerSecond = 2 << 20
)

// Reader reads a cluster's objects. It is safe for concurrent use.
type Reader struct {
	Cache     *object.Cache
	Store     object.Store
	ClusterID string
	Timeout   time.Duration // tarn.object.timeout.ms
	// Damage lists the objects that were found damaged or missing.
	Damage *Damage

	demand demand
}

// Patience is how long a transfer of so many bytes may take in the background.
func (r *Reader) Patience(bytes int) time.Duration {
	return r.Timeout + time.Duration(bytes)*time.Second/slowestBytesPerSecond
}

// DamageError says that an object is missing, or does not hold what the index says.
type DamageError struct {
	Object sequencer.Object
	text   string
}

func (e *DamageError) Error() string { return e.text }

func (r *Reader) damagedAt(o sequencer.Object, position uint32, cause error) error {
	return &DamageError{Object: o, text: fmt.Sprintf("object %s is damaged at byte %d: %v", o.Key(r.ClusterID), position, cause)}
}

// readError tells an object's own fault from the store's.
func (r *Reader) readError(o sequencer.Object, err error) error {
	if errors.Is(err, object.ErrNotFound) || errors.Is(err, object.ErrShort) {
		return &DamageError{Object: o, text: fmt.Sprintf("object %s is missing or cut short: %v", o.Key(r.ClusterID), err)}
	}
	return err
}

// sharesGets reports whether an extent is downloaded together with others that are wanted of its object.
func sharesGets(e sequencer.Extent) bool {
	return e.Marker == nil && (!e.Object.Packed() || e.Length < ownGetBytes)
}

// part is how the cache is asked for some extents of one object: a row group, or neighbours in a WAL object.
func (r *Reader) part(extents ...sequencer.Extent) object.Part {
	first := extents[0]
	wanted := hullOf(extents)
	part := object.Part{Key: first.Object.Key(r.ClusterID), Range: wanted}
	if sharesGets(first) {
		part.Widen = func() object.Range { return r.demand.widen(first.Object, wanted, r.widestGet()) }
	}
	if first.Object.Packed() {
		part.Verify = func(data []byte) error { return r.checkSpan(first, data) }
	}
	return part
}

func (r *Reader) widestGet() int64 { return min(maxGetBytes, r.Cache.Capacity()/4) }

// bytesBeside returns how much besides a row group stays in memory while it is open, having come in the same GET.
func (r *Reader) bytesBeside(e sequencer.Extent) int64 {
	if !e.Object.Packed() || !sharesGets(e) {
		return 0
	}
	source, found := r.Cache.Source(e.Object.Key(r.ClusterID), rangeOf(e))
	if !found {
		source = r.demand.foresee(e.Object, rangeOf(e), r.widestGet())
	}
	return source.Length - int64(e.Length)
}

// Expect says that some ranges of an object will soon be read, so that one GET can bring them all. It does no I/O,
// and may reorder them.
func (r *Reader) Expect(o sequencer.Object, ranges ...object.Range) {
	if len(ranges) > 0 && !r.Cache.Has(o.Key(r.ClusterID), object.Range{Length: int64(o.Bytes)}) {
		r.demand.expect(o, joined(ranges, r.widestGet())...)
	}
}

func (r *Reader) checkWAL(o sequencer.Object, data []byte) error {
	if err := wal.CheckHeader(data); err != nil {
		return r.damagedAt(o, 0, err)
	}
	return nil
}

func (r *Reader) checkSpan(e sequencer.Extent, span []byte) error {
	if err := packed.Verify(span, e.Checksum); err != nil {
		return r.damagedAt(e.Object, e.Position, err)
	}
	return nil
}

// opened is the bytes of a part. For a marker it is empty.
type opened struct {
	lease  *object.Lease
	offset int64 // In the object.
}

// open returns a part that begins with an extent. A row group has been checked.
func (r *Reader) open(ctx context.Context, e sequencer.Extent, part object.Part) (opened, error) {
	if e.Marker != nil {
		return opened{}, nil
	}
	lease, err := r.Cache.OpenPart(ctx, part)
	if err == nil {
		if err = r.checkOpened(e, lease); err != nil {
			lease.Release()
			r.Cache.Drop(part.Key) // The bucket's copy may be sound, or get mended.
		}
	}
	if err != nil {
		return opened{}, r.Damage.note(r.readError(e.Object, err))
	}
	return opened{lease: lease, offset: part.Offset}, nil
}

// checkOpened checks a row group, or the header of a WAL object if that came in the same GET.
func (r *Reader) checkOpened(e sequencer.Extent, lease *object.Lease) error {
	if e.Object.Packed() && !lease.Verified() {
		return r.checkSpan(e, lease.Bytes())
	}
	if beginning := lease.Beginning(); !e.Object.Packed() && beginning != nil {
		return r.checkWAL(e.Object, beginning)
	}
	return nil
}

// eachCached visits the batches of an extent in a part that has it.
func (r *Reader) eachCached(e sequencer.Extent, part opened, visit func(packed.Row) bool) error {
	if e.Marker != nil {
		visit(markerRow(e))
		return nil
	}
	return r.each(e, part.lease.Bytes()[int64(e.Position)-part.offset:][:e.Length], visit)
}

// each visits the batches in an extent's bytes, until visit returns false. They are read-only, and
// one from the WAL lacks its offsets. A row group's checksum must have been checked.
func (r *Reader) each(e sequencer.Extent, data []byte, visit func(packed.Row) bool) error {
	if !e.Object.Packed() {
		row := packed.Row{Batch: data, Base: e.Base}
		if err := row.Batch.Verify(); err != nil {
			r.Cache.Drop(e.Object.Key(r.ClusterID)) // The bucket's copy may be sound, or get mended.
			return r.Damage.note(r.damagedAt(e.Object, e.Position, err))
		}
		row.Base += e.End - row.End() // A mirror's batch may follow a gap.
		visit(row)
		return nil
	}
	for len(data) > 0 {
		b, rest, err := packed.Next(data)
		if err != nil {
			return r.Damage.note(r.damagedAt(e.Object, e.Position+e.Length-uint32(len(data)), err))
		}
		if data = rest; !visit(packed.Row{Batch: b, Base: b.BaseOffset()}) {
			break
		}
	}
	return nil
}
