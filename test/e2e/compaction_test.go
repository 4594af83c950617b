package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	deleteDelay   = "tarn.object.delete.delay.ms"
	purgeDeadline = "tarn.compaction.purge.deadline.ms"
	sweepInterval = "tarn.object.sweep.interval.ms"
	onBrokers     = "tarn.compaction.on.brokers"
)

// briskly starts a cluster that compacts, checks retention and deletes with hardly a pause.
func briskly(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	t.Parallel()
	return tarntest.Start(t, append([]tarntest.Option{
		tarntest.Set(compactionInterval, "100"), tarntest.Set(deleteDelay, "200"), tarntest.Set("log.retention.check.interval.ms", "100"),
	}, options...)...)
}

// objectsIn lists the files in the bucket's "wal" or "compacted" folder, in the order of their keys.
func objectsIn(t require.TestingT, c *tarntest.Cluster, folder string) []string {
	return slices.DeleteFunc(filesUnder(t, c.StoreDir(), ""), func(path string) bool { return filepath.Base(filepath.Dir(path)) != folder })
}

func awaitEmptyWAL(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { require.Empty(t, objectsIn(t, c, "wal")) })
}

// awaitGone waits until no file in the bucket holds the text.
func awaitGone(t *testing.T, c *tarntest.Cluster, text string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		for _, path := range filesUnder(t, c.StoreDir(), "") {
			require.False(t, bytes.Contains(readFile(t, path), []byte(text)), "%s is in %s", text, path)
		}
	})
}

// writeTogether writes a batch to partition 0 of several topics in one request, and so one object.
func writeTogether(t *testing.T, c *tarntest.Cluster, batches map[string][]byte) {
	request := produceRequest("", 0, nil)
	request.Topics = nil
	for topic, b := range batches {
		request.Topics = append(request.Topics, produceRequest(topic, 0, b).Topics...)
	}
	for _, topic := range ask[*kmsg.ProduceResponse](t, dial(t, c.BrokerAddr(1)), request).Topics {
		requireCode(t, nil, topic.Partitions[0].ErrorCode)
	}
}

func fetchEverything(t *testing.T, c *tarntest.Cluster, topic string) (batches []byte) {
	conn := dial(t, c.BrokerAddr(1))
	for offset, end := locate(t, conn, topic, -2).Offset, locate(t, conn, topic, -1).Offset; offset < end; {
		got := fetchFrom(t, conn, topic, offset)
		requireCode(t, nil, got.ErrorCode)
		records := decodeRecords(t, got.RecordBatches)
		batches, offset = append(batches, got.RecordBatches...), int64(records[len(records)-1].Offset)+1
	}
	return batches
}

func TestCompactionLeavesTheSameBatchesAtTheSameOffsets(t *testing.T) {
	c := briskly(t, tarntest.Set(onBrokers, "false"))
	createTopic(t, c, diskless, "t", 1)
	conn := dial(t, c.Addr())
	for i := range 40 { // Several row groups' worth.
		b, err := batch.Build([]batch.Record{
			{Timestamp: time.Now().UnixMilli(), Value: fmt.Append(nil, i)}, {Timestamp: time.Now().UnixMilli(), Value: make([]byte, i%4*300_000)},
		}, batch.Options{Codec: batch.Codec(max(0, i%10-5)), Producer: &batch.Producer{ID: 1, BaseSequence: int32(2 * i)}})
		require.NoError(t, err)
		requireCode(t, nil, produceBatch(t, conn, "t", b).ErrorCode)
	}
	before := fetchEverything(t, c, "t")
	require.Len(t, objectsIn(t, c, "wal"), 40, "brokers were forbidden to compact")

	c.AddCompactor()
	awaitEmptyWAL(t, c)
	require.True(t, bytes.Equal(before, fetchEverything(t, c, "t")))
	require.Greater(t, metric(t, c, 1, "tarn_compacted_ranges"), 1.0)

	retried := batchOf(t, &batch.Producer{ID: 1, BaseSequence: 78}, "a", "b")
	require.EqualValues(t, 78, produceBatch(t, conn, "t", retried).BaseOffset, "a duplicate is still known")
	c.Stop(2)
	produceBatch(t, conn, "t", batchOf(t, nil, "in the WAL"))
	require.Equal(t, "in the WAL", slices.Concat(decodeValues(t, fetchEverything(t, c, "t")))[80])
}

