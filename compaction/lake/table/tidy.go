package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// maxUnusedSchemas is how many schemas that no snapshot has may pile up before they are removed.
const maxUnusedSchemas = 16

// Tidying says what is removed from a table.
type Tidying struct {
	// These hold for a table that has no age for snapshots among its properties.
	SnapshotAge   time.Duration
	SnapshotCount int
	// OrphanAge is the age at which a file that was never committed goes. With 0, none is looked for.
	OrphanAge time.Duration
	// Settle returns nil once no recovery could bring back a version from before the call.
	Settle func(context.Context) error
}

// Tidy expires snapshots and deletes the files that nothing refers to, in the table and in its
// dead-letter table. It leaves a stopped table as it is, so that it can be mended.
func (t *Table) Tidy(ctx context.Context, how Tidying) error {
	table, err := t.open(ctx, t.Name, recordsFormat)
	if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, ErrStopped) {
		return nil
	} else if err != nil {
		return err
	}
	if err := t.forwardLetters(ctx, table); err != nil { // Until then, their files look like orphans.
		return err
	}
	return errors.Join(t.tidy(ctx, t.Name, recordsFormat, how), t.tidy(ctx, t.lettersName(), lettersFormat, how))
}

func (l Lake) tidy(ctx context.Context, name, format string, how Tidying) error {
	var before, after *catalog.Table
	var expired []int64
	err := afterConflicts(func() (err error) {
		if before, err = l.open(ctx, name, format); err != nil || !collectsGarbage(before) {
			return err
		}
		after, expired, err = l.expire(ctx, before, how)
		return err
	})
	if errors.Is(err, catalog.ErrNoTable) || (err == nil && !collectsGarbage(before)) {
		return nil
	}
	if err == nil {
		err = how.Settle(ctx)
	}
	if err == nil { // This lists the manifests, so their sizes are known when they are read below.
		err = l.deleteOldMetadata(ctx, after)
	}
	if err == nil && len(expired) > 0 {
		err = l.deleteExpiredFiles(ctx, before, after, expired)
	}
	if err == nil && how.OrphanAge > 0 {
		err = l.deleteOrphans(ctx, after, format, how)
	}
	if err == nil {
		err = afterConflicts(func() error { return l.removeSchemas(ctx, after, format) })
	}
	if err != nil {
		return fmt.Errorf("tidy %s: %w", name, err)
	}
	return nil
}

// collectsGarbage is false for a table whose files others may share, as in Nessie.
func collectsGarbage(table *catalog.Table) bool {
	return table.Properties().GetBool(ice.GCEnabledKey, ice.GCEnabledDefault)
}

// expire removes old snapshots from the metadata, sparing those that tags and branches keep.
func (l Lake) expire(ctx context.Context, table *catalog.Table, how Tidying) (after *catalog.Table, expired []int64, err error) {
	options := []ice.ExpireSnapshotsOpt{ice.WithPostCommit(false)}
	snapshots := table.Snapshots()
	if _, own := table.Properties()[ice.MaxSnapshotAgeMsKey]; !own {
		age := how.SnapshotAge
		if len(snapshots) > how.SnapshotCount {
			newestFirst := slices.SortedFunc(slices.Values(snapshots), func(a, b ice.Snapshot) int { return cmp.Compare(b.TimestampMs, a.TimestampMs) })
			age = min(age, time.Since(time.UnixMilli(newestFirst[how.SnapshotCount-1].TimestampMs)))
		}
		options = append(options, ice.WithOlderThan(max(age, time.Millisecond)))
	}
	d := l.draft(table)
	if err := d.transact(ctx, func(transaction *ice.Transaction) error { return transaction.ExpireSnapshots(options...) }); err != nil || len(d.updates) == 0 {
		return table, nil, err
	}
	for _, s := range snapshots {
		if d.now.SnapshotByID(s.SnapshotID) == nil {
			expired = append(expired, s.SnapshotID)
		}
	}
	after, err = d.commit(ctx)
	return after, expired, err
}

// removeSchemas keeps a table that gains columns one by one from holding a copy of its schema for each.
func (l Lake) removeSchemas(ctx context.Context, table *catalog.Table, format string) error {
	if len(unusedSchemas(table)) <= maxUnusedSchemas {
		return nil
	}
	table, err := l.open(ctx, table.Name.String(), format)
	if err != nil {
		return err
	}
	d := l.draft(table)
	if err = d.apply(ice.NewRemoveSchemasUpdate(unusedSchemas(table))); err == nil {
		_, err = d.commit(ctx)
	}
	return err
}

func unusedSchemas(table ice.Metadata) (ids []int) {
	used := map[int]bool{table.CurrentSchema().ID: true}
	for _, snapshot := range table.Snapshots() {
		if snapshot.SchemaID != nil {
			used[*snapshot.SchemaID] = true
		}
	}
	for _, schema := range table.Schemas() {
		if !used[schema.ID] {
			ids = append(ids, schema.ID)
		}
	}
	return ids
}
