package tables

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

	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// alterTopic sets configs given as key=value, and returns the refusal, if any, with its message.
func alterTopic(t *testing.T, c *tarntest.Cluster, topic string, configs ...string) error {
	var changes []kadm.AlterConfig
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	altered, err := rig.Admin(t, c).AlterTopicConfigs(rig.Patient(t), changes, topic)
	require.NoError(t, err)
	if altered[0].Err != nil {
		return fmt.Errorf("%w: %s", altered[0].Err, altered[0].ErrMessage)
	}
	return nil
}

func TestATableIsBackfilledServedByEveryBrokerAndOutlivesItsWriter(t *testing.T) {
	c := rig.WithTables(t, tarntest.Brokers(3))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", rig.Numbered(10, 11, 12)...)
	rig.AwaitEmptyWAL(t, c)
	rig.Trim(t, rig.Dial(t, c.BrokerAddr(1)), "t", 1)
	require.NoError(t, alterTopic(t, c, "t", rig.TableOn, rig.JsonValues))
	rig.ProduceValues(t, producer, "t", "not JSON", `{"n":14}`)
	writer := 0
	for id := 1; id <= 3; id++ {
		awaitNumbers(t, catalogAt(c, id), "1 11", "2 12", "4 14")
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{"3"}, tableRows(t, catalogAt(c, 1), "default.t_dlt", "_offset"))
		for id := 1; id <= 3; id++ {
			if rig.Metric(t, c, id, `tarn_table_rows_total{table="default.t"`) == 3 {
				writer = id
			}
		}
		require.NotZero(t, writer)
		require.EqualValues(t, 1, rig.Metric(t, c, writer, "tarn_table_dead_letters_total"))
	})
	require.Zero(t, rig.Metric(t, c, writer, "tarn_table_lost_offsets_total"), "what went before the table was on is not lost")

	_, err := rig.Admin(t, c).CreatePartitions(rig.Patient(t), 1, "t")
	require.NoError(t, err)
	c.Stop(writer)
	require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), &kgo.Record{Topic: "t", Partition: 1, Value: []byte(`{"n":20}`)}).FirstErr())
	awaitNumbers(t, catalogAt(c, rig.Others(writer)[0]), "1 11", "2 12", "4 14", "0 20")
}

func TestATableHasOnlyCommittedRecords(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("transaction.state.log.num.partitions", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	plain, transactional := rig.Client(t, c), rig.Client(t, c, kgo.TransactionalID("x"))
	require.NoError(t, transactional.BeginTransaction())
	rig.ProduceValues(t, transactional, "t", rig.Numbered(0)...)
	require.NoError(t, transactional.EndTransaction(rig.Patient(t), kgo.TryAbort))
	require.NoError(t, transactional.BeginTransaction())
	rig.ProduceValues(t, transactional, "t", rig.Numbered(2)...)
	rig.ProduceValues(t, plain, "t", rig.Numbered(3)...)
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) { require.EqualValues(t, 2, state.Pending) })
	require.Empty(t, tableRows(t, catalogAt(c, 1), "default.t", "_offset"))
	require.NoError(t, transactional.EndTransaction(rig.Patient(t), kgo.TryCommit))
	awaitNumbers(t, catalogAt(c, 1), "2 2", "3 3")
}

func TestATableDoesNotWaitForAPass(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set(rig.CompactionInterval, "3600000000"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(1)...)
	awaitNumbers(t, catalogAt(c, 1), "0 1")
	require.Zero(t, rig.Metric(t, c, 1, "tarn_compaction_jobs_total"))
}

