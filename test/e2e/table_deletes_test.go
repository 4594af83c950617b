package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/tarntest"
)

// withCatalogDown starts a cluster whose tables cannot be written until the test lets them. Their files
// lie outside the cluster's store.
func withCatalogDown(t *testing.T, options ...tarntest.Option) (*tarntest.Cluster, *outsideCatalog) {
	o := startOutsideCatalog(t)
	o.down.Store(true)
	options = append(options, tarntest.Set(purgeDeadline, "1000"), tarntest.Set("offsets.topic.num.partitions", "1"))
	return withTables(t, append(o.options(), options...)...), o
}

func deleteTheTopic(t *testing.T, c *tarntest.Cluster) {
	_, err := admin(t, c).DeleteTopic(patient(t), "t")
	require.NoError(t, err)
}

func TestATableGetsTheRecordsOfATopicThatIsDeletedAtOnce(t *testing.T) {
	c := withTables(t, tarntest.Set("tarn.iceberg.commit.interval.ms", "3600000"))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	var values, want []string
	for n := range 1000 {
		values, want = append(values, numbered(n)...), append(want, fmt.Sprint(n, n))
	}
	produceValues(t, client(t, c), "t", values...)
	deleteTheTopic(t, c)
	awaitNumbers(t, catalogAt(c, 1), want...)
	eventually(t, func(t *assert.CollectT) {
		require.Empty(t, objectsIn(t, c, "wal"))
		require.Empty(t, objectsIn(t, c, "compacted"))
	})
}

func TestDeletedRecordsAreHiddenAtOnceAndPurgedOnceTheTableHasThem(t *testing.T) {
	c, o := withCatalogDown(t)
	first := createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	createTopic(t, c, diskless, "other", 1)
	writeTogether(t, c, map[string][]byte{
		"t":     batchOf(t, nil, `{"n":0,"s":"secret-0"}`, `{"n":1,"s":"secret-1"}`),
		"other": batchOf(t, nil, "secret-other"),
	})
	produceValues(t, client(t, c), "t", numbered(2)...)
	conn := dial(t, c.Addr())
	require.EqualValues(t, 2, trim(t, conn, "t", 2).LowWatermark)
	require.EqualValues(t, 2, startOf(t, c, "t"))
	requireCode(t, kerr.OffsetOutOfRange, fetchFrom(t, conn, "t", 0).ErrorCode)
	awaitTableState(t, c, func(t *assert.CollectT, state settings.TableState) { require.EqualValues(t, 3, state.Pending) })
	require.Zero(t, measureLag(t, c, "__table.default.t").Lost)

	_, err := admin(t, c).DeleteTopic(patient(t), "other")
	require.NoError(t, err)
	awaitGone(t, c, "secret-other") // What is kept for a table keeps nothing else.
	c.Restart(1)
	require.EqualValues(t, 2, startOf(t, c, "t"))
	o.down.Store(false)
	awaitNumbers(t, o.url, "0 0", "1 1", "2 2")
	awaitGone(t, c, "secret-")

	o.down.Store(true)
	produceValues(t, client(t, c), "t", `{"n":3,"s":"secret-3"}`)
	deleteTheTopic(t, c)
	requireCode(t, kerr.UnknownTopicOrPartition, fetchFrom(t, dial(t, c.Addr()), "t", 3).ErrorCode)
	second := createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	produceValues(t, client(t, c), "t", numbered(4)...)
	requireLog(t, c, "t", 0, numbered(4)...)
	awaitEmptyWAL(t, c)
	c.Restart(1)
	o.down.Store(false)
	awaitNumbers(t, o.url, "0 0", "1 1", "2 2", "3 3", "0 4")
	require.Subset(t, tableRows(t, o.url, "default.t", "n", "_topic_id"),
		[]string{fmt.Sprintf(`3 "%s"`, metadata.TopicID(first)), fmt.Sprintf(`4 "%s"`, metadata.TopicID(second))})
	awaitGone(t, c, "secret-")
	require.Zero(t, metric(t, c, 1, "tarn_table_lost_offsets_total"))
}

func TestTransactionsThatAreOpenAtADeletionReachTheTableAsTheyEnd(t *testing.T) {
	c, o := withCatalogDown(t, tarntest.Set("transaction.state.log.num.partitions", "1"))
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	open := func(id string, n int) *kgo.Client {
		producer := client(t, c, kgo.TransactionalID(id))
		require.NoError(t, producer.BeginTransaction())
		produceValues(t, producer, "t", numbered(n)...)
		return producer
	}
	require.NoError(t, open("aborted", 0).EndTransaction(patient(t), kgo.TryAbort))
	awaitStable(t, dial(t, c.Addr()), "t", 2, 2)
	produceValues(t, client(t, c), "t", numbered(2)...)
	commits, aborts := open("commits", 3), open("aborts", 4)
	produceValues(t, client(t, c), "t", numbered(5)...)
	require.EqualValues(t, 5, trim(t, dial(t, c.Addr()), "t", 5).LowWatermark)
	deleteTheTopic(t, c)
	o.down.Store(false)
	awaitNumbers(t, o.url, "2 2")

	require.NoError(t, commits.EndTransaction(patient(t), kgo.TryCommit))
	awaitNumbers(t, o.url, "2 2", "3 3")
	createTopic(t, c, classic, "t", 1)
	require.NoError(t, aborts.EndTransaction(patient(t), kgo.TryAbort))
	awaitNumbers(t, o.url, "2 2", "3 3", "5 5")
	awaitGone(t, c, `{"n":`)
}

