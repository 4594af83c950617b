package backup

import (
	"context"
	"time"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
)

// Rival is the newest piece of a cluster that went on after another had been recovered from it. Both
// have the same id, and each would delete objects that the other needs.
type Rival struct {
	Index uint64
	Time  time.Time
}

// FindRival looks for a rival of the cluster that has these counters. It returns nil if there is none.
func FindRival(ctx context.Context, store object.Store, clusterID string, counters sequencer.Counters) (rival *Rival, err error) {
	if counters.RecoveredFrom == 0 {
		return nil, nil
	}
	pieces, err := listPieces(ctx, store, clusterID)
	for _, p := range pieces {
		if counters.RecoveredFrom < p.through && p.through < state.EraStart(counters.Applied) {
			rival = &Rival{Index: p.through, Time: time.UnixMilli(p.timeMs).UTC()}
		}
	}
	return rival, err
}
