package table

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
)

// mergeGroup is files of one partition, and what replaces them. The new files have the rows that stay in the order in
// which the old ones had them, so a row's new position follows from its old one.
type mergeGroup struct {
	files []*liveFile
	// dropped says that no row stays, so nothing has to be read. expires says that rows go which were not deleted.
	dropped, expires bool

	merged []iceberg.DataFile
	// leftOut has, for each of files, the positions that were not copied. It is nil where equality deletes applied.
	leftOut []*roaring.Bitmap
}

// rewrite writes each group's rows anew, without those that are deleted or expired.
func (l Lake) rewrite(ctx context.Context, plan *mergePlan) error {
	withEqualityDeletes, err := l.tasksWithEqualityDeletes(ctx, plan)
	if err != nil {
		return err
	}
	for _, group := range plan.groups {
		if group.dropped {
			continue
		}
		// Only under the spec of its files, which is not always the latest, are the group's rows all in one partition.
		d := l.draft(plan.table)
		if err := d.apply(ice.NewSetDefaultSpecUpdate(group.files[0].spec)); err != nil {
			return err
		}
		// iceberg-go would sort each batch by an order that the table's owner has set, and so change the rows' positions.
		if !d.now.SortOrder().IsUnsorted() {
			if err := d.apply(ice.NewAddSortOrderUpdate(&ice.UnsortedSortOrder), ice.NewSetDefaultSortOrderUpdate(ice.UnsortedSortOrderID)); err != nil {
				return err
			}
		}
		// Older files first keep the rows near the order of their offsets.
		slices.SortFunc(group.files, compareAges)
		c := &copying{draft: d, plan: plan, group: group, withEqualityDeletes: withEqualityDeletes}
		group.merged, err = d.rewriteRows(ctx, c.batches(ctx), ice.WithTargetFileSize(2*groupBytes))
		if err != nil {
			return err
		}
		var written int64
		for _, file := range group.merged {
			written += file.Count()
		}
		if written != c.rows {
			return fmt.Errorf("%d rows were read, and %d written", c.rows, written)
		}
	}
	return nil
}

// tasksWithEqualityDeletes leaves the reading of such files, which only engines make, to iceberg-go.
func (l Lake) tasksWithEqualityDeletes(ctx context.Context, plan *mergePlan) (map[string]ice.FileScanTask, error) {
	tasks, wanted := map[string]ice.FileScanTask{}, map[string]bool{}
	for _, group := range plan.groups {
		for _, file := range group.files {
			if plan.layout.lastEqualityDelete(file) > 0 {
				wanted[file.location] = true
			}
		}
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	err := l.eachTask(ctx, plan.table, func(task ice.FileScanTask) {
		if wanted[task.File.FilePath()] {
			tasks[task.File.FilePath()] = task
		}
	})
	return tasks, err
}

// copying reads the rows that stay of one group.
type copying struct {
	draft               *draft
	plan                *mergePlan
	group               *mergeGroup
	withEqualityDeletes map[string]ice.FileScanTask
	rows                int64
}

func (c *copying) batches(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for _, file := range c.group.files {
			for rows, err := range c.batchesOf(ctx, file) {
				if !yield(rows, err) || err != nil {
					return
				}
			}
		}
	}
}

func (c *copying) batchesOf(ctx context.Context, file *liveFile) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		var batches iter.Seq2[placedRows, error]
		leftOut := roaring.New()
		if task, has := c.withEqualityDeletes[file.location]; has {
			batches = c.draft.scan(ctx, task, nil, batchRows(scanFile{task}))
			c.group.leftOut = append(c.group.leftOut, nil)
		} else {
			batches = c.draft.readFile(ctx, file, nil, rowsPerBatch(file.rows, file.bytes))
			leftOut.Or(c.plan.layout.deletedFrom(file))
			c.group.leftOut = append(c.group.leftOut, leftOut)
		}
		for read, err := range batches {
			var kept arrow.RecordBatch
			if err == nil {
				kept, err = take(ctx, read.RecordBatch, c.staying(read, leftOut))
			}
			if err != nil {
				yield(nil, fmt.Errorf("read %s: %w", file.location, err))
				return
			}
			c.rows += kept.NumRows()
			if kept.NumRows() > 0 && !yield(kept, nil) {
				return
			}
		}
	}
}

// staying returns the indexes of the rows that are neither left out already nor expired, and leaves the expired out.
func (c *copying) staying(read placedRows, leftOut *roaring.Bitmap) []int32 {
	times, hasTimes := columnOf[*array.Timestamp](read.RecordBatch, timestampColumn)
	staying := make([]int32, 0, read.NumRows())
	for i := range int(read.NumRows()) {
		switch position := read.first + uint32(i); {
		case leftOut.Contains(position):
		case hasTimes && times.IsValid(i) && int64(times.Value(i)) < c.plan.cutoffUs:
			leftOut.Add(position)
			c.group.expires = true
		default:
			staying = append(staying, int32(i))
		}
	}
	return staying
}

// isOvertaken reports whether anything has happened to the group's files that the new ones cannot follow.
func (g *mergeGroup) isOvertaken(planned, now *layout) bool {
	hasPositions := !slices.Contains(g.leftOut, nil)
	return slices.ContainsFunc(g.files, func(file *liveFile) bool {
		if !now.data.Has(file.location) || now.lastEqualityDelete(file) != planned.lastEqualityDelete(file) {
			return true
		}
		before, after := planned.deletedFrom(file), now.deletedFrom(file)
		return !isSubset(before, after) || !hasPositions && !isSubset(after, before)
	})
}

func isSubset(some, all *roaring.Bitmap) bool {
	return some.AndCardinality(all) == some.GetCardinality()
}

// followDeletes finds, in the new files, the rows that have been deleted from the old ones since they were copied.
func (g *mergeGroup) followDeletes(now *layout, into rowSets) {
	if g.dropped || slices.Contains(g.leftOut, nil) {
		return
	}
	// copied counts the rows from the old files before this one, and passed those in the new files before merged[0].
	var copied, passed int64
	merged := g.merged
	for i, file := range g.files {
		leftOut := g.leftOut[i]
		for row := range roaring.Values(roaring.AndNot(now.deletedFrom(file), leftOut)) {
			if int64(row) >= file.rows {
				break
			}
			position := copied + int64(row) - int64(leftOut.Rank(row))
			for position >= passed+merged[0].Count() {
				passed += merged[0].Count()
				merged = merged[1:]
			}
			into.of(merged[0].FilePath()).Add(uint32(position - passed))
		}
		copied += file.rows - int64(leftOut.CardinalityInRange(0, uint64(file.rows)))
	}
}
