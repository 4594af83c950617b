package tiers

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func numbers(from, to int) (values []string) {
	for n := from; n < to; n++ {
		values = append(values, strconv.Itoa(n))
	}
	return values
}

// withFaultyStore starts a brisk cluster whose nodes all share one store that can be made to fail.
func withFaultyStore(t *testing.T, options ...tarntest.Option) (*tarntest.Cluster, *faulty.Store) {
	var store *faulty.Store
	c := rig.Briskly(t, append(options, tarntest.WrapStore(func(inner object.Store) object.Store {
		if store == nil {
			store = faulty.Wrap(inner)
		}
		return store
	}))...)
	return c, store
}

func localBytes(t require.TestingT, c *tarntest.Cluster, id int, topic string) (bytes int) {
	for _, path := range rig.FilesUnder(t, c.DataDir(id), ".log") {
		if info, err := os.Stat(path); err == nil && filepath.Base(filepath.Dir(path)) == topic+"-0" {
			bytes += int(info.Size())
		}
	}
	return bytes
}

func TestATieredTopicServesFromTheBucketWhatItsDiskHasGivenUp(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
	producer, conn := rig.Client(t, c), rig.Dial(t, c.Addr())
	require.EqualValues(t, -1, rig.Locate(t, conn, "t", rig.LatestTiered).Offset)
	began := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	for n, minutes := range []time.Duration{1, 2, 9, 3} {
		record := &kgo.Record{Topic: "t", Value: []byte(strconv.Itoa(n)), Timestamp: began.Add(minutes * time.Minute)}
		require.NoError(t, producer.ProduceSync(rig.Patient(t), record).FirstErr())
	}
	rig.AwaitOffloaded(t, c, 1, "t", 4)
	rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, localBytes(t, c, 1, "t")) })
	require.NoError(t, rig.Alter(t, c, "t", "local.retention.ms=-2"))
	later := &kgo.Record{Topic: "t", Value: []byte("4"), Timestamp: began.Add(5 * time.Minute)}
	require.NoError(t, producer.ProduceSync(rig.Patient(t), later).FirstErr())
	rig.AwaitUploaded(t, c, 1, "t", 5)

	for range 2 {
		require.Equal(t, numbers(0, 5), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 5)))
		for timestamp, offset := range map[int64]int64{
			-1: 5, -2: 0, -3: 2, rig.EarliestLocal: 4, rig.LatestTiered: 4, rig.EarliestPendingUpload: 5,
			began.Add(2 * time.Minute).UnixMilli(): 1, began.Add(4 * time.Minute).UnixMilli(): 2, began.Add(10 * time.Minute).UnixMilli(): -1,
		} {
			require.Equal(t, offset, rig.Locate(t, conn, "t", timestamp).Offset, "timestamp %d", timestamp)
		}
		c.Restart(1)
		conn = rig.Dial(t, c.Addr())
	}
}

func TestALargeSegmentFromBeforeTheLocalLimitLeavesTheDisk(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	producer := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 8 {
		rig.ProduceValues(t, producer, "t", strings.Repeat("x", 512<<10))
	}
	require.NoError(t, rig.Alter(t, c, "t", rig.TieredOn, "local.retention.bytes=1048576"))
	rig.AwaitOffloaded(t, c, 1, "t", 8)
	require.Len(t, rig.ConsumeRecords(t, c, "t", 8), 8)
}

func TestWhileTheBucketIsDownWritesGoOnAndNothingUnsentIsDeleted(t *testing.T) {
	c, store := withFaultyStore(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
	producer, conn := rig.Client(t, c), rig.Dial(t, c.Addr())
	rig.ProduceValues(t, producer, "t", "0")
	rig.AwaitOffloaded(t, c, 1, "t", 1)

	store.Fail(faulty.Put)
	rig.ProduceValues(t, producer, "t", "1", "2")
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Greater(t, rig.Metric(t, c, 1, `tarn_uploads_total{result="error"}`), 3.0)
	})
	require.EqualValues(t, 1, rig.Locate(t, conn, "t", rig.EarliestLocal).Offset)
	require.Equal(t, numbers(0, 3), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 3)))

	// Deleting records is how an operator frees a disk meanwhile.
	require.EqualValues(t, 2, rig.Trim(t, conn, "t", 2).LowWatermark)
	require.EqualValues(t, 2, rig.Locate(t, conn, "t", rig.EarliestLocal).Offset)
	store.Heal(faulty.Put)
	rig.AwaitOffloaded(t, c, 1, "t", 3)
	rig.RequireLog(t, c, "t", 2, "2")
}

