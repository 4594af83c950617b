package groups

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/lag/probe"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	holdForG, segmentEach = "tarn.retention.hold.groups=g", "segment.ms=1"
	aboutToLose, hasLost  = "a group is about to lose records", "a group has lost records"
)

func requireOutOfRange(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	consumer := rig.Client(t, c, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	require.ErrorIs(t, consumer.PollFetches(rig.Patient(t)).Err(), kerr.OffsetOutOfRange)
	require.Contains(t, c.Log(1), "a consumer asked for records that have been deleted")
	require.Positive(t, rig.Metric(t, c, 1, "tarn_overtaken_fetches_total"))
}

func TestAStalledGroupLosesRecordsWhenItsMarginByTimeRunsOut(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		// Once a pass has packed the records, retention allows them some slack: see test/margin.
		c, began := rig.WithOneCoordinator(t, rig.NoCompaction), time.Now()
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=36000000", segmentEach)
		rig.WriteAged(t, rig.Client(t, c), "t", 570, 550, 300, 0)
		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 1)
		rig.CommitAsAdmin(t, rig.Admin(t, c), "current", "t", 4)

		row := rig.MeasureLag(t, c, "g")
		require.Equal(t, []int64{3, 0}, []int64{row.Lag, row.Lost})
		require.InDelta(t, 550*60, row.LagSeconds, time.Since(began).Seconds()+1)
		require.InDelta(t, 600*60, row.LagSeconds+row.Margin(), 0.01)
		require.Nil(t, rig.MeasureLag(t, c, "current").MarginSeconds)
		rig.AwaitGauge(t, c, "tarn_group_lag_records", "g", 3, 0)
		rig.AwaitGauge(t, c, "tarn_group_lag_seconds", "g", row.LagSeconds, rig.Patience.Seconds())
		rig.AwaitGauge(t, c, "tarn_topic_slowest_group_lag_seconds", "g", row.LagSeconds, rig.Patience.Seconds())
		rig.AwaitGauge(t, c, "tarn_group_margin_seconds", "g", row.Margin(), rig.Patience.Seconds())
		rig.AwaitLogged(t, c, 1, aboutToLose)

		shorten := func(seconds float64) {
			rig.SetTopicConfig(t, c, "t", "retention.ms", fmt.Sprint(36_000_000-int(1000*seconds)))
		}
		shorten(row.Margin() - 5*rig.Patience.Seconds())
		rig.AwaitStart(t, c, "t", 1)
		require.NotContains(t, c.Log(1), hasLost)
		shorten(row.Margin())
		rig.AwaitGauge(t, c, "tarn_group_lost_records", "g", 1, 0)
		rig.AwaitLogged(t, c, 1, hasLost)
		row = rig.MeasureLag(t, c, "g")
		require.Equal(t, []int64{2, 1}, []int64{row.Lag, row.Lost})
		requireOutOfRange(t, c)
	})
}

func TestAStalledGroupLosesRecordsWhenItsMarginBySizeRunsOut(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.WithOneCoordinator(t, tarntest.Set(rig.CompactionInterval, "3600000"))
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=-1", "retention.bytes=2000000", "segment.bytes=1048576")
		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 0)
		producer := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()))
		// The first record goes when 2 MB follow it, or its segment of two.
		fatal := map[rig.Mode]int{rig.Classic: 6, rig.Diskless: 5}[m]
		for range fatal - 1 {
			rig.ProduceValues(t, producer, "t", strings.Repeat("v", 500_000))
		}
		rig.AwaitRetention(t, c, m)
		row := rig.MeasureLag(t, c, "g")
		require.Zero(t, row.Lost)
		require.NotNil(t, row.MarginSeconds)
		require.Positive(t, *row.MarginSeconds)

		rig.ProduceValues(t, producer, "t", strings.Repeat("v", 500_000))
		rig.AwaitGauge(t, c, "tarn_group_lost_records", "g", float64(fatal-4), 0)
		require.EqualValues(t, fatal-4, rig.MeasureLag(t, c, "g").Lost)
		requireOutOfRange(t, c)
	})
}

