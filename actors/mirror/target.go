package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/producer"
)

// partitionTimeout bounds one request to a partition's actor.
const partitionTimeout = 9 * time.Second

// target is a partition of this cluster that is copied into. Its methods wait, so they run on a goroutine.
type target struct {
	*post
	id        metadata.PartitionID
	topic     *supervisor.Topic
	partition *metadata.Partition
	actor     *supervisor.Partition
	writer    *governor.Writer
}

func (t target) isClassic() bool { return t.partition.Mode() == metadata.Classic }

func (t target) locate(ctx context.Context, timestamp int64) (batch.Offset, error) {
	m := &msg.Locate{Timestamp: timestamp, LeaderEpoch: t.partition.LeaderEpoch}
	found, err := msg.Ask(ctx, t.actor, m, &m.Reply)
	return found.Offset, err
}

// offsets returns where the partition starts and ends, once all that it holds is committed.
func (t target) offsets(ctx context.Context) (offsets metadata.Span, err error) {
	if t.isClassic() {
		m := &msg.AwaitCommit{LeaderEpoch: t.partition.LeaderEpoch, Deadline: time.Now().Add(partitionTimeout)}
		var log msg.Span
		log, err = msg.Ask(ctx, t.actor, m, &m.Reply)
		offsets.End = log.End
	} else {
		offsets.End, err = t.locate(ctx, msg.Latest)
	}
	if err == nil {
		offsets.Start, err = t.locate(ctx, msg.Earliest)
	}
	return offsets, err
}

// end describes the partition for a promotion.
func (t target) end(ctx context.Context) (metadata.MirroredEnd, error) {
	offsets, err := t.offsets(ctx)
	if err != nil {
		return metadata.MirroredEnd{}, err
	}
	open, last, err := t.producers(ctx)
	return metadata.MirroredEnd{Partition: t.id, LeaderEpoch: t.partition.LeaderEpoch, End: offsets.End, Open: len(open), LastProducerID: last}, err
}

// producers returns those that have a transaction open, and the highest id of any.
func (t target) producers(ctx context.Context) (open []producer.Description, last int64, err error) {
	known, err := t.actor.Producers(ctx)
	for _, p := range known {
		if p.ID != batch.NoProducer {
			last = max(last, p.ID)
		}
		if p.TransactionStart >= 0 {
			open = append(open, p)
		}
	}
	return open, last, err
}

// settle makes sure that no transaction which is open in the copy is left without its marker, since its producer's
// next marker would then decide it.
func (t target) settle(ctx context.Context, s *mirror.Shipment, from source.Want) error {
	deleted := s.Deleted.Start < s.Deleted.End
	if !deleted && !s.MayLackMarkers {
		return nil
	}
	open, _, err := t.producers(ctx)
	if err != nil {
		return err
	}
	var ids []int64
	for _, p := range open {
		ids = append(ids, p.ID)
		if deleted || p.TransactionStart < s.Result.Start {
			continue
		}
		from.Offset = p.TransactionStart
		answer := t.source.Fetch(ctx, []source.Want{from}, 1)[0]
		if err := cmp.Or(answer.Err, mirror.KeepsTransaction(answer.Records, p.ID, p.TransactionStart)); err != nil {
			return err
		}
	}
	if !deleted {
		return nil
	}
	return s.Abort(ids)
}

// store carries out a shipment from a partition of the source.
func (t target) store(ctx context.Context, s *mirror.Shipment, from source.Want) error {
	if s.Overlap != nil {
		if err := t.compare(ctx, s.Overlap); err != nil {
			return err
		}
	}
	if err := t.settle(ctx, s, from); err != nil {
		return err
	}
	if err := t.noteLosses(ctx, s); err != nil {
		return err
	}
	if len(s.Batches) > 0 {
		if err := t.append(ctx, s); err != nil {
			return fmt.Errorf("cannot store the source's records: %w", err)
		}
	}
	if !s.Trims {
		return nil
	}
	m := &msg.Trim{Start: s.Result.Start, Deadline: time.Now().Add(partitionTimeout), Copied: true}
	if _, err := msg.Ask(ctx, t.actor, m, &m.Reply); err != nil {
		return fmt.Errorf("cannot delete the records that the source has: %w", err)
	}
	return nil
}

