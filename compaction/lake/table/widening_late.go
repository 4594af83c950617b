package table

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// An outside catalog takes files that an engine wrote before a widening and commits after it. The writer
// looks for those before each append and merge. A widening then folds their retired fields into the
// current ones, as it does siblings. So no file up to the anchor is late.

// lateFiles is the locations of the current snapshot's late files.
type lateFiles map[string]bool

// findLate reads nothing unless the table has been widened, and an engine has committed since the last look.
func (t *Table) findLate(ctx context.Context, table *catalog.Table) (lateFiles, error) {
	retired, err := catalog.RetiredFields(table)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStopped, err)
	}
	head := table.CurrentSnapshot()
	if len(retired) == 0 || head == nil {
		return nil, nil
	}
	var since anchor
	_, _ = property(table, anchorKey, &since) // Opening the table has reported one that cannot be read.
	last, widened := t.notLate.Load(), retired[len(retired)-1].Sequence
	if last != nil && last.Sequence > max(since.Sequence, widened) && descendsFrom(table, last.Snapshot) {
		since = *last
	}
	var found []catalog.LateFile
	if !onlySince(table, since.Snapshot, hasOnlyNewFiles) {
		found, err = t.Warehouse.LateFiles(ctx, table, retired, head, since.Sequence)
		if err != nil {
			return nil, fmt.Errorf("look at the files that engines have added to %s: %w", table.Name, err)
		}
	}
	late := lateFiles{}
	for _, file := range found {
		if !file.Rewritable {
			return nil, fmt.Errorf("%w: the column %s of %s has been widened, and an engine has committed %s, "+
				"which was written for the column as it was before and cannot be rewritten: "+
				"roll that commit back, and make it anew", ErrStopped, file.Column, table.Name, file.Location)
		}
		late[file.Location] = true
	}
	if len(late) == 0 {
		t.notLate.Store(&anchor{Snapshot: head.SnapshotID, Sequence: head.SequenceNumber})
	}
	return late, nil
}

// withRetired returns a struct's members together with the retired fields whose values belong in them.
func withRetired(members []iceberg.NestedField, retired []catalog.Retired) []iceberg.NestedField {
	fields := slices.Clone(members)
	for i, field := range fields {
		fields[i].Type = withStruct(field.Type, func(inner []iceberg.NestedField) []iceberg.NestedField {
			return withRetired(inner, retired)
		})
	}
	for _, r := range retired {
		into := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == r.Into })
		if into < 0 {
			continue
		}
		fields[into].Required = false // A late file lacks it.
		if kept := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.ID == r.Field.ID }); kept >= 0 {
			fields[kept].Doc = r.Field.Doc // With its old comment, it is emptied again.
			continue
		}
		field := iceberg.NestedField{ID: r.Field.ID, Name: r.Field.Name, Type: r.Field.Type, Doc: r.Field.Doc}
		for !isFreeName(fields, field.Name) {
			field.Name += "_retired"
		}
		fields = append(fields, field)
	}
	return fields
}

// retire adds to a draft's properties the fields whose values its new schema has elsewhere.
func (r *rewriting) retire(d *draft) error {
	if len(r.touched) == 0 {
		return nil
	}
	retired, err := catalog.RetiredFields(r.table)
	if err != nil {
		return err
	}
	successors := map[int]int{}
	for id, fill := range r.refills {
		successors[fill.from] = id
		for _, sibling := range fill.siblings {
			successors[sibling] = id
		}
	}
	for i, earlier := range retired {
		if id, moved := successors[earlier.Into]; moved {
			retired[i].Into = id
		}
	}
	for _, id := range r.touched {
		field, _ := r.table.CurrentSchema().FindFieldByID(id)
		retired = append(retired, catalog.Retired{
			Field: field, Into: successors[id], LastID: r.table.LastColumnID(), Sequence: d.now.LastSequenceNumber(),
		})
	}
	return d.set(map[string]any{catalog.RetiredKey: retired})
}
