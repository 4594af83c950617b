package table

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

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
	// One round takes no further group once it has so much.
	mergeBytes, mergeFiles = 256 << 20, 2048
	// The next append has to note where a round has put each row of a table of current state. So that it is not held
	// up for long, a file with this many rows is not small, and a group and a round end with them.
	indexedRows = 1 << 20
	// A file is written anew once one in so many of its rows is deleted.
	foldShare = 4

	// purgeKey is the table property with a purgeMark.
	purgeKey = "tarn.purge"
)

// purgeMark says that the files up to a sequence number were there at some time. A third of the purge deadline later,
// those with a deleted row are written anew, and the mark moves on. That leaves a third for the old snapshots to expire.
type purgeMark struct {
	Sequence int64 `json:"sequence"`
	TimeMs   int64 `json:"ms"`
}

// mergePlan is one round of a merge.
type mergePlan struct {
	table  *catalog.Table
	layout *layout
	groups []*mergeGroup
	// Rows expire if their _timestamp is before cutoffUs. A file that keeps some is written anew for one before overdueUs.
	cutoffUs, overdueUs int64
	// properties are set if every group is committed.
	properties map[string]any
	more       bool

	// maxRows ends a group and a round.
	maxRows            int64
	bytes, rows, files int64
}

// candidate is a file that may be merged, measured without its deleted rows.
type candidate struct {
	file        *liveFile
	bytes, rows int64
	recent      bool
}

// planMerge also lists the files at some locations, whatever they are like.
func (t *Table) planMerge(ctx context.Context, table *catalog.Table, how Merging, also ...string) (*mergePlan, error) {
	plan := &mergePlan{table: table, properties: map[string]any{}, cutoffUs: math.MinInt64, overdueUs: math.MinInt64, maxRows: math.MaxInt64}
	if keepsCurrentState(table) {
		plan.maxRows = indexedRows
	} else if how.Retention > 0 {
		// A file is not written anew for each row that expires, but when its oldest is well past its time.
		plan.cutoffUs = time.Now().Add(-how.Retention).UnixMicro()
		plan.overdueUs = plan.cutoffUs - min(how.Retention/10, 24*time.Hour).Microseconds()
	}
	files, err := t.listCandidates(ctx, plan, cmp.Or(how.maxCandidates, maxCandidates), also)
	if err != nil {
		return nil, err
	}
	lay := plan.layout
	purging, err := t.planPurge(plan, how.PurgeDeadline)
	if err != nil {
		return nil, err
	}

	due, small := map[string][]candidate{}, map[string][]candidate{}
	for _, file := range files {
		c := candidate{file: file, rows: lay.liveRows(file)}
		c.bytes = int64(float64(file.bytes) * float64(c.rows) / float64(max(file.rows, 1)))
		switch {
		case plan.isExpired(file):
			plan.groups = append(plan.groups, &mergeGroup{files: []*liveFile{file}, expires: true, dropped: true})
		case !t.canRewrite(file):
		case purging[file.location] || plan.isOverdue(file) || (file.rows-c.rows)*foldShare >= file.rows:
			due[file.partition] = append(due[file.partition], c)
		case plan.isSmall(file):
			small[file.partition] = append(small[file.partition], c)
		}
	}
	if err := t.markRecent(ctx, table, small); err != nil {
		return nil, err
	}
	for _, partition := range slices.Sorted(maps.Keys(due)) {
		full, rest := fillGroups(due[partition], plan.maxRows)
		if !plan.take(append(full, rest)) {
			plan.more = true
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(small)) {
		if !plan.take(groupsOf(small[partition], plan.maxRows)) && keepsCurrentState(table) {
			plan.more = true
		}
	}
	return plan, nil
}

// canRewrite is false for some of the files that other engines may add.
func (l Lake) canRewrite(file *liveFile) bool {
	_, outside := l.Warehouse.Path(file.location)
	return outside == nil && file.isParquet
}

func compareAges(a, b *liveFile) int {
	return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.location, b.location))
}

// planPurge returns the files whose deleted rows have had their time. Once there are none, it moves the mark.
func (l Lake) planPurge(plan *mergePlan, deadline time.Duration) (purging map[string]bool, err error) {
	var mark purgeMark
	marked, err := property(plan.table, purgeKey, &mark)
	lay := plan.layout
	if err != nil || deadline <= 0 || len(lay.deletes) == 0 || marked && time.Since(time.UnixMilli(mark.TimeMs)).Abs() < deadline/3 {
		return nil, err
	}
	purging = map[string]bool{}
	for location, file := range lay.data.All() {
		if file.sequence <= mark.Sequence && l.canRewrite(file) && lay.hasDeletes(file) {
			purging[location] = true
		}
	}
	if len(purging) == 0 {
		plan.properties[purgeKey] = purgeMark{Sequence: plan.table.LastSequenceNumber(), TimeMs: time.Now().UnixMilli()}
	}
	return purging, nil
}

// take adds groups while the round has room, and reports whether it had room for all.
func (p *mergePlan) take(groups [][]candidate) bool {
	for _, candidates := range groups {
		if len(candidates) == 0 {
			continue
		}
		if p.bytes >= mergeBytes || p.files >= mergeFiles || p.rows >= p.maxRows {
			return false
		}
		group := new(mergeGroup)
		for _, c := range candidates {
			group.files = append(group.files, c.file)
			p.bytes, p.rows, p.files = p.bytes+c.bytes, p.rows+c.rows, p.files+1
		}
		p.groups = append(p.groups, group)
	}
	return true
}

// addNaNs gives each file with a NaN a group of its own, unless it is merged anyway.
func (p *mergePlan) addNaNs(search nanSearch) {
	taken := map[string]bool{}
	for _, group := range p.groups {
		for _, file := range group.files {
			taken[file.location] = true
		}
	}
	for _, location := range search.found {
		if !taken[location] {
			p.groups = append(p.groups, &mergeGroup{files: []*liveFile{p.layout.data.Get(location)}})
		}
	}
	if search.through > 0 && (search.read || len(p.groups) > 0) {
		p.properties[nansCheckedKey] = search.through
	}
}

func (p *mergePlan) isEmpty() bool {
	spent, due := p.layout.untidyDeletes(nil)
	return len(p.groups)+len(p.properties)+len(spent)+len(due) == 0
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
			files[i].recent = isRecent(table, files[i].file.snapshot)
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

// groupsOf picks which small files to merge in one partition. In one that is no longer written to, that is all.
func groupsOf(files []candidate, maxRows int64) (groups [][]candidate) {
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
		full, rest := fillGroups(tiers[tier], maxRows)
		groups = append(groups, full...)
		if len(rest) >= tierFiles || (settled && len(rest) > 1) {
			groups = append(groups, rest)
		}
	}
	return groups
}

func fillGroups(files []candidate, maxRows int64) (full [][]candidate, rest []candidate) {
	var bytes, rows int64
	for _, file := range files {
		rest = append(rest, file)
		bytes, rows = bytes+file.bytes, rows+file.rows
		if bytes >= groupBytes || rows >= maxRows || len(rest) == groupFiles {
			full = append(full, rest)
			rest, bytes, rows = nil, 0, 0
		}
	}
	return full, rest
}
