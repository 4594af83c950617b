package e2e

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
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestRecordsNewerThanTheCopyAreRecoveredAndRunningClientsCarryOn(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), noCompaction, tarntest.Set("controlled.shutdown.enable", "false"))
	producer := client(t, c, kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1))
	createTopic(t, c, diskless, "older", 1)
	produceValues(t, producer, "older", "0")
	produceValues(t, producer, "older", "1")
	createTopic(t, c, diskless, "newer", 1, "retention.ms=-1")
	for _, value := range []string{"a", "b", "c"} {
		produceValues(t, producer, "newer", value)
	}
	tailer := client(t, c, kgo.ConsumeTopics("newer"), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))
	poll := func(count int) (values []string) {
		for ctx := patient(t); len(values) < count; {
			fetches := tailer.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			values = append(values, valuesOf(fetches.Records())...)
		}
		return values
	}
	require.Equal(t, []string{"a", "b", "c"}, poll(3))
	loseNodes(c, 1, 2, 3)

	text, err := runRecover(t, c, 1)
	require.NoError(t, err)
	require.Contains(t, text, "newer-0: 2 at their old offsets, 1 after the gap")
	for id := 1; id <= 3; id++ {
		c.Set(id, compactionInterval, "100")
		c.Set(id, deleteDelay, "200")
	}
	c.Restart(1, 2, 3)
	produceValues(t, producer, "older", "2")
	produceValues(t, producer, "newer", "d")
	require.Equal(t, []string{"c", "d"}, poll(2), "a consumer may read a record twice, and skips none")

	requireAll := func() {
		requireOffsets(t, c, "older", map[int64]string{0: "0", 1: "1", gapEnd: "2"})
		requireOffsets(t, c, "newer", map[int64]string{0: "a", 1: "b", gapEnd: "c", gapEnd + 1: "d"})
	}
	requireAll()
	confirmRecovery(t, c, 1)
	awaitEmptyWAL(t, c)
	requireAll()
	described, err := admin(t, c).DescribeTopicConfigs(patient(t), "newer")
	require.NoError(t, err)
	for _, config := range described[0].Configs {
		require.True(t, config.Key != "retention.ms" || config.MaybeValue() == "-1")
	}
}

func TestARecoveryRestoresNoRecordThatItsProducerWasToldIsNotStored(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, noCompaction)
	requireCode(t, nil, produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, "acknowledged")).ErrorCode)
	store.LoseNextReply(faulty.Put)
	requireCode(t, kerr.RequestTimedOut, produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, "in doubt")).ErrorCode)
	store.Fail(faulty.Put)
	requireCode(t, kerr.KafkaStorageError, produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, "refused")).ErrorCode)
	loseNodes(c, 1)
	store.Heal()

	mustRecover(t, c, 1)
	c.Restart(1)
	produceValues(t, client(t, c), "t", "next")
	values := valuesOf(consumeRecords(t, c, "t", 2))
	require.Equal(t, "acknowledged", values[0])
	require.NotContains(t, values, "refused")
	require.Less(t, produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, "last")).BaseOffset, int64(gapEnd+3))
}

func TestARecoverysGapCountsNeitherAsLagNorAsLoss(t *testing.T) {
	c := briskly(t, fewOffsetPartitions)
	createTopic(t, c, diskless, "t", 1)
	produceValues(t, client(t, c), "t", "read", "unread")
	awaitCopy(t, c)
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	produceValues(t, client(t, c), "t", "a", "b")
	offsets := kadm.Offsets{}
	offsets.AddOffset("t", 0, 1, -1)
	require.NoError(t, admin(t, c).CommitAllOffsets(patient(t), "g", offsets))
	requireFigures := func(lag, lost int) {
		output, err := runCommand(t, "lag", "--group", "g", "--json", "--bootstrap-server", c.Addr())
		require.Equal(t, lost > 0, err != nil, err)
		require.Regexp(t, fmt.Sprintf(`"lag": ?%d,`, lag), output)
		require.Regexp(t, fmt.Sprintf(`"lost\w*": ?%d\b`, lost), output)
	}
	requireFigures(3, 0)
	_, topics := httpGet(t, c.URL(1)+"/api/v1/topics/t")
	require.Regexp(t, `"records": ?4,`, topics)
	requireCode(t, nil, trim(t, dial(t, c.Addr()), "t", gapEnd+1).ErrorCode)
	requireFigures(1, 2)
}

