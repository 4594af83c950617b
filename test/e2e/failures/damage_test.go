package failures

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAConsumerGetsPastARunningLeadersDamagedBatch(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t)
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	writeHundred(t, c, 1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)

	require.Equal(t, hundredValues(), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 100)))
	awaitRepairs(t, c, 1, "replica", 1)
	awaitISR(t, c, 1, "t", 1, 2, 3)
	rig.AwaitIdenticalReplicas(t, c, "t", 1, 2, 3)

	status, err := exec.Command(rig.TarnBinary(t), "status", "--bootstrap-server", c.BrokerAddr(2)).CombinedOutput()
	require.NoError(t, err, "%s", status)
	require.Regexp(t, `Damage +1 found, 1 repaired`, string(status))
	require.Regexp(t, `t-0 +1 +\S+ +mended from broker \d`, string(status))
}

func TestAConsumerThatIsUnderWayIsNeverSentADamagedBatch(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), noScrub)
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	writeHundred(t, c, 1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)

	consumer, ctx := rig.Client(t, c, kgo.ConsumeTopics("t"), kgo.FetchMaxPartitionBytes(20_000)), rig.Patient(t)
	var values []string
	for len(values) < 100 && ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		values = append(values, rig.ValuesOf(fetches.Records())...)
	}
	require.Equal(t, hundredValues(), values)
	awaitRepairs(t, c, 1, "replica", 1)
}

func TestAReplicaThatWasDamagedIsWholeWhenItIsTheLastCopy(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t)
	rig.CreateOn(t, c, "t", []int32{1, 2})
	writeHundred(t, c, 1)
	c.Stop(1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	c.Restart(1)
	rig.AwaitState(t, c, 2, "t", 2, 1, 2)
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)
	require.Error(t, kerr.ErrorForCode(rig.FetchFrom(t, rig.Dial(t, c.BrokerAddr(1)), "t", 50).ErrorCode))
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 2, rig.PartitionAt(t, c, 2, "t").Leader) })

	c.Restart(1)
	rig.AwaitState(t, c, 1, "t", 2, 1, 2)
	c.Stop(2)
	c.Wipe(2)
	c.Restart(2)
	require.Equal(t, hundredValues(), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 100)))
}

func TestTheOnlyCopyServesAllButItsDamagedBatch(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, noScrub)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	writeHundred(t, c, 1)
	conn := rig.Dial(t, c.Addr())
	require.Len(t, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 0).RecordBatches), 100)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	damaged := rig.ReadFile(t, rig.FirstSegment(c, 1, "t"))

	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, conn, "t", 10).ErrorCode)
	require.Equal(t, hundredValues()[10:50], rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 10).RecordBatches))
	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, conn, "t", 50).ErrorCode)
	awaitUnrepaired(t, c, 1)

	// The only copy stays as it is, and serves all else.
	rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "more")).ErrorCode)
	require.Equal(t, hundredValues()[:50], valuesFrom(t, c, 1, 0))
	require.Equal(t, append(hundredValues()[51:], "more"), valuesFrom(t, c, 1, 51))
	require.True(t, bytes.HasPrefix(rig.ReadFile(t, rig.FirstSegment(c, 1, "t")), damaged))
	c.Restart(1)
	awaitUnrepaired(t, c, 1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	awaitRepairs(t, c, 1, "replica", 1)
}

func TestTheOnlyCopyIsWholeOnceABackupIsRenamedOverIt(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, briskScrub()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	writeHundred(t, c, 1)
	segment := rig.FirstSegment(c, 1, "t")
	backup := rig.ReadFile(t, segment)
	restore := func() {
		require.NoError(t, os.WriteFile(segment+".backup", backup, 0o644))
		damaged, err := os.Stat(segment)
		require.NoError(t, err)
		require.NoError(t, os.Chtimes(segment+".backup", damaged.ModTime(), damaged.ModTime())) // As cp -a would.
		require.NoError(t, os.Rename(segment+".backup", segment))
	}

	conn := rig.Dial(t, c.Addr())
	rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "after the backup")).ErrorCode)
	flipValue(t, segment, 50)
	awaitUnrepaired(t, c, 1)
	restore()
	awaitRepairs(t, c, 1, "replica", 1)
	rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "after the restore")).ErrorCode)
	all := append(hundredValues(), "after the backup", "after the restore")
	require.Equal(t, all, valuesFrom(t, c, 1, 0))

	// Damage in the last batch keeps the log from being opened.
	c.Stop(1)
	backup = rig.ReadFile(t, segment)
	flipBit(t, segment, -5)
	c.Restart(1)
	awaitUnrepaired(t, c, 1)
	restore()
	rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, all, valuesFrom(t, c, 1, 0)) })
}

