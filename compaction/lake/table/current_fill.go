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
	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// filling picks the rows of a commit that stay, and gives them the values that Debezium left out as unchanged. Those
// are large, so the stored ones are fetched and written a bufferful at a time.
type filling struct {
	draft  *draft
	index  *rowIndex
	rows   arrow.RecordBatch
	values *values.Table

	// waiting has the rows whose stored predecessors have been fetched, and fetched those in the same order.
	waiting      []current.Row
	fetched      []arrow.RecordBatch
	fetchedBytes int64

	// unfilled counts the values that the earlier rows turn out not to have, as after a column was renamed.
	unfilled  int64
	readFiles bool
}

func (f *filling) each(ctx context.Context, staying []current.Row, write func(arrow.RecordBatch) error) error {
	byFile := map[uint32][]current.Row{}
	for _, row := range staying {
		if row.Stored.IsRow() {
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
	columns := f.columnsToFetch(staying)
	for _, number := range slices.Sorted(maps.Keys(byFile)) {
		file := f.index.files[number].liveFile
		if err := f.fetch(ctx, file, columns, byFile[number], write); err != nil {
			return fmt.Errorf("keep the unchanged values in %s: %w", file.location, err)
		}
	}
	return f.flush(ctx, write)
}

// columnsToFetch names every column that may have an unavailable value, under its present name or an earlier one.
func (f *filling) columnsToFetch(staying []current.Row) []string {
	columns := map[string]bool{f.values.RestColumn(): true}
	for _, large := range f.values.LargeColumns() {
		columns[large.Column] = true
	}
	for _, row := range staying {
		for _, put := range row.History {
			for _, field := range put.Unavailable {
				column, _ := f.values.ColumnOf(field)
				columns[column] = true
			}
		}
	}
	delete(columns, "")
	return slices.Sorted(maps.Keys(columns))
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
	f.fetched = append(f.fetched, wanted)
	f.fetchedBytes += util.TotalRecordSize(wanted)
	return nil
}

// flush writes the waiting rows.
func (f *filling) flush(ctx context.Context, write func(arrow.RecordBatch) error) error {
	waiting, fetched := f.waiting, f.fetched
	f.waiting, f.fetched, f.fetchedBytes = nil, nil, 0
	if len(waiting) == 0 {
		return nil
	}
	borrowings, rests := f.carry(waiting, fetched)
	if len(rests) > 0 && f.values.RestColumn() == "" {
		if err := f.addRest(ctx); err != nil {
			return err
		}
	}
	rows, err := take(ctx, f.rows, numbersOf(waiting))
	if err != nil {
		return err
	}
	columns := slices.Clone(rows.Columns())
	for name, indexes := range borrowings {
		at := rows.Schema().FieldIndices(name)[0]
		parts := []arrow.Array{f.rows.Column(at)}
		for _, stored := range fetched {
			part, _ := columnOf[arrow.Array](stored, name)
			parts = append(parts, part)
		}
		all, err := array.Concatenate(parts, memory.DefaultAllocator)
		if err == nil {
			columns[at], err = takeValues(ctx, all, indexes)
		}
		if err != nil {
			return fmt.Errorf("fill the column %s: %w", name, err)
		}
	}
	if len(rests) > 0 {
		at := rows.Schema().FieldIndices(f.values.RestColumn())[0]
		columns[at] = withRests(columns[at].(*array.Map), rests)
	}
	return write(array.NewRecordBatch(rows.Schema(), columns, rows.NumRows()))
}

func numbersOf(rows []current.Row) []int32 {
	numbers := make([]int32, len(rows))
	for i, row := range rows {
		numbers[i] = row.Number
	}
	return numbers
}

// carry returns, for each column in which some row takes another's value, the cell.index of every row's value. It also
// returns the _rest of each row that has one and was not whole, by the row's place among the waiting.
func (f *filling) carry(waiting []current.Row, fetched []arrow.RecordBatch) (map[string][]int32, map[int]rest) {
	var stored []cell
	for _, rows := range fetched {
		for row := range int(rows.NumRows()) {
			stored = append(stored, cell{rows: rows, row: row, index: int32(f.rows.NumRows()) + int32(len(stored))})
		}
	}
	c := newCarrier(f.values)
	borrowings, rests := map[string][]int32{}, map[int]rest{}
	for i, row := range waiting {
		var v version
		if row.Stored.IsRow() {
			v = c.versionAt(stored[i])
		}
		for _, put := range row.History {
			v = c.follow(v, put, cell{rows: f.rows, row: int(put.Row), index: put.Row})
		}
		for column, from := range v.borrowed {
			if borrowings[column] == nil {
				borrowings[column] = numbersOf(waiting)
			}
			borrowings[column][i] = from.index
		}
		if len(v.rest) > 0 {
			rests[i] = v.rest
		}
		f.unfilled += int64(v.missing)
	}
	return borrowings, rests
}

// addRest gives the table its first _rest, and the commit's rows a null in it.
func (f *filling) addRest(ctx context.Context) error {
	field := f.values.AddRest()
	if err := f.draft.extend(ctx, []arrow.Field{field}); err != nil {
		return err
	}
	nulls := array.NewBuilder(memory.DefaultAllocator, field.Type)
	nulls.AppendNulls(int(f.rows.NumRows()))
	schema := arrow.NewSchema(append(f.rows.Schema().Fields(), field), nil)
	f.rows = array.NewRecordBatch(schema, append(slices.Clone(f.rows.Columns()), nulls.NewArray()), f.rows.NumRows())
	return nil
}
