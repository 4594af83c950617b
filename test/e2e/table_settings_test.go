package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/tarntest"
)

// settings returns what a node needs to write to the catalog.
func (o *outsideCatalog) settings() map[string]string {
	return map[string]string{
		"tarn.iceberg.catalog": "rest", "tarn.iceberg.catalog.uri": o.url,
		"tarn.iceberg.catalog.token": "sesame", "tarn.iceberg.warehouse": "file://" + o.dir,
	}
}

func (o *outsideCatalog) optionsFor(id int) (options []tarntest.Option) {
	for key, value := range o.settings() {
		options = append(options, tarntest.SetFor(id, key, value))
	}
	return options
}

func (o *outsideCatalog) restartWith(c *tarntest.Cluster, id int) {
	for key, value := range o.settings() {
		c.Set(id, key, value)
	}
	c.Restart(id)
}

func requireNoTableInTheStore(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	for _, path := range filesUnder(t, c.StoreDir(), "") {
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
			o := startOutsideCatalog(t)
			c := withTables(t, append(o.optionsFor(1), tarntest.Set("tarn.format.max", format),
				tarntest.Set("tarn.iceberg.upkeep.interval.ms", "100"),
				tarntest.SetFor(1, "tarn.iceberg.snapshot.max.age.ms", "1"))...)
			compactor := c.AddCompactor()
			createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
			producer := client(t, c)
			produceValues(t, producer, "t", numbered(1)...)
			awaitNumbers(t, o.url, "0 1")
			produceValues(t, producer, "t", numbered(2)...)
			awaitNumbers(t, o.url, "0 1", "1 2")
			eventually(t, func(t *assert.CollectT) {
				require.Len(t, loadTable(t, o.url, "default.t").Metadata().Snapshots(), 1, "snapshots still expire")
			})
			awaitLogged(t, c, compactor, reason)
			requireNoTableInTheStore(t, c)
		})
	}
}

func TestWithNoFitNodeATableWaitsAndSoDoesRetention(t *testing.T) {
	c := withTables(t, tarntest.Set("tarn.compaction.on.brokers", "false"),
		tarntest.SetFor(2, "tarn.iceberg.catalog", "none"))
	compactor := c.AddCompactor()
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues, "retention.ms=1")
	produceValues(t, client(t, c), "t", numbered(1)...)
	awaitRetention(t, c, diskless)
	require.Zero(t, startOf(t, c, "t"))
	awaitTableProblem(t, c, "tarn.iceberg.catalog is none on node 2 and builtin on the brokers")

	c.Unset(compactor, "tarn.iceberg.catalog")
	c.Restart(compactor)
	awaitNumbers(t, catalogAt(c, 1), "0 1")
	awaitStart(t, c, "t", 1)
}

func TestATableWaitsDuringARollingChangeOfCatalogAndThenMoves(t *testing.T) {
	o := startOutsideCatalog(t)
	c := withTables(t)
	second := c.AddBroker()
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	produceValues(t, client(t, c), "t", numbered(1)...)
	awaitNumbers(t, catalogAt(c, 1), "0 1")

	o.restartWith(c, second)
	awaitTableProblem(t, c, "tarn.iceberg.catalog is rest on node 2 and builtin on node 1")
	produceValues(t, client(t, c), "t", numbered(2)...)
	awaitRetention(t, c, diskless)
	require.Empty(t, filesUnder(t, o.dir, ""))
	awaitNumbers(t, catalogAt(c, 1), "0 1")

	o.restartWith(c, 1)
	awaitNumbers(t, o.url, "0 1", "1 2")
	awaitTableState(t, c, func(t *assert.CollectT, state settings.TableState) {
		require.Empty(t, state.Problem)
		require.Zero(t, state.Pending)
	})
}

func TestANodeThatCannotSeeTheWarehouseDoesNotBeginTheTableAgain(t *testing.T) {
	warehouse := filepath.Join(t.TempDir(), "warehouse")
	c := withTables(t, tarntest.Set("tarn.iceberg.warehouse", "file://"+warehouse))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	produceValues(t, client(t, c), "t", numbered(1)...)
	awaitNumbers(t, catalogAt(c, 1), "0 1")

	// The compactor finds at that path what another machine would.
	require.NoError(t, os.Rename(warehouse, warehouse+".elsewhere"))
	require.NoError(t, os.Mkdir(warehouse, 0o755))
	c.AddCompactor()
	produceValues(t, client(t, c), "t", numbered(2)...)
	awaitTableProblem(t, c, warehouse)
	require.Empty(t, filesUnder(t, warehouse, ""))
}

func TestALeaderAppliesTheMinInsyncReplicasThatIsDescribed(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.SetFor(2, "min.insync.replicas", "2"))
	createOn(t, c, "t", []int32{1, 2})
	c.Stop(2)
	awaitDescribed(t, c, 1, "min.insync.replicas", "2")
	eventually(t, func(t *assert.CollectT) { require.Len(t, partitionAt(t, c, 1, "t").ISR, 1) })
	producer := client(t, c, kgo.RecordRetries(0), kgo.DisableIdempotentWrite())
	err := producer.ProduceSync(patient(t), &kgo.Record{Topic: "t"}).FirstErr()
	require.ErrorIs(t, err, kerr.NotEnoughReplicas)
}
