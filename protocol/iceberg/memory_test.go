package iceberg_test

import (
	"context"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/compaction/lake/table"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/storage/batch"
)

// liveHeapBytes collects twice, as a sync.Pool keeps its contents through one collection.
func liveHeapBytes() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The test is not parallel, as it measures the heap of the whole process.
func TestATablesMemoryDoesNotGrowWithItsCommits(t *testing.T) {
	for _, kind := range []string{"built-in", "outside"} {
		t.Run(kind, func(t *testing.T) {
			builtin, warehouse := catalogtest.New(t.TempDir())
			lake := table.Lake{Catalog: builtin, Warehouse: warehouse}
			if kind == "outside" {
				config := iceberg.Config{Catalog: func() (*catalog.Builtin, error) { return builtin, nil }}
				server := httptest.NewServer(iceberg.Handler(config))
				defer server.Close()
				outside := catalog.NewOutside(catalog.OutsideConfig{URI: server.URL + iceberg.Root, Timeout: time.Minute})
				defer outside.Close()
				lake.Catalog = outside
			}
			written := &table.Table{Lake: lake, Name: "default.t"}
			source := table.Source{
				Topic: "t", ID: metadata.NewTopicID(), Partitions: make([]table.Span, 1),
				Settings: settings.Table{ValueFormat: "json", PartitionBy: "day"},
			}
			source.Read = func(_ context.Context, _ int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
				visit(batch.Record{Offset: from, Timestamp: 1, Value: []byte(`{"id":1}`)})
				return from + 1, nil
			}
			heapAfter := func(commits int) int64 {
				for range commits {
					source.Partitions[0].End++
					outcome, err := written.Append(t.Context(), source)
					require.NoError(t, err)
					require.True(t, outcome.Committed)
				}
				return liveHeapBytes()
			}

			// The warehouse notes each file's size, in a cache that these commits do not fill.
			const commits, maxBytesPerCommit = 50, 4 << 10
			before := heapAfter(20)
			after := heapAfter(commits)
			require.Less(t, after-before, int64(commits*maxBytesPerCommit))
			runtime.KeepAlive(written)
		})
	}
}
