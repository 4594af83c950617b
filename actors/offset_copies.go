package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/journal"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Diskless records outlive the brokers' disks. If their readers' offsets did not, a group that came back
// would follow auto.offset.reset, and by default skip all that it had yet to read.

// copyOffsets brings the bucket's copies up to date, for the groups that this broker coordinates.
func (v *View) copyOffsets(ctx context.Context, copies *backup.Offsets) error {
	isDiskless := func(name string) bool {
		topic := v.Topic(name)
		return topic != nil && topic.Diskless
	}
	for key, c := range v.coordinators {
		if key.topic != metadata.OffsetsTopic {
			continue
		}
		m := &coordinator.CopyOffsets{KeepsOffsets: isDiskless}
		copied, err := msg.Ask(ctx, c.ref, m, &m.Reply)
		if errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress) {
			continue
		}
		if err == nil && copied.Needed {
			err = copies.Save(ctx, c.id, c.log.epoch, copied.Records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoringLog is a partition of __consumer_offsets in a recovered cluster. If it has come back empty, it
// begins with the bucket's copy.
type restoringLog struct {
	coordinatorLog
	id     metadata.PartitionID
	copies *backup.Offsets
	logger zerolog.Logger
}

func (l restoringLog) Replay(ctx context.Context, visit func(batch.Batch) error) error {
	span, err := l.awaitCommit(ctx)
	if err != nil {
		return err
	}
	if span.End == 0 {
		if err := l.restore(ctx); err != nil {
			return fmt.Errorf("restore groups' offsets from the bucket: %w", err)
		}
	}
	return l.coordinatorLog.Replay(ctx, visit)
}

// restore appends the copy as one batch, so that a crash leaves all of it or none.
func (l restoringLog) restore(ctx context.Context) error {
	copied, err := l.copies.Load(ctx, l.id)
	if backup.IsDamage(err) {
		l.logger.Error().Err(err).Msg("some groups' offsets are lost, and those groups will follow auto.offset.reset")
	} else if err != nil {
		return err
	}
	nowMs := time.Now().UnixMilli()
	records, err := group.FirstRecords(copied, nowMs)
	if err != nil {
		return err
	}
	first, err := journal.Write{Records: records}.Batch(nowMs)
	if err != nil {
		return err
	}
	stored := make(chan error, 1)
	l.Append(first, producer.Terms{}, replayPatience, func(err error) { stored <- err })
	select {
	case err := <-stored:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
