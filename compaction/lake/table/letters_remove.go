package table

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// openLetters returns no table if there is none, or if its name is that of one which is not ours.
func (t *Table) openLetters(ctx context.Context) (*catalog.Table, error) {
	letters, err := t.openAbridged(ctx, t.lettersName(), lettersFormat)
	if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, ErrStopped) {
		return nil, nil
	}
	return letters, err
}

// servedAnother reports whether a dead-letter table has letters from a table that had this one's name.
func servedAnother(letters, table *catalog.Table) bool {
	for key := range letters.Properties() {
		if id, appended := strings.CutPrefix(key, appendedKey); appended && id != table.TableUUID().String() {
			return true
		}
	}
	return false
}

// claimLetters readies the dead-letter table for a table that has taken the place of another, which was
// dropped or renamed. It removes the letters of the offsets that the table is going to read, as each of
// those records becomes a row or a dead letter anew. t.turn is held.
func (t *Table) claimLetters(ctx context.Context, table *catalog.Table, source Source) error {
	key, owner := readerKey+source.ID.String(), table.TableUUID().String()
	if t.claimed == key+owner {
		return nil
	}
	letters, err := t.openLetters(ctx)
	if err != nil {
		return err
	}
	if letters != nil && servedAnother(letters, table) && letters.Properties()[key] != owner {
		d := t.draft(letters)
		if err := t.removeUnread(ctx, d, table, source); err != nil {
			return err
		}
		if err := d.apply(ice.NewSetPropertiesUpdate(iceberg.Properties{key: owner})); err != nil {
			return err
		}
		if _, err := d.commit(ctx); err != nil {
			return err
		}
	}
	t.claimed = key + owner
	return nil
}

// removeUnread removes from a draft of the dead-letter table the letters that lie past the table's cursor.
func (t *Table) removeUnread(ctx context.Context, d *draft, table *catalog.Table, source Source) error {
	// The cursor must be no older than the draft, or a competing writer's newest letters would lie past it.
	fresh, err := t.openAbridged(ctx, t.Name, recordsFormat)
	if err != nil {
		return err
	}
	if fresh.TableUUID() != table.TableUUID() {
		return fmt.Errorf("%w: %s was replaced", catalog.ErrConflict, table.Name)
	}
	cursor, err := cursorOf(fresh, source)
	if err != nil {
		return err
	}
	id := source.ID.String()
	unread := selection{highest: math.MaxInt64, has: func(at position) bool {
		p := int(at.Partition)
		if at.TopicID != id || p < 0 || p >= len(source.Partitions) {
			return false
		}
		return at.Offset >= int64(max(cursor.Offsets[p], source.Partitions[p].Start))
	}}
	if err := d.removeRows(ctx, unread); err != nil {
		return err
	}
	// A new snapshot, even an empty one, fails a writer that is about to add letters of the old table.
	return d.append(ctx, nil)
}

// removeRows replaces the files that hold selected rows, if any do. It must be the draft's first change.
// iceberg-go's own delete would bring back the rows that engines have marked as deleted.
func (d *draft) removeRows(ctx context.Context, selected selection) error {
	files, err := d.planScan(ctx, d.base, selected.mayBeIn(d.base))
	if err != nil {
		return fmt.Errorf("list the files of %s: %w", d.base.Name, err)
	}
	var old, rewritten []iceberg.DataFile
	replaced := map[string]struct{}{}
	for _, file := range files {
		affected := false
		err := d.eachPosition(ctx, d.base, file, func(at position) { affected = affected || selected.has(at) })
		var rest []iceberg.DataFile
		if err == nil && affected {
			rest, err = d.copyWithout(ctx, file, selected)
			old, rewritten = append(old, file[0].File), append(rewritten, rest...)
			replaced[file.path()] = struct{}{}
		}
		if err != nil {
			return fmt.Errorf("remove rows from %s: %w", file.path(), err)
		}
	}
	if len(old) == 0 {
		return nil
	}
	folder := d.Warehouse.Files(ctx, d.base.Location())
	spent, err := ice.CollectDeadPositionDeletes(ctx, folder, d.base.CurrentSnapshot(), replaced)
	if err != nil {
		return err
	}
	return d.transact(ctx, func(transaction *ice.Transaction) error {
		return transaction.ReplaceFiles(ctx, old, rewritten, spent, onlyNewFiles(), ice.WithoutAutoNameMapping())
	})
}

// copyWithout writes the rows of a file that are not selected to new files, a batch at a time.
func (d *draft) copyWithout(ctx context.Context, file scanFile, selected selection) ([]iceberg.DataFile, error) {
	return d.rewriteRows(ctx, func(yield func(arrow.RecordBatch, error) bool) {
		more := true
		err := d.eachBatch(ctx, d.base, file, nil, func(rows arrow.RecordBatch) bool {
			rest, err := without(ctx, rows, selected)
			if rest != nil || err != nil {
				more = yield(rest, err) && err == nil
			}
			return more
		})
		if err != nil && more {
			yield(nil, err)
		}
	})
}

// without copies the rows that are not selected. It returns nil if there are none.
func without(ctx context.Context, rows arrow.RecordBatch, selected selection) (arrow.RecordBatch, error) {
	keep, left := slices.Repeat([]bool{true}, int(rows.NumRows())), rows.NumRows()
	for i, at := range positionsIn(rows) {
		if selected.has(at) {
			keep[i] = false
			left--
		}
	}
	if left == 0 {
		return nil, nil
	}
	builder := array.NewBooleanBuilder(memory.DefaultAllocator)
	builder.AppendValues(keep, nil)
	mask := builder.NewArray()
	defer mask.Release()
	return compute.FilterRecordBatch(ctx, rows, mask, compute.DefaultFilterOptions())
}
