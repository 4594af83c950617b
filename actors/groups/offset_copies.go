package groups

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/batch"
)

// restoreTimeout bounds the write of the offsets that come back from the bucket.
const restoreTimeout = 30 * time.Second

// CopyOffsets brings the bucket's copies up to date, for the groups that this broker coordinates.
//
// Diskless records outlive the brokers' disks. If their readers' offsets did not, a group that came back
// would follow auto.offset.reset, and by default skip all that it had yet to read.
func (g *Groups) CopyOffsets(ctx context.Context) error {
	view := g.node.View()
	isDiskless := func(name string) bool {
		topic := view.Topic(name)
		return topic != nil && topic.Diskless
	}
	type copied struct {
		records []journal.Record
		needed  bool
	}
	for _, c := range In(view).All() {
		taken, err := coordinator.Look(ctx, c, func(m *group.Machine) (copied, error) {
			records, needed := m.CopyOffsets(isDiskless)
			return copied{records, needed}, nil
		})
		if errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress) {
			continue
		}
		if err == nil && taken.needed {
			err = g.copies.Save(ctx, c.Log.ID, c.Log.Epoch, taken.records)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// restoringLog is a partition of __consumer_offsets in a recovered cluster. If it has come back empty, it
// begins with the bucket's copy.
type restoringLog struct {
	coordinator.PartitionLog
	copies *backup.Offsets
	logger zerolog.Logger
}

func (l restoringLog) Replay(ctx context.Context, visit func(batch.Batch) error) error {
	span, err := l.AwaitCommit(ctx)
	if err != nil {
		return err
	}
	if span.End == 0 {
		if err := l.restore(ctx); err != nil {
			return fmt.Errorf("restore groups' offsets from the bucket: %w", err)
		}
	}
	return l.PartitionLog.Replay(ctx, visit)
}

// restore appends the copy as one batch, so that a crash leaves all of it or none.
func (l restoringLog) restore(ctx context.Context) error {
	copied, err := l.copies.Load(ctx, l.ID)
	if backup.IsDamage(err) {
		l.logger.Error().Err(err).Msg("some groups' offsets are lost, and those groups will follow auto.offset.reset")
	} else if err != nil {
		return err
	}
	records, err := group.FirstRecords(copied, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	return l.Store(ctx, records, restoreTimeout)
}