func TestAHoldOutlastsFailoversAndRestartsUntilItsCap(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.WithOneCoordinator(t, tarntest.Brokers(3), tarntest.Set(rig.CompactionInterval, "100"))
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=60000", segmentEach, holdForG)
		rig.WriteAged(t, rig.Client(t, c), "t", 500, 400, 300, 200, 100)
		rig.AwaitRetention(t, c, m)
		require.Zero(t, rig.StartOf(t, c, "t"), "a group that has yet to commit has read nothing")

		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 1)
		rig.AwaitStart(t, c, "t", 1)
		const margin = 7 * 24 * 3600.0 // The cap counts from a moment ago.
		require.InDelta(t, margin, rig.MeasureLag(t, c, "g").Margin(), rig.Patience.Seconds())

		for id := 1; id <= 3; id++ { // Each of leader, coordinator and compactor moves.
			c.Stop(id)
			rig.AwaitStart(t, c, "t", 1)
			c.Restart(id)
			if m == rig.Classic {
				rig.Eventually(t, func(t *assert.CollectT) { require.Len(t, rig.PartitionAt(t, c, id, "t").ISR, 3) })
			}
		}
		for id := 1; id <= 3; id++ {
			c.Stop(id)
		}
		c.Restart(1, 2, 3)
		rig.AwaitRetention(t, c, m)
		require.Len(t, rig.ConsumeRecords(t, c, "t", 4), 4)

		rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 2)
		rig.AwaitStart(t, c, "t", 2)
		rig.SetTopicConfig(t, c, "t", "retention.ms", fmt.Sprint(250*60_000))
		rig.SetTopicConfig(t, c, "t", "tarn.retention.hold.max.ms", "1")
		rig.AwaitStart(t, c, "t", 3)
		rig.AwaitGauge(t, c, "tarn_group_lost_records", "g", 1, 0)
	})
}

func TestAHeldGroupsOffsetsDoNotExpire(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, tarntest.Set("offsets.retention.check.interval.ms", "50"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1, holdForG)
	rig.CreateTopic(t, c, rig.Classic, "u", 1)
	adm, ctx := rig.Admin(t, c), rig.Patient(t)
	rig.CommitAsAdmin(t, adm, "g", "t", 0) // This waits for the coordinator.
	commit := &kmsg.OffsetCommitRequest{Version: 4, Group: "g", Generation: -1, RetentionTimeMillis: 1}
	for _, topic := range []string{"t", "u"} {
		commit.Topics = append(commit.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}})
	}
	for _, topic := range rig.Ask[*kmsg.OffsetCommitResponse](t, rig.Dial(t, c.Addr()), commit).Topics {
		rig.RequireCode(t, nil, topic.Partitions[0].ErrorCode)
	}
	awaitOffsetsIn := func(topics ...string) {
		rig.Eventually(t, func(t *assert.CollectT) {
			offsets, err := adm.FetchOffsets(ctx, "g")
			require.NoError(t, err)
			require.ElementsMatch(t, topics, offsets.Partitions().Topics())
		})
	}
	awaitOffsetsIn("t")
	rig.SetTopicConfig(t, c, "t", "tarn.retention.hold.groups", "other")
	awaitOffsetsIn()
}

