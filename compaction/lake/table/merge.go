package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

const (
	// A file is small below smallFileBytes. Small ones fall into tiers, each eight times the last, and
	// are merged only with their own, so that a row is rewritten a few times at most.
	firstTierBytes, smallFileBytes = 512 << 10, 32 << 20
	tierFiles                      = 8
	// A group becomes one file. It ends at this size or count.
	groupBytes, groupFiles = 64 << 20, 512
	// One merge takes no further group once it has so much.
	mergeBytes, mergeFiles = 256 << 20, 2048
	// maxCandidates bounds the small files that planning keeps in memory.
	maxCandidates = 50_000
	mergeRows     = 256 // Read at a time.
)

// errOvertaken ends a merge whose files another engine may have changed.
var errOvertaken = errors.New("the table changed under the merge")

// Merge rewrites some small files of the table and of its dead-letter table into larger ones, and
// returns how many it replaced. Appends go on meanwhile.
func (t *Table) Merge(ctx context.Context) (replaced int, err error) {
	replaced, err = t.merge(ctx, t.Name, recordsFormat)
	if err != nil {
		return 0, err
	}
	letters, err := t.merge(ctx, t.lettersName(), lettersFormat)
	return replaced + letters, err
}

func (t *Table) merge(ctx context.Context, name, format string) (int, error) {
	table, err := t.openAbridged(ctx, name, format)
	if errors.Is(err, catalog.ErrNoTable) || (err == nil && table.CurrentSnapshot() == nil) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if needsWidening(table) { // It would have to rewrite the merged files again.
		return 0, nil
	}
	late, err := t.findLate(ctx, table)
	if err != nil || len(late) > 0 { // It would drop their values in the retired fields.
		return 0, err
	}
	groups, hasDeletes, err := t.planMerge(ctx, table)
	if err != nil {
		return 0, err
	}
	nans, unsearched := t.searchForNaNs(ctx, table) // A file that cannot be read holds up no merge of others.
	nans.addTo(groups)
	if len(groups) == 0 && !nans.read {
		return 0, unsearched
	}
	r, err := t.rewrite(ctx, table, groups, hasDeletes)
	if err != nil {
		return 0, fmt.Errorf("merge files of %s: %w", name, err)
	}
	r.nansChecked = nans.through
	t.turn.Lock()
	defer t.turn.Unlock()
	err = afterConflicts(func() error { return t.commitMerge(ctx, table, format, r) })
	if errors.Is(err, errOvertaken) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return len(r.old), unsearched
}

// candidate is a small file. Its statistics are left behind, as they are most of its size in memory.
type candidate struct {
	location string
	bytes    int64
	snapshot int64 // The one that added it.
	recent   bool
}

// isRecent reports whether expiry has yet to catch up with a snapshot. The current one never expires,
// so it goes by the parent.
func isRecent(table ice.Metadata, snapshot int64) bool {
	s := table.SnapshotByID(snapshot)
	return s != nil && (s.ParentSnapshotID == nil || parentOf(table, s) != nil)
}

// markRecent sets recent in enough files to tell which partitions are still written to. It loads the
// table's older snapshots only if the latest leave that open for a partition with several files.
func (l Lake) markRecent(ctx context.Context, table *catalog.Table, byPartition map[string][]candidate) error {
	open := false
	for _, files := range byPartition {
		found := false
		for i := range files {
			files[i].recent = isRecent(table, files[i].snapshot)
			found = found || files[i].recent
		}
		open = open || (len(files) > 1 && !found)
	}
	if !open || !table.Abridged {
		return nil
	}
	whole, err := l.Catalog.Load(ctx, table.Name)
	if err != nil {
		return err
	}
	return l.markRecent(ctx, whole, byPartition)
}