func TestAPassOverAThousandQuietPartitionsIsOnePut(t *testing.T) {
	c := briskly(t, tarntest.Set(onBrokers, "false"))
	createTopic(t, c, diskless, "t", 1000)
	var records []*kgo.Record
	for i := range int32(3000) {
		records = append(records, &kgo.Record{Topic: "t", Partition: i % 1000, Value: fmt.Append(nil, i)})
	}
	require.NoError(t, client(t, c).ProduceSync(patient(t), records...).FirstErr())
	c.AddCompactor()
	awaitEmptyWAL(t, c)
	require.Len(t, objectsIn(t, c, "compacted"), 1)
	for _, got := range consumeRecords(t, c, "t", len(records)) {
		require.Equal(t, fmt.Sprint(got.Offset*1000+int64(got.Partition)), string(got.Value))
	}
}

func TestSmallRangesAreMergedSoTheIndexDoesNotGrowWithWrites(t *testing.T) {
	c := briskly(t, tarntest.Set(compactionInterval, "5"), tarntest.Set(flushInterval, "1"))
	createTopic(t, c, diskless, "t", 1)
	conn := dial(t, c.Addr())
	var values []string
	for i := range 50 {
		values = append(values, fmt.Sprint(i))
		produceBatch(t, conn, "t", batchOf(t, nil, values[i]))
		eventually(t, func(t *assert.CollectT) { require.Zero(t, metric(t, c, 1, "tarn_wal_backlog_batches")) })
	}
	eventually(t, func(t *assert.CollectT) { require.Len(t, objectsIn(t, c, "compacted"), 50/16+50%16) })
	require.EqualValues(t, 50/16+50%16, metric(t, c, 1, "tarn_compacted_ranges"))
	require.Equal(t, values, decodeValues(t, fetchEverything(t, c, "t")))
}

func TestDeletedAndExpiredRecordsLeaveAnObjectThatOthersShare(t *testing.T) {
	c := briskly(t, tarntest.Set(purgeDeadline, "1000"))
	for _, topic := range []string{"kept", "deleted", "trimmed", "expired", "outgrown"} {
		createTopic(t, c, diskless, topic, 1)
	}
	bulk := strings.Repeat("k", 100_000) // The object is never mostly dead.
	writeTogether(t, c, map[string][]byte{
		"kept": batchOf(t, nil, bulk), "deleted": batchOf(t, nil, "secret-deleted"), "trimmed": batchOf(t, nil, "secret-trimmed", "same batch"),
		"expired": batchOf(t, nil, "secret-expired"), "outgrown": batchOf(t, nil, "secret-outgrown"),
	})
	awaitEmptyWAL(t, c)
	conn, adm := dial(t, c.Addr()), admin(t, c)

	_, err := adm.DeleteTopic(patient(t), "deleted")
	require.NoError(t, err)
	awaitGone(t, c, "secret-deleted")
	require.EqualValues(t, 1, trim(t, conn, "trimmed", 1).LowWatermark)
	awaitGone(t, c, "secret-trimmed")
	setTopicConfig(t, c, "expired", "retention.ms", "1")
	awaitGone(t, c, "secret-expired")
	setTopicConfig(t, c, "outgrown", "retention.bytes", "1000")
	produceBatch(t, conn, "outgrown", batchOf(t, nil, bulk[:1000]))
	awaitGone(t, c, "secret-outgrown")

	require.Equal(t, []string{bulk}, decodeValues(t, fetchEverything(t, c, "kept")))
	require.Equal(t, []string{"same batch"}, decodeValues(t, fetchEverything(t, c, "trimmed")))
	require.Equal(t, []string{bulk[:1000]}, decodeValues(t, fetchEverything(t, c, "outgrown")))
	require.EqualValues(t, 1, locate(t, conn, "expired", -2).Offset)
}

// watchedStore counts the GETs of one object.
type watchedStore struct {
	object.Store
	name atomic.Pointer[string]
	gets atomic.Int32
}

func (s *watchedStore) Get(ctx context.Context, key string, offset int64, into []byte) error {
	if name := s.name.Load(); name != nil && strings.HasSuffix(key, *name) {
		s.gets.Add(1)
	}
	return s.Store.Get(ctx, key, offset, into)
}