func TestAMemberOfAGroupThatARecoveryLostIsToldToJoinAgain(t *testing.T) {
	c := briskly(t, fewOffsetPartitions)
	createTopic(t, c, diskless, "orders", 1)
	produceValues(t, client(t, c), "orders", "v")
	awaitCopy(t, c)
	heartbeat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	heartbeat.Version, heartbeat.Group, heartbeat.MemberID, heartbeat.MemberEpoch = 1, "g", "member", 3
	awaitAnswer := func(want *kerr.Error) {
		eventually(t, func(collect *assert.CollectT) {
			response, err := heartbeat.RequestWith(patient(t), client(t, c))
			require.NoError(collect, err)
			requireCode(collect, want, response.ErrorCode)
		})
	}
	awaitAnswer(kerr.GroupIDNotFound)
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	awaitAnswer(kerr.UnknownMemberID)
}

func TestAClusterIsRecoveredFromItsWALAloneIfItNeverWroteACopy(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, noCompaction)
	createTopic(t, c, diskless, "t", 1)
	produceValues(t, client(t, c), "t", "a", "b")
	loseNodes(c, 1)
	for _, piece := range objectsIn(t, c, "state") {
		require.NoError(t, os.Remove(piece))
	}
	mustRecover(t, c, 1)
	c.Restart(1)
	requireLog(t, c, "t", gapEnd, "a", "b")
}

func TestKeysAreCleanedAcrossARecoverysGap(t *testing.T) {
	c := briskly(t, transactional()...)
	createTopic(t, c, diskless, "t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "delete.retention.ms=1")
	put := func(key, value string) {
		record := &kgo.Record{Topic: "t", Key: []byte(key), Value: []byte(value)}
		require.NoError(t, client(t, c).ProduceSync(patient(t), record).FirstErr())
	}
	put("kept", "kept")
	put("k", "old")
	awaitCopy(t, c)
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	put("k", "new")
	put("last", "last")
	awaitValues(t, c, 1, "t", "kept", "new", "last")
	requireOffsets(t, c, "t", map[int64]string{0: "kept", gapEnd: "new", gapEnd + 1: "last"})
}

func TestATransactionIsWholeOrAbortedAfterEveryDiskIsLost(t *testing.T) {
	t.Parallel()
	c, topics := tarntest.Start(t, transactional(noCompaction)...), []string{"t", "u"}
	for _, topic := range topics {
		createTopic(t, c, diskless, topic, 1)
	}
	for _, f := range flows {
		cl := transactor(t, c, f, string(f))
		transact(t, cl, kgo.TryCommit, topics, "committed")
		transact(t, cl, kgo.TryAbort, topics, "aborted")
		begin(t, cl, topics, "open")
	}
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	transact(t, transactor(t, c, newerFlow, "next"), kgo.TryCommit, topics, "next")
	for _, topic := range topics {
		requireCommitted(t, c, topic, "committed", "committed", "next")
	}
}

func TestACommitIsAcknowledgedOnlyOnceTheBucketKnowsOfIt(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, transactional()...)
	cl := transactor(t, c, newerFlow, "x")
	begin(t, cl, []string{"t"}, "v")
	store.Hang(faulty.Put)
	committed := make(chan error, 1)
	go func() { committed <- cl.EndTransaction(patient(t), kgo.TryCommit) }()
	eventually(t, func(t *assert.CollectT) {
		require.Positive(t, metric(t, c, 1, `tarn_request_seconds_count{request="EndTxn"}`))
	})
	require.Empty(t, committed)
	store.Heal()
	require.NoError(t, <-committed)

	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	requireCommitted(t, c, "t", "v")
}

func TestATransactionOverBothModesStaysWholeWhenOnlyTheMetadataIsLost(t *testing.T) {
	t.Parallel()
	c, topics := tarntest.Start(t, transactional(noCompaction)...), []string{"classic", "diskless"}
	createTopic(t, c, classic, "classic", 1)
	createTopic(t, c, diskless, "diskless", 1)
	finished, running := transactor(t, c, olderFlow, "finished"), transactor(t, c, newerFlow, "running")
	begin(t, running, topics, "running")
	transact(t, finished, kgo.TryCommit, topics, "finished") // No batch follows its marker to the bucket.
	eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, metric(t, c, 1, "tarn_open_transactions")) })
	c.Stop(1)
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(1), "raft")))

	require.Equal(t, 1, mustRecover(t, c, 1).OpenTransactions)
	c.Restart(1)
	require.NoError(t, running.EndTransaction(patient(t), kgo.TryCommit))
	for _, topic := range topics {
		requireCommitted(t, c, topic, "running", "finished")
	}
}

