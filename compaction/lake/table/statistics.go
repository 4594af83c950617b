package table

import (
	"context"
	"fmt"
	"maps"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
)

// withStatistics completes the statistics of a data file that iceberg-go has just written, and says where it is. Every data
// file must pass through it before it is committed.
//
// iceberg-go counts no NaNs, and PyIceberg takes a missing count for 0: it then concludes from the
// bounds that all of 1, NaN and 2 are below 10. A column that has a NaN also loses its upper bound.
// Spark and DuckDB order NaN above every number, and would skip the file when asked for x > 10.
func (l Lake) withStatistics(ctx context.Context, table ice.Metadata, file iceberg.DataFile) (iceberg.DataFile, error) {
	location := plainLocation(table.Location(), file.FilePath())
	measures, err := l.Warehouse.Measure(ctx, location, file.FileSizeBytes())
	if err != nil {
		return nil, err
	}
	counts := measures.NaNs
	spec := table.PartitionSpecByID(int(file.SpecID()))
	if spec == nil {
		return nil, fmt.Errorf("%s has the partition spec %d, which its table lacks", file.FilePath(), file.SpecID())
	}
	values, nans, upper := file.ValueCounts(), map[int]int64{}, map[int][]byte{}
	for id, count := range counts {
		if _, measured := values[id]; measured { // The table's owner may have turned a column's statistics off.
			nans[id] = count
		}
	}
	for id, bound := range file.UpperBoundValues() {
		if counts[id] == 0 {
			upper[id] = bound
		}
	}
	lower := map[int][]byte{}
	maps.Copy(lower, file.LowerBoundValues())
	addNestedBounds(table, measures.Nested, lower, upper)
	builder, err := iceberg.NewDataFileBuilder(*spec, file.ContentType(), location, file.FileFormat(),
		file.Partition(), nil, nil, file.Count(), file.FileSizeBytes())
	if err != nil {
		return nil, err
	}
	builder.ColumnSizes(file.ColumnSizes()).SplitOffsets(file.SplitOffsets())
	builder.ValueCounts(values).NullValueCounts(file.NullValueCounts()).NaNValueCounts(nans)
	builder.LowerBoundValues(lower).UpperBoundValues(upper)
	if order := file.SortOrderID(); order != nil {
		builder.SortOrderID(*order)
	}
	return builder.Build(), nil
}
