package bucket

import (
	"context"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

// In this file a record is one that a read_committed consumer gets, or may yet: not a marker, and not
// one that was aborted.

// BlankBefore returns the stretch without a record that ends at an offset. It may be empty. It reads
// nothing where the cluster has never had a transaction and the partition was never compacted by key.
func (r *Reader) BlankBefore(
	ctx context.Context, image *metadata.Image, index sequencer.Index, to batch.Offset,
) (metadata.Blank, error) {
	transactional := image.Topic(metadata.TransactionsTopic) != nil
	if to <= index.Start || to > index.End || (!transactional && index.Cleaned.To <= index.Start) {
		return metadata.Blank{}, nil
	}
	last, _ := index.Extents.From(to - 1).First()
	for _, e := range slices.Backward(index.Extents.Between(index.Start, last.End)) {
		end, err := r.recordsEndIn(ctx, index, e, to)
		if err != nil {
			return metadata.Blank{}, err
		}
		if end > e.Base {
			return metadata.Blank{From: max(end, index.Start), To: to}, nil
		}
	}
	return metadata.Blank{From: index.Start, To: to}, nil
}

// recordsEndIn returns the offset after an extent's last record below limit, or the extent's base.
func (r *Reader) recordsEndIn(
	ctx context.Context, index sequencer.Index, e sequencer.Extent, limit batch.Offset,
) (end batch.Offset, err error) {
	if allRecords(index, e) {
		return min(e.End, limit), nil
	}
	end = e.Base
	err = r.withRecordRows(ctx, index, e, func(rows []packed.Row) error {
		for _, row := range slices.Backward(rows) {
			rowEnd, err := WithOffsets(row).RecordsEndBefore(limit)
			if err != nil {
				return r.damagedAt(e.Object, e.Position, err)
			}
			if rowEnd > row.Base {
				end = rowEnd
				break
			}
		}
		return nil
	})
	return end, err
}

// NextRecord returns where the first batch with a record begins, from an offset on. It reads the extent
// at that offset, and others for as long as reads are left. If it finds none it returns how far it has looked.
func (r *Reader) NextRecord(ctx context.Context, index sequencer.Index, from batch.Offset, reads *int) batch.Offset {
	next := from
	for e := range index.Extents.From(from).All() {
		if allRecords(index, e) {
			break
		}
		if e.Base > from && e.Marker == nil {
			if *reads <= 0 {
				break
			}
			*reads--
		}
		found := false
		err := r.withRecordRows(ctx, index, e, func(rows []packed.Row) error {
			at := slices.IndexFunc(rows, func(row packed.Row) bool { return row.End() > from })
			if at >= 0 {
				next, found = max(rows[at].Base, from), true
			}
			return nil
		})
		if found || err != nil {
			break
		}
		next = e.End
	}
	return next
}

// allRecords reports whether the index alone shows that each offset of an extent has a record.
func allRecords(index sequencer.Index, e sequencer.Extent) bool {
	return e.Marker == nil && !e.Object.Packed() && len(index.AbortedIn(e.Base, e.End)) == 0
}

// withRecordRows shows use the batches of an extent that have records. They are valid only during the call.
func (r *Reader) withRecordRows(
	ctx context.Context, index sequencer.Index, e sequencer.Extent, use func([]packed.Row) error,
) error {
	part, err := r.open(ctx, e, r.part(e))
	if err != nil {
		return err
	}
	defer part.lease.Release()
	var rows []packed.Row
	err = r.eachCached(e, part, func(row packed.Row) bool {
		rows = append(rows, row)
		return true
	})
	if err != nil {
		return err
	}
	aborts := AbortsAmong(index, rows)
	return use(slices.DeleteFunc(rows, func(row packed.Row) bool {
		_, aborted := abortOf(aborts, row)
		return aborted || row.Batch.Control() || row.Batch.Count() == 0
	}))
}
