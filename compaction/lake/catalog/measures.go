package catalog

import (
	"bytes"
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// measuredFiles is how many written files' measures wait for their writer to collect them.
const measuredFiles = 256

// Measures is what a manifest should say of a Parquet file, and iceberg-go leaves out. Both are by field id.
type Measures struct {
	// NaNs has a count for each float and double column, at any depth.
	NaNs map[int]int64
	// Nested has the bounds of the fields of structs, but for those in a list or a map, and those with a NaN.
	Nested map[int]Bounds
}

// Bounds is the least and the greatest of a column's values, in Parquet's plain encoding.
type Bounds struct {
	Min, Max []byte
	// IsInteger says that Parquet stores the column as INT32 or INT64.
	IsInteger bool
}

// Measure returns a Parquet file's measures. For a file that was just written through Files, it reads nothing.
func (w *Warehouse) Measure(ctx context.Context, location string, size int64) (Measures, error) {
	if measures, known := w.measures.Peek(location); known {
		w.measures.Remove(location)
		return measures, nil
	}
	data, err := w.Read(ctx, location, size)
	if err != nil {
		return Measures{}, err
	}
	measures, err := measure(data)
	if err != nil {
		return Measures{}, fmt.Errorf("measure %s: %w", location, err)
	}
	return measures, nil
}

func measure(data []byte) (Measures, error) {
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return Measures{}, err
	}
	defer reader.Close()
	nans, err := countNaNs(reader)
	return Measures{NaNs: nans, Nested: nestedBounds(reader.MetaData(), nans)}, err
}

// nestedBounds is for Tarn's own files, which have one row group.
func nestedBounds(footer *metadata.FileMetaData, nans map[int]int64) map[int]Bounds {
	if len(footer.RowGroups) != 1 {
		return nil
	}
	bounds := map[int]Bounds{}
	for at, chunk := range footer.RowGroups[0].Columns {
		column, stats := footer.Schema.Column(at), chunk.MetaData.Statistics
		id, kind := int(column.SchemaNode().FieldID()), column.PhysicalType()
		isInStructs := len(column.ColumnPath()) > 1 && column.MaxRepetitionLevel() == 0
		if isInStructs && nans[id] == 0 && stats != nil && stats.IsSetMinValue() && stats.IsSetMaxValue() {
			bounds[id] = Bounds{
				Min: bytes.Clone(stats.MinValue), Max: bytes.Clone(stats.MaxValue),
				IsInteger: kind == parquet.Types.Int32 || kind == parquet.Types.Int64,
			}
		}
	}
	return bounds
}
