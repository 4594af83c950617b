package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	ice "github.com/apache/iceberg-go/table"
)

// swap commits the new schema together with the files that have it, and returns how many values
// the rewriting has put in a _rest.
func (r *rewriting) swap(ctx context.Context, types numberTypes, source Source) (restValues int64, err error) {
	d := r.draft(r.table)
	if err := d.useSchema(r.reshaping); err != nil {
		return 0, err
	}
	clear(types.wanted)
	if err := types.store(d); err != nil {
		return 0, err
	}
	if r.table.CurrentSnapshot() != nil {
		s := newSnapshotWriter(d, ice.OpReplace)
		if err := r.dropOldFiles(ctx, s); err != nil {
			return 0, err
		}
		if restValues, err = r.addNewFiles(ctx, s); err != nil {
			return 0, err
		}
		if err := s.finish(ctx); err != nil {
			return 0, err
		}
		// The earlier snapshots lack the new fields, so a rollback to one must stop the table.
		head := d.now.CurrentSnapshot()
		moved := anchor{Snapshot: head.SnapshotID, Sequence: head.SequenceNumber}
		if err := d.set(map[string]any{anchorKey: moved}); err != nil {
			return 0, err
		}
	}
	if err := r.retire(d); err != nil {
		return 0, err
	}
	var cursor Cursor
	key := cursorKey + source.ID.String()
	found, _ := property(r.table, key, &cursor) // cursorOf has reported one that cannot be read.
	if found && restValues > 0 {
		cursor.RestValues += restValues
		if err := d.set(map[string]any{key: cursor}); err != nil {
			return 0, err
		}
	}
	_, err = d.commit(ctx)
	return restValues, err
}

// useSchema makes a reshaping's target the draft's schema, and has its sort order follow the new fields.
func (d *draft) useSchema(r *reshaping) error {
	var fields []ice.SortField
	moved := false
	for _, field := range d.now.SortOrder().Fields() {
		field.SourceIDs = slices.Clone(field.SourceIDs)
		for id, fill := range r.refills {
			if at := slices.Index(field.SourceIDs, fill.from); at >= 0 && id != fill.from {
				field.SourceIDs[at], moved = id, true
			}
		}
		fields = append(fields, field)
	}
	updates := d.schemaUpdates(r.target)
	if moved {
		order, err := ice.NewSortOrder(d.now.DefaultSortOrder()+1, fields)
		if err != nil {
			return err
		}
		updates = append(updates, ice.NewAddSortOrderUpdate(&order), ice.NewSetDefaultSortOrderUpdate(-1))
	}
	if err := d.apply(updates...); err != nil {
		return fmt.Errorf("change the schema: %w", err)
	}
	return nil
}

// schemaUpdates returns what makes a schema the draft's. Some catalogs refuse to add the one that a table has.
func (d *draft) schemaUpdates(schema *iceberg.Schema) []ice.Update {
	if reflect.DeepEqual(schema.Fields(), d.now.CurrentSchema().Fields()) {
		return nil
	}
	return []ice.Update{ice.NewAddSchemaUpdate(schema), ice.NewSetCurrentSchemaUpdate(-1)}
}

// stays reports whether a file of the table is still in it after the swap. Delete files are, unless a field goes.
func (r *rewriting) stays(file iceberg.DataFile) bool {
	if file.ContentType() != iceberg.EntryContentData {
		return len(r.touched) == 0
	}
	key := cmp.Or(r.keysWithDeletes[file.FilePath()], keyOf(ice.FileScanTask{File: file}))
	return r.journal.places[key].stays
}

// dropOldFiles carries over the files that stay, and marks the others as deleted.
func (r *rewriting) dropOldFiles(ctx context.Context, s *snapshotWriter) error {
	return r.Warehouse.EachFile(ctx, r.table, r.table.CurrentSnapshot(), nil, func(entry iceberg.ManifestEntry) error {
		if r.stays(entry.DataFile()) {
			return s.put(ctx, iceberg.EntryStatusEXISTING, entry)
		}
		return s.put(ctx, iceberg.EntryStatusDELETED, entry)
	})
}

// addNewFiles adds the files that the journal has for those of the table.
func (r *rewriting) addNewFiles(ctx context.Context, s *snapshotWriter) (restValues int64, err error) {
	pages := map[string]string{} // By the file's location.
	for _, page := range slices.Sorted(maps.Keys(r.journal.pages)) {
		entries, err := r.journal.read(ctx, page)
		if err != nil {
			return 0, err
		}
		for _, entry := range entries {
			if !r.live[entry.Key] || r.journal.places[entry.Key].page != page {
				continue
			}
			restValues += entry.RestValues
			spec := r.table.PartitionSpecByID(entry.Spec)
			for _, encoded := range entry.Files {
				file, err := codec.DecodeDataFile(encoded, *spec, r.target, r.table.Version())
				if err != nil {
					return 0, err
				}
				added := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.id, nil, nil, file)
				if err := s.put(ctx, iceberg.EntryStatusADDED, added); err != nil {
					return 0, err
				}
				pages[file.FilePath()] = page
			}
		}
	}
	return restValues, r.checkPresent(ctx, pages)
}

// checkPresent discards the work whose files are gone. Tarn's own search for orphans spares them, but
// an engine's does not, nor does that of a node which knows only format 1.
func (r *rewriting) checkPresent(ctx context.Context, pages map[string]string) error {
	folder := strings.TrimSuffix(r.table.Location(), "/") + "/data"
	// The table's owner may have chosen another folder, where nothing looks for orphans.
	elsewhere := func(location string) bool { return !strings.HasPrefix(location, folder+"/") }
	missing, err := r.Warehouse.Missing(ctx, folder, slices.DeleteFunc(slices.Collect(maps.Keys(pages)), elsewhere))
	if err != nil {
		return err
	}
	spoilt := map[string]bool{}
	for _, location := range missing {
		spoilt[pages[location]] = true
	}
	for _, page := range slices.Sorted(maps.Keys(spoilt)) {
		err = r.journal.discard(ctx, page)
	}
	return err
}
