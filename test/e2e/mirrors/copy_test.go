package mirrors

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestBatchesArriveUnchangedAtTheirOffsets(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		p := startPair(t, m, tarntest.Set("tarn.compaction.interval.ms", "200"))
		p.source = rig.StartCleaning(t, rig.Transactional()...)
		for _, topic := range []string{"t", "trimmed", "emptied", "unwanted"} {
			rig.CreateTopic(t, p.source, rig.Classic, topic, 1, "retention.ms=987654321")
		}
		rig.CreateTopic(t, p.source, rig.Diskless, "keyed", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
		writer, conn := rig.Client(t, p.source), rig.Dial(t, p.source.Addr())
		for _, pairs := range [][]string{{"a=1"}, {"b=1", "c=1"}, {"a=2"}, {"b=2"}} {
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "keyed", rig.KeyedBatch(t, nil, time.Now(), pairs...)).ErrorCode)
		}
		rig.Eventually(t, func(t *assert.CollectT) { require.Len(t, rig.KeyedRecords(t, conn, "keyed"), 3) })
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "trimmed", rig.BatchOf(t, nil, "a")).ErrorCode)
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "trimmed", rig.BatchOf(t, nil, "b", "c", "d")).ErrorCode)
		rig.ProduceValues(t, writer, "emptied", "a", "b")
		deleteBefore(t, p.source, "trimmed", 2)
		deleteBefore(t, p.source, "emptied", 2)
		transactor := rig.Transactor(t, p.source, rig.NewerFlow, "x")
		rig.Transact(t, transactor, kgo.TryCommit, []string{"t"}, "one")
		rig.Transact(t, transactor, kgo.TryAbort, []string{"t"}, "never")
		rig.Begin(t, transactor, []string{"t"}, "two")

		p.start("t, keyed,trimmed,emptied,un.*", "--exclude", "unwanted")
		for _, topic := range []string{"t", "keyed", "emptied"} {
			p.awaitSame(topic)
		}
		rig.AwaitStart(t, p.target, "trimmed", 2)
		rig.RequireLog(t, p.target, "trimmed", 2, "c", "d")
		rig.AwaitDescribed(t, p.target, 1, "retention.ms", "987654321")
		rig.AwaitDescribed(t, p.target, 1, "ursa.storage.enable", map[rig.Mode]string{rig.Classic: "false", rig.Diskless: "true"}[m])

		// The copy goes on after a restart, and in the other mode.
		p.target.Restart(1)
		require.NoError(t, transactor.EndTransaction(rig.Patient(t), kgo.TryCommit))
		rig.ProduceValues(t, writer, "emptied", "c")
		p.awaitSame("t")
		for _, topic := range []string{"t", "keyed"} {
			rig.ChangeMode(t, p.target, 1, topic, map[rig.Mode]rig.Mode{rig.Classic: rig.Diskless, rig.Diskless: rig.Classic}[m])
		}
		rig.Transact(t, transactor, kgo.TryCommit, []string{"t"}, "three")
		for _, topic := range []string{"t", "keyed", "emptied"} {
			p.awaitSame(topic)
		}
		rig.RequireCommitted(t, p.target, "t", "one", "two", "three")
		p.await(func(t *assert.CollectT, status mirror.Status) {
			require.Len(t, status.Topics, 4)
			require.Equal(t, new(int64(0)), status.Records)
			for _, topic := range status.Topics {
				require.Zero(t, topic.Missed, "what was deleted before the mirror began was not missed")
			}
		})
		assert.Equal(t, 0.0, rig.Metric(t, p.target, 1, "tarn_mirror_problems"))
		assert.Positive(t, rig.Metric(t, p.target, 1, "tarn_mirror_fetched_bytes_total"))
	})
}