func TestATransactionThatARecoveryAbortedInItsDisklessPartitionsCannotCommitTheRest(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, transactional(noCompaction, tarntest.Set("tarn.format.max", "1"))...)
	topics := []string{"classic", "diskless"}
	createTopic(t, c, classic, "classic", 1)
	createTopic(t, c, diskless, "diskless", 1)
	running := transactor(t, c, newerFlow, "running")
	begin(t, running, topics, "running")
	c.Stop(1)
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(1), "raft")))
	_, err := runRecover(t, c, 1)
	require.ErrorContains(t, err, "remove tarn.format.max")

	c.Unset(1, "tarn.format.max")
	require.Equal(t, 1, mustRecover(t, c, 1).AbortedTransactions)
	c.Restart(1)
	require.Error(t, running.EndTransaction(patient(t), kgo.TryCommit))
	transact(t, transactor(t, c, newerFlow, "next"), kgo.TryCommit, topics, "next")
	for _, topic := range topics {
		requireCommitted(t, c, topic, "next")
	}
}

func TestATableInAnOutsideCatalogHasEachRecordOnceAfterARecovery(t *testing.T) {
	t.Parallel()
	outside := startOutsideCatalog(t)
	c := tarntest.Start(t, append(outside.options(), noCompaction, tarntest.Set("tarn.iceberg.commit.interval.ms", "100"))...)
	createTopic(t, c, diskless, "t", 1, tableOn, jsonValues)
	awaitRows := func(rows int64) {
		cursor := fmt.Sprintf(`\"rows\":%d,`, rows)
		eventually(t, func(t *assert.CollectT) {
			files := filesUnder(t, outside.dir, ".metadata.json")
			require.NotEmpty(t, files)
			latest, err := os.ReadFile(files[len(files)-1])
			require.NoError(t, err)
			require.Contains(t, string(latest), cursor)
		})
	}
	produceValues(t, client(t, c), "t", numbered(0, 1)...)
	awaitRows(2)
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	produceValues(t, client(t, c), "t", numbered(2)...)
	awaitRows(3)
	requireOffsets(t, c, "t", map[int64]string{0: `{"n":0}`, 1: `{"n":1}`, gapEnd: `{"n":2}`})
}

func TestARecoveryOfAClusterThatGoesOnCannotBeConfirmedAndHidesNoCopy(t *testing.T) {
	c := briskly(t)
	createTopic(t, c, diskless, "t", 1)
	produceValues(t, client(t, c), "t", "before")
	awaitCopy(t, c)
	drill := tarntest.Start(t, tarntest.Set("ursa.storage.path", c.StoreDir()), tarntest.Set("tarn.store.shared", "true"), noCompaction)
	loseNodes(drill, 1)
	_, err := runRecover(t, drill, 1)
	require.ErrorContains(t, err, "broker 1 seems to be running")
	mustRecover(t, drill, 1, "--force")
	drill.Set(1, compactionInterval, "100")
	for range 2 { // Each run writes a snapshot. Two newer ones would let the real cluster's own be pruned.
		before := filesUnder(t, c.StoreDir(), ".snapshot")
		drill.Restart(1)
		eventually(t, func(t *assert.CollectT) { require.NotSubset(t, before, filesUnder(t, c.StoreDir(), ".snapshot")) })
	}
	drill.Set(1, compactionInterval, "3153600000000")
	drill.Restart(1)

	c.Restart(1)
	produceValues(t, client(t, c), "t", "after")
	awaitCopy(t, c)
	_, err = runCommand(t, "recover", "--confirm", "--bootstrap-server", drill.Addr())
	require.ErrorContains(t, err, "has gone on")

	drill.Stop(1)
	loseNodes(c, 1)
	_, err = runRecover(t, c, 1)
	require.ErrorContains(t, err, "two histories")
	mustRecover(t, c, 1, "--up-to-index", fmt.Sprint(1<<39))
	c.Restart(1)
	requireLog(t, c, "t", 0, "before", "after")
}

func TestALogThatIsOlderThanTheCopyLosesNothingThatTheCopyHas(t *testing.T) {
	c := briskly(t)
	createTopic(t, c, diskless, "t", 1)
	c.Stop(1)
	raft, stale := filepath.Join(c.DataDir(1), "raft"), filepath.Join(t.TempDir(), "raft")
	require.NoError(t, os.CopyFS(stale, os.DirFS(raft)))
	c.Restart(1)
	produceValues(t, client(t, c), "t", "v")
	awaitCopy(t, c)
	c.Stop(1)
	require.NoError(t, os.RemoveAll(raft))
	require.NoError(t, os.CopyFS(raft, os.DirFS(stale)))
	require.False(t, mustRecover(t, c, 1, "--from-disk").SomeLost)
	c.Restart(1)
	requireLog(t, c, "t", 0, "v")
}