func TestTablesAreNamedForSQLAndNeverShared(t *testing.T) {
	c := rig.WithTables(t)
	for topic, table := range map[string]string{"Orders.v1-eu": "orders_v1_eu", "2024": "_2024", strings.Repeat("x", 249): strings.Repeat("x", 249)} {
		rig.CreateTopic(t, c, rig.Diskless, topic, 1, rig.TableOn)
		rig.Eventually(t, func(t *assert.CollectT) { require.Empty(t, tableRows(t, catalogAt(c, 1), "default."+table, "_value")) })
	}
	rig.CreateTopic(t, c, rig.Diskless, "a_dlt", 1, rig.TableOn)
	for _, topic := range []string{"orders-v1-eu", "orders_v1_eu_dlt", "a"} {
		_, err := rig.Admin(t, c).CreateTopic(rig.Patient(t), 1, 1, map[string]*string{"ursa.storage.enable": new("true"), "iceberg.enable": new("true")}, topic)
		require.ErrorIs(t, err, kerr.InvalidConfig)
		rig.CreateTopic(t, c, rig.Diskless, topic, 1)
		require.ErrorContains(t, alterTopic(t, c, topic, rig.TableOn), "collides")
	}
	require.ErrorContains(t, alterTopic(t, c, "a", rig.TableOn, "iceberg.table=No Name"), "must be namespace.name")
	require.NoError(t, alterTopic(t, c, "a", rig.TableOn, "iceberg.table=shop.eu.a"))
	rig.Eventually(t, func(t *assert.CollectT) { loadTable(t, catalogAt(c, 1), "shop.eu.a") })
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	require.ErrorContains(t, alterTopic(t, c, "classic", rig.TableOn, "iceberg.table=shop.eu.a"), "collides")
}

func TestWithoutACatalogThereAreNoTables(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("tarn.iceberg.catalog", "none"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	require.ErrorContains(t, alterTopic(t, c, "t", rig.TableOn), "tarn.iceberg.catalog=none")
	_, body := rig.HTTPGet(t, catalogAt(c, 1)+"/v1/config")
	require.Contains(t, body, "this node serves no catalog")
}

func TestWithTheCatalogDownTheWALIsReclaimedAndRetentionAndCleaningWait(t *testing.T) {
	o := rig.StartOutsideCatalog(t)
	o.Down.Store(true)
	c := rig.WithTables(t, o.Options()...)
	const cleaned = "cleanup.policy=compact"
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues, "retention.ms=1")
	rig.CreateTopic(t, c, rig.Diskless, "keys", 1, rig.TableOn, rig.JsonValues, cleaned)
	rig.CreateTopic(t, c, rig.Diskless, "capped", 1, rig.TableOn, "retention.ms=1", "iceberg.max.hold.ms=200")
	rig.CreateTopic(t, c, rig.Diskless, "plain-keys", 1, cleaned)
	producer, conn := rig.Client(t, c), rig.Dial(t, c.BrokerAddr(1))
	rig.ProduceValues(t, producer, "t", rig.Numbered(1, 2)...)
	for _, topic := range []string{"keys", "plain-keys"} {
		rig.ProduceBatch(t, conn, topic, rig.KeyedBatch(t, nil, time.Now(), `k={"n":1}`, `k={"n":2}`))
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, c, 1, `tarn_table_lag_seconds{table="default.capped"`))
	})
	rig.ProduceValues(t, producer, "capped", "a", "b", "c")
	rig.AwaitEmptyWAL(t, c)
	rig.Eventually(t, func(collect *assert.CollectT) { // So both have had their turn at the others too.
		require.EqualValues(collect, 3, rig.Locate(t, conn, "capped", -2).Offset)
		require.Len(collect, rig.KeyedRecords(collect, conn, "plain-keys"), 1)
	})
	require.Zero(t, rig.Locate(t, conn, "t", -2).Offset)
	require.Len(t, rig.KeyedRecords(t, conn, "keys"), 2)
	awaitTableProblem(t, c, "503 Service Unavailable")
	require.Positive(t, rig.Metric(t, c, 1, `tarn_table_errors_total{step="append"}`))
	require.Contains(t, c.Log(1), "the table is far behind")

	o.LoseReplies.Store(true)
	o.Down.Store(false)
	awaitNumbers(t, o.URL, "0 1", "1 2")
	rig.Eventually(t, func(collect *assert.CollectT) {
		require.Equal(collect, []string{"1", "2"}, tableRows(collect, o.URL, "default.keys", "n"))
		require.EqualValues(collect, 2, rig.Locate(t, conn, "t", -2).Offset)
		require.Len(collect, rig.KeyedRecords(collect, conn, "keys"), 1)
		require.EqualValues(collect, 3, rig.Metric(collect, c, 1, "tarn_table_lost_offsets_total"))
	})
	awaitNumbers(t, o.URL, "0 1", "1 2")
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
	c := rig.WithTables(t, tarntest.Set("tarn.schema.registry.url", registry.URL),
		tarntest.Set("tarn.schema.registry.user", "me"), tarntest.Set("tarn.schema.registry.password", "secret"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, "iceberg.value.format=registry")
	rig.ProduceValues(t, rig.Client(t, c), "t", "\x00\x00\x00\x00\x01\x0e")
	awaitTableProblem(t, c, "decode offset 0 of partition 0")
	up.Store(true)
	awaitNumbers(t, catalogAt(c, 1), "0 7")
	status, _ := rig.HTTPGet(t, catalogAt(c, 1)+"/v1/namespaces/default/tables/t_dlt")
	require.Equal(t, http.StatusNotFound, status)
}

