package bucket

import (
	"cmp"
	"context"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

// Found is the record that a lookup by time arrived at.
type Found struct {
	Offset    batch.Offset
	Timestamp int64
}

// FindTime returns the first record whose timestamp is at least the given one.
func (r *Reader) FindTime(ctx context.Context, index sequencer.Index, timestamp int64) (found Found, ok bool, err error) {
	for extent := range index.Extents.All() {
		if extent.Base >= index.End { // The caller may have lowered it.
			break
		}
		if extent.MaxTimestamp < timestamp {
			continue
		}
		var bad error
		err = r.Visit(ctx, extent, func(row packed.Row) bool {
			// A trim may have taken a batch's matching records, so it can still miss.
			if row.End() > index.Start && row.Batch.MaxTimestamp() >= timestamp {
				found.Offset, found.Timestamp, ok, bad = WithOffsets(row).FindTime(timestamp, index.Start)
			}
			return !ok && bad == nil
		})
		if err = cmp.Or(err, bad); ok || err != nil {
			break
		}
	}
	return found, ok, err
}

// MaxTimestamp returns the first of the records with the latest timestamp.
func (r *Reader) MaxTimestamp(ctx context.Context, index sequencer.Index) (Found, bool, error) {
	latest := int64(-1)
	for extent := range index.Extents.All() {
		if extent.Base >= index.End {
			break
		}
		if extent.Base >= index.Start {
			latest = max(latest, extent.MaxTimestamp)
			continue
		}
		var bad error
		err := r.Visit(ctx, extent, func(row packed.Row) bool {
			if row.End() > index.Start && row.Batch.MaxTimestamp() > latest {
				bad = WithOffsets(row).EachTime(func(record batch.Record) bool {
					if record.Offset >= index.Start {
						latest = max(latest, record.Timestamp)
					}
					return true
				})
			}
			return bad == nil
		})
		if err = cmp.Or(err, bad); err != nil {
			return Found{}, false, err
		}
	}
	if latest < 0 {
		return Found{}, false, nil
	}
	return r.FindTime(ctx, index, latest)
}

// Visit shows visit an extent's batches, through the cache, until it returns false. They are
// read-only, and valid only during the visit.
func (r *Reader) Visit(ctx context.Context, extent sequencer.Extent, visit func(packed.Row) bool) error {
	part, err := r.open(ctx, extent, r.part(extent))
	if err != nil {
		return err
	}
	defer part.lease.Release()
	return r.eachCached(extent, part, visit)
}

// WithOffsets returns a row's batch with its offsets: a copy, unless it has them already.
func WithOffsets(row packed.Row) batch.Batch {
	if row.Batch.BaseOffset() == row.Base {
		return row.Batch
	}
	b := append(batch.Batch(nil), row.Batch...)
	b.Rebase(row.Base, b.LeaderEpoch())
	return b
}
