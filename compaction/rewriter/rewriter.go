// Package rewriter carries out a planner's jobs: it reads extents, writes them into compacted
// objects, and swaps the index over to those.
//
// A job that dies, stalls or runs twice does no harm. An object that it uploads and never commits
// is an orphan, and a range that has changed since it was read is not swapped.
package rewriter

import (
	"context"
	"math/rand/v2"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/packed"
)

// Rewriter runs one worker's jobs, one at a time.
type Rewriter struct {
	Worker sequencer.Worker
	Reader *bucket.Reader
	// Propose commits a record and returns its result.
	Propose func(context.Context, state.Record) (any, error)

	memory *buffer.Buffer // For the object being written, kept from one job to the next.
}

// Close gives back the memory that the jobs shared.
func (r *Rewriter) Close() {
	r.memory.Release()
	r.memory = nil
}

// Report is what a job did.
type Report struct {
	ReadBytes, WrittenBytes int64
}

// Rewrite consolidates, merges or purges. Extents that cannot be read stay as they are.
func (r *Rewriter) Rewrite(ctx context.Context, job *planner.Job) (Report, error) {
	return r.claimed(ctx, job, func(out *packer, grant sequencer.Grant) ([]sequencer.CleanedPartition, error) {
		gathered, err := r.Reader.Gather(ctx, job.Extents())
		if err != nil {
			return nil, err
		}
		defer gathered.Release()
		mergeAt := job.MergeAt
		if job.Kind == planner.Consolidate {
			mergeAt = planner.FirstMerge(grant.Consolidations)
		}
		// Runs that will be merged get objects of their own, which that merge leaves wholly dead.
		for _, settled := range []bool{true, false} {
			for _, run := range job.Runs {
				if (run.Settled() || mergeAt == 0) == settled {
					if err := copyRun(ctx, out, gathered, run); err != nil {
						return nil, err
					}
				}
			}
			if err := out.flush(ctx); err != nil {
				return nil, err
			}
			out.swap.MergeAt = mergeAt
		}
		return nil, nil
	})
}

// claimed does a job's work under its claim.
func (r *Rewriter) claimed(ctx context.Context, job *planner.Job, work func(*packer, sequencer.Grant) ([]sequencer.CleanedPartition, error)) (Report, error) {
	granted, err := r.Propose(ctx, &sequencer.BeginJob{Worker: r.Worker, Objects: job.Objects(), Consolidates: job.Kind == planner.Consolidate})
	if err != nil {
		return Report{}, err
	}
	grant := granted.(sequencer.Grant)
	out := &packer{Rewriter: r, skipped: map[metadata.PartitionID]bool{}, swap: sequencer.Swap{
		AsOf:   job.AsOf,
		Object: sequencer.Object{Generation: grant.Generation, Node: int32(r.Worker.Node), Sequence: rand.Uint64N(1 << 32), Format: packed.Format},
	}}
	for _, run := range job.Runs {
		out.report.ReadBytes += run.Bytes()
		out.expected += packed.Bound(len(run.Extents), int(run.Bytes()))
	}
	cleaned, err := work(out, grant)
	if _, endErr := r.Propose(ctx, &sequencer.EndJob{Worker: r.Worker, Cleaned: cleaned}); err == nil {
		err = endErr
	}
	return out.report, err
}

// copyRun writes a run's row groups. A damaged extent splits its group in two.
func copyRun(ctx context.Context, out *packer, gathered *bucket.Gathered, run planner.Run) error {
	var rows []packed.Row
	for _, extents := range run.RowGroups() {
		base := extents[0].Base
		for i, e := range extents {
			var damage error
			if rows, damage = gathered.Rows(rows, e); damage == nil && i < len(extents)-1 {
				continue
			}
			if err := out.add(ctx, run, base, rows); err != nil {
				return err
			}
			rows, base = rows[:0], e.End
		}
	}
	return nil
}

// FromStart drops the records before a partition's start, also those that share a batch with later
// ones. This and key cleaning are the only cases in which a stored batch is encoded again.
func FromStart(rows []packed.Row, start batch.Offset) []packed.Row {
	for len(rows) > 0 && rows[0].End() <= start {
		rows = rows[1:]
	}
	if len(rows) > 0 && rows[0].Base < start {
		// A batch that cannot be decoded stays whole, rather than fail the other partitions of its job.
		if kept, err := bucket.WithOffsets(rows[0]).Filter(func(record batch.Record) bool { return record.Offset >= start }); err == nil {
			rows[0].Batch = kept
		}
	}
	return rows
}