func TestARollbackStopsATableVisibly(t *testing.T) {
	c := rig.WithTables(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	producer, url := rig.Client(t, c), catalogAt(c, 1)
	rig.ProduceValues(t, producer, "t", rig.Numbered(1)...)
	awaitNumbers(t, url, "0 1")
	first := loadTable(t, url, "default.t").CurrentSnapshot().SnapshotID
	rig.ProduceValues(t, producer, "t", rig.Numbered(2)...)
	awaitNumbers(t, url, "0 1", "1 2")
	transaction := loadTable(t, url, "default.t").NewTransaction()
	require.NoError(t, transaction.RollbackToSnapshot(first))
	_, err := transaction.Commit(rig.Patient(t))
	require.NoError(t, err)
	awaitTableProblem(t, c, "rolled back")
	require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_table_stopped"))
	described, err := rig.RunCommand(t, "topic", "describe", "t", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.Regexp(t, `Problem +stopped: the table default.t was rolled back`, described)
}

func TestUpkeepRunsByItselfAndTablesSurviveARecovery(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("tarn.iceberg.upkeep.interval.ms", "200"), tarntest.Set("tarn.iceberg.snapshot.max.age.ms", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	var want []string
	for n := range 3 {
		rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(n)...)
		want = append(want, fmt.Sprint(n, n))
		awaitNumbers(t, catalogAt(c, 1), want...)
	}
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(3)...)
	rig.AwaitCopy(t, c)
	rig.Eventually(t, func(t *assert.CollectT) { require.Positive(t, rig.Metric(t, c, 1, "tarn_table_merged_files_total")) })
	table := loadTable(t, catalogAt(c, 1), "default.t")
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	require.Equal(t, table.Metadata().TableUUID(), loadTable(t, catalogAt(c, 1), "default.t").Metadata().TableUUID())
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(4)...)
	want = append(want, "3 3", fmt.Sprint(rig.GapEnd, 4))
	awaitNumbers(t, catalogAt(c, 1), want...)

	rig.ConfirmRecovery(t, c, 1)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Len(t, loadTable(t, catalogAt(c, 1), "default.t").Metadata().Snapshots(), 1)
		tasks, err := loadTable(t, catalogAt(c, 1), "default.t").Scan().PlanFiles(context.Background())
		require.NoError(t, err)
		require.Len(t, tasks, 1)
	})
	awaitNumbers(t, catalogAt(c, 1), want...)
}

func TestATableHasEachRecordOnceThoughItsWriterIsKilled(t *testing.T) {
	c := rig.WithTables(t, tarntest.Binary(rig.TarnBinary(t)), tarntest.Set("tarn.iceberg.commit.interval.ms", "1"), tarntest.Set(rig.CompactionInterval, "20"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	var want []string
	for range 3 {
		producer := rig.Client(t, c)
		for range 10 {
			rig.ProduceValues(t, producer, "t", rig.Numbered(len(want))...)
			want = append(want, fmt.Sprint(len(want), len(want)))
		}
		c.Kill(1)
		c.Restart(1)
	}
	awaitNumbers(t, catalogAt(c, 1), want...)
}