func TestRetentionAppliesToBothPartsAndEmptiesTheBucket(t *testing.T) {
	for name, configs := range map[string][]string{"uploading": nil, "paused": {"remote.log.copy.disable=true", "local.retention.ms=-2"}} {
		t.Run(name, func(t *testing.T) {
			c := rig.Briskly(t)
			rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
			producer, conn := rig.Client(t, c), rig.Dial(t, c.Addr())
			rig.ProduceValues(t, producer, "t", "secret-0")
			rig.AwaitOffloaded(t, c, 1, "t", 1)
			require.NoError(t, rig.Alter(t, c, "t", append(configs, "retention.bytes=-1")...))
			rig.ProduceValues(t, producer, "t", "secret-1")
			require.Len(t, rig.ConsumeRecords(t, c, "t", 2), 2)

			require.NoError(t, rig.Alter(t, c, "t", "retention.ms=1"))
			rig.Eventually(t, func(t *assert.CollectT) {
				require.EqualValues(t, 2, rig.Locate(t, conn, "t", -2).Offset)
				require.Zero(t, localBytes(t, c, 1, "t"))
			})
			rig.AwaitGone(t, c, "secret-")
			require.NoError(t, rig.Alter(t, c, "t", "retention.ms=-1", "remote.log.copy.disable=false", rig.NothingLocal))
			rig.ProduceValues(t, producer, "t", "2")
			rig.AwaitOffloaded(t, c, 1, "t", 3)
			rig.RequireLog(t, c, "t", 2, "2")
		})
	}
}

func TestTurningTieringOffDeletesTheBucketsRecordsOnlyIfAsked(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", "secret")
	rig.AwaitOffloaded(t, c, 1, "t", 1)
	require.NoError(t, rig.Alter(t, c, "t", "local.retention.ms=-2"))
	rig.ProduceValues(t, producer, "t", "kept")

	require.ErrorContains(t, rig.Alter(t, c, "t", "remote.storage.enable=false"), "remote.log.delete.on.disable=true")
	rig.RequireLog(t, c, "t", 0, "secret", "kept")
	require.NoError(t, rig.Alter(t, c, "t", "remote.storage.enable=false", "remote.log.delete.on.disable=true"))
	rig.RequireLog(t, c, "t", 1, "kept")
	rig.AwaitGone(t, c, "secret")

	require.NoError(t, rig.Alter(t, c, "t", rig.TieredOn, rig.NothingLocal))
	rig.AwaitOffloaded(t, c, 1, "t", 2)
	rig.RequireLog(t, c, "t", 1, "kept")
}

func TestANewReplicaCopiesOnlyTheTailAndStillKnowsTheProducers(t *testing.T) {
	c := rig.Briskly(t, tarntest.Brokers(2))
	rig.CreateOn(t, c, "t", []int32{1}, rig.TieredOn, rig.NothingLocal)
	first, second := rig.Dial(t, c.BrokerAddr(1)), rig.Dial(t, c.BrokerAddr(2))
	old := rig.BatchOf(t, &batch.Producer{ID: 7}, strings.Repeat("old", 10_000))
	require.Zero(t, rig.ProduceBatch(t, first, "t", slices.Clone(old)).ErrorCode)
	rig.AwaitOffloaded(t, c, 1, "t", 1)
	require.NoError(t, rig.Alter(t, c, "t", "local.retention.ms=-2"))
	require.Zero(t, rig.ProduceBatch(t, first, "t", rig.BatchOf(t, &batch.Producer{ID: 8}, "tail")).ErrorCode)
	rig.AwaitUploaded(t, c, 1, "t", 2)

	rig.AdminDo(t, first, rig.AdminReassign("t", []int32{2}))
	rig.AwaitState(t, c, 2, "t", 2, 2)
	rig.Eventually(t, func(t *assert.CollectT) {
		again := rig.ProduceBatch(t, second, "t", slices.Clone(old))
		require.Equal(t, []int64{0, 0}, []int64{int64(again.ErrorCode), again.BaseOffset})
	})
	require.EqualValues(t, 1, rig.Locate(t, second, "t", rig.EarliestLocal).Offset)
	require.Less(t, localBytes(t, c, 2, "t"), 1000)
	records := rig.ConsumeRecords(t, c, "t", 2)
	require.Equal(t, "tail", string(records[1].Value))
	require.Zero(t, records[0].LeaderEpoch, "batches keep their leader epochs")
}

func TestALeaderThatHasLostItsDiskGoesOnFromTheBucket(t *testing.T) {
	c := rig.Briskly(t, tarntest.Brokers(2), tarntest.Controllers(1))
	id := c.AddBroker()
	rig.CreateOn(t, c, "t", []int32{int32(id)}, rig.TieredOn, "unclean.leader.election.enable=true")
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", "0", "1")
	rig.AwaitUploaded(t, c, id, "t", 2)

	rig.LoseNodes(c, id)
	c.Restart(id)
	rig.ProduceValues(t, producer, "t", "2")
	rig.RequireLog(t, c, "t", 0, "0", "1", "2")
}

