package rewriter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/cleaner"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/producer"
)

// Cleaning is what a job that cleans keys needs besides its runs.
type Cleaning struct {
	Survey      *sequencer.Survey
	SettingsOf  func(*metadata.Topic) *settings.Topic
	MemoryBytes int64 // For the keys of one partition.
}

// Clean rewrites a job's partitions with only each key's latest record. A partition with a damaged
// object or a bad batch is left for later, and fails no other. The latter is reported, once the
// others are done, as cleaner.ErrBadBatch.
func (r *Rewriter) Clean(ctx context.Context, job *planner.Job, with Cleaning) (Report, error) {
	var bad error
	report, err := r.claimed(ctx, job, func(out *packer, _ sequencer.Grant) ([]sequencer.CleanedPartition, error) {
		from := &window{reader: r.Reader, all: job.Extents()}
		defer func() { from.gathered.Release() }()
		var cleaned []sequencer.CleanedPartition
		for _, run := range job.Runs {
			before := with.Survey.Indexes.Get(run.Partition).Cleaned
			after, err := cleanRun(ctx, out, from, run, before, with)
			if from.first += len(run.Extents); err == nil {
				cleaned = append(cleaned, sequencer.CleanedPartition{Partition: run.Partition, From: before, To: after})
			} else if errors.Is(err, cleaner.ErrBadBatch) {
				bad = fmt.Errorf("clean %s-%d: %w", run.Topic, run.Partition.Index, err)
			} else if _, damaged := errors.AsType[*bucket.DamageError](err); !damaged {
				return nil, err
			}
		}
		if err := out.flush(ctx); err != nil {
			return nil, err
		}
		// Where a range was skipped, old values remain, and the next run must look for them again.
		return slices.DeleteFunc(cleaned, func(c sequencer.CleanedPartition) bool { return out.skipped[c.Partition] }), nil
	})
	return report, cmp.Or(err, bad)
}

func cleanRun(ctx context.Context, out *packer, from *window, run planner.Run, before sequencer.Cleaned, with Cleaning) (sequencer.Cleaned, error) {
	var aborts producer.Aborts // Of the extent last read.
	read := func(ctx context.Context, i int) ([]packed.Row, error) {
		rows, err := from.rows(ctx, i)
		aborts = bucket.AbortsAmong(with.Survey.Indexes.Get(run.Partition), rows)
		return rows, err
	}
	aborted := func(b batch.Batch) bool { return aborts.Has(b) }
	scan := func(ctx context.Context, first, end batch.Offset, visit func(batch.Batch) error) error {
		for i, e := range run.Extents {
			if e.End <= first || e.Base >= end {
				continue
			}
			rows, err := read(ctx, i)
			for j := 0; err == nil && j < len(rows); j++ {
				if rows[j].End() > first && rows[j].Base < end {
					err = visit(rows[j].Batch)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	pass, err := cleaner.Begin(ctx, with.SettingsOf(with.Survey.Image.Topics.Get(run.Partition.Topic)),
		cleaner.Progress{CleanedTo: before.To, TombstonesDueMs: before.TombstonesDueMs},
		run.Start, run.Extents[len(run.Extents)-1].End, scan, aborted, with.MemoryBytes, time.Now().UnixMilli())
	if err != nil {
		return before, err
	}

	group := &cleanedGroup{out: out, run: run}
	for i := 0; i < len(run.Extents) && run.Extents[i].Base < pass.End(); i++ {
		rows, err := read(ctx, i)
		if err == nil {
			err = group.take(ctx, run.Extents[i], rows, pass)
		}
		if err != nil {
			return before, err
		}
	}
	progress := pass.Progress()
	return sequencer.Cleaned{To: progress.CleanedTo, TombstonesDueMs: progress.TombstonesDueMs}, group.finish(ctx)
}

// cleanedGroup gathers what is left of adjacent extents into a row group.
type cleanedGroup struct {
	out *packer
	run planner.Run

	base    batch.Offset
	rows    []packed.Row // Copies. Only the last may be empty.
	bytes   int
	extents int
	changed bool
}

// take filters one extent. A large one that loses nothing stays where it is.
func (g *cleanedGroup) take(ctx context.Context, e sequencer.Extent, rows []packed.Row, pass *cleaner.Run) error {
	changed := false
	for i, row := range rows {
		if row.End() <= g.run.Start || row.Base >= pass.End() {
			continue
		}
		kept, differs, err := pass.Filter(row.Batch)
		if err != nil {
			return err
		}
		rows[i].Batch, changed = kept, changed || differs
	}
	if !changed && e.Length >= planner.SettledBytes {
		return g.finish(ctx)
	}
	if g.extents == 0 {
		g.base = e.Base
	}
	for _, row := range rows {
		// An empty batch is needed only at the end, to carry readers past the offsets that are gone.
		if last := len(g.rows) - 1; last >= 0 && g.rows[last].Batch.Count() == 0 {
			g.rows, g.bytes = g.rows[:last], g.bytes-len(g.rows[last].Batch)
		}
		g.rows, g.bytes = append(g.rows, packed.Row{Batch: slices.Clone(row.Batch), Base: row.Base}), g.bytes+len(row.Batch)
	}
	if g.extents, g.changed = g.extents+1, g.changed || changed; g.bytes >= planner.RowGroupBytes {
		return g.finish(ctx)
	}
	return nil
}

func (g *cleanedGroup) finish(ctx context.Context) (err error) {
	if g.changed || g.extents > 1 {
		err = g.out.add(ctx, g.run, g.base, g.rows)
	}
	*g = cleanedGroup{out: g.out, run: g.run}
	return err
}

// window keeps a stretch of a job's extents in memory: all of them, unless they are too many bytes.
type window struct {
	reader   *bucket.Reader
	all      []sequencer.Extent
	first    int // Where in all the current run begins.
	from, to int
	gathered *bucket.Gathered
}

// rows returns the batches of the current run's extent i. They are valid until the next call.
func (w *window) rows(ctx context.Context, i int) (_ []packed.Row, err error) {
	if i += w.first; i < w.from || i >= w.to {
		w.gathered.Release()
		from, to := w.stretchAround(i)
		if w.gathered, err = w.reader.Gather(ctx, w.all[from:to]); err != nil {
			return nil, err
		}
		w.from, w.to = from, to
	}
	return w.gathered.Rows(nil, w.all[i])
}

// stretchAround reaches forward from an extent, and then back with the room that is left.
func (w *window) stretchAround(i int) (from, to int) {
	room := planner.MaxCleanBytes - int(w.all[i].Length)
	for to = i + 1; to < len(w.all) && int(w.all[to].Length) <= room; to++ {
		room -= int(w.all[to].Length)
	}
	for from = i; from > w.first && int(w.all[from-1].Length) <= room; from-- {
		room -= int(w.all[from-1].Length)
	}
	return from, to
}
