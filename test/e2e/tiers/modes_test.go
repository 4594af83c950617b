package tiers

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestATopicChangesModeBothWaysWhileClientsRun(t *testing.T) {
	c := rig.Briskly(t, tarntest.Brokers(3), tarntest.Set("default.replication.factor", "3"))
	rig.CreateTopic(t, c, rig.Classic, "t", 3)
	traffic, epoch := rig.StartTraffic(t, c, "t", 3), int32(0)
	for _, mode := range []rig.Mode{rig.Diskless, rig.Classic, rig.Diskless, rig.Classic} {
		rig.ChangeMode(t, c, 1, "t", mode)
		traffic.AwaitProgress()
		p := rig.PartitionAt(t, c, 1, "t")
		require.Len(t, p.Replicas, map[rig.Mode]int{rig.Classic: 3, rig.Diskless: 1}[mode])
		require.Greater(t, p.LeaderEpoch, epoch)
		epoch = p.LeaderEpoch
		if mode == rig.Diskless {
			rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, localBytes(t, c, 2, "t")) })
		}
	}
	traffic.Finish()
	require.Equal(t, "true", rig.AdminConfig(t, rig.Dial(t, c.BrokerAddr(1)), kmsg.ConfigResourceTypeTopic, "t", "remote.storage.enable"))

	// The bucket gives each batch back with the epoch that it was written in.
	epochs := map[int32][]int32{}
	for _, record := range rig.ConsumeRecords(t, c, "t", 3*int(traffic.Acknowledged[0].Load())) {
		epochs[record.Partition] = slices.Compact(append(epochs[record.Partition], record.LeaderEpoch))
	}
	require.Equal(t, []int32{0, 1, 2, 3, 4}, epochs[0])
}

func TestChangingBackMidwayIsSafe(t *testing.T) {
	c := rig.Briskly(t, tarntest.Brokers(3), tarntest.Set("default.replication.factor", "3"))
	rig.CreateTopic(t, c, rig.Classic, "t", 4)
	traffic := rig.StartTraffic(t, c, "t", 4)
	for i := range 12 {
		require.NoError(t, rig.Alter(t, c, "t", fmt.Sprintf("ursa.storage.enable=%t", i%2 == 0)))
		time.Sleep(time.Duration(i*i) * time.Millisecond) // Each change meets the last at another step.
	}
	rig.AwaitModes(t, c, 1)
	traffic.Finish()
}

func TestAChangeWaitsForTheBucketAndWritesGoOnMeanwhile(t *testing.T) {
	c, store := withFaultyStore(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	store.Fail(faulty.Put)
	traffic := rig.StartTraffic(t, c, "t", 1)
	require.NoError(t, rig.Alter(t, c, "t", "ursa.storage.enable=true"))
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Greater(t, rig.Metric(t, c, 1, `tarn_uploads_total{result="error"}`), 2.0)
	})
	traffic.AwaitProgress()
	require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_changing_partitions"))

	store.Heal(faulty.Put)
	rig.AwaitModes(t, c, 1)
	traffic.Finish()
}

func TestOpenTransactionsCarryOnThroughChangesOfMode(t *testing.T) {
	c := rig.Briskly(t, rig.Transactional()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	var want []string
	for i, mode := range []rig.Mode{rig.Diskless, rig.Classic} {
		aborting, committing := rig.Transactor(t, c, rig.Flows[i], "a"), rig.Transactor(t, c, rig.Flows[1-i], "b")
		rig.Begin(t, aborting, []string{"t"}, "aborted")
		rig.Begin(t, committing, []string{"t"}, "before")
		rig.ChangeMode(t, c, 1, "t", mode)
		rig.ProduceValues(t, committing, "t", "after")
		rig.AwaitStable(t, rig.Dial(t, c.Addr()), "t", int64(5*i), int64(5*i+3))
		require.NoError(t, aborting.EndTransaction(rig.Patient(t), kgo.TryAbort))
		require.NoError(t, committing.EndTransaction(rig.Patient(t), kgo.TryCommit))
		want = append(want, "before", "after")
		rig.RequireCommitted(t, c, "t", want...)
	}
}

func TestARetryIsRecognisedAfterAChangeEvenIfItsBatchWasNeverUploaded(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	conn, sent := rig.Dial(t, c.Addr()), rig.BatchOf(t, &batch.Producer{ID: 7}, "once")
	require.Zero(t, rig.ProduceBatch(t, conn, "t", slices.Clone(sent)).ErrorCode)
	require.Zero(t, rig.Trim(t, conn, "t", 1).ErrorCode)
	for _, mode := range []rig.Mode{rig.Diskless, rig.Classic} {
		rig.ChangeMode(t, c, 1, "t", mode)
		again := rig.ProduceBatch(t, conn, "t", slices.Clone(sent))
		require.Equal(t, []int64{0, 0}, []int64{int64(again.ErrorCode), again.BaseOffset}, mode)
		require.EqualValues(t, 1, rig.Locate(t, conn, "t", -1).Offset)
		require.EqualValues(t, 1, rig.Locate(t, conn, "t", -2).Offset)
	}
}

func TestInternalTopicsStayClassic(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "g", "t", 0)
	for _, config := range []string{"ursa.storage.enable=true", rig.TieredOn, rig.TableOn} {
		require.ErrorContains(t, rig.Alter(t, c, "__consumer_offsets", config), "the internal topic __consumer_offsets cannot")
	}
}

func TestAWriteDoesNotOvertakeOneThatWaitsForItsFlushAsTheModeChanges(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.FlushInterval, "3000"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	producer := rig.Client(t, c, kgo.DefaultProduceTopic("t"), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected())
	rig.ProduceValues(t, producer, "t", "begins the interval")
	failures := make(chan error, 2)
	send := func(value string) {
		producer.Produce(rig.Patient(t), kgo.StringRecord(value), func(_ *kgo.Record, err error) { failures <- err })
		time.Sleep(100 * time.Millisecond)
	}
	send("first")
	require.NoError(t, rig.Alter(t, c, "t", "ursa.storage.enable=false"))
	rig.AwaitModes(t, c, 1)
	send("second")
	require.NoError(t, rig.Alter(t, c, "t", "ursa.storage.enable=true"))
	require.NoError(t, <-failures)
	require.NoError(t, <-failures)
	rig.RequireCommitted(t, c, "t", "begins the interval", "first", "second")
}
