package table

import (
	"context"
	"errors"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// readBytes is how much of a partition is read in one turn.
const readBytes = 4 << 20

// spanOf returns the offsets of a partition that its table may read.
func spanOf(index sequencer.Index) Span { return Span{Start: index.Start, End: index.Stable()} }

// readPartition is Source.Read for a diskless partition. It visits committed records only.
func readPartition(ctx context.Context, reader *bucket.Reader, index sequencer.Index, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
	run := reader.PlanCommitted(index, from, readBytes, true)
	if run == nil {
		return spanOf(index).End, nil
	}
	defer run.Release()
	run.Once()
	if err := run.Load(ctx); err != nil {
		return from, err
	}
	next, aborts := from, producer.Aborts{}
	aborts.Add(run.Aborted()...)
	for rest := run.Bytes(); len(rest) > 0; {
		b, after, err := batch.Next(rest)
		refused := false
		if err == nil && !b.Control() && !aborts.Has(b) {
			err = b.Each(func(r batch.Record) bool {
				if r.Offset >= next {
					if next, refused = r.Offset, !visit(r); !refused {
						next++
					}
				}
				return !refused
			})
		}
		if err != nil || refused {
			return next, err
		}
		next, rest = max(next, b.EndOffset()), after
	}
	if next == from {
		return from, errors.New("the index names no batch there")
	}
	return next, nil
}
