package table

import (
	"context"
	"slices"
)

// shortlist picks the data files that one round of a merge looks at, so that its memory does not grow with the table.
type shortlist struct {
	Lake
	plan *mergePlan
	// These count down the room for files with expired rows, and for small ones. Neither kind crowds the other out.
	expiring, small int
}

// listCandidates gives a plan its layout, and returns the files that it may merge, oldest first. They are those with
// deleted rows, and up to most of each other kind. The layout also has the files at some locations.
func (t *Table) listCandidates(ctx context.Context, plan *mergePlan, most int, also []string) (files []*liveFile, err error) {
	also = slices.Sorted(slices.Values(also))
	listed := &shortlist{Lake: t.Lake, plan: plan, expiring: most, small: most}
	plan.layout, err = t.currentLayout(ctx, plan.table, func(file *liveFile) bool {
		_, isNamed := slices.BinarySearch(also, file.location)
		return isNamed || listed.takes(file)
	})
	if err != nil {
		return nil, err
	}
	picked := &shortlist{Lake: t.Lake, plan: plan, expiring: most, small: most}
	for file := range plan.layout.data.Values() {
		if !plan.layout.isWhole || plan.layout.hasDeletes(file) || picked.takes(file) {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, compareAges)
	return files, nil
}

func (s *shortlist) takes(file *liveFile) bool {
	switch {
	case s.plan.isExpired(file) || s.plan.isOverdue(file) && s.canRewrite(file):
		s.expiring--
		s.plan.more = s.plan.more || s.expiring < 0
		return s.expiring >= 0
	case s.plan.isSmall(file) && s.canRewrite(file):
		s.small--
		return s.small >= 0
	}
	return false
}

// isExpired reports whether all of a file's rows are.
func (p *mergePlan) isExpired(file *liveFile) bool {
	return file.times.known && !file.times.mayHaveNulls && file.times.newestUs < p.cutoffUs
}

func (p *mergePlan) isOverdue(file *liveFile) bool {
	return file.times.known && file.times.oldestUs < p.overdueUs
}

// isSmall is also true of a file without rows, which is due whatever its partition.
func (p *mergePlan) isSmall(file *liveFile) bool {
	return file.rows == 0 || file.bytes < smallFileBytes && file.rows < p.maxRows && file.spec == p.table.DefaultPartitionSpec()
}

func (lay *layout) hasDeletes(file *liveFile) bool {
	return lay.deleted.Has(file.location) || lay.lastEqualityDelete(file) > 0
}
