package table

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/storage/batch"
)

// A sample of a topic takes stretches of this many records, from at most this many partitions.
const sampleRecords, samplePartitions = 100, 8

// isStrayRecord reports whether a record's fault is only that the registry lacks its schema, while it has those of
// the topic's other records. If so, the record becomes a dead letter when it is added again. If not, the
// registry may be the wrong one, and the table has to wait.
//
// It reads the topic, so it is not called during another read, whose memory it might wait for.
func (in *intake) isStrayRecord(ctx context.Context, fault error) bool {
	blocked, ok := errors.AsType[*decode.Blocked](fault)
	if !ok || !blocked.Unknown {
		return false
	}
	sampled := 0
	for _, p := range rand.Perm(len(in.source.Partitions)) {
		span, cursor := in.source.Partitions[p], in.cursor.Offsets[p]
		if span.Start >= span.End {
			continue
		}
		// The newest records show what producers send today, however long a run of garbage lies at the cursor.
		for _, from := range []batch.Offset{span.End - sampleRecords, cursor, cursor - sampleRecords} {
			vouched, err := in.sample(ctx, int32(p), max(from, span.Start))
			if vouched || err != nil {
				return vouched // After an error the table waits, and the next attempt samples again.
			}
		}
		sampled++
		if sampled == samplePartitions {
			break
		}
	}
	return false
}

// sample reports whether the registry reads any of a stretch of a partition's records.
func (in *intake) sample(ctx context.Context, partition int32, from batch.Offset) (vouched bool, err error) {
	end := min(from+sampleRecords, in.source.Partitions[partition].End)
	for from < end && !vouched && err == nil {
		var unreadable error
		from, unreadable = in.source.Read(ctx, partition, from, func(r batch.Record) bool {
			vouched, err = in.values.Vouch(ctx, r)
			return !vouched && err == nil && r.Offset < end
		})
		err = errors.Join(err, unreadable)
	}
	return vouched, err
}
