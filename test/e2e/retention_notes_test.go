package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/tarntest"
)

// inEveryStore runs a test on a classic topic, and on diskless ones in the WAL and in row groups. Its
// settled waits until the records are where the test's name says.
func inEveryStore(t *testing.T, test func(t *testing.T, c *tarntest.Cluster, m mode, settled func())) {
	t.Parallel()
	for name, m := range map[string]mode{"segments": classic, "WAL": diskless, "row groups": diskless} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			interval := map[bool]string{true: "50", false: "3600000"}[name == "row groups"]
			c := withOneCoordinator(t, tarntest.Set(compactionInterval, interval),
				tarntest.Set("transaction.state.log.num.partitions", "1"))
			test(t, c, m, func() {
				if name == "row groups" {
					awaitCompacted(t, c)
				}
			})
		})
	}
}

func TestAHoldsCapCountsFromWhenRetentionWouldFirstHaveDeletedTheRecord(t *testing.T) {
	inEveryStore(t, func(t *testing.T, c *tarntest.Cluster, m mode, settled func()) {
		const week = 7 * 24 * 3600.0
		began := time.Now()
		createTopic(t, c, m, "t", 1, segmentEach, holdForG)
		commitAsAdmin(t, admin(t, c), "g", "t", 0)
		for _, stamp := range []time.Time{time.UnixMilli(began.Unix()), began.AddDate(0, -1, 0)} {
			record := &kgo.Record{Topic: "t", Value: []byte("v"), Timestamp: stamp}
			require.NoError(t, client(t, c).ProduceSync(patient(t), record).FirstErr())
		}
		settled()
		awaitRetention(t, c, m)
		require.Zero(t, startOf(t, c, "t"))
		due := time.Now()

		// The count goes on where it was.
		c.Restart(1)
		awaitRetention(t, c, m)
		require.Len(t, consumeRecords(t, c, "t", 2), 2)
		asked := time.Now()
		margin := measureLag(t, c, "g").Margin()
		require.LessOrEqual(t, margin, week-asked.Sub(due).Seconds())
		require.GreaterOrEqual(t, margin, week-time.Since(began).Seconds()-1)
		awaitGauge(t, c, "tarn_group_margin_seconds", "g", margin, patience.Seconds())
		require.NotContains(t, c.Log(1), aboutToLose)

		setTopicConfig(t, c, "t", "tarn.retention.hold.max.ms", fmt.Sprint(time.Since(due).Milliseconds()))
		awaitStart(t, c, "t", 2)
	})
}

func TestAHoldKeepsWhatAShorterRetentionWouldDeleteAtOnce(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := withOneCoordinator(t)
		createTopic(t, c, m, "t", 1, "retention.ms=-1", segmentEach, holdForG, "tarn.retention.hold.max.ms=3600000")
		writeAged(t, client(t, c), "t", 600, 500)
		setTopicConfig(t, c, "t", "retention.ms", "60000")
		awaitRetention(t, c, m)
		require.Zero(t, startOf(t, c, "t"))
	})
}

// requireLost checks what the command, and then the broker, say that a group has lost.
func requireLost(t *testing.T, c *tarntest.Cluster, group string, want int64) {
	t.Helper()
	require.Equal(t, want, measureLag(t, c, group).Lost, group)
	eventually(t, func(t *assert.CollectT) {
		_, page := httpGet(t, c.URL(1)+"/metrics")
		require.Contains(t, page, fmt.Sprintf("tarn_group_lost_records{group=%q,topic=\"t\"} %d\n", group, want))
	})
}

func TestMarkersAndAbortedRecordsAreNoLoss(t *testing.T) {
	inEveryStore(t, func(t *testing.T, c *tarntest.Cluster, m mode, settled func()) {
		createTopic(t, c, m, "t", 1)
		producer, conn, topics := transactor(t, c, newerFlow, "x"), dial(t, c.Addr()), []string{"t"}
		transact(t, producer, kgo.TryCommit, topics, "a", "b")
		transact(t, producer, kgo.TryAbort, topics, "c", "d")
		awaitStable(t, conn, "t", 6, 6)
		commitAsAdmin(t, admin(t, c), "g", "t", 2)
		settled()
		require.Nil(t, measureLag(t, c, "g").MarginSeconds, "nothing is at risk")

		// One deletion ends among the aborted records, and the next takes the rest.
		var upTo kadm.Offsets
		upTo.AddOffset("t", 0, 4, -1)
		deleted, err := admin(t, c).DeleteRecords(patient(t), upTo)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		requireLost(t, c, "g", 0)
		setTopicConfig(t, c, "t", "retention.ms", "1")
		awaitStart(t, c, "t", 6)
		requireLost(t, c, "g", 0)

		c.Restart(1)
		requireLost(t, c, "g", 0)
		requireCode(t, kerr.OffsetOutOfRange, fetchFrom(t, dial(t, c.Addr()), "t", 2).ErrorCode)
		require.Zero(t, metric(t, c, 1, "tarn_overtaken_fetches_total"))
		require.NotContains(t, c.Log(1), hasLost)
		require.NotContains(t, c.Log(1), aboutToLose)

		commitAsAdmin(t, admin(t, c), "late", "t", 1)
		requireLost(t, c, "late", 1)
	})
}

func TestTheGapsThatCompactionLeavesAreNoLoss(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := withOneCoordinator(t, tarntest.Set("log.cleaner.backoff.ms", "25"), tarntest.Set(compactionInterval, "50"))
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact,delete", "max.compaction.lag.ms=50")
		conn := dial(t, c.Addr())
		writeKeyed(t, conn, "a=1", "b=1", "b=2")
		writeKeyed(t, conn, "b=3")
		writeKeyed(t, conn, "b=4")
		awaitKeyed(t, c, 1, "0:a=1", "4:b=4")
		commitAsAdmin(t, admin(t, c), "g", "t", 1)
		commitAsAdmin(t, admin(t, c), "late", "t", 0)

		var upTo kadm.Offsets
		upTo.AddOffset("t", 0, 4, -1)
		deleted, err := admin(t, c).DeleteRecords(patient(t), upTo)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		requireLost(t, c, "g", 0)
		requireLost(t, c, "late", 1)
	})
}
