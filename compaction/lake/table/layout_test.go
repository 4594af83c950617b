package table

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// spreadOverDays commits a row, and so a file, in each of some days.
func (r *rig) spreadOverDays(days int, value string) {
	for day := range days {
		r.add(0, batch.Record{Timestamp: noon.AddDate(0, 0, -day).UnixMilli(), Key: fmt.Append(nil, day), Value: fmt.Appendf(nil, value, day)})
	}
	r.catchUp()
}

func TestAMergeListsOnlySoManyFilesAndTheOthersStay(t *testing.T) {
	r, how := newRig(t, "json"), Merging{maxCandidates: tierFiles}
	for n := range 3 * tierFiles {
		r.produce(0, fmt.Sprintf(`{"n":%d}`, n), `{"n":-1}`)
		r.catchUp()
	}
	plan, err := r.planMerge(t.Context(), r.load(name), how)
	require.NoError(t, err)
	require.Equal(t, tierFiles, plan.layout.data.Len())
	require.NoError(t, r.rewrite(t.Context(), plan))
	r.outside(func(tx *ice.Transaction) error {
		return tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: ice.WriteModeMergeOnRead})
	})
	r.outside(func(tx *ice.Transaction) error { // Most of these rows are in files that the plan has not listed.
		return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("n"), int64(-1)), nil)
	})
	replaced, err := r.commitMerge(t.Context(), recordsFormat, plan)
	require.NoError(t, err)
	require.Equal(t, tierFiles, replaced)
	require.Len(t, r.rows(name, all, "n"), 3*tierFiles)
}

func TestFilesExpireInRoundsWhenTheyAreMoreThanAMergeLists(t *testing.T) {
	r, how := newRig(t, "json"), Merging{Retention: time.Since(noon.AddDate(0, 0, -4)) + 12*time.Hour, maxCandidates: 3}
	r.spreadOverDays(15, `{"day":%d}`)
	plan, err := r.planMerge(t.Context(), r.load(name), how)
	require.NoError(t, err)
	require.Equal(t, 2*3, plan.layout.data.Len())
	require.Equal(t, 10, r.merge(how))
	require.Equal(t, []string{"0", "1", "2", "3", "4"}, r.rows(name, all, "day"))
	summary := r.load(name).CurrentSnapshot().Summary.Properties
	require.Equal(t, []string{"5", "5"}, []string{summary["total-data-files"], summary["total-records"]})
}

func TestACommitOfCurrentStateGoesOverOnlyTheFilesThatChanged(t *testing.T) {
	r := newUpsertRig(t)
	r.source.Settings.PartitionBy = "day"
	r.spreadOverDays(30, `{"day":%d}`)
	r.upsert(0, 0, "a", `{}`)
	r.upsert(0, 0, "b", `{}`)
	r.catchUp()
	for _, key := range []string{"c", "a", "d"} {
		r.upsert(0, 0, key, `{}`)
		r.catchUp()
		followed := r.index.layout
		now, err := r.currentLayout(t.Context(), r.load(name), nil)
		require.NoError(t, err)
		require.LessOrEqual(t, len(now.touchedSince(followed)), 2)

		afresh, err := r.layoutOf(t.Context(), r.load(name), nil, nil)
		require.NoError(t, err)
		require.Equal(t, slices.Collect(afresh.data.Keys()), slices.Collect(now.data.Keys()))
		require.Equal(t, maps.Collect(afresh.deleted.All()), maps.Collect(now.deleted.All()))
		require.Len(t, r.rows(name, all, "_key"), int(now.rows))
	}
}