// compare checks a batch of the source against the partition's own at the same offset, if that is still there.
func (t target) compare(ctx context.Context, theirs batch.Batch) error {
	deadline, answered := time.Now().Add(partitionTimeout), make(chan error, 1)
	m := &msg.Read{
		Offset: theirs.LastOffset(), MaxBytes: 1, AtLeastOne: true, LeaderEpoch: t.partition.LeaderEpoch, LastEpoch: msg.AnyEpoch,
		Reader: &msg.Reader{Replica: metadata.NoNode, Deadline: deadline},
	}
	var records msg.Records
	m.To = func(read msg.Batches, err error) {
		records = read.Records
		answered <- err
	}
	t.actor.Send(m)
	err := <-answered // It is awaited even if ctx ends, as the records must be released.
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return nil // Retention has deleted it.
	}
	if err != nil || records == nil {
		return cmp.Or(err, errors.New("the copy's last batch cannot be read yet"))
	}
	defer records.Release()
	if err := records.Load(ctx); err != nil {
		return err
	}
	for ours := range batch.All(records.Bytes()) {
		if ours.BaseOffset() <= theirs.LastOffset() {
			return mirror.Compare(ours, theirs)
		}
	}
	return nil
}

// noteLosses tells the cluster what the copy will lack, before the copy goes on past it.
func (t target) noteLosses(ctx context.Context, s *mirror.Shipment) error {
	known := t.topic.Origin.Of(t.id.Index)
	deleted, stale := s.Deleted.End > max(s.Deleted.Start, known.From), s.MayLackTombstones && !known.MayLackTombstones
	if !deleted && !stale {
		return nil
	}
	if deleted {
		t.log.Warn().Str("topic", t.topic.Name).Int32("partition", t.id.Index).Int64("from", int64(max(s.Deleted.Start, known.From))).
			Int64("to", int64(s.Deleted.End)).Msg("the source deleted records before they were copied")
	}
	_, err := t.Node.Propose(ctx, &metadata.NoteMirrored{Partition: t.id, Deleted: s.Deleted, MayLackTombstones: s.MayLackTombstones})
	return err
}

// halt stops the partition until an operator resumes the mirror. If that cannot be recorded, the cause is met again.
func (t target) halt(ctx context.Context, cause mirror.Diverged) {
	if _, err := t.Node.Propose(ctx, &metadata.NoteMirrored{Partition: t.id, Halt: cause.Error()}); err == nil {
		t.log.Error().Err(cause).Str("topic", t.topic.Name).Int32("partition", t.id.Index).Msg("a partition is no longer mirrored")
	}
}

// append stores the batches within the storage quotas, and returns once they are committed.
func (t target) append(ctx context.Context, s *mirror.Shipment) error {
	if err := s.Adopt(t.partition.LeaderEpoch, !t.isClassic()); err != nil { // A classic log verifies what it takes.
		return err
	}
	client := quota.Client{ID: "tarn-mirror-" + t.name}
	limited := t.writer.Binds(client.Principal)
	if !limited {
		return t.actor.Copy(s.Batches, s.From, t.partition.LeaderEpoch, false, time.Now().Add(partitionTimeout))
	}
	permit, err := t.writer.Admit(ctx, governor.Write{
		Client: client, ID: t.id, Partition: t.partition, Bytes: int64(len(s.Batches)), Received: time.Now(), Unanswered: true,
	})
	if err != nil {
		return err
	}
	err = t.actor.Copy(s.Batches, s.From, t.partition.LeaderEpoch, true, time.Now().Add(partitionTimeout))
	permit.Settle()
	pause.For(ctx, permit.Pause)
	return err
}