// planMerge returns the number of the group that each chosen file is in.
func (l Lake) planMerge(ctx context.Context, table *catalog.Table) (groups map[string]int, hasDeletes bool, err error) {
	byPartition, count := map[string][]candidate{}, 0
	err = l.eachLiveFile(ctx, table, func(entry iceberg.ManifestEntry) {
		switch file := entry.DataFile(); {
		case file.ContentType() != iceberg.EntryContentData:
			hasDeletes = true
		case file.FileSizeBytes() < smallFileBytes && isParquet(file) &&
			int(file.SpecID()) == table.DefaultPartitionSpec() && count < maxCandidates:
			partition := fmt.Sprint(file.Partition())
			small := candidate{location: file.FilePath(), bytes: file.FileSizeBytes(), snapshot: entry.SnapshotID()}
			byPartition[partition] = append(byPartition[partition], small)
			count++
		}
	})
	if err == nil {
		err = l.markRecent(ctx, table, byPartition)
	}
	groups = map[string]int{}
	var bytes int64
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		for _, group := range groupsOf(byPartition[partition]) {
			if bytes >= mergeBytes || len(groups) >= mergeFiles {
				return groups, hasDeletes, err
			}
			number := len(groups)
			for _, file := range group {
				groups[file.location], bytes = number, bytes+file.bytes
			}
		}
	}
	return groups, hasDeletes, err
}

// groupsOf picks what to merge in one partition. In one that is no longer written to, that is all.
func groupsOf(files []candidate) (groups [][]candidate) {
	settled := !slices.ContainsFunc(files, func(c candidate) bool { return c.recent })
	tiers := map[int64][]candidate{}
	for _, file := range files {
		tier := int64(firstTierBytes)
		for !settled && file.bytes >= tier {
			tier *= tierFiles
		}
		tiers[tier] = append(tiers[tier], file)
	}
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		var group []candidate
		var bytes int64
		for _, file := range tiers[tier] {
			if group, bytes = append(group, file), bytes+file.bytes; bytes >= groupBytes || len(group) == groupFiles {
				groups, group, bytes = append(groups, group), nil, 0
			}
		}
		if len(group) >= tierFiles || (settled && len(group) > 1) {
			groups = append(groups, group)
		}
	}
	return groups
}

// eachLiveFile visits the data and delete files of the current snapshot.
func (l Lake) eachLiveFile(ctx context.Context, table *catalog.Table, visit func(iceberg.ManifestEntry)) error {
	return l.Warehouse.EachFile(ctx, table, table.CurrentSnapshot(), nil, func(entry iceberg.ManifestEntry) error {
		visit(entry)
		return nil
	})
}

// rewritten is a merge that has yet to be committed.
type rewritten struct {
	old, merged, spentDeletes []iceberg.DataFile
	nansChecked               int64 // The next value of nansCheckedKey, unless it is 0.
}

