package table

import (
	"context"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// openAbridged is open for work that looks at no old snapshot, which makes it much cheaper. The
// table is whole if its latest snapshots do not show that it descends from its anchor.
func (l Lake) openAbridged(ctx context.Context, name, format string) (*catalog.Table, error) {
	table, err := l.loadWritable(ctx, l.Catalog.LoadAbridged, name, format)
	if err != nil {
		return nil, err
	}
	var a anchor
	anchored, _ := property(table, anchorKey, &a) // check reports one that cannot be read.
	if table.Abridged && anchored && !descendsFrom(table, a.Snapshot) {
		return l.open(ctx, name, format)
	}
	return table, l.check(table, format)
}

// descendsFrom reports whether a snapshot is the current one, or is reached from it by way of parents.
func descendsFrom(table *catalog.Table, snapshot int64) bool {
	return onlySince(table, snapshot, func(*ice.Snapshot) bool { return true })
}

// onlySince reports whether the table descends from a snapshot, and every later one of its main branch matches.
func onlySince(table *catalog.Table, snapshot int64, matches func(*ice.Snapshot) bool) bool {
	s := table.CurrentSnapshot()
	for s != nil && s.SnapshotID != snapshot {
		parent := parentOf(table, s)
		mayLoop := parent != nil && parent.SequenceNumber >= s.SequenceNumber // An engine may write any parent.
		if mayLoop || !matches(s) {
			return false
		}
		s = parent
	}
	return s != nil
}
