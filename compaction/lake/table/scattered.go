package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/storage/batch"
)

// Rows are written a bufferful at a time, to one file for each of the table's partitions. Where
// timestamps are in no order, as in a backfill from a database, every bufferful would add a tiny file
// to every day. So such records are first surveyed, and then read again, one range of time after another.

const (
	// scatteredSpans is how many spans a bufferful must lie in for its records to be taken by time.
	scatteredSpans = 64
	// maxUnlistedFiles bounds the data files whose statistics wait in memory for their manifest.
	maxUnlistedFiles = 2048
)

// heldRecord is a copy of a record, which outlasts its visit.
type heldRecord struct {
	batch.Record
	partition int32
	span      int64
}

// shouldGoByTime reports whether the first bufferful is scattered, and more records follow it.
func (in *intake) shouldGoByTime() bool {
	written := len(in.files) > 0 || len(in.named.Files) > 0
	return !written && len(in.spansSeen) >= scatteredSpans && len(in.behind()) > 0
}

// runByTime is run for scattered records. It starts again from the cursor at which run began.
func (in *intake) runByTime(ctx context.Context, start Cursor) (delay, err error) {
	copy(in.cursor.Offsets, start.Offsets)
	in.discard()
	surveyed, delay := in.survey(ctx)
	in.discard()
	start.Offsets = in.cursor.Offsets
	*in.cursor = start
	for _, spans := range surveyed.passes() {
		if err := in.takeSpans(ctx, surveyed, spans); err != nil {
			// The draft's other changes may still be committed, but none of its rows without their cursor.
			in.draft.updates = slices.DeleteFunc(in.draft.updates, addsRows)
			return nil, errors.Join(err, in.draft.detach())
		}
	}
	return delay, nil
}

func addsRows(update ice.Update) bool {
	return update.Action() == ice.UpdateAddSnapshot || update.Action() == ice.UpdateSetSnapshotRef
}

// discard throws the buffered rows away. The decoder keeps what it has learnt of the topic and its schemas.
func (in *intake) discard() {
	clear(in.spansSeen)
	_, fixed := in.fixed.finish()
	_, letters := in.letters.finish()
	in.values.Discard()
	for _, column := range slices.Concat(fixed, letters) {
		column.Release()
	}
}

// takeSpans writes those of the surveyed records that lie in a range.
func (in *intake) takeSpans(ctx context.Context, surveyed *survey, spans spanRange) error {
	var held []heldRecord
	var heldBytes int
	for _, part := range surveyed.stretches {
		if !part.spans.overlaps(spans) {
			continue
		}
		err := in.readAgain(ctx, part, func(r batch.Record) {
			if span := in.spanOf(r); spans.has(span) {
				held = append(held, heldRecord{Record: copyOf(r), partition: part.partition, span: span})
				heldBytes += memoryOf(r)
			}
		})
		if err == nil && heldBytes > maxBufferedBytes {
			err = in.writeByTime(ctx, held)
			held, heldBytes = nil, 0
		}
		if err != nil {
			return err
		}
	}
	return in.writeByTime(ctx, held)
}

func (in *intake) readAgain(ctx context.Context, part stretch, visit func(batch.Record)) error {
	for from := part.from; from < part.to; {
		next, err := in.source.Read(ctx, part.partition, from, func(r batch.Record) bool {
			if r.Offset < part.to {
				visit(r)
			}
			return r.Offset < part.to
		})
		if err != nil {
			return fmt.Errorf("read partition %d at offset %d: %w", part.partition, next, err)
		}
		from = next
	}
	return nil
}

func copyOf(r batch.Record) batch.Record {
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		r.Headers[i] = batch.Header{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return r
}

func (in *intake) writeByTime(ctx context.Context, held []heldRecord) error {
	slices.SortStableFunc(held, func(a, b heldRecord) int { return cmp.Compare(a.span, b.span) })
	for i, r := range held {
		err := in.add(ctx, r.partition, r.Record)
		if err != nil && in.fixed.rows > 0 { // The decoder may have no room for it beside the other rows.
			if err := in.flushAndList(ctx); err != nil {
				return err
			}
			err = in.add(ctx, r.partition, r.Record)
		}
		if err != nil {
			return fmt.Errorf("decode offset %d of partition %d: %w", r.Offset, r.partition, err)
		}
		held[i] = heldRecord{}
		spanEnds := i+1 == len(held) || held[i+1].span != r.span
		if i+1 == len(held) || in.bufferedBytes() >= maxBufferedBytes || (spanEnds && in.full()) {
			if err := in.flushAndList(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// flushAndList keeps a commit of very many files small in memory, by adding them in several snapshots.
func (in *intake) flushAndList(ctx context.Context) error {
	if err := in.flush(ctx); err != nil || len(in.files) < maxUnlistedFiles {
		return err
	}
	if err := in.draft.append(ctx, in.files); err != nil {
		return err
	}
	in.files = nil
	return in.draft.detach()
}

// detach makes the draft again from a copy of its updates. Those that iceberg-go made point into its
// transactions, which hold the statistics of every file that they added.
func (d *draft) detach() error {
	text, err := json.Marshal(d.updates)
	if err != nil {
		return err
	}
	var updates ice.Updates
	if err := json.Unmarshal(text, &updates); err != nil {
		return err
	}
	d.now, d.updates = d.base.Metadata, nil
	return d.apply(updates...)
}
