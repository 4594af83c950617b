package tables

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// withCatalogDown starts a cluster whose tables cannot be written until the test lets them. Their files
// lie outside the cluster's store.
func withCatalogDown(t *testing.T, options ...tarntest.Option) (*tarntest.Cluster, *rig.OutsideCatalog) {
	o := rig.StartOutsideCatalog(t)
	o.Down.Store(true)
	options = append(options, tarntest.Set(rig.PurgeDeadline, "1000"), tarntest.Set("offsets.topic.num.partitions", "1"))
	return rig.WithTables(t, append(o.Options(), options...)...), o
}

func deleteTheTopic(t *testing.T, c *tarntest.Cluster) {
	_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "t")
	require.NoError(t, err)
}

func TestATableGetsTheRecordsOfATopicThatIsDeletedAtOnce(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("tarn.iceberg.commit.interval.ms", "3600000"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	var values, want []string
	for n := range 1000 {
		values, want = append(values, rig.Numbered(n)...), append(want, fmt.Sprint(n, n))
	}
	rig.ProduceValues(t, rig.Client(t, c), "t", values...)
	deleteTheTopic(t, c)
	awaitNumbers(t, catalogAt(c, 1), want...)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Empty(t, rig.ObjectsIn(t, c, "wal"))
		require.Empty(t, rig.ObjectsIn(t, c, "compacted"))
	})
}

func TestDeletedRecordsAreHiddenAtOnceAndPurgedOnceTheTableHasThem(t *testing.T) {
	c, o := withCatalogDown(t)
	first := rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.CreateTopic(t, c, rig.Diskless, "other", 1)
	rig.WriteTogether(t, c, map[string][]byte{
		"t":     rig.BatchOf(t, nil, `{"n":0,"s":"secret-0"}`, `{"n":1,"s":"secret-1"}`),
		"other": rig.BatchOf(t, nil, "secret-other"),
	})
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(2)...)
	conn := rig.Dial(t, c.Addr())
	require.EqualValues(t, 2, rig.Trim(t, conn, "t", 2).LowWatermark)
	require.EqualValues(t, 2, rig.StartOf(t, c, "t"))
	rig.RequireCode(t, kerr.OffsetOutOfRange, rig.FetchFrom(t, conn, "t", 0).ErrorCode)
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) { require.EqualValues(t, 3, state.Pending) })
	require.Zero(t, rig.MeasureLag(t, c, "__table.default.t").Lost)

	_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "other")
	require.NoError(t, err)
	rig.AwaitGone(t, c, "secret-other") // What is kept for a table keeps nothing else.
	c.Restart(1)
	require.EqualValues(t, 2, rig.StartOf(t, c, "t"))
	o.Down.Store(false)
	awaitNumbers(t, o.URL, "0 0", "1 1", "2 2")
	rig.AwaitGone(t, c, "secret-")

	o.Down.Store(true)
	rig.ProduceValues(t, rig.Client(t, c), "t", `{"n":3,"s":"secret-3"}`)
	deleteTheTopic(t, c)
	rig.RequireCode(t, kerr.UnknownTopicOrPartition, rig.FetchFrom(t, rig.Dial(t, c.Addr()), "t", 3).ErrorCode)
	second := rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(4)...)
	rig.RequireLog(t, c, "t", 0, rig.Numbered(4)...)
	rig.AwaitEmptyWAL(t, c)
	c.Restart(1)
	o.Down.Store(false)
	awaitNumbers(t, o.URL, "0 0", "1 1", "2 2", "3 3", "0 4")
	require.Subset(t, tableRows(t, o.URL, "default.t", "n", "_topic_id"),
		[]string{fmt.Sprintf(`3 "%s"`, metadata.TopicID(first)), fmt.Sprintf(`4 "%s"`, metadata.TopicID(second))})
	rig.AwaitGone(t, c, "secret-")
	require.Zero(t, rig.Metric(t, c, 1, "tarn_table_lost_offsets_total"))
}

func TestTransactionsThatAreOpenAtADeletionReachTheTableAsTheyEnd(t *testing.T) {
	c, o := withCatalogDown(t, tarntest.Set("transaction.state.log.num.partitions", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	open := func(id string, n int) *kgo.Client {
		producer := rig.Client(t, c, kgo.TransactionalID(id))
		require.NoError(t, producer.BeginTransaction())
		rig.ProduceValues(t, producer, "t", rig.Numbered(n)...)
		return producer
	}
	require.NoError(t, open("aborted", 0).EndTransaction(rig.Patient(t), kgo.TryAbort))
	rig.AwaitStable(t, rig.Dial(t, c.Addr()), "t", 2, 2)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(2)...)
	commits, aborts := open("commits", 3), open("aborts", 4)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(5)...)
	require.EqualValues(t, 5, rig.Trim(t, rig.Dial(t, c.Addr()), "t", 5).LowWatermark)
	deleteTheTopic(t, c)
	o.Down.Store(false)
	awaitNumbers(t, o.URL, "2 2")

	require.NoError(t, commits.EndTransaction(rig.Patient(t), kgo.TryCommit))
	awaitNumbers(t, o.URL, "2 2", "3 3")
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	require.NoError(t, aborts.EndTransaction(rig.Patient(t), kgo.TryAbort))
	awaitNumbers(t, o.URL, "2 2", "3 3", "5 5")
	rig.AwaitGone(t, c, `{"n":`)
}

