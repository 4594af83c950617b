package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/identity"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	rawFormat = "raw"

	// Rows are written out once they take this much memory, or lie in this many of the table's partitions.
	maxBufferedBytes, maxBufferedSpans = 32 << 20, 1024
	// A commit takes no more records once it has this many data files, or dead-letter files.
	maxFiles, maxLetterFiles = 512, 16
)

// intake turns the records of one commit into data files.
type intake struct {
	table  *Table
	draft  *draft
	source Source
	cursor *Cursor

	values         *decode.Rows
	fixed, letters *columns
	spansSeen      map[int64]struct{}
	lastSpan       int64
	spanLength     time.Duration // 0 unless the files are partitioned by _timestamp.

	files []iceberg.DataFile
	named namedLetters

	// The rest is for a table of current state.
	changes *changes
	lineage identity.Lineage
	layout  *layout         // Of the draft's base, once it is needed.
	emptied map[string]bool // The data files that have no row left.
	fill    float64         // As in Outcome.
	waits   bool            // The records that are left can only be taken later.
}

// behind lists the partitions that have more to read.
func (in *intake) behind() (partitions []int32) {
	for p, span := range in.source.Partitions {
		if in.cursor.Offsets[p] < span.End {
			partitions = append(partitions, int32(p))
		}
	}
	return partitions
}

// run reads until the source or the commit's room ends, and moves the cursor. delay is what kept it
// from reading on, and spoils nothing that came before. After err, nothing may be committed.
func (in *intake) run(ctx context.Context) (delay, err error) {
	if keepsCurrentState(in.draft.now) {
		return in.runCurrent(ctx)
	}
	waiting := in.behind()
	if len(waiting) == 0 {
		return nil, nil
	}
	if err := in.begin(); err != nil {
		return nil, err
	}
	start := *in.cursor
	start.Offsets = slices.Clone(start.Offsets)
	// Partitions take turns, so they pass through the objects that they share while those are cached.
	rand.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
	for began := time.Now(); len(waiting) > 0; {
		p := waiting[0]
		var outage error
		next, unreadable := in.source.Read(ctx, p, in.cursor.Offsets[p], func(r batch.Record) bool {
			if in.full() {
				return false
			}
			outage = in.add(ctx, p, r)
			return outage == nil
		})
		in.cursor.Offsets[p], waiting = next, waiting[1:]
		if unreadable != nil {
			delay = cmp.Or(delay, fmt.Errorf("read partition %d at offset %d: %w", p, next, unreadable))
		} else if next < in.source.Partitions[p].End {
			waiting = append(waiting, p)
		}
		if outage != nil && !in.isStrayRecord(ctx, outage) {
			delay = fmt.Errorf("decode offset %d of partition %d: %w", next, p, outage)
			break
		}
		impatient := in.source.Patience > 0 && time.Since(began) > in.source.Patience
		if (in.full() || impatient) && in.shouldGoByTime() {
			return in.runByTime(ctx, start)
		}
		if in.full() {
			if err := in.flush(ctx); err != nil {
				return nil, err
			}
		}
		if len(in.files) >= maxFiles || len(in.named.Files) >= maxLetterFiles || impatient {
			break
		}
	}
	return delay, in.flush(ctx)
}

func (in *intake) begin() (err error) {
	s, terms := in.source.Settings, partitioningOf(in.source.Settings.PartitionBy)
	if s.UsesRegistry() && in.table.Registry == nil {
		return fmt.Errorf("%w: the table's formats need a schema registry, and this node has none", ErrStopped)
	}
	var known []arrow.Field
	if s.ValueFormat != rawFormat || cmp.Or(s.KeyFormat, rawFormat) != rawFormat {
		if known, err = valueFields(in.draft.now.CurrentSchema(), s.Mode); err != nil {
			return err
		}
	}
	id := in.source.ID.String()
	in.fixed, in.letters, in.spansSeen = newColumns(fixedFields(), id), newColumns(letterFields(), id), map[int64]struct{}{}
	in.spanLength = terms.spanLength()
	if keepsCurrentState(in.draft.now) {
		in.changes = newChanges(s)
		if _, err := property(in.draft.base, lineageKey, &in.lineage); err != nil {
			return err
		}
	}
	in.values, err = decode.NewRows(decode.Options{
		Topic: in.source.Topic, ValueFormat: s.ValueFormat, KeyFormat: s.KeyFormat, Mode: s.Mode, IDColumns: s.IDColumns,
		TimeFields: terms.timeFields(), ValueSubject: s.ValueSubject, Registry: in.table.Registry, Lineage: &in.lineage,
	}, known)
	if err != nil {
		return err
	}
	return in.limitValues()
}

func (in *intake) full() bool {
	isEmpty := in.fixed.rows+in.letters.rows == 0 && (in.changes == nil || len(in.changes.all) == 0)
	return !isEmpty && (in.bufferedBytes() >= maxBufferedBytes || len(in.spansSeen) >= maxBufferedSpans)
}

func (in *intake) bufferedBytes() int {
	bytes := in.fixed.bytes + in.letters.bytes + in.values.Bytes()
	if in.changes != nil {
		bytes += in.changes.bytes
	}
	return bytes
}

// add makes a row or a dead letter of a record. It fails if neither can be decided on now.
func (in *intake) add(ctx context.Context, partition int32, r batch.Record) error {
	if !inRange(r.Timestamp) {
		in.addLetter(partition, r, fmt.Sprintf(timestampReason, r.Timestamp))
		return nil
	}
	change, err := in.values.Add(ctx, r)
	if err != nil {
		if undecodable, ok := errors.AsType[*decode.Undecodable](err); ok {
			in.addLetter(partition, r, undecodable.Error())
			return nil
		}
		// A letter that a new record would wait on stays where it is, so that the retry gets to the others.
		if blocked, ok := errors.AsType[*decode.Blocked](err); ok && in.source.retry != nil {
			in.source.retry.refuse(in, r, blocked.Error())
			return nil
		}
		return err
	}
	if in.changes != nil {
		in.changes.add(partition, r, change, in.fixed.rows)
	}
	if change.Op != decode.Put {
		return nil
	}
	if retry := in.source.retry; retry != nil {
		retry.addRow(in.fixed, r)
	} else {
		in.fixed.add(partition, r)
	}
	in.cursor.Rows++
	if in.spanLength > 0 {
		if span := r.Timestamp / in.spanLength.Milliseconds(); span != in.lastSpan {
			in.spansSeen[span], in.lastSpan = struct{}{}, span
		}
	}
	return nil
}

func (in *intake) addLetter(partition int32, r batch.Record, reason string) {
	if retry := in.source.retry; retry != nil {
		retry.refuse(in, r, reason)
		return
	}
	in.letters.addLetter(partition, r, reason)
	in.cursor.Reason = reason
	in.cursor.DeadLetters++
}

func (in *intake) flush(ctx context.Context) error {
	clear(in.spansSeen)
	if in.fixed.rows > 0 {
		in.cursor.RestValues += in.values.RestValues()
		fields, arrays := in.fixed.finish()
		valueFields, valueArrays := in.values.Finish()
		files, err := in.draft.write(ctx, slices.Concat(fields, valueFields), slices.Concat(arrays, valueArrays))
		if err != nil {
			return err
		}
		in.files = append(in.files, files...)
	}
	if in.letters.rows > 0 {
		return in.table.writeLetters(ctx, in.letters, &in.named)
	}
	return nil
}
