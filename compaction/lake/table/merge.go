package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/pause"
)

// mergePatience is how long Merge begins further rounds while files are due.
const mergePatience = time.Minute

// catchUpPause is how often a merge that is between two rounds looks whether the appends have caught up.
const catchUpPause = 100 * time.Millisecond

// errOvertaken ends a merge all of whose files have been changed by others.
var errOvertaken = errors.New("the table changed under the merge")

// Merging says what a merge does besides joining small files.
type Merging struct {
	// Retention, if it is positive, is the age at which an append table's rows go.
	Retention time.Duration
	// PurgeDeadline, if it is positive, is how soon the bytes of a deleted row are to be gone.
	PurgeDeadline time.Duration

	// maxCandidates, if it is positive, takes the place of the constant.
	maxCandidates int
}

// Merge rewrites files of the table and of its dead-letter table that are small, or have many rows that are deleted
// or expired, and returns how many it replaced. Appends go on meanwhile.
func (t *Table) Merge(ctx context.Context, how Merging) (replaced int, err error) {
	for began, more := time.Now(), true; more && time.Since(began) < mergePatience; {
		var count int
		count, more, err = t.merge(ctx, t.Name, recordsFormat, how)
		if err != nil {
			return replaced, err
		}
		replaced += count
		// Files that were written together fall due together, and new rows should not wait for them all.
		for more && t.behind.Load() && time.Since(began) < mergePatience {
			more = pause.For(ctx, catchUpPause)
		}
	}
	letters, _, err := t.merge(ctx, t.lettersName(), lettersFormat, Merging{PurgeDeadline: how.PurgeDeadline})
	return replaced + letters, err
}

// merge does one round, and reports whether it left files that should not wait for the next Merge.
func (t *Table) merge(ctx context.Context, name, format string, how Merging) (replaced int, more bool, err error) {
	table, err := t.openAbridged(ctx, name, format)
	if errors.Is(err, catalog.ErrNoTable) || (err == nil && table.CurrentSnapshot() == nil) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	if needsWidening(table) { // It would have to rewrite the merged files again.
		return 0, false, nil
	}
	late, err := t.findLate(ctx, table)
	if err != nil || len(late) > 0 { // It would drop their values in the retired fields.
		return 0, false, err
	}
	nans, unsearched := t.searchForNaNs(ctx, table) // A file that cannot be read holds up no merge of others.
	plan, err := t.planMerge(ctx, table, how, nans.found...)
	if err != nil {
		return 0, false, err
	}
	plan.addNaNs(nans)
	if plan.isEmpty() {
		return 0, false, unsearched
	}
	// Where an engine's equality deletes apply, the rows' new positions are unknown, so none may be deleted meanwhile.
	exclusive := keepsCurrentState(table) && len(plan.layout.equalitySequence) > 0
	if exclusive {
		t.turn.Lock()
		defer t.turn.Unlock()
	}
	if err := t.rewrite(ctx, plan); err != nil {
		return 0, false, fmt.Errorf("merge files of %s: %w", name, err)
	}
	if !exclusive {
		t.turn.Lock()
		defer t.turn.Unlock()
	}
	err = afterConflicts(func() (err error) {
		replaced, err = t.commitMerge(ctx, format, plan)
		return err
	})
	if errors.Is(err, errOvertaken) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	return replaced, plan.more, unsearched
}

// eachLiveFile visits the data and delete files of the current snapshot.
func (l Lake) eachLiveFile(ctx context.Context, table *catalog.Table, visit func(iceberg.ManifestEntry)) error {
	return l.Warehouse.EachFile(ctx, table, table.CurrentSnapshot(), nil, func(entry iceberg.ManifestEntry) error {
		visit(entry)
		return nil
	})
}

// swapping is a merge's commit in the making.
type swapping struct {
	fileChange
	now *layout
	// deletes has the rows for new delete files, and merged the new data files that some of them may be in.
	deletes rowSets
	merged  map[string]*liveFile
}

// commitMerge swaps in the groups whose files are still there. Rows that have been deleted from those since they were
// read are deleted from the new files in the same commit.
func (t *Table) commitMerge(ctx context.Context, format string, plan *mergePlan) (replaced int, err error) {
	table, err := t.openAbridged(ctx, plan.table.Name.String(), format)
	if err != nil {
		return 0, err
	}
	widened := table.Properties()[catalog.RetiredKey] != plan.table.Properties()[catalog.RetiredKey]
	if widened || table.TableUUID() != plan.table.TableUUID() {
		return 0, errOvertaken
	}
	var wants func(*liveFile) bool
	if !plan.layout.isWhole {
		wants = func(file *liveFile) bool { return plan.layout.data.Has(file.location) }
	}
	now, err := t.layoutOf(ctx, table, plan.layout, wants)
	if err != nil {
		return 0, err
	}
	s := &swapping{
		fileChange: fileChange{operation: ice.OpReplace, removed: map[string]bool{}},
		now:        now, deletes: rowSets{}, merged: map[string]*liveFile{},
	}
	whole := true
	for _, group := range plan.groups {
		if group.isOvertaken(plan.layout, now) {
			whole = false
		} else {
			s.swap(group)
		}
	}
	replaced = len(s.removed)
	if replaced == 0 && !whole {
		return 0, errOvertaken
	}
	s.tidyDeletes()

	d := t.draft(table)
	if err := s.addSnapshot(ctx, d); err != nil {
		return 0, err
	}
	if whole && len(plan.properties) > 0 {
		if err := d.set(plan.properties); err != nil {
			return 0, err
		}
	}
	if len(d.updates) > 0 {
		t.indexed.Store(false)
		_, err = d.commit(ctx)
	}
	return replaced, err
}

func (s *swapping) swap(group *mergeGroup) {
	if group.expires {
		s.operation = ice.OpOverwrite
	}
	for _, file := range group.files {
		s.removed[file.location] = true
	}
	s.added = append(s.added, group.merged...)
	for _, file := range group.merged {
		s.merged[file.FilePath()] = &liveFile{
			location: file.FilePath(), spec: int(file.SpecID()), values: file.Partition(), partition: group.files[0].partition,
		}
	}
	group.followDeletes(s.now, s.deletes)
}

func (s *swapping) addSnapshot(ctx context.Context, d *draft) error {
	if len(s.removed) == 0 {
		return nil
	}
	deletes, err := d.writeDeletes(ctx, s.deletes, func(location string) *liveFile {
		if file := s.merged[location]; file != nil {
			return file
		}
		return s.now.data.Get(location)
	})
	if err != nil {
		return err
	}
	s.added = slices.Concat(s.added, deletes)
	if s.operation == ice.OpOverwrite && len(s.merged) == 0 {
		s.operation = ice.OpDelete
	}
	return d.changeFiles(ctx, s.now, s.fileChange)
}

// tidyDeletes drops the delete files that the swap leaves nothing to apply to, and has those that are due written anew.
func (s *swapping) tidyDeletes() {
	spent, due := s.now.untidyDeletes(s.removed)
	for _, file := range due {
		for location, rows := range s.now.applying(file) {
			if !s.removed[location] {
				s.deletes.of(location).Or(rows)
			}
		}
	}
	for _, file := range slices.Concat(spent, due) {
		s.removed[file.location] = true
	}
}
