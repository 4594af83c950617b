package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/tarntest"
)

// alterTopic sets configs given as key=value, and returns the refusal, if any, with its message.
func alterTopic(t *testing.T, c *tarntest.Cluster, topic string, configs ...string) error {
	var changes []kadm.AlterConfig
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	altered, err := admin(t, c).AlterTopicConfigs(patient(t), changes, topic)
	require.NoError(t, err)
	if altered[0].Err != nil {
		return fmt.Errorf("%w: %s", altered[0].Err, altered[0].ErrMessage)
	}
	return nil
}

func TestATableIsBackfilledServedByEveryBrokerAndOutlivesItsWriter(t *testing.T) {
	c := withTables(t, tarntest.Brokers(3))
	createTopic(t, c, diskless, "t", 1)
	producer := client(t, c)
	produceValues(t, producer, "t", numbered(10, 11, 12)...)
	awaitEmptyWAL(t, c)
	trim(t, dial(t, c.BrokerAddr(1)), "t", 1)
	require.NoError(t, alterTopic(t, c, "t", tableOn, jsonValues))
	produceValues(t, producer, "t", "not JSON", `{"n":14}`)
	writer := 0
	for id := 1; id <= 3; id++ {
		awaitNumbers(t, catalogAt(c, id), "1 11", "2 12", "4 14")
	}
	eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{"3"}, tableRows(t, catalogAt(c, 1), "default.t_dlt", "_offset"))
		for id := 1; id <= 3; id++ {
			if metric(t, c, id, `tarn_table_rows_total{table="default.t"`) == 3 {
				writer = id
			}
		}
		require.NotZero(t, writer)
		require.EqualValues(t, 1, metric(t, c, writer, "tarn_table_dead_letters_total"))
	})
	require.Zero(t, metric(t, c, writer, "tarn_table_lost_offsets_total"), "what went before the table was on is not lost")

	_, err := admin(t, c).CreatePartitions(patient(t), 1, "t")
	require.NoError(t, err)
	c.Stop(writer)
	require.NoError(t, client(t, c).ProduceSync(patient(t), &kgo.Record{Topic: "t", Partition: 1, Value: []byte(`{"n":20}`)}).FirstErr())
	awaitNumbers(t, catalogAt(c, others(writer)[0]), "1 11", "2 12", "4 14", "0 20")
}

func TestATableHasOnlyCommittedRecords(t *testing.T) {
	c := withTables(t, tarntest.Set("transaction.state.log.num.partitions", "1"))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	plain, transactional := client(t, c), client(t, c, kgo.TransactionalID("x"))
	require.NoError(t, transactional.BeginTransaction())
	produceValues(t, transactional, "t", numbered(0)...)
	require.NoError(t, transactional.EndTransaction(patient(t), kgo.TryAbort))
	require.NoError(t, transactional.BeginTransaction())
	produceValues(t, transactional, "t", numbered(2)...)
	produceValues(t, plain, "t", numbered(3)...)
	awaitTableState(t, c, func(t *assert.CollectT, state settings.TableState) { require.EqualValues(t, 2, state.Pending) })
	require.Empty(t, tableRows(t, catalogAt(c, 1), "default.t", "_offset"))
	require.NoError(t, transactional.EndTransaction(patient(t), kgo.TryCommit))
	awaitNumbers(t, catalogAt(c, 1), "2 2", "3 3")
}

func TestATableDoesNotWaitForAPass(t *testing.T) {
	c := withTables(t, tarntest.Set(compactionInterval, "3600000000"))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	produceValues(t, client(t, c), "t", numbered(1)...)
	awaitNumbers(t, catalogAt(c, 1), "0 1")
	require.Zero(t, metric(t, c, 1, "tarn_compaction_jobs_total"))
}

