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
		return hasValues[int32](typed)
	case *file.Int64ColumnChunkReader:
		return hasValues[int64](typed)
	case *file.Float32ColumnChunkReader:
		return hasValues[float32](typed)
	case *file.Float64ColumnChunkReader:
		return hasValues[float64](typed)
	case *file.FixedLenByteArrayColumnChunkReader:
		return hasValues[parquet.FixedLenByteArray](typed)
	case *file.ByteArrayColumnChunkReader:
		return hasValues[parquet.ByteArray](typed)
	}
	return false, fmt.Errorf("the column %s has no type of number", chunk.Descriptor().Path())
}

func hasValues[T any](chunk valueReader[T]) (bool, error) {
	values := make([]T, valuesPerRead)
	definitions, repetitions := make([]int16, len(values)), make([]int16, len(values))
	for chunk.HasNext() {
		_, count, err := chunk.ReadBatch(valuesPerRead, values, definitions, repetitions)
		if count > 0 || err != nil {
			return count > 0, err
		}
	}
	return false, chunk.Err()
}
