package e2e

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
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	holdForG, segmentEach = "tarn.retention.hold.groups=g", "segment.ms=1"
	aboutToLose, hasLost  = "a group is about to lose records", "a group has lost records"
)

func withOneCoordinator(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append(options, tarntest.Set("log.retention.check.interval.ms", "100"), tarntest.Set("offsets.topic.num.partitions", "1"),
		tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "1"), tarntest.Set("group.initial.rebalance.delay.ms", "0"))...)
}

// writeAged writes a batch for each age, in minutes. Moving timestamps and retention.ms stands in for waiting.
func writeAged(t *testing.T, cl *kgo.Client, topic string, minutes ...int) {
	t.Helper()
	for _, age := range minutes {
		record := &kgo.Record{Topic: topic, Value: []byte("v"), Timestamp: time.Now().Add(-time.Duration(age) * time.Minute)}
		require.NoError(t, cl.ProduceSync(patient(t), record).FirstErr())
	}
}

func measureLag(t *testing.T, c *tarntest.Cluster, group string) lag.Row {
	t.Helper()
	rows, err := probe.Measure(patient(t), client(t, c), probe.Filter{Group: group, Topic: "t"})
	require.NoError(t, err)
	require.Len(t, rows, 1)
	return rows[0]
}

// awaitGauge waits for the brokers' figure for a group in the topic t.
func awaitGauge(t *testing.T, c *tarntest.Cluster, name, group string, want, delta float64) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		var sum float64
		for i := range c.Addrs() {
			sum += metric(t, c, i+1, fmt.Sprintf(`%s{group=%q,topic="t"}`, name, group))
		}
		require.InDelta(t, want, sum, delta, name)
	})
}

func awaitLogged(t *testing.T, c *tarntest.Cluster, id int, text string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(id), text) })
}

func startOf(t *testing.T, c *tarntest.Cluster, topic string) int64 {
	starts, err := admin(t, c).ListStartOffsets(patient(t), topic)
	if err != nil || starts.Error() != nil {
		return -1
	}
	return starts[topic][0].Offset
}

func awaitStart(t *testing.T, c *tarntest.Cluster, topic string, want int64) {
	t.Helper()
	adm, ctx := admin(t, c), patient(t)
	eventually(t, func(t *assert.CollectT) {
		starts, err := adm.ListStartOffsets(ctx, topic)
		require.NoError(t, err)
		require.NoError(t, starts.Error())
		require.Equal(t, want, starts[topic][0].Offset)
	})
}

// awaitRetention returns once retention has run twice, by the records of another topic that it deletes.
func awaitRetention(t *testing.T, c *tarntest.Cluster, m mode) {
	t.Helper()
	name := fmt.Sprint("canary", time.Now().UnixNano())
	_, err := admin(t, c).CreateTopic(patient(t), 1, 1, map[string]*string{"retention.ms": new("1"), "ursa.storage.enable": new(fmt.Sprint(m == diskless))}, name)
	require.NoError(t, err)
	for i := range int64(2) {
		writeAged(t, client(t, c), name, 1)
		awaitStart(t, c, name, i+1)
	}
}

func requireOutOfRange(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	consumer := client(t, c, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	require.ErrorIs(t, consumer.PollFetches(patient(t)).Err(), kerr.OffsetOutOfRange)
	require.Contains(t, c.Log(1), "a consumer asked for records that have been deleted")
	require.Positive(t, metric(t, c, 1, "tarn_overtaken_fetches_total"))
}

func TestAStalledGroupLosesRecordsWhenItsMarginByTimeRunsOut(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		// Once a pass has packed the records, retention allows them some slack: see test/margin.
		c, began := withOneCoordinator(t, noCompaction), time.Now()
		createTopic(t, c, m, "t", 1, "retention.ms=36000000", segmentEach)
		writeAged(t, client(t, c), "t", 570, 550, 300, 0)
		commitAsAdmin(t, admin(t, c), "g", "t", 1)
		commitAsAdmin(t, admin(t, c), "current", "t", 4)

		row := measureLag(t, c, "g")
		require.Equal(t, []int64{3, 0}, []int64{row.Lag, row.Lost})
		require.InDelta(t, 550*60, row.LagSeconds, time.Since(began).Seconds()+1)
		require.InDelta(t, 600*60, row.LagSeconds+row.Margin(), 0.01)
		require.Nil(t, measureLag(t, c, "current").MarginSeconds)
		awaitGauge(t, c, "tarn_group_lag_records", "g", 3, 0)
		awaitGauge(t, c, "tarn_group_lag_seconds", "g", row.LagSeconds, patience.Seconds())
		awaitGauge(t, c, "tarn_topic_slowest_group_lag_seconds", "g", row.LagSeconds, patience.Seconds())
		awaitGauge(t, c, "tarn_group_margin_seconds", "g", row.Margin(), patience.Seconds())
		awaitLogged(t, c, 1, aboutToLose)

		shorten := func(seconds float64) {
			setTopicConfig(t, c, "t", "retention.ms", fmt.Sprint(36_000_000-int(1000*seconds)))
		}
		shorten(row.Margin() - 5*patience.Seconds())
		awaitStart(t, c, "t", 1)
		require.NotContains(t, c.Log(1), hasLost)
		shorten(row.Margin())
		awaitGauge(t, c, "tarn_group_lost_records", "g", 1, 0)
		awaitLogged(t, c, 1, hasLost)
		row = measureLag(t, c, "g")
		require.Equal(t, []int64{2, 1}, []int64{row.Lag, row.Lost})
		requireOutOfRange(t, c)
	})
}

