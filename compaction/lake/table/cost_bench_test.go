package table

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
)

// BenchmarkQuietTable is five minutes in the life of a table that gets one record a second and has
// its usual number of snapshots: thirty commits, with their merges and one tidying.
func BenchmarkQuietTable(b *testing.B) {
	const snapshots, commitsPerMerge, commitsPerTidying = 400, 8, 30
	builtin, warehouse := catalogtest.New(b.TempDir())
	r := &rig{Table: &Table{Lake: Lake{Catalog: builtin, Warehouse: warehouse}, Name: name}}
	r.source.Settings = settings.Table{ValueFormat: "json", PartitionBy: "day"}
	r.recreate()
	commits := 0
	live := func() {
		for range commitsPerTidying {
			for range 10 {
				r.produce(0, `{"id":7,"user":"ada","price":2.5,"paid":true}`)
			}
			_, err := r.Append(b.Context(), r.now())
			require.NoError(b, err)
			commits++
			if commits%commitsPerMerge == 0 {
				_, err = r.Merge(b.Context(), Merging{})
				require.NoError(b, err)
			}
		}
	}
	for commits < snapshots {
		live()
	}
	require.NoError(b, r.Tidy(b.Context(), keeping(snapshots)))
	b.ReportAllocs()
	for b.Loop() {
		live()
		require.NoError(b, r.Tidy(b.Context(), keeping(snapshots)))
	}
}

// BenchmarkScatteredBackfill takes in 1.5 million records whose timestamps lie at random in 1,500 days.
func BenchmarkScatteredBackfill(b *testing.B) {
	for b.Loop() {
		builtin, warehouse := catalogtest.New(b.TempDir())
		r := &rig{Table: &Table{Lake: Lake{Catalog: builtin, Warehouse: warehouse}, Name: name}}
		r.source.Settings = settings.Table{ValueFormat: "json", PartitionBy: "day"}
		r.recreate()
		r.backfill(16, 1_500_000, 1500, 24*time.Hour, []byte(`{"id":7,"user":"ada","price":2.5,"note":"`+strings.Repeat("x", 150)+`"}`))
		for current := false; !current; {
			outcome, err := r.Append(b.Context(), r.now())
			require.NoError(b, err)
			current = outcome.Current
		}
		table, err := r.open(b.Context(), name, recordsFormat)
		require.NoError(b, err)
		b.ReportMetric(float64(table.CurrentSnapshot().Summary.Properties.GetInt("total-data-files", 0)), "files")
	}
}