// rewrite writes each group as a new file, without the rows that other engines have deleted.
func (l Lake) rewrite(ctx context.Context, table *catalog.Table, groups map[string]int, hasDeletes bool) (r rewritten, err error) {
	tasks := map[int][]ice.FileScanTask{}
	take := func(task ice.FileScanTask) {
		if number, chosen := groups[task.File.FilePath()]; chosen {
			tasks[number] = append(tasks[number], readable(task))
		}
	}
	if hasDeletes { // Matching them to files takes memory for every file in the table.
		var all []ice.FileScanTask
		all, err = l.draft(table).table().Scan(ice.WithMaxConcurrency(1)).PlanFiles(ctx)
		for _, task := range all {
			take(task)
		}
	} else {
		err = l.eachLiveFile(ctx, table, func(entry iceberg.ManifestEntry) {
			take(ice.FileScanTask{File: entry.DataFile(), Length: entry.DataFile().FileSizeBytes(), DataSequenceNumber: new(entry.SequenceNum())})
		})
	}
	if err != nil {
		return r, err
	}
	replaced := map[string]struct{}{}
	for _, group := range tasks {
		// Older files first keep the rows near the order of their offsets.
		slices.SortStableFunc(group, func(a, b ice.FileScanTask) int { return cmp.Compare(sequenceOf(a), sequenceOf(b)) })
		view, err := l.viewForMerging(table, int(group[0].File.SpecID()))
		if err != nil {
			return r, err
		}
		result, err := ice.ExecuteCompactionGroup(ctx, view, ice.CompactionTaskGroup{Tasks: group},
			ice.WithCompactionScanConcurrency(1), ice.WithCompactionArrowBatchSize(batchRows(group)),
			ice.WithCompactionRecordBatchBufferSize(1), ice.WithCompactionTargetFileSize(2*groupBytes), ice.WithCompactionParquetRowGroupLimit(oneRowGroup))
		if err != nil {
			return r, err
		}
		for _, file := range result.NewDataFiles {
			counted, err := l.withNaNCounts(ctx, table, file)
			if err != nil {
				return r, err
			}
			r.merged = append(r.merged, counted)
		}
		for _, file := range result.OldDataFiles {
			if _, seen := replaced[file.FilePath()]; !seen { // A file may have been split into several tasks.
				replaced[file.FilePath()], r.old = struct{}{}, append(r.old, file)
			}
		}
	}
	if hasDeletes {
		r.spentDeletes, err = ice.CollectDeadPositionDeletes(ctx, l.Warehouse.Files(ctx, table.Location()), table.CurrentSnapshot(), replaced)
	}
	return r, err
}

// viewForMerging returns the table with the partition spec of a group's files, which is not always its
// latest. Only under that spec are the group's rows all in one partition, as the writer needs them.
func (l Lake) viewForMerging(table *catalog.Table, spec int) (*ice.Table, error) {
	d := l.draft(table)
	if spec != table.DefaultPartitionSpec() {
		if err := d.apply(ice.NewSetDefaultSpecUpdate(spec)); err != nil {
			return nil, err
		}
	}
	return d.forFiles(iceberg.Properties{ice.ParquetRowGroupSizeBytesKey: fmt.Sprint(4 * groupBytes)})
}

func sequenceOf(task ice.FileScanTask) int64 { return *cmp.Or(task.DataSequenceNumber, new(int64)) }

// batchRows reads large rows a few at a time.
func batchRows(group []ice.FileScanTask) int {
	const storedBytesPerBatch = 1 << 20
	rows := int64(mergeRows)
	for _, task := range group {
		if task.File.FileSizeBytes() > storedBytesPerBatch {
			rows = min(rows, task.File.Count()*storedBytesPerBatch/task.File.FileSizeBytes())
		}
	}
	return int(max(rows, 1))
}

// commitMerge swaps the files, if nothing but appends has happened since they were read.
func (l Lake) commitMerge(ctx context.Context, planned *catalog.Table, format string, r rewritten) error {
	table, err := l.openSince(ctx, planned.Name.String(), format, planned.CurrentSnapshot().SnapshotID)
	if err != nil {
		return err
	}
	isAppend := func(s *ice.Snapshot) bool { return s.Summary != nil && s.Summary.Operation == ice.OpAppend }
	if !onlySince(table, planned.CurrentSnapshot().SnapshotID, isAppend) {
		return errOvertaken
	}
	d := l.draft(table)
	if len(r.old) > 0 {
		err = d.transact(ctx, func(transaction *ice.Transaction) error {
			result := ice.CompactionGroupResult{OldDataFiles: r.old, NewDataFiles: r.merged, SafePosDeletes: r.spentDeletes}
			return transaction.NewRewrite(onlyNewFiles()).ApplyResult(result).Commit(ctx)
		})
	}
	if err == nil && r.nansChecked > 0 {
		err = d.set(map[string]any{nansCheckedKey: r.nansChecked})
	}
	if err == nil {
		_, err = d.commit(ctx)
	}
	return err
}