func TestTopicsPartitionsConfigsAndGroupsFollow(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Classic, tarntest.Brokers(3), tarntest.Set("log.retention.ms", "1000"))
	rig.CreateTopic(t, p.source, rig.Classic, "t", 1, "max.message.bytes=2000000", "segment.ms=777777")
	writer, source := rig.Client(t, p.source), rig.Admin(t, p.source)
	rig.ProduceValues(t, writer, "t", "a", "b", "c")
	p.start("t.*")
	rig.AwaitDescribed(t, p.target, 1, "retention.ms", "604800000")
	require.NoError(t, rig.Alter(t, p.target, "t", "max.message.bytes=3000000"))

	p.must("pause", "m")
	rig.CreateTopic(t, p.source, rig.Diskless, "t2", 1)
	rig.ProduceValues(t, writer, "t2", "x")
	rig.AdminDo(t, rig.Dial(t, p.source.Addr()), rig.AdminGrow("t", 2))
	rig.AdminDo(t, rig.Dial(t, p.source.Addr()), rig.AdminEdit(kmsg.ConfigResourceTypeTopic, "t", "retention.ms=-1", "segment.ms"))
	rig.CommitAsAdmin(t, source, "g", "t", 2)
	deleteBefore(t, p.source, "t", 1)
	p.must("resume", "m", "--rate", "1MiB")

	p.awaitSame("t2")
	rig.AwaitStart(t, p.target, "t", 1)
	rig.AwaitDescribed(t, p.target, 1, "retention.ms", "-1")
	rig.AwaitDescribed(t, p.target, 1, "segment.ms", "604800000")
	rig.AwaitDescribed(t, p.target, 1, "max.message.bytes", "3000000")
	conn, target := rig.Dial(t, p.target.BrokerAddr(1)), rig.Admin(t, p.target)
	assert.Len(t, rig.DescribeTopic(t, conn, "t").Partitions, 2)
	assert.Len(t, rig.DescribeTopic(t, conn, "t2").Partitions[0].Replicas, 3, "a copy of a diskless topic")
	rig.RequireCode(t, kerr.PolicyViolation, rig.AdminCode(t, conn, rig.AdminGrow("t", 3)))
	rig.Eventually(t, func(c *assert.CollectT) {
		offsets, err := target.FetchOffsets(rig.Patient(t), "g")
		require.NoError(c, err)
		require.Equal(c, [2]int64{2, -1}, [2]int64{offsets["t"][0].At, int64(offsets["t"][0].LeaderEpoch)})
	})
	assert.Contains(t, p.must("status"), "1.0 MiB/s")

	// The others take over from the broker that looks after the topics.
	p.target.Stop(1)
	rig.ProduceValues(t, writer, "t2", "y")
	p.target.Restart(1)
	rig.CommitAsAdmin(t, source, "g", "t", 1)
	p.must("promote", "m")
	assert.Equal(t, map[string]int64{"t": 1}, rig.GroupOffsets(t, target, "g"))
	rig.ProduceValues(t, rig.Client(t, p.target), "t2", "z")
	rig.RequireLog(t, p.target, "t2", 0, "x", "y", "z")
}

func TestRecordsThatWereDeletedFirstAreReported(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		p := startPair(t, m)
		rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
		transactor := rig.Transactor(t, p.source, rig.NewerFlow, "x")
		rig.Begin(t, transactor, []string{"t"}, "a")
		p.start("t")
		p.awaitSame("t")

		assert.Contains(t, p.must("stop", "m"), "read-only")
		require.NoError(t, transactor.EndTransaction(rig.Patient(t), kgo.TryCommit))
		rig.AwaitStable(t, rig.Dial(t, p.source.Addr()), "t", 2, 2)
		for _, value := range []string{"b", "c"} {
			rig.ProduceValues(t, rig.Client(t, p.source), "t", value)
		}
		deleteBefore(t, p.source, "t", 3)
		p.start("t")

		p.awaitSame("t") // The transaction whose marker was deleted holds no consumer back.
		p.await(func(t *assert.CollectT, status mirror.Status) { require.EqualValues(t, 2, status.Topics[0].Missed) })
		assert.Contains(t, p.must("promote", "m"), "deleted 2 offsets before the mirror had them")
	})
}

