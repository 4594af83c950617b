package catalog

import (
	"bytes"
	"context"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

const (
	// countedFiles is how many written files' NaN counts wait for their writer to collect them.
	countedFiles = 256
	// valuesPerRead is how many values of a column are decoded at a time.
	valuesPerRead = 4096
)

// NaNCounts returns how many NaNs each float and double column of a Parquet file has, at any depth, by
// field id. For a file that was just written through Files, it reads nothing.
func (w *Warehouse) NaNCounts(ctx context.Context, location string, size int64) (map[int]int64, error) {
	if counts, known := w.nans.Peek(location); known {
		w.nans.Remove(location)
		return counts, nil
	}
	data, err := w.Read(ctx, location, size)
	if err != nil {
		return nil, err
	}
	counts, err := countNaNs(data)
	if err != nil {
		return nil, fmt.Errorf("count the NaNs in %s: %w", location, err)
	}
	return counts, nil
}

// countNaNs decodes the floating-point columns, since Parquet's statistics say nothing of NaN.
func countNaNs(data []byte) (map[int]int64, error) {
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	counts, schema := map[int]int64{}, reader.MetaData().Schema
	for at := range schema.NumColumns() {
		column := schema.Column(at)
		if column.PhysicalType() != parquet.Types.Float && column.PhysicalType() != parquet.Types.Double {
			continue
		}
		for group := range reader.NumRowGroups() {
			count, err := countInChunk(reader.RowGroup(group), at)
			if err != nil {
				return nil, fmt.Errorf("read the column %s: %w", column.Path(), err)
			}
			counts[int(column.SchemaNode().FieldID())] += count
		}
	}
	return counts, nil
}

func countInChunk(group *file.RowGroupReader, column int) (int64, error) {
	chunk, err := group.Column(column)
	if err != nil {
		return 0, err
	}
	defer chunk.Close()
	room := min(group.NumRows()+1, valuesPerRead)
	if floats, ok := chunk.(*file.Float32ColumnChunkReader); ok {
		return countInValues(floats, make([]float32, room))
	}
	return countInValues(chunk.(*file.Float64ColumnChunkReader), make([]float64, room))
}

// valueReader reads a column chunk whose values are of type T.
type valueReader[T any] interface {
	file.ColumnChunkReader
	ReadBatch(most int64, values []T, definitions, repetitions []int16) (levels int64, read int, err error)
}

func countInValues[T float32 | float64](chunk valueReader[T], values []T) (count int64, err error) {
	definitions, repetitions := make([]int16, len(values)), make([]int16, len(values))
	for chunk.HasNext() {
		_, read, err := chunk.ReadBatch(int64(len(values)), values, definitions, repetitions)
		if err != nil {
			return 0, err
		}
		for _, value := range values[:read] {
			if math.IsNaN(float64(value)) {
				count++
			}
		}
	}
	return count, chunk.Err()
}