func TestAStalledGroupLosesRecordsWhenItsMarginBySizeRunsOut(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := withOneCoordinator(t, tarntest.Set(compactionInterval, "3600000"))
		createTopic(t, c, m, "t", 1, "retention.ms=-1", "retention.bytes=2000000", "segment.bytes=1048576")
		commitAsAdmin(t, admin(t, c), "g", "t", 0)
		producer := client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()))
		// The first record goes when 2 MB follow it, or its segment of two.
		fatal := map[mode]int{classic: 6, diskless: 5}[m]
		for range fatal - 1 {
			produceValues(t, producer, "t", strings.Repeat("v", 500_000))
		}
		awaitRetention(t, c, m)
		row := measureLag(t, c, "g")
		require.Zero(t, row.Lost)
		require.NotNil(t, row.MarginSeconds)
		require.Positive(t, *row.MarginSeconds)

		produceValues(t, producer, "t", strings.Repeat("v", 500_000))
		awaitGauge(t, c, "tarn_group_lost_records", "g", float64(fatal-4), 0)
		require.EqualValues(t, fatal-4, measureLag(t, c, "g").Lost)
		requireOutOfRange(t, c)
	})
}

func TestAHoldOutlastsFailoversAndRestartsUntilItsCap(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := withOneCoordinator(t, tarntest.Brokers(3), tarntest.Set(compactionInterval, "100"))
		createTopic(t, c, m, "t", 1, "retention.ms=60000", segmentEach, holdForG)
		writeAged(t, client(t, c), "t", 500, 400, 300, 200, 100)
		awaitRetention(t, c, m)
		require.Zero(t, startOf(t, c, "t"), "a group that has yet to commit has read nothing")

		commitAsAdmin(t, admin(t, c), "g", "t", 1)
		awaitStart(t, c, "t", 1)
		const margin = 7 * 24 * 3600.0 // The cap counts from a moment ago.
		require.InDelta(t, margin, measureLag(t, c, "g").Margin(), patience.Seconds())

		for id := 1; id <= 3; id++ { // Each of leader, coordinator and compactor moves.
			c.Stop(id)
			awaitStart(t, c, "t", 1)
			c.Restart(id)
			if m == classic {
				eventually(t, func(t *assert.CollectT) { require.Len(t, partitionAt(t, c, id, "t").ISR, 3) })
			}
		}
		for id := 1; id <= 3; id++ {
			c.Stop(id)
		}
		c.Restart(1, 2, 3)
		awaitRetention(t, c, m)
		require.Len(t, consumeRecords(t, c, "t", 4), 4)

		commitAsAdmin(t, admin(t, c), "g", "t", 2)
		awaitStart(t, c, "t", 2)
		setTopicConfig(t, c, "t", "retention.ms", fmt.Sprint(250*60_000))
		setTopicConfig(t, c, "t", "tarn.retention.hold.max.ms", "1")
		awaitStart(t, c, "t", 3)
		awaitGauge(t, c, "tarn_group_lost_records", "g", 1, 0)
	})
}