func TestRetentionBySizeCutsARowGroupWithOneRead(t *testing.T) {
	var store watchedStore
	c := briskly(t, tarntest.Set(onBrokers, "false"), tarntest.Set("tarn.cache.bytes", "0"), tarntest.WrapStore(func(inner object.Store) object.Store {
		store.Store = inner
		return &store
	}))
	createTopic(t, c, diskless, "t", 1, "retention.ms=-1")
	createTopic(t, c, diskless, "clock", 1, "retention.ms=1")
	// The first batch is so large that the index goes on overestimating what is left without it.
	conn, small := dial(t, c.Addr()), batchOf(t, nil, "small")
	produceBatch(t, conn, "t", batchOf(t, nil, strings.Repeat("x", 50_000)))
	for range 7 {
		produceBatch(t, conn, "t", small)
	}
	c.Set(1, onBrokers, "true")
	c.Restart(1)
	awaitEmptyWAL(t, c)
	objects := objectsIn(t, c, "compacted")
	require.Len(t, objects, 1)
	store.name.Store(new(filepath.Base(objects[0])))

	setTopicConfig(t, c, "t", "retention.bytes", fmt.Sprint(5*len(small)+1))
	conn = dial(t, c.Addr())
	for check := range int64(3) { // Each record here goes at a later check than the last.
		produceBatch(t, conn, "clock", small)
		for ctx := patient(t); locate(t, conn, "clock", -2).Offset <= check; time.Sleep(20 * time.Millisecond) {
			require.NoError(t, ctx.Err())
		}
	}
	require.EqualValues(t, 2, locate(t, conn, "t", -2).Offset, "six batches are the fewest that fill the limit")
	require.EqualValues(t, 1, store.gets.Load())
}

func setTopicConfig(t *testing.T, c *tarntest.Cluster, topic, key, value string) {
	response := ask[*kmsg.IncrementalAlterConfigsResponse](t, dial(t, c.BrokerAddr(1)), &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}}}},
	})
	requireCode(t, nil, response.Resources[0].ErrorCode)
}

func TestAMostlyDeadObjectIsRewrittenWithoutWaitingForTheDeadline(t *testing.T) {
	c := briskly(t)
	createTopic(t, c, diskless, "kept", 1)
	createTopic(t, c, diskless, "trimmed", 1)
	writeTogether(t, c, map[string][]byte{"kept": batchOf(t, nil, "v"), "trimmed": batchOf(t, nil, strings.Repeat("bulk", 10_000))})
	awaitEmptyWAL(t, c)
	trim(t, dial(t, c.Addr()), "trimmed", -1)
	awaitGone(t, c, "bulk")
	require.Equal(t, []string{"v"}, decodeValues(t, fetchEverything(t, c, "kept")))
}

func TestRetentionLooksInsideARowGroupThatSpansItsCutoff(t *testing.T) {
	c := briskly(t, tarntest.Set(onBrokers, "false"))
	createTopic(t, c, diskless, "t", 1, "retention.ms=-1")
	conn := dial(t, c.Addr())
	for _, age := range []time.Duration{72 * time.Hour, 48 * time.Hour, time.Hour, 96 * time.Hour} {
		b, err := batch.Build([]batch.Record{{Timestamp: time.Now().Add(-age).UnixMilli(), Value: []byte("v")}}, batch.Options{})
		require.NoError(t, err)
		produceBatch(t, conn, "t", b)
	}
	compactor := c.AddCompactor()
	awaitEmptyWAL(t, c)
	require.EqualValues(t, 1, metric(t, c, 1, "tarn_compacted_ranges"))
	setTopicConfig(t, c, "t", "retention.ms", fmt.Sprint((24 * time.Hour).Milliseconds()))
	eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 2, locate(t, conn, "t", -2).Offset) })
	require.Zero(t, metric(t, c, compactor, "tarn_damaged_object"))
}

