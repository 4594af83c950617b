package tables

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

// concurrentTidyings is how many tables are tidied at once. Each mostly waits for the store, and one
// at a time would not keep up with the commits of a few hundred tables.
const concurrentTidyings = 4

var errHeld = errors.New("nothing is deleted until the recovery is confirmed")

// tidy tidies every topic's table, and returns the first failure. It only reads searched.
func (w *worker) tidy(ctx context.Context, searched map[string]time.Time) tidied {
	if err := w.AgreedTime.Check(ctx); err != nil {
		return tidied{searched: searched, err: err}
	}
	var mu sync.Mutex
	result := tidied{searched: map[string]time.Time{}}
	tidyings, _ := parallel.New(ctx, concurrentTidyings)
	for topic := range w.State.Image().TopicsWithTables() {
		tidyings.Go(func() error {
			at, err := w.tidyTable(ctx, topic.Table, searched[topic.Table])
			mu.Lock()
			defer mu.Unlock()
			result.searched[topic.Table] = at
			return err
		})
	}
	result.err = tidyings.Wait()
	return result
}

// tidyTable takes and returns the time of the table's last search for orphans.
func (w *worker) tidyTable(ctx context.Context, name string, searched time.Time) (time.Time, error) {
	if w.State.Summary().Held || !w.tidies() {
		return searched, nil
	}
	values := w.Settings()
	how := table.Tidying{
		SnapshotAge:   settings.TarnIcebergSnapshotAge.Of(values),
		SnapshotCount: int(settings.TarnIcebergSnapshotCount.Of(values)),
		Settle:        w.settleCatalog,
	}
	orphanAge := settings.TarnIcebergOrphanAge.Of(values)
	if time.Since(searched) >= orphanAge/4 {
		how.OrphanAge = orphanAge
	}
	t := &table.Table{Lake: *w.Lake, Name: name}
	err := inTurn(ctx, nil, func() error { return t.Tidy(ctx, how) })
	if err != nil {
		w.Metrics.errors.WithLabelValues("tidy").Inc()
	} else if how.OrphanAge > 0 {
		searched = time.Now()
	}
	return searched, err
}

// settleCatalog has the raft state copied to the bucket before tidying deletes, so that no recovery will point
// to what is gone. That is cheap on the node that keeps the copy, which this is unless that one writes no tables.
func (w *worker) settleCatalog(ctx context.Context) error {
	if w.State.Summary().Held {
		return errHeld
	}
	return w.Copier.Reach(ctx, w.State.Image().Catalog.Changed)
}
