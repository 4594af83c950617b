package groups

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// inEveryStore runs a test on a classic topic, and on diskless ones in the WAL and in row groups. Its
// settled waits until the records are where the test's name says.
func inEveryStore(t *testing.T, test func(t *testing.T, c *tarntest.Cluster, m rig.Mode, settled func())) {
	t.Parallel()
	for name, m := range map[string]rig.Mode{"segments": rig.Classic, "WAL": rig.Diskless, "row groups": rig.Diskless} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			interval := map[bool]string{true: "50", false: "3600000"}[name == "row groups"]
			c := rig.WithOneCoordinator(t, tarntest.Set(rig.CompactionInterval, interval),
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
	inEveryStore(t, func(t *testing.T, c *tarntest.Cluster, m rig.Mode, settled func()) {
		const week = 7 * 24 * 3600.0
		began := time.Now()
		rig.CreateTopic(t, c, m, "t", 1, segmentEach, holdForG)
		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 0)
		for _, stamp := range []time.Time{time.UnixMilli(began.Unix()), began.AddDate(0, -1, 0)} {
			record := &kgo.Record{Topic: "t", Value: []byte("v"), Timestamp: stamp}
			require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), record).FirstErr())
		}
		settled()
		rig.AwaitRetention(t, c, m)
		require.Zero(t, rig.StartOf(t, c, "t"))
		due := time.Now()

		// The count goes on where it was.
		c.Restart(1)
		rig.AwaitRetention(t, c, m)
		require.Len(t, rig.ConsumeRecords(t, c, "t", 2), 2)
		asked := time.Now()
		margin := rig.MeasureLag(t, c, "g").Margin()
		require.LessOrEqual(t, margin, week-asked.Sub(due).Seconds())
		require.GreaterOrEqual(t, margin, week-time.Since(began).Seconds()-1)
		rig.AwaitGauge(t, c, "tarn_group_margin_seconds", "g", margin, rig.Patience.Seconds())
		require.NotContains(t, c.Log(1), aboutToLose)

		rig.SetTopicConfig(t, c, "t", "tarn.retention.hold.max.ms", fmt.Sprint(time.Since(due).Milliseconds()))
		rig.AwaitStart(t, c, "t", 2)
	})
}

func TestAHoldKeepsWhatAShorterRetentionWouldDeleteAtOnce(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.WithOneCoordinator(t)
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=-1", segmentEach, holdForG, "tarn.retention.hold.max.ms=3600000")
		rig.WriteAged(t, rig.Client(t, c), "t", 600, 500)
		rig.SetTopicConfig(t, c, "t", "retention.ms", "60000")
		rig.AwaitRetention(t, c, m)
		require.Zero(t, rig.StartOf(t, c, "t"))
	})
}

// requireLost checks what the command, and then the broker, say that a group has lost.
func requireLost(t *testing.T, c *tarntest.Cluster, group string, want int64) {
	t.Helper()
	require.Equal(t, want, rig.MeasureLag(t, c, group).Lost, group)
	rig.Eventually(t, func(t *assert.CollectT) {
		_, page := rig.HTTPGet(t, c.URL(1)+"/metrics")
		require.Contains(t, page, fmt.Sprintf("tarn_group_lost_records{group=%q,topic=\"t\"} %d\n", group, want))
	})
}

func TestMarkersAndAbortedRecordsAreNoLoss(t *testing.T) {
	inEveryStore(t, func(t *testing.T, c *tarntest.Cluster, m rig.Mode, settled func()) {
		rig.CreateTopic(t, c, m, "t", 1)
		producer, conn, topics := rig.Transactor(t, c, rig.NewerFlow, "x"), rig.Dial(t, c.Addr()), []string{"t"}
		rig.Transact(t, producer, kgo.TryCommit, topics, "a", "b")
		rig.Transact(t, producer, kgo.TryAbort, topics, "c", "d")
		rig.AwaitStable(t, conn, "t", 6, 6)
		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 2)
		settled()
		require.Nil(t, rig.MeasureLag(t, c, "g").MarginSeconds, "nothing is at risk")

		// One deletion ends among the aborted records, and the next takes the rest.
		var upTo kadm.Offsets
		upTo.AddOffset("t", 0, 4, -1)
		deleted, err := rig.Admin(t, c).DeleteRecords(rig.Patient(t), upTo)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		requireLost(t, c, "g", 0)
		rig.SetTopicConfig(t, c, "t", "retention.ms", "1")
		rig.AwaitStart(t, c, "t", 6)
		requireLost(t, c, "g", 0)

		c.Restart(1)
		requireLost(t, c, "g", 0)
		rig.RequireCode(t, kerr.OffsetOutOfRange, rig.FetchFrom(t, rig.Dial(t, c.Addr()), "t", 2).ErrorCode)
		require.Zero(t, rig.Metric(t, c, 1, "tarn_overtaken_fetches_total"))
		require.NotContains(t, c.Log(1), hasLost)
		require.NotContains(t, c.Log(1), aboutToLose)

		rig.CommitAsAdmin(t, rig.Admin(t, c), "late", "t", 1)
		requireLost(t, c, "late", 1)
	})
}

func TestTheGapsThatCompactionLeavesAreNoLoss(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.WithOneCoordinator(t, tarntest.Set("log.cleaner.backoff.ms", "25"), tarntest.Set(rig.CompactionInterval, "50"))
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact,delete", "max.compaction.lag.ms=50")
		conn := rig.Dial(t, c.Addr())
		rig.WriteKeyed(t, conn, "a=1", "b=1", "b=2")
		rig.WriteKeyed(t, conn, "b=3")
		rig.WriteKeyed(t, conn, "b=4")
		rig.AwaitKeyed(t, c, 1, "0:a=1", "4:b=4")
		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 1)
		rig.CommitAsAdmin(t, rig.Admin(t, c), "late", "t", 0)

		var upTo kadm.Offsets
		upTo.AddOffset("t", 0, 4, -1)
		deleted, err := rig.Admin(t, c).DeleteRecords(rig.Patient(t), upTo)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())
		requireLost(t, c, "g", 0)
		requireLost(t, c, "late", 1)
	})
}