func TestADamagedOrMissingObjectFailsOnlyItsOwnRanges(t *testing.T) {
	c := briskly(t, tarntest.Set(onBrokers, "false"))
	createTopic(t, c, diskless, "hurt", 1)
	createTopic(t, c, diskless, "whole", 1)
	for _, value := range []string{"zero", "spoiled", "two", "missing", "four"} {
		writeTogether(t, c, map[string][]byte{"hurt": batchOf(t, nil, value)})
	}
	writeTogether(t, c, map[string][]byte{"hurt": batchOf(t, nil, "spoiled"), "whole": batchOf(t, nil, "a neighbour")})
	c.Restart(1)
	written := objectsIn(t, c, "wal")
	require.Len(t, written, 6)
	for _, path := range written {
		require.NoError(t, os.WriteFile(path, bytes.Replace(readFile(t, path), []byte("spoiled"), []byte("SPOILED"), 1), 0o600))
	}
	require.NoError(t, os.Remove(written[3]))

	compactor := c.AddCompactor()
	eventually(t, func(t *assert.CollectT) { require.Equal(t, []string{written[1], written[5]}, objectsIn(t, c, "wal")) })
	for _, bad := range []string{written[1], written[3], written[5]} {
		key, _ := filepath.Rel(c.StoreDir(), bad)
		require.Contains(t, c.Log(compactor), key)
		require.EqualValues(t, 1, metric(t, c, compactor, fmt.Sprintf("tarn_damaged_object{key=%q}", key)))
	}
	conn := dial(t, c.Addr())
	require.Equal(t, []string{"a neighbour"}, decodeValues(t, fetchEverything(t, c, "whole")))
	for offset, want := range [][]string{{"zero"}, nil, {"two"}, nil, {"four"}, nil} {
		got := fetchFrom(t, conn, "hurt", int64(offset))
		require.Equal(t, want, decodeValues(t, got.RecordBatches))
		require.Equal(t, want == nil, got.ErrorCode == kerr.KafkaStorageError.Code)
	}

	c.Restart(1)
	compacted := objectsIn(t, c, "compacted")[0]
	require.NoError(t, os.WriteFile(compacted, bytes.Replace(readFile(t, compacted), []byte("two"), []byte("TWO"), 1), 0o600))
	conn = dial(t, c.Addr())
	requireCode(t, kerr.KafkaStorageError, fetchFrom(t, conn, "hurt", 2).ErrorCode)
	require.Contains(t, c.Log(1), filepath.Base(compacted)+" is damaged at byte")
	require.Equal(t, []string{"a neighbour"}, decodeValues(t, fetchEverything(t, c, "whole")))

	trim(t, conn, "hurt", -1)
	awaitEmptyWAL(t, c)
	require.Zero(t, metric(t, c, compactor, "tarn_damaged_object"))
}

// stalling is a store whose next matching PUT lands and then does not return until released.
type stalling struct {
	object.Store
	match            *atomic.Pointer[string]
	stalled, release chan struct{}
}

func newStalling() stalling {
	return stalling{match: new(atomic.Pointer[string]), stalled: make(chan struct{}), release: make(chan struct{})}
}

func (s stalling) option() tarntest.Option {
	return tarntest.WrapStore(func(inner object.Store) object.Store {
		wrapped := s
		wrapped.Store = inner
		return wrapped
	})
}

func (s stalling) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	err := s.Store.Put(ctx, key, data, known...)
	if match := s.match.Load(); match != nil && strings.Contains(key, *match) && s.match.CompareAndSwap(match, nil) {
		close(s.stalled)
		select {
		case <-s.release:
		case <-ctx.Done():
		}
	}
	return err
}

func TestAnUploadThatTheSweepOvertakesIsNeverCommitted(t *testing.T) {
	store := newStalling()
	c := briskly(t, store.option(), tarntest.Set(sweepInterval, "200"))
	createTopic(t, c, diskless, "t", 1)
	store.match.Store(new("/wal/"))
	conn, request := dial(t, c.Addr()), produceRequest("t", 0, batchOf(t, nil, "swept"))
	require.NoError(t, conn.Send(request))
	<-store.stalled
	awaitEmptyWAL(t, c)
	close(store.release)
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode)

	produceValues(t, client(t, c), "t", "stored")
	require.Equal(t, []string{"stored"}, valuesOf(consumeRecords(t, c, "t", 1)))
}

