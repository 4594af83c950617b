package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// Iceberg cannot turn a column of longs into one of doubles. So a widening gives the column's name to
// a new field, rewrites the files that have the old one, and commits both at once. Appends do this
// work, a slice at a time, in place of taking new rows.

const (
	// wideningKey has, by field id, the type that each column is to get.
	wideningKey = "tarn.widening"
	// ruledOutKey has, by field id, the types that were found not to hold one of a column's values.
	ruledOutKey = "tarn.ruled-out"
)

// Widening is how far the rewriting of a table's files has got.
type Widening struct {
	// Columns says what becomes of each, such as "price to double".
	Columns []string
	// Done of the table's Files need no more work.
	Done, Files int
}

// tooNarrow is the error for rows that need types which Iceberg cannot promote their columns to.
type tooNarrow struct{ wanted map[int]values.NumberType }

func (e *tooNarrow) Error() string { return fmt.Sprintf("columns need wider types: %v", e.wanted) }

// numberTypes is what a table's properties say of its columns of numbers, by field id.
type numberTypes struct {
	wanted   map[int]values.NumberType
	ruledOut map[int][]values.NumberType
}

func numberTypesOf(table *catalog.Table) (numberTypes, error) {
	var stored numberTypes
	_, unwanted := property(table, wideningKey, &stored.wanted)
	_, unruled := property(table, ruledOutKey, &stored.ruledOut)
	n := numberTypes{wanted: map[int]values.NumberType{}, ruledOut: map[int][]values.NumberType{}}
	maps.Copy(n.wanted, stored.wanted)
	maps.Copy(n.ruledOut, stored.ruledOut)
	return n, errors.Join(unwanted, unruled)
}

// store puts the properties in a draft, for those fields that its schema has.
func (n numberTypes) store(d *draft) error {
	isGone := func(id int) bool {
		_, found := d.now.CurrentSchema().FindFieldByID(id)
		return !found
	}
	maps.DeleteFunc(n.wanted, func(id int, _ values.NumberType) bool { return isGone(id) })
	maps.DeleteFunc(n.ruledOut, func(id int, _ []values.NumberType) bool { return isGone(id) })
	if err := d.setUnlessEmpty(wideningKey, n.wanted, len(n.wanted)); err != nil {
		return err
	}
	return d.setUnlessEmpty(ruledOutKey, n.ruledOut, len(n.ruledOut))
}

func (d *draft) setUnlessEmpty(key string, value any, entries int) error {
	if entries > 0 {
		return d.set(map[string]any{key: value})
	}
	if _, found := d.now.Properties()[key]; found {
		return d.apply(ice.NewRemovePropertiesUpdate([]string{key}))
	}
	return nil
}

// limits returns what keeps a column from some types. Iceberg cannot replace a field that files are
// partitioned by, or that identifies rows.
func (n numberTypes) limits(table ice.Metadata, id int) values.Limits {
	fixed := slices.Contains(table.CurrentSchema().IdentifierFieldIDs, id)
	for _, spec := range table.PartitionSpecs() {
		fixed = fixed || len(spec.FieldsBySourceID(id)) > 0
	}
	return values.Limits{RuledOut: n.ruledOut[id], Fixed: fixed}
}

// limitValues tells the decoder which types the table's columns cannot have.
func (in *intake) limitValues() error {
	table := in.draft.base
	types, err := numberTypesOf(table)
	eachStruct(table.CurrentSchema().Fields(), nil, func(path []string, fields []iceberg.NestedField) {
		for _, field := range fields {
			if limits := types.limits(table, field.ID); limits.Fixed || len(limits.RuledOut) > 0 {
				in.values.Limit(append(slices.Clone(path), field.Name), limits)
			}
		}
	})
	return err
}

// IsWidening reports whether the next append is expected to rewrite files, which takes as much memory
// as a large one does.
func (t *Table) IsWidening() bool { return t.widening.Load() }

// beginWidening commits the wish for wider types in place of the rows that need them. The draft may
// have added the very columns, so its schema is committed too.
func (t *Table) beginWidening(ctx context.Context, d *draft, narrow *tooNarrow) error {
	types, err := numberTypesOf(d.base)
	if err != nil {
		return err
	}
	maps.Copy(types.wanted, narrow.wanted)
	if err := types.store(d); err != nil {
		return err
	}
	t.widening.Store(true)
	_, err = d.commit(ctx)
	return err
}