func TestTablesAreNamedForSQLAndNeverShared(t *testing.T) {
	c := withTables(t)
	for topic, table := range map[string]string{"Orders.v1-eu": "orders_v1_eu", "2024": "_2024", strings.Repeat("x", 249): strings.Repeat("x", 249)} {
		createTopic(t, c, diskless, topic, 1, tableOn)
		eventually(t, func(t *assert.CollectT) { require.Empty(t, tableRows(t, catalogAt(c, 1), "default."+table, "_value")) })
	}
	createTopic(t, c, diskless, "a_dlt", 1, tableOn)
	for _, topic := range []string{"orders-v1-eu", "orders_v1_eu_dlt", "a"} {
		_, err := admin(t, c).CreateTopic(patient(t), 1, 1, map[string]*string{"ursa.storage.enable": new("true"), "iceberg.enable": new("true")}, topic)
		require.ErrorIs(t, err, kerr.InvalidConfig)
		createTopic(t, c, diskless, topic, 1)
		require.ErrorContains(t, alterTopic(t, c, topic, tableOn), "collides")
	}
	require.ErrorContains(t, alterTopic(t, c, "a", tableOn, "iceberg.table=No Name"), "must be namespace.name")
	require.ErrorContains(t, alterTopic(t, c, "a", tableOn, "iceberg.value.format=registry"), "tarn.schema.registry.url")
	require.NoError(t, alterTopic(t, c, "a", tableOn, "iceberg.table=shop.eu.a"))
	eventually(t, func(t *assert.CollectT) { loadTable(t, catalogAt(c, 1), "shop.eu.a") })
	createTopic(t, c, classic, "classic", 1)
	require.ErrorContains(t, alterTopic(t, c, "classic", tableOn), "needs a diskless topic")
}

func TestWithoutACatalogThereAreNoTables(t *testing.T) {
	c := withTables(t, tarntest.Set("tarn.iceberg.catalog", "none"))
	createTopic(t, c, diskless, "t", 1)
	require.ErrorContains(t, alterTopic(t, c, "t", tableOn), "tarn.iceberg.catalog=none")
	_, body := httpGet(t, catalogAt(c, 1)+"/v1/config")
	require.Contains(t, body, "this node serves no catalog")
}

func TestWithTheCatalogDownTheWALIsReclaimedAndRetentionAndCleaningWait(t *testing.T) {
	o := startOutsideCatalog(t)
	o.down.Store(true)
	c := withTables(t, o.options()...)
	const cleaned = "cleanup.policy=compact"
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues, "retention.ms=1")
	createTopic(t, c, diskless, "keys", 1, tableOn, jsonValues, cleaned)
	createTopic(t, c, diskless, "capped", 1, tableOn, "retention.ms=1", "iceberg.max.hold.ms=200")
	createTopic(t, c, diskless, "plain-keys", 1, cleaned)
	producer, conn := client(t, c), dial(t, c.BrokerAddr(1))
	produceValues(t, producer, "t", numbered(1, 2)...)
	for _, topic := range []string{"keys", "plain-keys"} {
		produceBatch(t, conn, topic, keyedBatch(t, nil, time.Now(), `k={"n":1}`, `k={"n":2}`))
	}
	eventually(t, func(t *assert.CollectT) {
		require.Positive(t, metric(t, c, 1, `tarn_table_lag_seconds{table="default.capped"`))
	})
	produceValues(t, producer, "capped", "a", "b", "c")
	awaitEmptyWAL(t, c)
	eventually(t, func(collect *assert.CollectT) { // So both have had their turn at the others too.
		require.EqualValues(collect, 3, locate(t, conn, "capped", -2).Offset)
		require.Len(collect, keyedRecords(collect, conn, "plain-keys"), 1)
	})
	require.Zero(t, locate(t, conn, "t", -2).Offset)
	require.Len(t, keyedRecords(t, conn, "keys"), 2)
	awaitTableProblem(t, c, "503 Service Unavailable")
	require.Positive(t, metric(t, c, 1, `tarn_table_errors_total{step="append"}`))
	require.Contains(t, c.Log(1), "the table is far behind")

	o.loseReplies.Store(true)
	o.down.Store(false)
	awaitNumbers(t, o.url, "0 1", "1 2")
	eventually(t, func(collect *assert.CollectT) {
		require.Equal(collect, []string{"1", "2"}, tableRows(collect, o.url, "default.keys", "n"))
		require.EqualValues(collect, 2, locate(t, conn, "t", -2).Offset)
		require.Len(collect, keyedRecords(collect, conn, "keys"), 1)
		require.EqualValues(collect, 3, metric(collect, c, 1, "tarn_table_lost_offsets_total"))
	})
	awaitNumbers(t, o.url, "0 1", "1 2")
}