func TestDeletedRecordsReachTheTableAfterARecovery(t *testing.T) {
	for name, interval := range map[string]string{"from the copy": "100", "from the WAL": "3600000000"} {
		t.Run(name, func(t *testing.T) {
			c, o := withCatalogDown(t, tarntest.Set(compactionInterval, interval))
			createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
			produceValues(t, client(t, c), "t", numbered(0, 1)...)
			deleteTheTopic(t, c)
			createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
			produceValues(t, client(t, c), "t", numbered(2)...)
			trim(t, dial(t, c.Addr()), "t", 1)
			produceValues(t, client(t, c), "t", numbered(3)...)
			if interval == "100" {
				awaitCopy(t, c)
			}
			loseNodes(c, 1)
			mustRecover(t, c, 1)
			o.down.Store(false)
			c.Restart(1)
			eventually(t, func(t *assert.CollectT) {
				require.Equal(t, []string{"0", "1", "2", "3"}, tableRows(t, o.url, "default.t", "n"))
			})
		})
	}
}

func TestDeletedRecordsGoWhenTheHoldRunsOutAndTheirLossIsCounted(t *testing.T) {
	c, o := withCatalogDown(t, tarntest.Set("tarn.iceberg.max.hold.ms", "300"))
	createTopic(t, c, diskless, "t", 1, tableOn)
	createTopic(t, c, diskless, "trimmed", 1, tableOn)
	eventually(t, func(t *assert.CollectT) {
		require.Positive(t, metric(t, c, 1, `tarn_table_lag_seconds{table="default.trimmed"`))
	})
	produceValues(t, client(t, c), "t", "secret-a", "secret-b")
	produceValues(t, client(t, c), "trimmed", "secret-c", "kept")
	deleteTheTopic(t, c)
	trim(t, dial(t, c.Addr()), "trimmed", 1)
	awaitGone(t, c, "secret-")
	o.down.Store(false)
	eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{"1"}, tableRows(t, o.url, "default.trimmed", "_offset"))
		require.EqualValues(t, 3, metric(t, c, 1, "tarn_table_lost_offsets_total"))
		_, series := httpGet(t, c.URL(1)+"/metrics")
		require.NotContains(t, series, `table="default.t"`, "the deleted topic is done with")
	})
}

func TestRecordsThatWereDeletedUnderOneTableDoNotReachAnother(t *testing.T) {
	c, o := withCatalogDown(t)
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues, "iceberg.table=default.first")
	produceValues(t, client(t, c), "t", numbered(0, 1)...)
	trim(t, dial(t, c.Addr()), "t", 1)
	require.NoError(t, alterTopic(t, c, "t", "iceberg.table=default.t"))
	o.down.Store(false)
	awaitNumbers(t, o.url, "1 1")
}

func TestATablesHoldCountsFromWhenRetentionWouldDelete(t *testing.T) {
	const holdMs, monthMinutes = 1000, 30 * 24 * 60
	c, _ := withCatalogDown(t)
	limits := map[string]string{"t": "retention.ms=1", "sized": "retention.bytes=1"}
	for topic := range limits {
		createTopic(t, c, diskless, topic, 1, tableOn, "retention.ms=-1", fmt.Sprint("iceberg.max.hold.ms=", holdMs))
		writeAged(t, client(t, c), topic, monthMinutes)
		produceValues(t, client(t, c), topic, strings.Repeat("v", 1000))
	}
	eventually(t, func(t *assert.CollectT) { // The tables are further behind than their holds.
		require.Greater(t, metric(t, c, 1, `tarn_table_lag_seconds{table="default.t"`), 1.2*holdMs/1000)
		require.Greater(t, metric(t, c, 1, `tarn_table_lag_seconds{table="default.sized"`), 1.2*holdMs/1000)
	})
	require.EqualValues(t, holdMs/1000, metric(t, c, 1, `tarn_table_hold_remaining_seconds{table="default.t"`))

	began := time.Now()
	for topic, limit := range limits {
		require.NoError(t, alterTopic(t, c, topic, limit))
	}
	eventually(t, func(collect *assert.CollectT) { require.Positive(collect, startOf(t, c, "t")+startOf(t, c, "sized")) })
	require.GreaterOrEqual(t, time.Since(began).Milliseconds(), int64(holdMs))
	awaitStart(t, c, "t", 2)
	awaitStart(t, c, "sized", 1)
}

func TestATableThatWaitsOnOldRecordsHasItsWholeHoldAsMargin(t *testing.T) {
	const week, monthMinutes = 7 * 24 * 3600, 30 * 24 * 60
	c, _ := withCatalogDown(t)
	createTopic(t, c, diskless, "t", 1, tableOn)
	writeAged(t, client(t, c), "t", monthMinutes)
	awaitRetention(t, c, diskless)
	require.InDelta(t, week, measureLag(t, c, "__table.default.t").Margin(), 60)
	awaitGauge(t, c, "tarn_group_margin_seconds", "__table.default.t", week, 120)

	// A fresh record has its week of retention too.
	deleteTheTopic(t, c)
	createTopic(t, c, diskless, "t", 1, tableOn)
	writeAged(t, client(t, c), "t", 0)
	awaitTableProblem(t, c, "503")
	require.InDelta(t, 2*week, measureLag(t, c, "__table.default.t").Margin(), 60)
	awaitGauge(t, c, "tarn_group_margin_seconds", "__table.default.t", 2*week, 120)
}