func TestAfterAllReplicasCrashARaisedBaseOffsetDoesNotMakeTheLongestLog(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "acknowledged"))
	c.Kill(1, 2)
	flipBit(t, rig.FirstSegment(c, 2, "t"), 6) // From 0 to 256.
	c.Restart(1)
	rig.AwaitState(t, c, 1, "t", -1)

	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)
	rig.AwaitValues(t, c, 1, "t", "acknowledged")
	rig.AwaitIdenticalReplicas(t, c, "t", 1, 2)
}

func TestAfterACrashTheOnlyCopyReportsARaisedBaseOffset(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)))
	rig.CreateOn(t, c, "t", []int32{1})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "acknowledged"))
	c.Kill(1)
	flipBit(t, rig.FirstSegment(c, 1, "t"), 6) // From 0 to 256.
	c.Restart(1)
	awaitUnrepaired(t, c, 1)
	rig.AwaitState(t, c, 1, "t", -1)

	flipBit(t, rig.FirstSegment(c, 1, "t"), 6)
	rig.AwaitValues(t, c, 1, "t", "acknowledged")
}

func TestAReplicaThatHasNoCheckpointYetSurvivesAFlippedBitInItsLabel(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)), noScrub)
	topics := map[string]int{"prefix": 9, "id": -3}
	for topic := range topics {
		rig.CreateTopic(t, c, rig.Classic, topic, 1)
		rig.ProduceValues(t, rig.Client(t, c), topic, "a", "b")
	}
	c.Kill(1)
	for topic, position := range topics {
		folder := filepath.Join(c.DataDir(1), topic+"-0")
		require.NoError(t, os.RemoveAll(filepath.Join(folder, "tarn.state"))) // A slow run may have reached the first.
		flipBit(t, filepath.Join(folder, "partition.metadata"), position)
	}

	c.Restart(1)
	awaitRepairs(t, c, 1, "derived", len(topics))
	for topic := range topics {
		require.Equal(t, []string{"a", "b"}, rig.ValuesOf(rig.ConsumeRecords(t, c, topic, 2)))
	}
}

func TestAFollowerThatIsSentABadBatchHasItsLeaderRepaired(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), noScrub, tarntest.Set("replica.fetch.max.bytes", "20000"))
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	rig.CreateOn(t, c, "u", []int32{1, 2, 3})
	c.Stop(3)
	writeHundred(t, c, 1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	// Each of these goes in a fetch of its own, so no next batch shows that the second's base offset is wrong.
	for range 4 {
		rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "u", -1, string(make([]byte, 20_000))))
	}
	flipBit(t, rig.FirstSegment(c, 1, "u"), len(rig.ReadFile(t, rig.FirstSegment(c, 1, "u")))/4+6)

	c.Restart(3)
	awaitRepairs(t, c, 1, "replica", 2)
	for _, topic := range []string{"t", "u"} {
		awaitISR(t, c, 1, topic, 1, 2, 3)
		rig.AwaitIdenticalReplicas(t, c, topic, 1, 2, 3)
	}
}

