package table

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go/table"
)

// mergeRows is how many whole rows are read at a time, at most.
const mergeRows = 256

// placedRows is consecutive rows of a file, of which the first is at some position.
type placedRows struct {
	arrow.RecordBatch
	first uint32
}

// readFile yields every row of a data file with the draft's schema, deleted ones included. They have the named
// columns, or with no names all.
func (d *draft) readFile(ctx context.Context, file *liveFile, columns []string, atOnce int) iter.Seq2[placedRows, error] {
	return func(yield func(placedRows, error) bool) {
		task, err := file.task(d.now)
		if err != nil {
			yield(placedRows{}, err)
			return
		}
		var count int64
		for rows, err := range d.scan(ctx, task, columns, atOnce) {
			if !yield(rows, err) || err != nil {
				return
			}
			count += rows.NumRows()
		}
		if count != file.rows { // Positions would be wrong.
			yield(placedRows{}, cmp.Or(ctx.Err(), fmt.Errorf("it has %d rows, where its manifest says %d", count, file.rows)))
		}
	}
}

func (d *draft) scan(ctx context.Context, task ice.FileScanTask, columns []string, atOnce int) iter.Seq2[placedRows, error] {
	return func(yield func(placedRows, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		options := []ice.ScanOption{ice.WithMaxConcurrency(1), ice.WithArrowBatchSize(atOnce)}
		if len(columns) > 0 {
			options = append(options, ice.WithSelectedFields(columns...))
		}
		_, batches, err := d.table().Scan(options...).ReadTasks(ctx, []ice.FileScanTask{task})
		if err != nil {
			yield(placedRows{}, err)
			return
		}
		var first uint32
		for rows, err := range batches {
			if err != nil {
				yield(placedRows{}, err)
				return
			}
			count := uint32(rows.NumRows())
			if !yield(placedRows{rows, first}, nil) {
				return
			}
			first += count
		}
		if err := ctx.Err(); err != nil { // The scan may have ended early without a word.
			yield(placedRows{}, err)
		}
	}
}

// rowsPerBatch reads large rows a few at a time.
func rowsPerBatch(rows, bytes int64) int {
	const storedBytesPerBatch = 1 << 20
	if bytes <= storedBytesPerBatch {
		return mergeRows
	}
	return int(max(min(rows*storedBytesPerBatch/bytes, mergeRows), 1))
}

func batchRows(file scanFile) int {
	return rowsPerBatch(file[0].File.Count(), file[0].File.FileSizeBytes())
}

func sequenceOf(task ice.FileScanTask) int64 { return *cmp.Or(task.DataSequenceNumber, new(int64)) }

// take returns some of a batch's rows, by their indexes.
func take(ctx context.Context, rows arrow.RecordBatch, indexes []int32) (arrow.RecordBatch, error) {
	isWhole := int64(len(indexes)) == rows.NumRows()
	for i, index := range indexes {
		isWhole = isWhole && int(index) == i
	}
	if isWhole {
		rows.Retain()
		return rows, nil
	}
	columns := make([]arrow.Array, rows.NumCols())
	for i, column := range rows.Columns() {
		var err error
		if columns[i], err = takeValues(ctx, column, indexes); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(rows.Schema(), columns, int64(len(indexes))), nil
}

func takeValues(ctx context.Context, column arrow.Array, indexes []int32) (arrow.Array, error) {
	if len(indexes) == 0 {
		return array.NewSlice(column, 0, 0), nil
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(indexes))}
	return compute.TakeArray(ctx, column, array.NewInt32Data(array.NewData(arrow.PrimitiveTypes.Int32, len(indexes), buffers, nil, 0, 0)))
}
