package tables

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func requireNoTableInTheStore(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	for _, path := range rig.FilesUnder(t, c.StoreDir(), "") {
		require.NotContains(t, path, "/tables/")
	}
}

func TestACompactorWithAnotherCatalogLeavesTablesToTheBrokers(t *testing.T) {
	t.Parallel()
	for format, reason := range map[string]string{
		"1": "takes format 2",
		"2": "tarn.iceberg.catalog is builtin on node 2 and rest on the brokers",
	} {
		t.Run("format "+format, func(t *testing.T) {
			o := rig.StartOutsideCatalog(t)
			c := rig.WithTables(t, append(o.OptionsFor(1), tarntest.Set("tarn.format.max", format),
				tarntest.Set("tarn.iceberg.upkeep.interval.ms", "100"),
				tarntest.SetFor(1, "tarn.iceberg.snapshot.max.age.ms", "1"))...)
			compactor := c.AddCompactor()
			rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
			producer := rig.Client(t, c)
			rig.ProduceValues(t, producer, "t", rig.Numbered(1)...)
			awaitNumbers(t, o.URL, "0 1")
			rig.ProduceValues(t, producer, "t", rig.Numbered(2)...)
			awaitNumbers(t, o.URL, "0 1", "1 2")
			rig.Eventually(t, func(t *assert.CollectT) {
				require.Len(t, loadTable(t, o.URL, "default.t").Metadata().Snapshots(), 1, "snapshots still expire")
			})
			rig.AwaitLogged(t, c, compactor, reason)
			requireNoTableInTheStore(t, c)
		})
	}
}

func TestWithNoFitNodeATableWaitsAndSoDoesRetention(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("tarn.compaction.on.brokers", "false"),
		tarntest.SetFor(2, "tarn.iceberg.catalog", "none"))
	compactor := c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues, "retention.ms=1")
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(1)...)
	rig.AwaitRetention(t, c, rig.Diskless)
	require.Zero(t, rig.StartOf(t, c, "t"))
	awaitTableProblem(t, c, "tarn.iceberg.catalog is none on node 2 and builtin on the brokers")

	c.Unset(compactor, "tarn.iceberg.catalog")
	c.Restart(compactor)
	awaitNumbers(t, catalogAt(c, 1), "0 1")
	rig.AwaitStart(t, c, "t", 1)
}

func TestATableWaitsDuringARollingChangeOfCatalogAndThenMoves(t *testing.T) {
	o := rig.StartOutsideCatalog(t)
	c := rig.WithTables(t)
	second := c.AddBroker()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(1)...)
	awaitNumbers(t, catalogAt(c, 1), "0 1")

	o.RestartWith(c, second)
	awaitTableProblem(t, c, "tarn.iceberg.catalog is rest on node 2 and builtin on node 1")
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(2)...)
	rig.AwaitRetention(t, c, rig.Diskless)
	require.Empty(t, rig.FilesUnder(t, o.Dir, ""))
	awaitNumbers(t, catalogAt(c, 1), "0 1")

	o.RestartWith(c, 1)
	awaitNumbers(t, o.URL, "0 1", "1 2")
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) {
		require.Empty(t, state.Problem)
		require.Zero(t, state.Pending)
	})
}

func TestANodeThatCannotSeeTheWarehouseDoesNotBeginTheTableAgain(t *testing.T) {
	warehouse := filepath.Join(t.TempDir(), "warehouse")
	c := rig.WithTables(t, tarntest.Set("tarn.iceberg.warehouse", "file://"+warehouse))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(1)...)
	awaitNumbers(t, catalogAt(c, 1), "0 1")

	// The compactor finds at that path what another machine would.
	require.NoError(t, os.Rename(warehouse, warehouse+".elsewhere"))
	require.NoError(t, os.Mkdir(warehouse, 0o755))
	c.AddCompactor()
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(2)...)
	awaitTableProblem(t, c, warehouse)
	require.Empty(t, rig.FilesUnder(t, warehouse, ""))
}

func TestALeaderAppliesTheMinInsyncReplicasThatIsDescribed(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.SetFor(2, "min.insync.replicas", "2"))
	rig.CreateOn(t, c, "t", []int32{1, 2})
	c.Stop(2)
	rig.AwaitDescribed(t, c, 1, "min.insync.replicas", "2")
	rig.Eventually(t, func(t *assert.CollectT) { require.Len(t, rig.PartitionAt(t, c, 1, "t").ISR, 1) })
	producer := rig.Client(t, c, kgo.RecordRetries(0), kgo.DisableIdempotentWrite())
	err := producer.ProduceSync(rig.Patient(t), &kgo.Record{Topic: "t"}).FirstErr()
	require.ErrorIs(t, err, kerr.NotEnoughReplicas)
}