func TestAHeldGroupsOffsetsDoNotExpire(t *testing.T) {
	t.Parallel()
	c := withOneCoordinator(t, tarntest.Set("offsets.retention.check.interval.ms", "50"))
	createTopic(t, c, classic, "t", 1, holdForG)
	createTopic(t, c, classic, "u", 1)
	adm, ctx := admin(t, c), patient(t)
	commitAsAdmin(t, adm, "g", "t", 0) // This waits for the coordinator.
	commit := &kmsg.OffsetCommitRequest{Version: 4, Group: "g", Generation: -1, RetentionTimeMillis: 1}
	for _, topic := range []string{"t", "u"} {
		commit.Topics = append(commit.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}})
	}
	for _, topic := range ask[*kmsg.OffsetCommitResponse](t, dial(t, c.Addr()), commit).Topics {
		requireCode(t, nil, topic.Partitions[0].ErrorCode)
	}
	awaitOffsetsIn := func(topics ...string) {
		eventually(t, func(t *assert.CollectT) {
			offsets, err := adm.FetchOffsets(ctx, "g")
			require.NoError(t, err)
			require.ElementsMatch(t, topics, offsets.Partitions().Topics())
		})
	}
	awaitOffsetsIn("t")
	setTopicConfig(t, c, "t", "tarn.retention.hold.groups", "other")
	awaitOffsetsIn()
}

func TestAHoldYieldsToAFollowersStorageQuota(t *testing.T) {
	t.Parallel()
	c := withOneCoordinator(t, tarntest.Brokers(2))
	// Wherever the group is coordinated, one of these is led by the other broker.
	createOn(t, c, "t", []int32{1, 2}, "retention.ms=36000000", segmentEach, holdForG)
	createOn(t, c, "u", []int32{2, 1})
	writeAged(t, client(t, c), "t", 900, 800, 0)
	writeAged(t, client(t, c), "u", 100, 50, 49, 0)
	commitAsAdmin(t, admin(t, c), "g", "t", 0)
	commitAsAdmin(t, admin(t, c), "g", "u", 1)
	awaitGauge(t, c, "tarn_group_lag_seconds", "g", 900*60, patience.Seconds())
	eventually(t, func(t *assert.CollectT) {
		const series = `tarn_group_lag_seconds{group="g",topic="u"}`
		require.InDelta(t, 50*60, metric(t, c, 1, series)+metric(t, c, 2, series), patience.Seconds())
	})
	require.Zero(t, startOf(t, c, "t"))

	setQuota(t, c, quotaPrefix+"storage.hard", "1", 2)
	awaitStart(t, c, "t", 2)
	awaitLogged(t, c, 1, "the retention hold yields to the storage quota")
	require.NotContains(t, c.Log(2), "the retention hold yields")
}

func TestLagSaysSoWhenGroupsHaveNoCoordinator(t *testing.T) {
	t.Parallel()
	c := withOneCoordinator(t, tarntest.Brokers(3), tarntest.Set("offsets.topic.replication.factor", "1"))
	createTopic(t, c, diskless, "t", 1)
	commitAsAdmin(t, admin(t, c), "g", "t", 0)
	coordinator := int(partitionAt(t, c, 1, "__consumer_offsets").Leader)
	other := coordinator%3 + 1
	c.Stop(coordinator)
	eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, -1, partitionAt(t, c, other, "__consumer_offsets").Leader)
	})
	_, err := probe.Measure(patient(t), client(t, c), probe.Filter{})
	require.ErrorContains(t, err, "list the groups in __consumer_offsets-0")
}

func TestATableShowsAsAReadOnlyGroup(t *testing.T) {
	const group = "__table.default.t"
	c := withTables(t, tarntest.Brokers(2), tarntest.Set("offsets.topic.num.partitions", "2"))
	createTopic(t, c, diskless, "t", 1, tableOn)
	produceValues(t, client(t, c), "t", "a", "b")
	adm, ctx := admin(t, c), patient(t)
	listed := func(states ...string) (groups []string) {
		for id := 1; id <= 2; id++ {
			for _, g := range ask[*kmsg.ListGroupsResponse](t, dial(t, c.BrokerAddr(id)), &kmsg.ListGroupsRequest{Version: 5, StatesFilter: states}).Groups {
				groups = append(groups, g.Group)
			}
		}
		return groups
	}
	eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{group}, listed(), "before there is an offsets topic")
	})
	eventually(t, func(t *assert.CollectT) {
		offsets, err := adm.FetchOffsets(ctx, group)
		require.NoError(t, err)
		require.EqualValues(t, 2, offsets["t"][0].At)
		require.Equal(t, []string{group}, listed("Empty"))
	})
	require.Empty(t, listed("Stable"))
	require.Equal(t, lag.Row{Group: group, Topic: "t", Position: lag.Position{Committed: 2, End: 2}}, measureLag(t, c, ""))
	eventually(t, func(t *assert.CollectT) {
		_, first := httpGet(t, c.URL(1)+"/metrics")
		_, second := httpGet(t, c.URL(2)+"/metrics")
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
		member := client(t, c, kgo.ConsumerGroup(group), kgo.ConsumeTopics("t"), protocol)
		require.ErrorIs(t, member.PollFetches(ctx).Err(), kerr.InvalidGroupID)
		member.Close()
	}
}
