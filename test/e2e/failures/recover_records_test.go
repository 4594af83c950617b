package failures

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestRecordsNewerThanTheCopyAreRecoveredAndRunningClientsCarryOn(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), rig.NoCompaction, tarntest.Set("controlled.shutdown.enable", "false"))
	producer := rig.Client(t, c, kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1))
	rig.CreateTopic(t, c, rig.Diskless, "older", 1)
	rig.ProduceValues(t, producer, "older", "0")
	rig.ProduceValues(t, producer, "older", "1")
	rig.CreateTopic(t, c, rig.Diskless, "newer", 1, "retention.ms=-1")
	for _, value := range []string{"a", "b", "c"} {
		rig.ProduceValues(t, producer, "newer", value)
	}
	tailer := rig.Client(t, c, kgo.ConsumeTopics("newer"), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))
	poll := func(count int) (values []string) {
		for ctx := rig.Patient(t); len(values) < count; {
			fetches := tailer.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			values = append(values, rig.ValuesOf(fetches.Records())...)
		}
		return values
	}
	require.Equal(t, []string{"a", "b", "c"}, poll(3))
	rig.LoseNodes(c, 1, 2, 3)

	text, err := rig.RunRecover(t, c, 1)
	require.NoError(t, err)
	require.Contains(t, text, "newer-0: 2 at their old offsets, 1 after the gap")
	for id := 1; id <= 3; id++ {
		c.Set(id, rig.CompactionInterval, "100")
		c.Set(id, rig.DeleteDelay, "200")
	}
	c.Restart(1, 2, 3)
	rig.ProduceValues(t, producer, "older", "2")
	rig.ProduceValues(t, producer, "newer", "d")
	require.Equal(t, []string{"c", "d"}, poll(2), "a consumer may read a record twice, and skips none")

	requireAll := func() {
		requireOffsets(t, c, "older", map[int64]string{0: "0", 1: "1", rig.GapEnd: "2"})
		requireOffsets(t, c, "newer", map[int64]string{0: "a", 1: "b", rig.GapEnd: "c", rig.GapEnd + 1: "d"})
	}
	requireAll()
	rig.ConfirmRecovery(t, c, 1)
	rig.AwaitEmptyWAL(t, c)
	requireAll()
	described, err := rig.Admin(t, c).DescribeTopicConfigs(rig.Patient(t), "newer")
	require.NoError(t, err)
	for _, config := range described[0].Configs {
		require.True(t, config.Key != "retention.ms" || config.MaybeValue() == "-1")
	}
}

func TestARecoveryRestoresNoRecordThatItsProducerWasToldIsNotStored(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, rig.NoCompaction)
	rig.RequireCode(t, nil, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, "acknowledged")).ErrorCode)
	store.LoseNextReply(faulty.Put)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, "in doubt")).ErrorCode)
	store.Fail(faulty.Put)
	rig.RequireCode(t, kerr.KafkaStorageError, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, "refused")).ErrorCode)
	rig.LoseNodes(c, 1)
	store.Heal()

	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "next")
	values := rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 2))
	require.Equal(t, "acknowledged", values[0])
	require.NotContains(t, values, "refused")
	require.Less(t, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, "last")).BaseOffset, int64(rig.GapEnd+3))
}

func TestARecoverysGapCountsNeitherAsLagNorAsLoss(t *testing.T) {
	c := rig.Briskly(t, rig.FewOffsetPartitions)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "read", "unread")
	rig.AwaitCopy(t, c)
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b")
	offsets := kadm.Offsets{}
	offsets.AddOffset("t", 0, 1, -1)
	require.NoError(t, rig.Admin(t, c).CommitAllOffsets(rig.Patient(t), "g", offsets))
	requireFigures := func(lag, lost int) {
		output, err := rig.RunCommand(t, "lag", "--group", "g", "--json", "--bootstrap-server", c.Addr())
		require.Equal(t, lost > 0, err != nil, err)
		require.Regexp(t, fmt.Sprintf(`"lag": ?%d,`, lag), output)
		require.Regexp(t, fmt.Sprintf(`"lost\w*": ?%d\b`, lost), output)
	}
	requireFigures(3, 0)
	_, topics := rig.HTTPGet(t, c.URL(1)+"/api/v1/topics/t")
	require.Regexp(t, `"records": ?4,`, topics)
	rig.RequireCode(t, nil, rig.Trim(t, rig.Dial(t, c.Addr()), "t", rig.GapEnd+1).ErrorCode)
	requireFigures(1, 2)
}