func TestDeletedRecordsReachTheTableAfterARecovery(t *testing.T) {
	for name, interval := range map[string]string{"from the copy": "100", "from the WAL": "3600000000"} {
		t.Run(name, func(t *testing.T) {
			c, o := withCatalogDown(t, tarntest.Set(rig.CompactionInterval, interval))
			rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
			rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(0, 1)...)
			deleteTheTopic(t, c)
			rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
			rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(2)...)
			rig.Trim(t, rig.Dial(t, c.Addr()), "t", 1)
			rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(3)...)
			if interval == "100" {
				rig.AwaitCopy(t, c)
			}
			rig.LoseNodes(c, 1)
			rig.MustRecover(t, c, 1)
			o.Down.Store(false)
			c.Restart(1)
			rig.Eventually(t, func(t *assert.CollectT) {
				require.Equal(t, []string{"0", "1", "2", "3"}, tableRows(t, o.URL, "default.t", "n"))
			})
		})
	}
}

func TestDeletedRecordsGoWhenTheHoldRunsOutAndTheirLossIsCounted(t *testing.T) {
	c, o := withCatalogDown(t, tarntest.Set("tarn.iceberg.max.hold.ms", "300"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn)
	rig.CreateTopic(t, c, rig.Diskless, "trimmed", 1, rig.TableOn)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, c, 1, `tarn_table_lag_seconds{table="default.trimmed"`))
	})
	rig.ProduceValues(t, rig.Client(t, c), "t", "secret-a", "secret-b")
	rig.ProduceValues(t, rig.Client(t, c), "trimmed", "secret-c", "kept")
	deleteTheTopic(t, c)
	rig.Trim(t, rig.Dial(t, c.Addr()), "trimmed", 1)
	rig.AwaitGone(t, c, "secret-")
	o.Down.Store(false)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{"1"}, tableRows(t, o.URL, "default.trimmed", "_offset"))
		require.EqualValues(t, 3, rig.Metric(t, c, 1, "tarn_table_lost_offsets_total"))
		_, series := rig.HTTPGet(t, c.URL(1)+"/metrics")
		require.NotContains(t, series, `table="default.t"`, "the deleted topic is done with")
	})
}

func TestRecordsThatWereDeletedUnderOneTableDoNotReachAnother(t *testing.T) {
	c, o := withCatalogDown(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues, "iceberg.table=default.first")
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(0, 1)...)
	rig.Trim(t, rig.Dial(t, c.Addr()), "t", 1)
	require.NoError(t, alterTopic(t, c, "t", "iceberg.table=default.t"))
	o.Down.Store(false)
	awaitNumbers(t, o.URL, "1 1")
}

func TestATablesHoldCountsFromWhenRetentionWouldDelete(t *testing.T) {
	const holdMs, monthMinutes = 1000, 30 * 24 * 60
	c, _ := withCatalogDown(t)
	limits := map[string]string{"t": "retention.ms=1", "sized": "retention.bytes=1"}
	for topic := range limits {
		rig.CreateTopic(t, c, rig.Diskless, topic, 1, rig.TableOn, "retention.ms=-1", fmt.Sprint("iceberg.max.hold.ms=", holdMs))
		rig.WriteAged(t, rig.Client(t, c), topic, monthMinutes)
		rig.ProduceValues(t, rig.Client(t, c), topic, strings.Repeat("v", 1000))
	}
	rig.Eventually(t, func(t *assert.CollectT) { // The tables are further behind than their holds.
		require.Greater(t, rig.Metric(t, c, 1, `tarn_table_lag_seconds{table="default.t"`), 1.2*holdMs/1000)
		require.Greater(t, rig.Metric(t, c, 1, `tarn_table_lag_seconds{table="default.sized"`), 1.2*holdMs/1000)
	})
	require.EqualValues(t, holdMs/1000, rig.Metric(t, c, 1, `tarn_table_hold_remaining_seconds{table="default.t"`))

	began := time.Now()
	for topic, limit := range limits {
		require.NoError(t, alterTopic(t, c, topic, limit))
	}
	rig.Eventually(t, func(collect *assert.CollectT) {
		require.Positive(collect, rig.StartOf(t, c, "t")+rig.StartOf(t, c, "sized"))
	})
	require.GreaterOrEqual(t, time.Since(began).Milliseconds(), int64(holdMs))
	rig.AwaitStart(t, c, "t", 2)
	rig.AwaitStart(t, c, "sized", 1)
}

func TestATableThatWaitsOnOldRecordsHasItsWholeHoldAsMargin(t *testing.T) {
	const week, monthMinutes = 7 * 24 * 3600, 30 * 24 * 60
	c, _ := withCatalogDown(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn)
	rig.WriteAged(t, rig.Client(t, c), "t", monthMinutes)
	rig.AwaitRetention(t, c, rig.Diskless)
	require.InDelta(t, week, rig.MeasureLag(t, c, "__table.default.t").Margin(), 60)
	rig.AwaitGauge(t, c, "tarn_group_margin_seconds", "__table.default.t", week, 120)

	// A fresh record has its week of retention too.
	deleteTheTopic(t, c)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn)
	rig.WriteAged(t, rig.Client(t, c), "t", 0)
	awaitTableProblem(t, c, "503")
	require.InDelta(t, 2*week, rig.MeasureLag(t, c, "__table.default.t").Margin(), 60)
	rig.AwaitGauge(t, c, "tarn_group_margin_seconds", "__table.default.t", 2*week, 120)
}
