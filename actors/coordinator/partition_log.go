package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

const (
	replayPatience  = 30 * time.Second
	replayStepBytes = 4 << 20
)

// PartitionLog is the Log of a partition that this broker leads, for as long as its leader epoch lasts.
type PartitionLog struct {
	ID        metadata.PartitionID
	Epoch     batch.LeaderEpoch
	Partition msg.Receiver
}

// Append implements Log.
func (l PartitionLog) Append(b batch.Batch, terms producer.Terms, timeout time.Duration, done func(error)) {
	m := &msg.Append{Batch: b, Terms: terms, AllReplicas: true, Deadline: time.Now().Add(timeout), LeaderEpoch: l.Epoch}
	m.To = func(_ msg.Appended, err error) { done(err) }
	l.Partition.Send(m)
}

// AwaitCommit returns the log's offsets, once all that has been appended is committed.
func (l PartitionLog) AwaitCommit(ctx context.Context) (msg.Span, error) {
	await := &msg.AwaitCommit{LeaderEpoch: l.Epoch, Deadline: time.Now().Add(replayPatience)}
	return msg.Ask(ctx, l.Partition, await, &await.Reply)
}

// Replay implements Log.
func (l PartitionLog) Replay(ctx context.Context, visit func(batch.Batch) error) error {
	span, err := l.AwaitCommit(ctx)
	for err == nil && span.Start < span.End {
		span.Start, err = l.replayStep(ctx, span, visit)
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

// replayStep visits the first batches of a span, and returns the offset after them.
func (l PartitionLog) replayStep(ctx context.Context, span msg.Span, visit func(batch.Batch) error) (batch.Offset, error) {
	read := &msg.Read{
		Offset: span.Start, MaxBytes: replayStepBytes, AtLeastOne: true, LeaderEpoch: l.Epoch, LastEpoch: msg.AnyEpoch,
		Reader: &msg.Reader{Replica: metadata.NoNode},
	}
	answer, err := msg.Ask(context.WithoutCancel(ctx), l.Partition, read, &read.Reply)
	if err != nil {
		return 0, err
	}
	if answer.Records == nil {
		return 0, fmt.Errorf("the log has no committed records from offset %d to %d", span.Start, span.End)
	}
	defer answer.Records.Release()
	if err := answer.Records.Load(ctx); err != nil {
		return 0, err
	}
	for rest := answer.Records.Bytes(); len(rest) > 0 && span.Start < span.End; {
		var b batch.Batch
		if b, rest, err = batch.Next(rest); err != nil {
			return 0, err
		}
		if err := visit(b); err != nil {
			return 0, err
		}
		span.Start = b.EndOffset()
	}
	return span.Start, nil
}

// Store appends records as one batch, and waits until the in-sync replicas hold it.
func (l PartitionLog) Store(ctx context.Context, records []journal.Record, timeout time.Duration) error {
	b, err := journal.Write{Records: records}.Batch(time.Now().UnixMilli())
	if err != nil {
		return err
	}
	m := &msg.Append{Batch: b, AllReplicas: true, Deadline: time.Now().Add(timeout), LeaderEpoch: l.Epoch}
	_, err = msg.Ask(ctx, l.Partition, m, &m.Reply)
	return err
}
