package table

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
)

func BenchmarkAppendJSON(b *testing.B) {
	builtin, warehouse := catalogtest.New(b.TempDir())
	r := &rig{Table: &Table{Lake: Lake{Catalog: builtin, Warehouse: warehouse}, Name: name}}
	r.source.Settings = settings.Table{ValueFormat: "json", PartitionBy: "day"}
	r.recreate()
	random, bytes := rand.New(rand.NewPCG(1, 2)), 0
	for i := 0; bytes < 32<<20; i++ {
		value := fmt.Sprintf(`{"id":%d,"user":"user-%d","price":%d.25,"paid":true,"tags":["new","t%d"],"address":{"city":"city-%d","zip":"%05d"},"trace":"%016x%016x","note":"leave it at the door of number %d, please"}`,
			i, random.IntN(1e5), random.IntN(1000), random.IntN(50), random.IntN(500), random.IntN(1e5), random.Uint64(), random.Uint64(), random.IntN(200))
		r.produce(i%2, value)
		bytes += len(value)
	}
	b.SetBytes(int64(bytes))
	for b.Loop() {
		r.source.ID = metadata.NewTopicID()
		_, err := r.Append(b.Context(), r.now())
		require.NoError(b, err)
	}
}