func TestAMemberOfAGroupThatARecoveryLostIsToldToJoinAgain(t *testing.T) {
	c := rig.Briskly(t, rig.FewOffsetPartitions)
	rig.CreateTopic(t, c, rig.Diskless, "orders", 1)
	rig.ProduceValues(t, rig.Client(t, c), "orders", "v")
	rig.AwaitCopy(t, c)
	heartbeat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	heartbeat.Version, heartbeat.Group, heartbeat.MemberID, heartbeat.MemberEpoch = 1, "g", "member", 3
	awaitAnswer := func(want *kerr.Error) {
		rig.Eventually(t, func(collect *assert.CollectT) {
			response, err := heartbeat.RequestWith(rig.Patient(t), rig.Client(t, c))
			require.NoError(collect, err)
			rig.RequireCode(collect, want, response.ErrorCode)
		})
	}
	awaitAnswer(kerr.GroupIDNotFound)
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	awaitAnswer(kerr.UnknownMemberID)
}

func TestAClusterIsRecoveredFromItsWALAloneIfItNeverWroteACopy(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.NoCompaction)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b")
	rig.LoseNodes(c, 1)
	for _, piece := range rig.ObjectsIn(t, c, "state") {
		require.NoError(t, os.Remove(piece))
	}
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.RequireLog(t, c, "t", rig.GapEnd, "a", "b")
}

func TestKeysAreCleanedAcrossARecoverysGap(t *testing.T) {
	c := rig.Briskly(t, rig.Transactional()...)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "delete.retention.ms=1")
	put := func(key, value string) {
		record := &kgo.Record{Topic: "t", Key: []byte(key), Value: []byte(value)}
		require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), record).FirstErr())
	}
	put("kept", "kept")
	put("k", "old")
	rig.AwaitCopy(t, c)
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	put("k", "new")
	put("last", "last")
	rig.AwaitValues(t, c, 1, "t", "kept", "new", "last")
	requireOffsets(t, c, "t", map[int64]string{0: "kept", rig.GapEnd: "new", rig.GapEnd + 1: "last"})
}

func TestATransactionIsWholeOrAbortedAfterEveryDiskIsLost(t *testing.T) {
	t.Parallel()
	c, topics := tarntest.Start(t, rig.Transactional(rig.NoCompaction)...), []string{"t", "u"}
	for _, topic := range topics {
		rig.CreateTopic(t, c, rig.Diskless, topic, 1)
	}
	for _, f := range rig.Flows {
		cl := rig.Transactor(t, c, f, string(f))
		rig.Transact(t, cl, kgo.TryCommit, topics, "committed")
		rig.Transact(t, cl, kgo.TryAbort, topics, "aborted")
		rig.Begin(t, cl, topics, "open")
	}
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.Transact(t, rig.Transactor(t, c, rig.NewerFlow, "next"), kgo.TryCommit, topics, "next")
	for _, topic := range topics {
		rig.RequireCommitted(t, c, topic, "committed", "committed", "next")
	}
}

func TestACommitIsAcknowledgedOnlyOnceTheBucketKnowsOfIt(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, rig.Transactional()...)
	cl := rig.Transactor(t, c, rig.NewerFlow, "x")
	rig.Begin(t, cl, []string{"t"}, "v")
	store.Hang(faulty.Put)
	committed := make(chan error, 1)
	go func() { committed <- cl.EndTransaction(rig.Patient(t), kgo.TryCommit) }()
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, c, 1, `tarn_request_seconds_count{request="EndTxn"}`))
	})
	require.Empty(t, committed)
	store.Heal()
	require.NoError(t, <-committed)

	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.RequireCommitted(t, c, "t", "v")
}

func TestATransactionOverBothModesStaysWholeWhenOnlyTheMetadataIsLost(t *testing.T) {
	t.Parallel()
	c, topics := tarntest.Start(t, rig.Transactional(rig.NoCompaction)...), []string{"classic", "diskless"}
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	rig.CreateTopic(t, c, rig.Diskless, "diskless", 1)
	finished, running := rig.Transactor(t, c, rig.OlderFlow, "finished"), rig.Transactor(t, c, rig.NewerFlow, "running")
	rig.Begin(t, running, topics, "running")
	rig.Transact(t, finished, kgo.TryCommit, topics, "finished") // No batch follows its marker to the bucket.
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_open_transactions")) })
	c.Stop(1)
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(1), "raft")))

	require.Equal(t, 1, rig.MustRecover(t, c, 1).OpenTransactions)
	c.Restart(1)
	require.NoError(t, running.EndTransaction(rig.Patient(t), kgo.TryCommit))
	for _, topic := range topics {
		rig.RequireCommitted(t, c, topic, "running", "finished")
	}
}

