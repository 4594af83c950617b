package catalog

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// valuesPerRead is how many values of a column are decoded at a time.
const valuesPerRead = 4096

// countNaNs decodes the floating-point columns, since Parquet's statistics say nothing of NaN.
func countNaNs(reader *file.Reader) (map[int]int64, error) {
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