func TestTheSweepSparesARunningJobAndWhatIsNotOurs(t *testing.T) {
	store := newStalling()
	c := briskly(t, store.option(), tarntest.Set(sweepInterval, "200"), tarntest.Set("tarn.object.timeout.ms", "60000"))
	createTopic(t, c, diskless, "t", 1)
	store.match.Store(new("/compacted/"))
	produceValues(t, client(t, c), "t", "v")
	<-store.stalled

	ours := filepath.Dir(filepath.Dir(objectsIn(t, c, "compacted")[0]))
	const name = "00000000000000000000-0000000001-00000000000000000001"
	orphans := []string{filepath.Join(ours, "wal", name), filepath.Join(ours, "compacted", name+".parquet")}
	strangers := []string{filepath.Join(ours, "wal", "notes.txt"), filepath.Join(ours, "tables", name), filepath.Join(c.StoreDir(), "another-cluster", "wal", name)}
	for range 3 { // Each round takes another sweep.
		for _, path := range slices.Concat(strangers, orphans) {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, []byte("x"), 0o600))
		}
		eventually(t, func(t *assert.CollectT) {
			require.NoFileExists(t, orphans[0])
			require.NoFileExists(t, orphans[1])
		})
	}
	close(store.release)
	eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, metric(t, c, 1, "tarn_compacted_ranges")) })
	require.Equal(t, []string{"v"}, valuesOf(consumeRecords(t, c, "t", 1)))
	require.Zero(t, metric(t, c, 1, `tarn_compaction_jobs_total{kind="consolidate",result="error"}`))
	for _, path := range strangers {
		require.FileExists(t, path)
	}
}

func TestCompactorsShareTheWorkAndBrokersTakeOverWhenNoneIsAlive(t *testing.T) {
	c := briskly(t, tarntest.Binary(tarnBinary(t)))
	first, second := c.AddCompactor(), c.AddCompactor()
	createTopic(t, c, diskless, "t", 3)
	traffic := startTraffic(t, c, "t", 3)
	jobs := func(t require.TestingT, id int) float64 { return metric(t, c, id, "tarn_compaction_jobs_total") }
	eventually(t, func(t *assert.CollectT) { require.Positive(t, jobs(t, first)*jobs(t, second)) })
	require.Zero(t, jobs(t, 1))

	c.Kill(first)
	c.Pause(second)
	eventually(t, func(t *assert.CollectT) { require.Positive(t, jobs(t, 1)) })
	c.Resume(second)
	traffic.finish()
	eventually(t, func(t *assert.CollectT) { require.Zero(t, metric(t, c, 1, "tarn_wal_backlog_batches")) })
	for _, got := range consumeRecords(t, c, "t", int(3*traffic.acknowledged[0].Load())) {
		require.Equal(t, fmt.Sprint(got.Offset), string(got.Value))
	}
}

func TestWhenCompactionFallsFarBehindProducersAreSlowedAndThenRefused(t *testing.T) {
	c := briskly(t, tarntest.Set(onBrokers, "false"), tarntest.Set("tarn.compaction.max.backlog.batches", "8"))
	createTopic(t, c, diskless, "t", 1)
	createTopic(t, c, classic, "classic", 1)
	conn := dial(t, c.Addr())
	for i := range 8 {
		require.Equal(t, i > 4, strings.Contains(c.Log(1), "compaction is falling behind"))
		sent := time.Now()
		requireCode(t, nil, produceBatch(t, conn, "t", batchOf(t, nil, "v")).ErrorCode)
		if i == 7 {
			require.GreaterOrEqual(t, time.Since(sent), 500*time.Millisecond)
		}
	}
	refused := produceBatch(t, conn, "t", batchOf(t, nil, "v"))
	requireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "compaction is too far behind")
	requireCode(t, nil, writeAt(t, c, 1, "classic", -1, "v"))

	c.AddCompactor()
	produceValues(t, client(t, c), "t", "again")
}

func TestCompactedObjectsCanHaveAPrefixOfTheirOwn(t *testing.T) {
	elsewhere := t.TempDir()
	c := briskly(t, tarntest.Set("ursa.storage.compaction.prefix", elsewhere))
	createTopic(t, c, diskless, "t", 1)
	produceValues(t, client(t, c), "t", "v")
	awaitEmptyWAL(t, c)
	require.Empty(t, objectsIn(t, c, "compacted"))
	key, _ := filepath.Rel(elsewhere, filesUnder(t, elsewhere, ".parquet")[0])
	require.True(t, packed.IsKey(key))
	require.Equal(t, []string{"v"}, valuesOf(consumeRecords(t, c, "t", 1)))
}