func TestAPartitionStopsRatherThanDiverge(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		p := startPair(t, m)
		for _, topic := range []string{"t", "again"} {
			rig.CreateTopic(t, p.source, rig.Classic, topic, 1)
			rig.ProduceValues(t, rig.Client(t, p.source), topic, "a")
		}
		p.source.Stop(1)
		earlier := t.TempDir()
		require.NoError(t, os.CopyFS(earlier, os.DirFS(p.source.DataDir(1))))
		p.source.Restart(1)
		rig.ProduceValues(t, rig.Client(t, p.source), "t", "b")
		p.start(".*")
		p.awaitSame("t")
		p.awaitSame("again")
		copied := logOf(t, p.target, "t")

		p.must("stop", "m")
		p.source.Stop(1)
		require.NoError(t, os.RemoveAll(p.source.DataDir(1)))
		require.NoError(t, os.CopyFS(p.source.DataDir(1), os.DirFS(earlier)))
		p.source.Restart(1)
		for _, value := range []string{"not b", "c"} {
			rig.ProduceValues(t, rig.Client(t, p.source), "t", value)
		}
		_, err := rig.Admin(t, p.source).DeleteTopic(rig.Patient(t), "again")
		require.NoError(t, err)
		rig.CreateTopic(t, p.source, rig.Classic, "again", 1)
		rig.ProduceValues(t, rig.Client(t, p.source), "again", "x", "y")
		p.start(".*")

		p.await(func(t *assert.CollectT, status mirror.Status) {
			require.Contains(t, status.Topics[0].Problem, "created again")
			require.Contains(t, status.Topics[1].Problem, "other records at offset 1")
			require.Nil(t, status.Records)
		})
		assert.Equal(t, copied, logOf(t, p.target, "t"))
		_, err = p.run("promote", "m")
		require.ErrorContains(t, err, "has stopped")

		// A topic that is deleted here is copied afresh.
		_, err = rig.Admin(t, p.target).DeleteTopics(rig.Patient(t), "t", "again")
		require.NoError(t, err)
		p.must("promote", "m")
		rig.RequireLog(t, p.target, "t", 0, "a", "not b", "c")
		rig.RequireLog(t, p.target, "again", 0, "x", "y")
	})
}

func TestARecoveryRestoresACopyAtItsOffsetsWithoutTheCredentials(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Diskless, tarntest.Set("tarn.compaction.interval.ms", "3600000"))
	p.source = tarntest.Start(t, rig.ACLOptions()...)
	root := rig.ACLConn(t, p.source, "root")
	rig.AdminDo(t, root, rig.ACLCreateTopic(rig.Classic, "t"))
	write := func(value string) {
		rig.Eventually(t, func(t *assert.CollectT) {
			rig.RequireCode(t, nil, rig.ProduceBatch(t, root, "t", rig.BatchOf(t, nil, value)).ErrorCode)
		})
	}
	write("deleted")
	write("a")
	rig.AdminDo(t, root, &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}},
	}}})
	p.start("t", "--source-config", loginFile(t, "root"))
	rig.AwaitStable(t, rig.Dial(t, p.target.Addr()), "t", 2, 2)
	rig.AdminDo(t, root, rig.AdminGrow("t", 2)) // The copy of the metadata does not know of this.
	rig.Eventually(t, func(c *assert.CollectT) {
		require.Len(c, rig.DescribeTopic(c, rig.Dial(t, p.target.Addr()), "t").Partitions, 2)
	})
	for i, value := range []string{"b", "c"} { // Each object tells of the one before it.
		write(value)
		rig.AwaitStable(t, rig.Dial(t, p.target.Addr()), "t", int64(i+3), int64(i+3))
	}

	rig.LoseNodes(p.target, 1)
	for _, path := range rig.FilesUnder(t, p.target.StoreDir(), "") {
		assert.NotContains(t, string(rig.ReadFile(t, path)), "password", path)
	}
	rig.MustRecover(t, p.target, 1)
	p.target.Restart(1)
	rig.On(t, p.target, 1, func(conn *wire.Conn) (none struct{}) {
		var values []string
		for b := range batch.All(rig.FetchFrom(t, conn, "t", 1).RecordBatches) {
			if !b.Control() {
				values = append(values, strings.Repeat(" ", int(b.BaseOffset()))+rig.DecodeValues(t, b)[0])
			}
		}
		assert.Equal(t, []string{" a", "  b"}, values)
		return none
	})
	assert.Regexp(t, `(?s)stopped.*\nt +2 `, p.must("status"))
}
