package table

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

const offsetColumn, topicIDColumn = "_offset", "_topic_id"

// position says which record a row or a dead letter is.
type position struct {
	TopicID   string `json:"t"`
	Partition int32  `json:"p"`
	Offset    int64  `json:"o"`
}

// selection is some positions, all of whose offsets lie between two bounds.
type selection struct {
	lowest, highest int64
	has             func(position) bool
}

func selectionOf(positions []position) selection {
	set := make(map[position]bool, len(positions))
	s := selection{lowest: math.MaxInt64, highest: math.MinInt64, has: func(at position) bool { return set[at] }}
	for _, at := range positions {
		set[at] = true
		s.lowest, s.highest = min(s.lowest, at.Offset), max(s.highest, at.Offset)
	}
	return s
}

// mayBeIn is a filter that passes over the files which have none of the selection.
func (s selection) mayBeIn(table *catalog.Table) iceberg.BooleanExpression {
	if _, found := table.CurrentSchema().FindFieldByName(offsetColumn); !found {
		return iceberg.AlwaysFalse{}
	}
	offset := iceberg.Reference(offsetColumn)
	return iceberg.NewAnd(iceberg.GreaterThanEqual(offset, s.lowest), iceberg.LessThanEqual(offset, s.highest))
}

// columnOf returns a column of some rows, unless the table's owner has dropped it or replaced it with one
// of another type.
func columnOf[Column any](rows arrow.RecordBatch, name string) (column Column, found bool) {
	if indexes := rows.Schema().FieldIndices(name); len(indexes) > 0 {
		column, found = rows.Column(indexes[0]).(Column)
	}
	return column, found
}

// positionsIn yields the index and the position of each row that has one.
func positionsIn(rows arrow.RecordBatch) iter.Seq2[int, position] {
	return func(yield func(int, position) bool) {
		partitions, hasPartitions := columnOf[*array.Int32](rows, partitionColumn)
		if !hasPartitions {
			partitions, hasPartitions = columnOf[*array.Int32](rows, oldPartitionColumn)
		}
		offsets, hasOffsets := columnOf[*array.Int64](rows, offsetColumn)
		ids, hasIDs := columnOf[array.StringLike](rows, topicIDColumn)
		if !hasPartitions || !hasOffsets || !hasIDs {
			return
		}
		for i := range int(rows.NumRows()) {
			if partitions.IsNull(i) || offsets.IsNull(i) || ids.IsNull(i) {
				continue
			}
			if !yield(i, position{TopicID: ids.Value(i), Partition: partitions.Value(i), Offset: offsets.Value(i)}) {
				return
			}
		}
	}
}

// scanFile is the tasks that together read one data file, without the rows that engines have deleted.
type scanFile []ice.FileScanTask

func (f scanFile) path() string { return f[0].File.FilePath() }

func (f scanFile) deleteFiles() int { return len(f[0].DeleteFiles) + len(f[0].EqualityDeleteFiles) }

// planScan lists the data files that may have rows which pass a filter, from the oldest. Reading one
// gives all its rows.
func (l Lake) planScan(
	ctx context.Context, table *catalog.Table, filter iceberg.BooleanExpression,
) ([]scanFile, error) {
	tasks, err := l.draft(table).table().Scan(ice.WithRowFilter(filter), ice.WithMaxConcurrency(1)).PlanFiles(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(tasks, func(a, b ice.FileScanTask) int {
		byAge := cmp.Compare(sequenceOf(a), sequenceOf(b))
		return cmp.Or(byAge, cmp.Compare(a.File.FilePath(), b.File.FilePath()), cmp.Compare(a.Start, b.Start))
	})
	var files []scanFile
	for _, task := range tasks {
		task = readable(task)
		task.Residual = nil
		if last := len(files) - 1; last >= 0 && files[last].path() == task.File.FilePath() {
			files[last] = append(files[last], task)
		} else {
			files = append(files, scanFile{task})
		}
	}
	return files, nil
}

// eachBatch shows visit a file's rows in order, until it returns false. They have those of the named
// columns that the table has, or with no names all, and are valid only during the call.
func (l Lake) eachBatch(
	ctx context.Context, table *catalog.Table, file scanFile, columns []string, visit func(arrow.RecordBatch) bool,
) error {
	options := []ice.ScanOption{ice.WithMaxConcurrency(1), ice.WithArrowBatchSize(batchRows(file))}
	columns = slices.DeleteFunc(slices.Clone(columns), func(name string) bool {
		_, found := table.CurrentSchema().FindFieldByName(name)
		return !found
	})
	if len(columns) > 0 {
		options = append(options, ice.WithSelectedFields(columns...))
	}
	_, batches, err := l.draft(table).table().Scan(options...).ReadTasks(ctx, file)
	if err != nil {
		return err
	}
	for rows, err := range batches {
		if err != nil {
			return err
		}
		more := visit(rows)
		rows.Release()
		if !more {
			break
		}
	}
	return nil
}

// eachPosition visits the positions of a file's rows. Their strings are valid only during the call.
func (l Lake) eachPosition(ctx context.Context, table *catalog.Table, file scanFile, visit func(position)) error {
	columns := []string{partitionColumn, oldPartitionColumn, offsetColumn, topicIDColumn}
	return l.eachBatch(ctx, table, file, columns, func(rows arrow.RecordBatch) bool {
		for _, at := range positionsIn(rows) {
			visit(at)
		}
		return true
	})
}