func TestARegistryOutageDelaysATableAndMakesNoDeadLetters(t *testing.T) {
	var up atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); !up.Load() || user+password != "mesecret" {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}`)
	}))
	t.Cleanup(registry.Close)
	c := withTables(t, tarntest.Set("tarn.schema.registry.url", registry.URL),
		tarntest.Set("tarn.schema.registry.user", "me"), tarntest.Set("tarn.schema.registry.password", "secret"))
	createTopic(t, c, diskless, "t", 1, tableOn, "iceberg.value.format=registry")
	produceValues(t, client(t, c), "t", "\x00\x00\x00\x00\x01\x0e")
	awaitTableProblem(t, c, "decode offset 0 of partition 0")
	up.Store(true)
	awaitNumbers(t, catalogAt(c, 1), "0 7")
	status, _ := httpGet(t, catalogAt(c, 1)+"/v1/namespaces/default/tables/t_dlt")
	require.Equal(t, http.StatusNotFound, status)
}

func TestARollbackStopsATableVisibly(t *testing.T) {
	c := withTables(t)
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	producer, url := client(t, c), catalogAt(c, 1)
	produceValues(t, producer, "t", numbered(1)...)
	awaitNumbers(t, url, "0 1")
	first := loadTable(t, url, "default.t").CurrentSnapshot().SnapshotID
	produceValues(t, producer, "t", numbered(2)...)
	awaitNumbers(t, url, "0 1", "1 2")
	transaction := loadTable(t, url, "default.t").NewTransaction()
	require.NoError(t, transaction.RollbackToSnapshot(first))
	_, err := transaction.Commit(patient(t))
	require.NoError(t, err)
	awaitTableProblem(t, c, "rolled back")
	require.EqualValues(t, 1, metric(t, c, 1, "tarn_table_stopped"))
	described, err := runCommand(t, "topic", "describe", "t", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.Regexp(t, `Problem +stopped: the table default.t was rolled back`, described)
}

func TestUpkeepRunsByItselfAndTablesSurviveARecovery(t *testing.T) {
	c := withTables(t, tarntest.Set("tarn.iceberg.upkeep.interval.ms", "200"), tarntest.Set("tarn.iceberg.snapshot.max.age.ms", "1"))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	var want []string
	for n := range 3 {
		produceValues(t, client(t, c), "t", numbered(n)...)
		want = append(want, fmt.Sprint(n, n))
		awaitNumbers(t, catalogAt(c, 1), want...)
	}
	produceValues(t, client(t, c), "t", numbered(3)...)
	awaitCopy(t, c)
	eventually(t, func(t *assert.CollectT) { require.Positive(t, metric(t, c, 1, "tarn_table_merged_files_total")) })
	table := loadTable(t, catalogAt(c, 1), "default.t")
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	require.Equal(t, table.Metadata().TableUUID(), loadTable(t, catalogAt(c, 1), "default.t").Metadata().TableUUID())
	produceValues(t, client(t, c), "t", numbered(4)...)
	want = append(want, "3 3", fmt.Sprint(gapEnd, 4))
	awaitNumbers(t, catalogAt(c, 1), want...)

	confirmRecovery(t, c, 1)
	eventually(t, func(t *assert.CollectT) {
		require.Len(t, loadTable(t, catalogAt(c, 1), "default.t").Metadata().Snapshots(), 1)
		tasks, err := loadTable(t, catalogAt(c, 1), "default.t").Scan().PlanFiles(context.Background())
		require.NoError(t, err)
		require.Len(t, tasks, 1)
	})
	awaitNumbers(t, catalogAt(c, 1), want...)
}

func TestATableHasEachRecordOnceThoughItsWriterIsKilled(t *testing.T) {
	c := withTables(t, tarntest.Binary(tarnBinary(t)), tarntest.Set("tarn.iceberg.commit.interval.ms", "1"), tarntest.Set(compactionInterval, "20"))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	var want []string
	for range 3 {
		producer := client(t, c)
		for range 10 {
			produceValues(t, producer, "t", numbered(len(want))...)
			want = append(want, fmt.Sprint(len(want), len(want)))
		}
		c.Kill(1)
		c.Restart(1)
	}
	awaitNumbers(t, catalogAt(c, 1), want...)
}