func TestReplicasThatAreAllDamagedInDifferentPlacesMendEachOther(t *testing.T) {
	t.Parallel()
	for name, crash := range map[string]bool{"running": false, "none can be opened": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.Processes(t, briskScrub()...)
			rig.CreateOn(t, c, "t", []int32{1, 2, 3}, "min.insync.replicas=2")
			writeHundred(t, c, 1)
			rig.AwaitIdenticalReplicas(t, c, "t", 1, 2, 3)
			original := rig.ReadFile(t, rig.FirstSegment(c, 1, "t"))
			if crash {
				c.Kill(1, 2, 3)
			}
			for id := 1; id <= 3; id++ {
				flipValue(t, rig.FirstSegment(c, id, "t"), 20*id)
			}
			if crash {
				c.Restart(1, 2, 3)
			}
			for id := 1; id <= 3; id++ {
				awaitRepairs(t, c, id, "replica", 1)
				require.True(t, bytes.Equal(original, rig.ReadFile(t, rig.FirstSegment(c, id, "t"))))
			}
			awaitISR(t, c, 1, "t", 1, 2, 3)
			require.Equal(t, hundredValues(), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 100)))
		})
	}
}

func TestALeaderThatIsAloneInSyncIsMendedFromAFollowerThatIsBehind(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, briskScrub(tarntest.Brokers(3))...)
	rig.CreateOn(t, c, "t", []int32{1, 2})
	writeHundred(t, c, 1)
	c.Stop(2)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "only on the leader"))
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	awaitUnrepaired(t, c, 1)
	rig.AwaitState(t, c, 1, "t", 1, 1)

	c.Restart(2)
	awaitRepairs(t, c, 1, "replica", 1)
	awaitISR(t, c, 1, "t", 1, 2)
	require.Equal(t, append(hundredValues(), "only on the leader"), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 101)))
}

func TestFilesThatCannotBeMendedAreKeptUntilTheirReplicaIsWhole(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), noScrub)
	rig.CreateOn(t, c, "t", []int32{1, 2})
	writeHundred(t, c, 1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	flipValue(t, rig.FirstSegment(c, 2, "t"), 50)
	damaged := rig.ReadFile(t, rig.FirstSegment(c, 1, "t"))

	// Broker 1 starts over, and only its copying shows that broker 2 is damaged in the same place.
	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, rig.Dial(t, c.BrokerAddr(1)), "t", 50).ErrorCode)
	awaitUnrepaired(t, c, 2)
	c.Restart(1)
	awaitUnrepaired(t, c, 1)
	rig.AwaitState(t, c, 1, "t", 2, 2)
	require.Equal(t, hundredValues()[51:], valuesFrom(t, c, 2, 51))
	aside := matching(t, c.DataDir(1), "*.tarn-damaged", "*.log")
	require.Len(t, aside, 1)
	require.True(t, bytes.Equal(damaged, rig.ReadFile(t, aside[0])))

	flipValue(t, aside[0], 50)
	rig.AwaitState(t, c, 1, "t", 2, 1, 2)
	require.Equal(t, hundredValues(), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 100)))
	rig.Eventually(t, func(t *assert.CollectT) { require.Empty(t, matching(t, c.DataDir(1), "*.tarn-damaged")) })
}

func TestACompactedReplicaThatDiffersFromItsLeaderIsCopiedAfresh(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, briskScrub(tarntest.Brokers(2), tarntest.SetFor(1, "log.cleaner.backoff.ms", "20"),
		tarntest.SetFor(2, "log.cleaner.backoff.ms", "3600000"))...)
	rig.CreateOn(t, c, "t", []int32{1, 2}, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	producer := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite())
	for _, value := range hundredValues()[:5] {
		require.NoError(t, producer.ProduceSync(rig.Patient(t), &kgo.Record{Topic: "t", Key: []byte("k"), Value: []byte(value)}).FirstErr())
	}
	rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, hundredValues()[4:5], valuesFrom(t, c, 1, 0)) })

	flipValue(t, rig.FirstSegment(c, 2, "t"), 0)
	awaitRepairs(t, c, 2, "replica", 1)
	require.Contains(t, c.Log(2), "copied afresh from broker 1")
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)
	var copied []byte
	for _, segment := range matching(t, c.DataDir(2), "t-0", "*.log") {
		copied = append(copied, rig.ReadFile(t, segment)...)
	}
	require.Equal(t, hundredValues()[4:5], rig.DecodeValues(t, copied))
}

