package catalog

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// hasNumbers reports whether a Parquet file's column of numbers has any that is not null. It fetches only
// the footer and that column, as many large files may be searched at once.
func (w *Warehouse) hasNumbers(ctx context.Context, location string, size int64, id int) (bool, error) {
	stored, err := w.section(ctx, location, size)
	if err != nil {
		return false, err
	}
	reader, err := file.NewParquetReader(stored)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", location, err)
	}
	schema := reader.MetaData().Schema
	for column := range schema.NumColumns() {
		if int(schema.Column(column).SchemaNode().FieldID()) != id {
			continue
		}
		for group := range reader.NumRowGroups() {
			chunk, err := reader.RowGroup(group).Column(column)
			if err != nil {
				return false, fmt.Errorf("read %s: %w", location, err)
			}
			if found, err := chunkHasNumbers(chunk); found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}

func chunkHasNumbers(chunk file.ColumnChunkReader) (bool, error) {
	switch typed := chunk.(type) {
	case *file.Int32ColumnChunkReader:
		return hasValues[int32](chunk, typed.ReadBatch)
	case *file.Int64ColumnChunkReader:
		return hasValues[int64](chunk, typed.ReadBatch)
	case *file.Float32ColumnChunkReader:
		return hasValues[float32](chunk, typed.ReadBatch)
	case *file.Float64ColumnChunkReader:
		return hasValues[float64](chunk, typed.ReadBatch)
	case *file.FixedLenByteArrayColumnChunkReader:
		return hasValues[parquet.FixedLenByteArray](chunk, typed.ReadBatch)
	case *file.ByteArrayColumnChunkReader:
		return hasValues[parquet.ByteArray](chunk, typed.ReadBatch)
	}
	return false, fmt.Errorf("the column %s has no type of number", chunk.Descriptor().Path())
}

func hasValues[T any](
	chunk file.ColumnChunkReader, read func(int64, []T, []int16, []int16) (int64, int, error),
) (bool, error) {
	const batch = 4096
	values, definitions, repetitions := make([]T, batch), make([]int16, batch), make([]int16, batch)
	for chunk.HasNext() {
		_, count, err := read(batch, values, definitions, repetitions)
		if count > 0 || err != nil {
			return count > 0, err
		}
	}
	return false, chunk.Err()
}
