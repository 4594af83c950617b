package tables

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/table"
)

// concurrentTidyings is how many tables are tidied at once. Each mostly waits for the store, and one
// at a time would not keep up with the commits of a few hundred tables.
const concurrentTidyings = 4

var errHeld = errors.New("nothing is deleted until the recovery is confirmed")

// tidyTables tidies every topic's table, and returns the first failure.
func (c *compactor) tidyTables(ctx context.Context, _ standing) error {
	if err := c.checkClock(ctx); err != nil {
		return err
	}
	var tidyings errgroup.Group
	tidyings.SetLimit(concurrentTidyings)
	names := map[string]bool{}
	for topic := range c.State.Image().TopicsWithTables() {
		names[topic.Table] = true
		tidyings.Go(func() error { return c.tidyTable(ctx, topic.Table) })
	}
	for name := range c.tables.searched.Range {
		if !names[name.(string)] {
			c.tables.searched.Delete(name)
		}
	}
	return tidyings.Wait()
}

func (c *compactor) tidyTable(ctx context.Context, name string) error {
	if c.State.Summary().Held || !c.tidies(c.standing()) {
		return nil
	}
	values := c.Settings()
	how := table.Tidying{
		SnapshotAge:   settings.TarnIcebergSnapshotAge.Of(values),
		SnapshotCount: int(settings.TarnIcebergSnapshotCount.Of(values)),
		Settle:        c.settleCatalog,
	}
	orphanAge := settings.TarnIcebergOrphanAge.Of(values)
	if last, known := c.tables.searched.Load(name); !known || time.Since(last.(time.Time)) >= orphanAge/4 {
		how.OrphanAge = orphanAge
	}
	t := &table.Table{Lake: *c.Lake, Name: name}
	if err := contained(ctx, func(ctx context.Context) error { return t.Tidy(ctx, how) }); err != nil {
		c.Metrics.tables.errors.WithLabelValues("tidy").Inc()
		return err
	}
	if how.OrphanAge > 0 {
		c.tables.searched.Store(name, time.Now())
	}
	return nil
}

// settleCatalog has the raft state copied to the bucket before tidying deletes, so that no recovery will point
// to what is gone. That is cheap on the node that keeps the copy, which this is unless that one writes no tables.
func (c *compactor) settleCatalog(ctx context.Context) error {
	if c.State.Summary().Held {
		return errHeld
	}
	return c.Copier.Reach(ctx, c.State.Image().Catalog.Changed)
}
