package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/util"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/current"
)

// filling picks the rows of a commit that stay, and gives them the values that Debezium left out as unchanged. Those
// are large, so the stored ones are fetched and written a bufferful at a time.
type filling struct {
	draft    *draft
	index    *rowIndex
	rows     arrow.RecordBatch
	columnOf func(field string) (string, bool)

	// waiting has the rows whose stored values have been fetched, and fetched those values in the same order, by column.
	waiting      []current.Row
	fetched      map[string][]arrow.Array
	fetchedBytes int64

	// unfilled counts the values that the earlier rows turn out not to have, as after a column was renamed.
	unfilled  int64
	readFiles bool
}

func (f *filling) each(ctx context.Context, staying []current.Row, write func(arrow.RecordBatch) error) error {
	byFile, columns := map[uint32][]current.Row{}, map[string]bool{}
	for _, row := range staying {
		needsFile := false
		for _, field := range row.FromStored {
			if column, has := f.columnOf(field); has { // Otherwise no row has ever had a value for it.
				columns[column], needsFile = true, true
			}
		}
		if needsFile {
			byFile[row.Stored.File] = append(byFile[row.Stored.File], row)
		} else {
			f.waiting = append(f.waiting, row)
		}
	}
	if err := f.flush(ctx, write); err != nil || len(byFile) == 0 {
		return err
	}
	f.readFiles = true
	if err := f.conform(ctx); err != nil {
		return err
	}
	for _, number := range slices.Sorted(maps.Keys(byFile)) {
		file := f.index.files[number].liveFile
		if err := f.fetch(ctx, file, slices.Sorted(maps.Keys(columns)), byFile[number], write); err != nil {
			return fmt.Errorf("keep the unchanged values in %s: %w", file.location, err)
		}
	}
	return f.flush(ctx, write)
}

// conform gives the rows exactly the types that stored ones are read with.
func (f *filling) conform(ctx context.Context) error {
	schema := f.draft.now.CurrentSchema()
	given, err := ice.ArrowSchemaToIceberg(f.draft.asDeclared(f.rows).Schema(), false, schema.NameMapping())
	if err == nil {
		f.rows, err = ice.ToRequestedSchema(ctx, schema, given, f.rows, ice.SchemaOptions{})
	}
	return err
}

func (f *filling) fetch(
	ctx context.Context, file *liveFile, columns []string, rows []current.Row, write func(arrow.RecordBatch) error,
) error {
	slices.SortFunc(rows, func(a, b current.Row) int { return cmp.Compare(a.Stored.Row, b.Stored.Row) })
	for stored, err := range f.draft.readFile(ctx, file, columns, rowsPerBatch(file.rows, file.bytes)) {
		if err != nil {
			return err
		}
		var indexes []int32
		for len(rows) > 0 && int64(rows[0].Stored.Row-stored.first) < stored.NumRows() {
			indexes = append(indexes, int32(rows[0].Stored.Row-stored.first))
			f.waiting, rows = append(f.waiting, rows[0]), rows[1:]
		}
		if err := f.keep(ctx, stored, indexes); err != nil {
			return err
		}
		if f.fetchedBytes >= maxBufferedBytes {
			if err := f.flush(ctx, write); err != nil {
				return err
			}
		}
		if len(rows) == 0 {
			break
		}
	}
	return nil
}

func (f *filling) keep(ctx context.Context, stored arrow.RecordBatch, indexes []int32) error {
	if len(indexes) == 0 {
		return nil
	}
	wanted, err := take(ctx, stored, indexes)
	if err != nil {
		return err
	}
	for i, column := range wanted.Columns() {
		f.fetched[wanted.ColumnName(i)] = append(f.fetched[wanted.ColumnName(i)], column)
	}
	f.fetchedBytes += util.TotalRecordSize(wanted)
	return nil
}

// flush writes the waiting rows.
func (f *filling) flush(ctx context.Context, write func(arrow.RecordBatch) error) error {
	waiting, fetched := f.waiting, f.fetched
	f.waiting, f.fetched, f.fetchedBytes = nil, map[string][]arrow.Array{}, 0
	if len(waiting) == 0 {
		return nil
	}
	own := make([]int32, len(waiting))
	for i, row := range waiting {
		own[i] = row.Number
	}
	rows, err := take(ctx, f.rows, own)
	if err != nil {
		return err
	}
	columns := slices.Clone(rows.Columns())
	for name, indexes := range f.borrowings(waiting, own) {
		at := rows.Schema().FieldIndices(name)[0]
		values, err := array.Concatenate(append([]arrow.Array{f.rows.Column(at)}, fetched[name]...), memory.DefaultAllocator)
		if err == nil {
			columns[at], err = takeValues(ctx, values, indexes)
		}
		if err != nil {
			return fmt.Errorf("fill the column %s: %w", name, err)
		}
		for i, index := range indexes {
			if index != own[i] && columns[at].IsNull(i) { // Debezium sends a null as one.
				f.unfilled++
			}
		}
	}
	return write(array.NewRecordBatch(rows.Schema(), columns, rows.NumRows()))
}

// borrowings returns, for each column in which some row takes another's value, where every row's value is. The indexes
// count through the commit's own rows, and then through those that were fetched.
func (f *filling) borrowings(waiting []current.Row, own []int32) map[string][]int32 {
	borrowings := map[string][]int32{}
	borrow := func(field string, row int, from int32) {
		column, has := f.columnOf(field)
		if !has {
			f.unfilled++
			return
		}
		if borrowings[column] == nil {
			borrowings[column] = slices.Clone(own)
		}
		borrowings[column][row] = from
	}
	for i, row := range waiting {
		for field, other := range row.FromBatch {
			borrow(field, i, other)
		}
		for _, field := range row.FromStored {
			borrow(field, i, int32(f.rows.NumRows())+int32(i))
		}
	}
	return borrowings
}
