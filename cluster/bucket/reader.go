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

// part is the unit in which an extent is cached: its whole WAL object, or its row group.
func (r *Reader) part(e sequencer.Extent) object.Part {
	key := e.Object.Key(r.ClusterID)
	if !e.Object.Packed() {
		return object.Part{Key: key, Length: int64(e.Object.Bytes), Verify: func(data []byte) error { return r.checkWAL(e.Object, data) }}
	}
	return object.Part{Key: key, Offset: int64(e.Position), Length: int64(e.Length), Verify: func(data []byte) error { return r.checkSpan(e, data) }}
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

// open returns the part that holds an extent, which for a marker is nil.
func (r *Reader) open(ctx context.Context, e sequencer.Extent, part object.Part) (*object.Lease, error) {
	if e.Marker != nil {
		return nil, nil
	}
	lease, err := r.Cache.OpenPart(ctx, part)
	return lease, r.Damage.note(r.readError(e.Object, err))
}

// eachCached visits the batches of an extent in the part that open returned.
func (r *Reader) eachCached(e sequencer.Extent, lease *object.Lease, visit func(packed.Row) bool) error {
	if e.Marker != nil {
		visit(markerRow(e))
		return nil
	}
	data := lease.Bytes()
	if !e.Object.Packed() {
		data = data[e.Position:][:e.Length]
	}
	return r.each(e, data, visit)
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