func TestAHoldYieldsToAFollowersStorageQuota(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, tarntest.Brokers(2))
	// Wherever the group is coordinated, one of these is led by the other broker.
	rig.CreateOn(t, c, "t", []int32{1, 2}, "retention.ms=36000000", segmentEach, holdForG)
	rig.CreateOn(t, c, "u", []int32{2, 1})
	rig.WriteAged(t, rig.Client(t, c), "t", 900, 800, 0)
	rig.WriteAged(t, rig.Client(t, c), "u", 100, 50, 49, 0)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 0)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "u", 1)
	rig.AwaitGauge(t, c, "tarn_group_lag_seconds", "g", 900*60, rig.Patience.Seconds())
	rig.Eventually(t, func(t *assert.CollectT) {
		const series = `tarn_group_lag_seconds{group="g",topic="u"}`
		require.InDelta(t, 50*60, rig.Metric(t, c, 1, series)+rig.Metric(t, c, 2, series), rig.Patience.Seconds())
	})
	require.Zero(t, rig.StartOf(t, c, "t"))

	rig.SetQuota(t, c, rig.QuotaPrefix+"storage.hard", "1", 2)
	rig.AwaitStart(t, c, "t", 2)
	rig.AwaitLogged(t, c, 1, "the retention hold yields to the storage quota")
	require.NotContains(t, c.Log(2), "the retention hold yields")
}

func TestLagSaysSoWhenGroupsHaveNoCoordinator(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, tarntest.Brokers(3), tarntest.Set("offsets.topic.replication.factor", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 0)
	coordinator := int(rig.PartitionAt(t, c, 1, "__consumer_offsets").Leader)
	other := coordinator%3 + 1
	c.Stop(coordinator)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, -1, rig.PartitionAt(t, c, other, "__consumer_offsets").Leader)
	})
	_, err := probe.Measure(rig.Patient(t), rig.Client(t, c), probe.Filter{})
	require.ErrorContains(t, err, "list the groups in __consumer_offsets-0")
}

func TestATableShowsAsAReadOnlyGroup(t *testing.T) {
	const group = "__table.default.t"
	c := rig.WithTables(t, tarntest.Brokers(2), tarntest.Set("offsets.topic.num.partitions", "2"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b")
	adm, ctx := rig.Admin(t, c), rig.Patient(t)
	listed := func(states ...string) (groups []string) {
		for id := 1; id <= 2; id++ {
			for _, g := range rig.Ask[*kmsg.ListGroupsResponse](t, rig.Dial(t, c.BrokerAddr(id)), &kmsg.ListGroupsRequest{Version: 5, StatesFilter: states}).Groups {
				groups = append(groups, g.Group)
			}
		}
		return groups
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{group}, listed(), "before there is an offsets topic")
	})
	rig.Eventually(t, func(t *assert.CollectT) {
		offsets, err := adm.FetchOffsets(ctx, group)
		require.NoError(t, err)
		require.EqualValues(t, 2, offsets["t"][0].At)
		require.Equal(t, []string{group}, listed("Empty"))
	})
	require.Empty(t, listed("Stable"))
	require.Equal(t, lag.Row{Group: group, Topic: "t", Position: lag.Position{Committed: 2, End: 2}}, rig.MeasureLag(t, c, ""))
	rig.Eventually(t, func(t *assert.CollectT) {
		_, first := rig.HTTPGet(t, c.URL(1)+"/metrics")
		_, second := rig.HTTPGet(t, c.URL(2)+"/metrics")
		require.Contains(t, first+second, `tarn_group_lag_records{group="`+group+`",topic="t"} 0`)
	})

	var offsets kadm.Offsets
	offsets.AddOffset("t", 0, 0, -1)
	require.ErrorIs(t, adm.CommitAllOffsets(ctx, group, offsets), kerr.InvalidGroupID)
	_, err := adm.DeleteGroup(ctx, group)
	require.ErrorIs(t, err, kerr.InvalidGroupID)
	_, err = adm.DeleteOffsets(ctx, group, offsets.TopicsSet())
	require.ErrorIs(t, err, kerr.InvalidGroupID)
	for _, protocol := range []kgo.Opt{kgo.Balancers(kgo.RangeBalancer()), kgo.ServerSideBalancer()} {
		member := rig.Client(t, c, kgo.ConsumerGroup(group), kgo.ConsumeTopics("t"), protocol)
		require.ErrorIs(t, member.PollFetches(ctx).Err(), kerr.InvalidGroupID)
		member.Close()
	}
}
