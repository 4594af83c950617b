package table

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/object"
)

// shiftedStore has a clock that is ahead of the node's, or behind it.
type shiftedStore struct {
	object.Store
	by time.Duration
}

func (s shiftedStore) List(ctx context.Context, prefix string, visit func(object.Info) error) error {
	return s.Store.List(ctx, prefix, func(info object.Info) error {
		info.Modified = info.Modified.Add(s.by)
		return visit(info)
	})
}

// shiftStore reaches the catalog too, which shares the warehouse.
func (r *rig) shiftStore(by time.Duration) {
	*r.Warehouse = *catalog.NewWarehouse(shiftedStore{object.NewDir(r.dir), by}, "", "file://"+r.dir, time.Minute)
}

// commitAt adds a snapshot that changes no row, as a writer would whose clock says so.
func (r *rig) commitAt(at time.Time) {
	table := r.load(name)
	parent := table.CurrentSnapshot()
	next := *parent
	next.SnapshotID, next.ParentSnapshotID = parent.SnapshotID/2, &parent.SnapshotID
	next.SequenceNumber, next.TimestampMs = parent.SequenceNumber+1, at.UnixMilli()
	_, err := r.builtin.Commit(r.t.Context(), catalog.Change{Name: table.Name, Updates: []ice.Update{
		ice.NewAddSnapshotUpdate(&next),
		ice.NewSetSnapshotRefUpdate(ice.MainBranch, next.SnapshotID, ice.BranchRef, -1, -1, -1),
	}})
	require.NoError(r.t, err)
}

func TestATableGoesOnAfterACommitByAClockThatWasAhead(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	first := *r.load(name).CurrentSnapshot()
	r.commitAt(time.Now().Add(24 * time.Hour))

	r.commitEach("b", "c")
	require.Equal(t, first.TimestampMs, r.load(name).SnapshotByID(first.SnapshotID).TimestampMs)
	require.NoError(t, r.Tidy(t.Context(), keeping(1)))
	require.False(t, r.load(name).IsAhead(time.Now()))
	r.requireEachOnce()
}

func TestANodeWhoseClockIsBehindLeavesATablesTimesAlone(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	r.shiftStore(24 * time.Hour)
	r.commitAt(time.Now().Add(24 * time.Hour))
	before := r.load(name).File

	r.produce(0, "b")
	_, err := r.Append(t.Context(), r.now())
	require.ErrorContains(t, err, "behind the object store's")
	require.Equal(t, before, r.load(name).File)
}

func TestANodeWhoseClockIsAheadTakesNoNewFileForAnOrphan(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	r.shiftStore(-96 * time.Hour)
	underWay := filepath.Join(strings.TrimPrefix(r.load(name).Location(), "file://"), "data", "under-way")
	require.NoError(t, os.WriteFile(underWay, nil, 0o644))

	how := keeping(1)
	how.OrphanAge = 72 * time.Hour
	require.NoError(t, r.Tidy(t.Context(), how))
	require.FileExists(t, underWay)
}