func TestAReplicaWhoseCleanerMetDamageIsCleanedSoonAfterItsRepair(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, noScrub, tarntest.Brokers(3), tarntest.Set("log.cleaner.backoff.ms", "3600000"))
	rig.CreateOn(t, c, "t", []int32{1, 2}, "cleanup.policy=compact", "max.compaction.lag.ms=100")
	producer := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite())
	for _, value := range hundredValues()[:5] {
		record := &kgo.Record{Topic: "t", Key: []byte("k"), Value: []byte(value)}
		require.NoError(t, producer.ProduceSync(rig.Patient(t), record).FirstErr())
	}
	c.Stop(2)
	flipValue(t, rig.FirstSegment(c, 2, "t"), 0)
	c.Set(2, "log.cleaner.backoff.ms", "3200") // The twenty of these after a failure would outlast our patience.
	c.Restart(2)

	awaitRepairs(t, c, 2, "replica", 1)
	require.Contains(t, c.Log(2), "cannot clean the log")
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, c, 2, "tarn_log_cleaner_removed_bytes_total"))
	})
}

func TestInFormat1ADamagedReplicaStaysOutUntilTheFormatRises(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, briskScrub(tarntest.Brokers(3), tarntest.Set("tarn.format.max", "1"))...)
	rig.CreateOn(t, c, "t", []int32{1, 2})
	writeHundred(t, c, 1)
	flipValue(t, rig.FirstSegment(c, 1, "t"), 50)
	rig.AwaitState(t, c, 1, "t", 2, 2)
	c.Restart(1)
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_failed_replicas")) })
	rig.AwaitState(t, c, 1, "t", 2, 2)

	for id := 1; id <= 3; id++ {
		c.Unset(id, "tarn.format.max")
		c.Restart(id)
	}
	awaitRepairs(t, c, 1, "replica", 1)
	awaitISR(t, c, 1, "t", 1, 2)
	rig.AwaitIdenticalReplicas(t, c, "t", 1, 2)
}

// fillEveryKindOfFile gives topic "old" two segments, an aborted transaction and a group.
func fillEveryKindOfFile(t *testing.T, c *tarntest.Cluster) {
	rig.CreateOn(t, c, "old", []int32{2, 1, 3}, "segment.bytes=1048576")
	producer := rig.Client(t, c, kgo.TransactionalID("x"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range 14 {
		require.NoError(t, producer.BeginTransaction())
		rig.ProduceValues(t, producer, "old", string(make([]byte, 100_000)))
		require.NoError(t, producer.EndTransaction(rig.Patient(t), kgo.TransactionEndTry(i != 1)))
	}
	member := rig.Client(t, c, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("old"), kgo.DisableAutoCommit())
	require.NoError(t, member.CommitRecords(rig.Patient(t), member.PollRecords(rig.Patient(t), 1).Records()...))
	member.Close()
}

// written waits for a file of broker 2 that matches a pattern and is not empty.
func written(t *testing.T, c *tarntest.Cluster, pattern string) (path string) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		for _, path = range matching(t, c.DataDir(2), pattern) {
			if info, err := os.Stat(path); err == nil && info.Size() > 0 {
				return
			}
		}
		t.Errorf("nothing matches %s", pattern)
	})
	return path
}

