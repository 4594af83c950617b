package uploader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/packed"
)

const (
	// longestWait is how long a commit waits for a partition that is not being uploaded, before it is settled without it.
	longestWait = 10 * time.Minute
	// probeAfter is how long a commit must have waited before a broker with nothing to upload tries the store.
	probeAfter = time.Minute
)

// stopwatch tells how long commits have been waiting, by this node's monotonic clock.
type stopwatch struct {
	// The commits that were added up to the raft index newest have been waiting since at least then.
	newest uint64
	since  time.Time
}

// elapsed is 0 if none of the commits that are being timed is still waiting.
func (s *stopwatch) elapsed(now time.Time, awaited []sequencer.Awaited) time.Duration {
	if !slices.ContainsFunc(awaited, func(a sequencer.Awaited) bool { return a.Added != 0 && a.Added <= s.newest }) {
		return 0
	}
	return now.Sub(s.since)
}

func (s *stopwatch) restart(now time.Time, awaited []sequencer.Awaited) {
	s.since = now
	for _, each := range awaited {
		s.newest = max(s.newest, each.Added)
	}
}

// overdue returns the raft index up to which the commits have waited too long, or 0. The time starts afresh whenever this node
// fails to write to the bucket, as that may be down for all.
func (w *worker) overdue(ctx context.Context, awaited []sequencer.Awaited, sent progress) uint64 {
	elapsed, failed := w.stopwatch.elapsed(time.Now(), awaited), sent.failed
	if !failed && sent.bytes == 0 && elapsed >= probeAfter {
		failed = w.probe(ctx) != nil
	}
	switch {
	case failed || elapsed == 0:
		w.stopwatch.restart(time.Now(), awaited)
	case elapsed >= longestWait:
		return w.stopwatch.newest
	}
	return 0
}

// probe writes an empty object where uploads go, since a store that refuses writes may still be read.
func (w *worker) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.Reader.Timeout)
	defer cancel()
	key := fmt.Sprintf("%sprobe-%d", packed.Prefix(w.Reader.ClusterID), w.Node)
	if err := w.Reader.Store.Put(ctx, key, nil); err != nil {
		return err
	}
	_ = w.Reader.Store.Delete(ctx, key) // One that stays is overwritten by the next.
	return nil
}
