package table

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

func (r *rig) update(updates ...ice.Update) {
	r.t.Helper()
	_, err := r.builtin.Commit(r.t.Context(), catalog.Change{Name: catalog.ParseName(name), Updates: updates})
	require.NoError(r.t, err)
}

func TestAnAbridgedCommitStoresWhatAWholeOneWould(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"a":1}`, `{"a":2}`)
	tagged := r.load(name).CurrentSnapshot().SnapshotID
	r.update(ice.NewSetSnapshotRefUpdate("kept", tagged, ice.TagRef, -1, -1, -1),
		ice.NewSetStatisticsUpdate(ice.StatisticsFile{SnapshotID: r.load(name).Snapshots()[0].SnapshotID, StatisticsPath: "s"}))
	r.commitEach(slices.Repeat([]string{`{"a":3}`}, 6)...)

	checked := 0
	r.Catalog = meddling{r.builtin, func(change catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
		base := r.load(name)
		want, err := ice.UpdateTableMetadata(base.Metadata, change.Updates, base.File)
		require.NoError(t, err)
		answer, err := send()
		require.NoError(t, err)
		require.True(t, answer.Abridged)
		require.Less(t, len(answer.Snapshots()), len(want.Snapshots()))
		require.True(t, want.Equals(r.load(name).Metadata))
		require.Equal(t, slices.Collect(want.SnapshotLogs()), slices.Collect(r.load(name).SnapshotLogs()))
		checked++
		return answer, nil
	}}
	r.commitEach(`{"a":4}`, `{"b":"a new column"}`)
	_, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Equal(t, 3, checked)
	r.requireEachOnce()
}

func TestARollbackIsNoticedUnderManyCommitsOfAnEngine(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a", "b")
	r.update(ice.NewSetSnapshotRefUpdate(ice.MainBranch, r.load(name).Snapshots()[0].SnapshotID, ice.BranchRef, -1, -1, -1))
	for range 6 {
		d := r.draft(r.load(name))
		require.NoError(t, d.append(t.Context(), nil))
		r.update(d.updates...)
	}
	r.produce(0, "c")
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, ErrStopped)
}

func TestExpiryDoesNotReadEverySnapshotThatRemains(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a", "b", "c", "d", "e", "f")
	snapshots := r.load(name).Snapshots()
	require.NoError(t, os.Remove(strings.TrimPrefix(snapshots[4].ManifestList, "file://")))
	require.NoError(t, r.Tidy(t.Context(), keeping(4)))
	require.NoFileExists(t, strings.TrimPrefix(snapshots[0].ManifestList, "file://"))
	r.requireEachOnce()
}

func TestExpirySparesAFileThatAnEngineBroughtBack(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	first := r.liveFiles()
	r.outside(func(tx *ice.Transaction) error { return tx.Delete(t.Context(), iceberg.AlwaysTrue{}, nil) })
	r.commitEach("b", "c", "d")
	r.outside(func(tx *ice.Transaction) error { return tx.AddDataFiles(t.Context(), first, nil) })
	r.commitEach("e")
	require.NoError(t, r.Tidy(t.Context(), keeping(4)))
	require.Less(t, len(r.load(name).Snapshots()), 6)
	r.requireEachOnce()
}