func TestAFlippedBitInEachKindOfFileIsRepairedWhileClientsGoOn(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, briskScrub(tarntest.Brokers(3), tarntest.Set("group.initial.rebalance.delay.ms", "0"),
		tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("transaction.state.log.num.partitions", "1"),
		tarntest.Set("metadata.log.max.record.bytes.between.snapshots", "2048"))...)
	fillEveryKindOfFile(t, c)
	rig.CreateOn(t, c, "t", []int32{2, 1, 3}, "min.insync.replicas=2")
	traffic := rig.StartTraffic(t, c, "t", 1)
	const first = "old-0/00000000000000000000"

	// While the node runs, each file must come to be as it was.
	for _, pattern := range []string{
		first + ".index", first + ".timeindex", first + ".txnindex", "old-0/partition.metadata", "tarn.identity",
		first + ".log", "t-0/*.log", "__consumer_offsets-0/*.log", "__transaction_state-0/*.log",
	} {
		path := written(t, c, pattern)
		original := rig.ReadFile(t, path)
		flipBit(t, path, min(len(original)-2, 64))
		rig.Eventually(t, func(t *assert.CollectT) { require.True(t, bytes.HasPrefix(rig.ReadFile(t, path), original), path) })
	}
	awaitRepairs(t, c, 2, "replica", 4)
	awaitRepairs(t, c, 2, "derived", 5)
	// These are written with what the node knows by then, which may also happen before the scrub comes by.
	for _, pattern := range []string{"old-0/*.producers", "old-0/tarn.state", "tarn.replicas"} {
		path := written(t, c, pattern)
		before := rig.ReadFile(t, path)
		flipBit(t, path, 0)
		rig.Eventually(t, func(t *assert.CollectT) { require.True(t, bytes.HasPrefix(rig.ReadFile(t, path), before[:7]), path) })
	}
	traffic.AwaitProgress()

	written(t, c, "raft/snapshots/*[0-9]/state.bin")
	c.Stop(2)
	for pattern, position := range map[string]int{
		"old-0/tarn.state": 30, "t-0/partition.metadata": -5, "t-0/*.log": -5, "tarn.identity": 30, "tarn.clean": 8,
		"tarn.replicas": 30, "meta.properties": 5, "raft/snapshots/*[0-9]/state.bin": -5,
	} {
		flipBit(t, written(t, c, pattern), position)
	}
	require.NoError(t, os.Remove(written(t, c, "__consumer_offsets-0/*.log")))
	c.Restart(2)
	awaitRepairs(t, c, 2, "raft", 1)
	awaitRepairs(t, c, 2, "replica", 3)
	require.Len(t, matching(t, c.DataDir(2), "raft.damaged-*", "raft.db"), 1)
	for _, topic := range []string{"old", "t", "__consumer_offsets", "__transaction_state"} {
		awaitISR(t, c, 2, topic, 1, 2, 3)
	}
	traffic.Finish()
	for _, topic := range []string{"old", "t", "__consumer_offsets"} {
		rig.AwaitIdenticalReplicas(t, c, topic, 1, 2, 3)
	}
	require.Len(t, rig.ConsumeRecords(t, c, "old", 13, kgo.FetchIsolationLevel(kgo.ReadCommitted())), 13)
	for _, id := range rig.Others(2) {
		require.Zero(t, rig.Metric(t, c, id, "tarn_damage_found_total"))
	}
}

func TestAVoterThatFindsAnUnappliedEntryDamagedStartsAgainByItselfAndRejoins(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, noScrub)
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	victim := rig.QuorumLeader(t, c, 1)
	behind, sound := rig.Others(victim)[0], rig.Others(victim)[1]
	c.Stop(behind)
	const marked = "named-in-one-entry"
	rig.CreateOn(t, c, marked, []int32{int32(victim)})
	c.Kill(victim, sound)
	c.Launch(victim) // Without a quorum it applies nothing.
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, -1, rig.Metric(t, c, victim, "tarn_raft_leader ")) })

	path := filepath.Join(c.DataDir(victim), "raft", "raft.db")
	content := rig.ReadFile(t, path)
	for at := range content { // Free pages hold older copies.
		if bytes.HasPrefix(content[at:], []byte(marked)) {
			flipBit(t, path, at)
		}
	}
	c.Launch(behind) // It elects the victim, which then reads the entry for it.
	rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(victim), "the node starts again") })
	c.Launch(sound)
	c.AwaitReady(behind, sound)
	rig.Eventually(t, func(t *assert.CollectT) { require.True(t, isReady(c, victim)) })
	awaitRepairs(t, c, victim, "raft", 1)
	awaitISR(t, c, victim, "t", 1, 2, 3)
}
