package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	renewalTimeout = 30 * time.Second
	renewalBytes   = 512 << 10
)

// RestoringLog is a PartitionLog that may have been filled from the bucket. It then lacks its last records, and a gap
// in its offsets says where. What comes before the gap is out of date: members have come and gone, and transactions
// have begun and ended. So before any machine sees the log, each key from before the gap gets a newer record.
type RestoringLog[M Machine] struct {
	PartitionLog
	// GapEnd returns where the log's last gap ends, or 0.
	GapEnd     func() batch.Offset
	NewMachine func() M
	// Renew is given a machine that has replayed the whole log. It returns the records that are to go on. All other
	// keys from before the gap get a tombstone.
	Renew func(context.Context, M) []journal.Record
}

// Replay implements Log. If it is cut short, the next call does what is left.
func (l RestoringLog[M]) Replay(ctx context.Context, visit func(batch.Batch) error) error {
	if _, err := l.AwaitCommit(ctx); err != nil { // Only a replica that has begun to lead is sure to have made its gap.
		return err
	}
	if gapEnd := l.GapEnd(); gapEnd > 0 {
		if err := l.renew(ctx, gapEnd); err != nil {
			return fmt.Errorf("take over the records that came from the bucket: %w", err)
		}
	}
	return l.PartitionLog.Replay(ctx, visit)
}

func (l RestoringLog[M]) renew(ctx context.Context, gapEnd batch.Offset) error {
	machine, stale := l.NewMachine(), map[string][]byte{}
	err := l.PartitionLog.Replay(ctx, func(b batch.Batch) error {
		noted := journal.EachRecord(b, func(record journal.Record) error {
			if b.BaseOffset() < gapEnd && (record.Value != nil || b.Transactional()) {
				stale[string(record.Key)] = nil
			} else {
				delete(stale, string(record.Key))
			}
			return nil
		})
		return errors.Join(noted, machine.Replay(b))
	})
	if err != nil || len(stale) == 0 {
		return err
	}
	for _, record := range l.Renew(ctx, machine) {
		if _, isStale := stale[string(record.Key)]; isStale {
			stale[string(record.Key)] = record.Value
		}
	}

	var records []journal.Record
	bytes := 0
	for i, key := range slices.Sorted(maps.Keys(stale)) {
		record := journal.Record{Key: []byte(key), Value: stale[key]}
		records, bytes = append(records, record), bytes+record.SizeBytes()
		if bytes < renewalBytes && i < len(stale)-1 {
			continue
		}
		if err := l.Store(ctx, records, renewalTimeout); err != nil {
			return err
		}
		records, bytes = nil, 0
	}
	return nil
}
