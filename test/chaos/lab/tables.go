package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// A table that the first release has made keeps that release's name for the partition's column.
const partitionColumn, releasedPartitionColumn = "_kafka_partition", "_partition"

// ReadTable returns some columns of every row of a table in the namespace "default", as a JSON array
// of objects. Like an engine, it asks a broker's REST catalog and then reads the files itself.
func (l *Lab) ReadTable(ctx context.Context, name string, columns ...string) ([]byte, error) {
	table, err := l.loadTable(ctx, name)
	if err != nil {
		return nil, err
	}
	_, releasedName := table.Schema().FindFieldByName(releasedPartitionColumn)
	selected := slices.Clone(columns)
	if i := slices.Index(selected, partitionColumn); i >= 0 && releasedName {
		selected[i] = releasedPartitionColumn
	}
	_, batches, err := table.Scan(ice.WithSelectedFields(selected...)).ToArrowRecords(ctx)
	if err != nil {
		return nil, fmt.Errorf("scan the table %s: %w", name, err)
	}
	var rows []map[string]any
	for b, err := range batches {
		if err != nil {
			return nil, fmt.Errorf("scan the table %s: %w", name, err)
		}
		for i := range int(b.NumRows()) {
			row := map[string]any{}
			for c, column := range b.Columns() {
				row[columns[slices.Index(selected, b.ColumnName(c))]] = column.GetOneForMarshal(i)
			}
			rows = append(rows, row)
		}
	}
	return json.Marshal(rows)
}

// files opens a table's files past the proxies and their faults.
func (s *Store) files(ctx context.Context, table string) (iceio.IO, error) {
	url := "s3://" + s.config.Bucket
	if s.emulator != nil {
		url = s.emulator.BucketURL
	} else if s.upstream == nil {
		url = "file://" + s.dir
	}
	bucket, err := s.bucket()
	return catalog.NewWarehouse(bucket, "", url, Patience).Files(ctx, table), err
}