func TestATransactionWhoseMarkerIsLostWithTheDiskDoesNotHang(t *testing.T) {
	c := rig.Briskly(t, rig.Transactional()...)
	transactor := rig.Transactor(t, c, rig.OlderFlow, "id")
	_, _, err := transactor.ProducerID(rig.Patient(t)) // Its coordinator is now on the first broker.
	require.NoError(t, err)
	id := c.AddBroker()
	rig.CreateOn(t, c, "t", []int32{int32(id)}, rig.TieredOn, "unclean.leader.election.enable=true")
	rig.Begin(t, transactor, []string{"t"}, "aborted")
	rig.AwaitUploaded(t, c, id, "t", 1)
	require.NoError(t, rig.Alter(t, c, "t", "remote.log.copy.disable=true"))
	rig.AwaitUploads(t, c, id)
	require.NoError(t, transactor.EndTransaction(rig.Patient(t), kgo.TryAbort))
	rig.AwaitStable(t, rig.Dial(t, c.BrokerAddr(id)), "t", 2, 2)

	rig.LoseNodes(c, id)
	c.Restart(id)
	rig.ProduceValues(t, rig.Client(t, c), "t", "later")
	rig.AwaitStable(t, rig.Dial(t, c.BrokerAddr(id)), "t", 3, 3)
	require.Equal(t, []string{"later"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1, kgo.FetchIsolationLevel(kgo.ReadCommitted()))))
}

func TestDeletingTheKeyKeepsATopicTieredWhereThatIsTheDefault(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set("tarn.tiered.topic.default.enable", "true"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	conn := rig.Dial(t, c.Addr())
	rig.AdminDo(t, conn, rig.AdminEdit(rig.TopicResource, "t", "remote.storage.enable"))
	require.Equal(t, "true", rig.AdminConfig(t, conn, rig.TopicResource, "t", "remote.storage.enable"))
}

func TestATransactionMayBeginInTheBucketAndEndOnDisk(t *testing.T) {
	c, store := withFaultyStore(t, rig.Transactional()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
	conn := rig.Dial(t, c.Addr())
	aborting, committing := rig.Transactor(t, c, rig.Flows[0], "a"), rig.Transactor(t, c, rig.Flows[1], "b")
	rig.Begin(t, aborting, []string{"t"}, "aborted")
	rig.Begin(t, committing, []string{"t"}, "committed")
	rig.AwaitOffloaded(t, c, 1, "t", 2)
	rig.AwaitStable(t, conn, "t", 0, 2)

	store.Fail(faulty.Put)
	require.NoError(t, aborting.EndTransaction(rig.Patient(t), kgo.TryAbort))
	require.NoError(t, committing.EndTransaction(rig.Patient(t), kgo.TryCommit))
	rig.AwaitStable(t, conn, "t", 4, 4)
	rig.RequireCommitted(t, c, "t", "committed")
	store.Heal(faulty.Put)
	rig.AwaitOffloaded(t, c, 1, "t", 4)
	rig.RequireCommitted(t, c, "t", "committed")
}

func TestACompactedTopicCanBeTiered(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set("log.cleaner.backoff.ms", "20"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, "cleanup.policy=compact", "delete.retention.ms=50", "min.cleanable.dirty.ratio=0")
	conn := rig.Dial(t, c.Addr())
	rig.WriteKeyed(t, conn, "a=1", "b=1")
	rig.WriteKeyed(t, conn, "a=2", "b")
	rig.WriteKeyed(t, conn, "c=1")
	rig.AwaitKeyed(t, c, 1, "2:a=2", "4:c=1")
	require.ErrorContains(t, rig.Alter(t, c, "t", "remote.storage.enable=false", "remote.log.delete.on.disable=true"), "compacted topic")
}

func TestWhatCannotBeTieredOrChangedIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	for name, each := range map[string]struct {
		option       tarntest.Option
		mode         rig.Mode
		config, want string
	}{
		"tiered without a store":  {tarntest.Set("ursa.storage.enable", "false"), rig.Classic, rig.TieredOn, "brokers [1] have none"},
		"table without a store":   {tarntest.Set("ursa.storage.enable", "false"), rig.Classic, rig.TableOn, "brokers [1] have none"},
		"diskless without store":  {tarntest.Set("ursa.storage.enable", "false"), rig.Classic, "ursa.storage.enable=true", "brokers [1] have none"},
		"tiered in format 1":      {tarntest.Set("tarn.format.max", "1"), rig.Classic, rig.TieredOn, "nodes [1] run an older release"},
		"to diskless in format 1": {tarntest.Set("tarn.format.max", "1"), rig.Classic, "ursa.storage.enable=true", "nodes [1] run an older release"},
		"to classic in format 1":  {tarntest.Set("tarn.format.max", "1"), rig.Diskless, "ursa.storage.enable=false", "nodes [1] run an older release"},
		"too few brokers":         {tarntest.Set("default.replication.factor", "3"), rig.Diskless, "ursa.storage.enable=false", "only 1 brokers are alive"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tarntest.Start(t, each.option)
			rig.CreateTopic(t, c, each.mode, "t", 1)
			conn := rig.Dial(t, c.Addr())
			key, _, _ := strings.Cut(each.config, "=")
			before := rig.AdminConfig(t, conn, kmsg.ConfigResourceTypeTopic, "t", key)
			require.ErrorContains(t, rig.Alter(t, c, "t", each.config), each.want)
			require.Equal(t, before, rig.AdminConfig(t, conn, kmsg.ConfigResourceTypeTopic, "t", key))
		})
	}
}