func TestATransactionThatARecoveryAbortedInItsDisklessPartitionsCannotCommitTheRest(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Transactional(rig.NoCompaction, tarntest.Set("tarn.format.max", "1"))...)
	topics := []string{"classic", "diskless"}
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	rig.CreateTopic(t, c, rig.Diskless, "diskless", 1)
	running := rig.Transactor(t, c, rig.NewerFlow, "running")
	rig.Begin(t, running, topics, "running")
	c.Stop(1)
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(1), "raft")))
	_, err := rig.RunRecover(t, c, 1)
	require.ErrorContains(t, err, "remove tarn.format.max")

	c.Unset(1, "tarn.format.max")
	require.Equal(t, 1, rig.MustRecover(t, c, 1).AbortedTransactions)
	c.Restart(1)
	require.Error(t, running.EndTransaction(rig.Patient(t), kgo.TryCommit))
	rig.Transact(t, rig.Transactor(t, c, rig.NewerFlow, "next"), kgo.TryCommit, topics, "next")
	for _, topic := range topics {
		rig.RequireCommitted(t, c, topic, "next")
	}
}

func TestATableInAnOutsideCatalogHasEachRecordOnceAfterARecovery(t *testing.T) {
	t.Parallel()
	outside := rig.StartOutsideCatalog(t)
	c := tarntest.Start(t, append(outside.Options(), rig.NoCompaction, tarntest.Set("tarn.iceberg.commit.interval.ms", "100"))...)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	awaitRows := func(rows int64) {
		cursor := fmt.Sprintf(`\"rows\":%d,`, rows)
		rig.Eventually(t, func(t *assert.CollectT) {
			files := rig.FilesUnder(t, outside.Dir, ".metadata.json")
			require.NotEmpty(t, files)
			latest, err := os.ReadFile(files[len(files)-1])
			require.NoError(t, err)
			require.Contains(t, string(latest), cursor)
		})
	}
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(0, 1)...)
	awaitRows(2)
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(2)...)
	awaitRows(3)
	requireOffsets(t, c, "t", map[int64]string{0: `{"n":0}`, 1: `{"n":1}`, rig.GapEnd: `{"n":2}`})
}

func TestARecoveryOfAClusterThatGoesOnCannotBeConfirmedAndHidesNoCopy(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "before")
	rig.AwaitCopy(t, c)
	drill := tarntest.Start(t, tarntest.Set("ursa.storage.path", c.StoreDir()), tarntest.Set("tarn.store.shared", "true"), rig.NoCompaction)
	rig.LoseNodes(drill, 1)
	_, err := rig.RunRecover(t, drill, 1)
	require.ErrorContains(t, err, "broker 1 seems to be running")
	rig.MustRecover(t, drill, 1, "--force")
	drill.Set(1, rig.CompactionInterval, "100")
	for range 2 { // Each run writes a snapshot. Two newer ones would let the real cluster's own be pruned.
		before := rig.FilesUnder(t, c.StoreDir(), ".snapshot")
		drill.Restart(1)
		rig.Eventually(t, func(t *assert.CollectT) { require.NotSubset(t, before, rig.FilesUnder(t, c.StoreDir(), ".snapshot")) })
	}
	drill.Set(1, rig.CompactionInterval, "3153600000000")
	drill.Restart(1)

	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "after")
	rig.AwaitCopy(t, c)
	_, err = rig.RunCommand(t, "recover", "--confirm", "--bootstrap-server", drill.Addr())
	require.ErrorContains(t, err, "has gone on")

	drill.Stop(1)
	rig.LoseNodes(c, 1)
	_, err = rig.RunRecover(t, c, 1)
	require.ErrorContains(t, err, "two histories")
	rig.MustRecover(t, c, 1, "--up-to-index", fmt.Sprint(1<<39))
	c.Restart(1)
	rig.RequireLog(t, c, "t", 0, "before", "after")
}

func TestALogThatIsOlderThanTheCopyLosesNothingThatTheCopyHas(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	c.Stop(1)
	raft, stale := filepath.Join(c.DataDir(1), "raft"), filepath.Join(t.TempDir(), "raft")
	require.NoError(t, os.CopyFS(stale, os.DirFS(raft)))
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	rig.AwaitCopy(t, c)
	c.Stop(1)
	require.NoError(t, os.RemoveAll(raft))
	require.NoError(t, os.CopyFS(raft, os.DirFS(stale)))
	require.False(t, rig.MustRecover(t, c, 1, "--from-disk").SomeLost)
	c.Restart(1)
	rig.RequireLog(t, c, "t", 0, "v")
}