// needsWidening reports whether a table's files are to be rewritten before it takes more rows.
func needsWidening(table *catalog.Table) bool {
	_, needed := table.Properties()[wideningKey]
	eachStruct(table.CurrentSchema().Fields(), nil, func(path []string, fields []iceberg.NestedField) {
		needed = needed || hasSiblings(fields, len(path) == 0)
	})
	return needed
}

// widen does a slice of the work, and notes in the outcome how far it has got, unless that is to the end.
func (t *Table) widen(
	ctx context.Context, table *catalog.Table, late lateFiles, source Source, outcome *Outcome,
) error {
	outcome.Resumes = true
	if !t.widening.Swap(true) { // The caller had not set the memory aside.
		return nil
	}
	types, err := numberTypesOf(table)
	if err != nil {
		return err
	}
	r := &rewriting{Lake: t.Lake, table: table, late: late}
	r.reshaping, err = reshape(table, types, len(late) > 0)
	if err != nil {
		return err
	}
	// Engines read another branch's files with the table's current schema, where a tag has its snapshot's.
	if branch, found := catalog.SideBranch(table); found && len(r.touched) > 0 {
		return fmt.Errorf("%w: the files of %s must be rewritten (%s), and its branch %.100q "+
			"would lose those values: drop the branch, or replace it with a tag",
			ErrStopped, table.Name, r.summary[0], branch)
	}
	if t.journal, err = t.openJournal(ctx, table, r.reshaping, t.journal); err != nil {
		return err
	}
	r.journal = t.journal
	outcome.Widening = &Widening{Columns: r.summary}
	err = r.run(ctx, source.Patience, outcome.Widening)
	if misfit, ok := errors.AsType[*storedMisfit](err); ok {
		return t.chooseAgain(ctx, table, types, misfit)
	}
	if err != nil {
		return fmt.Errorf("widen columns of %s: %w", table.Name, err)
	}
	if outcome.Widening.Done < outcome.Widening.Files {
		return nil
	}
	t.journal = nil // If the swap fails, what is stored may be to blame.
	restValues, err := r.swap(ctx, types, source)
	if err != nil {
		if t.Warehouse.IsManaged() && !r.journal.spoilt { // Its pages could not be found again.
			t.journal = r.journal
		}
		return err
	}
	outcome.RestValues += restValues
	outcome.Widening, outcome.Committed = nil, true
	return nil
}

// chooseAgain commits what a stored value has shown about the type that its column can have.
func (t *Table) chooseAgain(ctx context.Context, table *catalog.Table, types numberTypes, misfit *storedMisfit) error {
	if outgrown, ok := errors.AsType[*values.Outgrown](misfit.cause); ok {
		types.wanted[misfit.field] = outgrown.Needs
	}
	if unheld, ok := errors.AsType[*values.Unheld](misfit.cause); ok {
		// The records that asked for the type are decoded again, and ask for the next.
		delete(types.wanted, misfit.field)
		for _, to := range unheld.Types {
			if !slices.Contains(types.ruledOut[misfit.field], to) {
				types.ruledOut[misfit.field] = append(types.ruledOut[misfit.field], to)
			}
		}
	}
	d := t.draft(table)
	if err := types.store(d); err != nil {
		return err
	}
	_, err := d.commit(ctx)
	return err
}

// rewriting is one slice of a widening.
type rewriting struct {
	Lake
	*reshaping
	table   *catalog.Table
	late    lateFiles
	journal *journal
	// live has the table's data files, once run has been through them. keysWithDeletes has, by location,
	// the keys of those that delete files apply to.
	live            map[fileKey]bool
	keysWithDeletes map[string]fileKey
}

// run rewrites files for a while, or with no patience to the end, and counts them all.
func (r *rewriting) run(ctx context.Context, patience time.Duration, progress *Widening) error {
	r.live, r.keysWithDeletes = map[fileKey]bool{}, map[string]fileKey{}
	if patience > 0 {
		// A table with very many files must not spend most of each slice on listing them.
		patience = max(patience, 4*r.journal.listing)
	}
	began, worked := time.Now(), time.Duration(0)
	var failure error
	err := r.eachTask(ctx, r.table, func(task ice.FileScanTask) {
		key := keyOf(task)
		r.live[key] = true
		if hasDeletes(task) {
			r.keysWithDeletes[task.File.FilePath()] = key
		}
		progress.Files++
		if !r.journal.has(key) && failure == nil && (patience == 0 || worked < patience) {
			start := time.Now()
			failure = r.rewriteFile(ctx, task)
			worked += time.Since(start)
		}
		if r.journal.has(key) {
			progress.Done++
		}
	})
	r.journal.listing = time.Since(began) - worked
	return errors.Join(failure, err, r.journal.save(ctx))
}
