package table

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/current"
)

// applyChanges writes the data and delete files of the changes that have been read.
func (in *intake) applyChanges(ctx context.Context) error {
	d, listsKey := in.draft, deletedKey+in.source.ID.String()
	if len(in.changes.all) == 0 {
		return nil
	}
	var lists []keyList
	if _, err := property(d.base, listsKey, &lists); err != nil {
		return err
	}
	lay, err := in.currentLayout(ctx)
	if err != nil {
		return err
	}
	index, err := in.table.indexFor(ctx, d, lay, in.source, lists)
	if err != nil {
		return err
	}
	outcome, err := current.Resolve(in.changes.all, in.cursor.Truncated, index.Find)
	if err != nil {
		return fmt.Errorf("%w: %w", errIndex, err)
	}
	in.cursor.Truncated = outcome.Truncated
	if err := in.writeRows(ctx, index, outcome.Rows); err != nil {
		return err
	}
	if err := in.deleteRows(ctx, index, outcome); err != nil {
		return err
	}
	if in.lineage.Changed {
		if err := d.set(map[string]any{lineageKey: &in.lineage}); err != nil {
			return err
		}
	}
	lists, err = in.listDeleted(ctx, lists, outcome.Deleted)
	if err != nil {
		return err
	}
	return d.setUnlessEmpty(listsKey, lists, len(lists))
}

func (in *intake) currentLayout(ctx context.Context) (_ *layout, err error) {
	if in.layout == nil {
		in.layout, err = in.table.currentLayout(ctx, in.draft.base, nil)
	}
	return in.layout, err
}

func (in *intake) writeRows(ctx context.Context, index *rowIndex, staying []current.Row) error {
	if len(staying) == 0 {
		return nil
	}
	d := in.draft
	in.cursor.RestValues += in.values.RestValues()
	fields, arrays := in.fixed.finish()
	ownFields, ownArrays := in.changes.finish()
	valueFields, valueArrays := in.values.Finish()
	rows, err := d.admit(ctx, slices.Concat(fields, ownFields, valueFields), slices.Concat(arrays, ownArrays, valueArrays))
	if err != nil {
		return err
	}
	if !in.layout.hasData() {
		if err := d.declareIdentifiers(rows, in.values.IdentityColumns(), []string{identityColumnOf(in.source.Settings)}); err != nil {
			return err
		}
	}
	if err := d.checkIdentifiers(rows); err != nil {
		return err
	}
	f := &filling{draft: d, index: index, rows: rows, values: in.values.Table}
	err = f.each(ctx, staying, func(filled arrow.RecordBatch) error {
		files, err := d.writeBatch(ctx, filled)
		in.files = append(in.files, files...)
		return err
	})
	in.cursor.Unfilled += f.unfilled
	if f.readFiles {
		in.table.indexed.Store(false)
	}
	return err
}

// deleteRows removes the data files that have no row left, and writes position deletes for the others.
func (in *intake) deleteRows(ctx context.Context, index *rowIndex, outcome current.Outcome) error {
	byNumber := map[uint32]*roaring.Bitmap{}
	add := func(place current.Place) {
		if byNumber[place.File] == nil {
			byNumber[place.File] = roaring.New()
		}
		byNumber[place.File].Add(place.Row)
	}
	index.doubles = slices.DeleteFunc(index.doubles, func(place current.Place) bool { return !index.isLive(place) })
	for _, place := range slices.Concat(outcome.Replaced, index.doubles) {
		add(place)
	}
	if len(outcome.Truncations) > 0 {
		err := index.Each(func(origin current.Origin, place current.Place) {
			if place.IsRow() && slices.ContainsFunc(outcome.Truncations, func(by current.Origin) bool { return by.Replaces(origin) }) {
				add(place)
			}
		})
		if err != nil {
			return fmt.Errorf("%w: %w", errIndex, err)
		}
	}

	sets := rowSets{}
	in.emptied = map[string]bool{}
	for number, rows := range byNumber {
		if file := index.files[number]; int64(rows.GetCardinality()) == in.layout.liveRows(file.liveFile) {
			in.emptied[file.location] = true
		} else {
			sets[file.location] = rows
		}
	}
	files, err := in.draft.writeDeletes(ctx, sets, in.layout.data.Get)
	in.files = append(in.files, files...)
	return err
}

// listDeleted returns the lists of deleted keys that the commit is to name. One is forgotten once it is old both by the
// clock and by the records' timestamps, in every partition that has a backlog too. Either alone may jump ahead.
func (in *intake) listDeleted(ctx context.Context, lists []keyList, deleted []current.Entry) ([]keyList, error) {
	newestMs := int64(math.MinInt64)
	for _, change := range in.changes.all {
		newestMs = max(newestMs, change.TimestampMs)
	}
	reachedMs := newestMs
	for _, p := range in.behind() {
		reachedMs = min(reachedMs, in.reachedMs(p))
	}
	for len(lists) > maxLists && lists[0].isOld() { // The timestamps may never move on.
		lists = lists[1:]
	}
	lists = slices.DeleteFunc(lists, func(list keyList) bool {
		return list.isOld() && list.NewestMs < reachedMs-deletionMemory.Milliseconds()
	})
	if len(deleted) == 0 || len(in.source.Partitions) == 1 {
		return lists, nil
	}
	list, err := in.draft.writeKeyList(ctx, deleted, newestMs)
	return append(lists, list), err
}

// addCurrentSnapshot names its operation truly, since engines go by that to find the commits which conflict with theirs.
func (in *intake) addCurrentSnapshot(ctx context.Context) error {
	lay, err := in.currentLayout(ctx)
	if err != nil {
		return err
	}
	isData := func(file iceberg.DataFile) bool { return file.ContentType() == iceberg.EntryContentData }
	adds := slices.ContainsFunc(in.files, isData)
	deletes := len(in.emptied) > 0 || slices.ContainsFunc(in.files, func(file iceberg.DataFile) bool { return !isData(file) })
	change := fileChange{operation: ice.OpAppend, added: in.files, removed: in.emptied}
	if deletes && adds {
		change.operation = ice.OpOverwrite
	} else if deletes {
		change.operation = ice.OpDelete
	}
	return in.draft.changeFiles(ctx, lay, change)
}
