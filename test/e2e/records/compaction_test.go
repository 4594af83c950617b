package records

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
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func fetchEverything(t *testing.T, c *tarntest.Cluster, topic string) (batches []byte) {
	conn := rig.Dial(t, c.BrokerAddr(1))
	for offset, end := rig.Locate(t, conn, topic, -2).Offset, rig.Locate(t, conn, topic, -1).Offset; offset < end; {
		got := rig.FetchFrom(t, conn, topic, offset)
		rig.RequireCode(t, nil, got.ErrorCode)
		records := rig.DecodeRecords(t, got.RecordBatches)
		batches, offset = append(batches, got.RecordBatches...), int64(records[len(records)-1].Offset)+1
	}
	return batches
}

func TestCompactionLeavesTheSameBatchesAtTheSameOffsets(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.OnBrokers, "false"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	conn := rig.Dial(t, c.Addr())
	for i := range 40 { // Several row groups' worth.
		b, err := batch.Build([]batch.Record{
			{Timestamp: time.Now().UnixMilli(), Value: fmt.Append(nil, i)}, {Timestamp: time.Now().UnixMilli(), Value: make([]byte, i%4*300_000)},
		}, batch.Options{Codec: batch.Codec(max(0, i%10-5)), Producer: &batch.Producer{ID: 1, BaseSequence: int32(2 * i)}})
		require.NoError(t, err)
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", b).ErrorCode)
	}
	before := fetchEverything(t, c, "t")
	require.Len(t, rig.ObjectsIn(t, c, "wal"), 40, "brokers were forbidden to compact")

	c.AddCompactor()
	rig.AwaitEmptyWAL(t, c)
	require.True(t, bytes.Equal(before, fetchEverything(t, c, "t")))
	require.Greater(t, rig.Metric(t, c, 1, "tarn_compacted_ranges"), 1.0)

	retried := rig.BatchOf(t, &batch.Producer{ID: 1, BaseSequence: 78}, "a", "b")
	require.EqualValues(t, 78, rig.ProduceBatch(t, conn, "t", retried).BaseOffset, "a duplicate is still known")
	c.Stop(2)
	rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "in the WAL"))
	require.Equal(t, "in the WAL", slices.Concat(rig.DecodeValues(t, fetchEverything(t, c, "t")))[80])
}

func TestAPassOverAThousandQuietPartitionsIsOnePut(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.OnBrokers, "false"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1000)
	var records []*kgo.Record
	for i := range int32(3000) {
		records = append(records, &kgo.Record{Topic: "t", Partition: i % 1000, Value: fmt.Append(nil, i)})
	}
	require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), records...).FirstErr())
	c.AddCompactor()
	rig.AwaitEmptyWAL(t, c)
	require.Len(t, rig.ObjectsIn(t, c, "compacted"), 1)
	for _, got := range rig.ConsumeRecords(t, c, "t", len(records)) {
		require.Equal(t, fmt.Sprint(got.Offset*1000+int64(got.Partition)), string(got.Value))
	}
}

func TestSmallRangesAreMergedSoTheIndexDoesNotGrowWithWrites(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.CompactionInterval, "5"), tarntest.Set(rig.FlushInterval, "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	conn := rig.Dial(t, c.Addr())
	var values []string
	for i := range 50 {
		values = append(values, fmt.Sprint(i))
		rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, values[i]))
		rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_backlog_batches")) })
	}
	rig.Eventually(t, func(t *assert.CollectT) { require.Len(t, rig.ObjectsIn(t, c, "compacted"), 50/16+50%16) })
	require.EqualValues(t, 50/16+50%16, rig.Metric(t, c, 1, "tarn_compacted_ranges"))
	require.Equal(t, values, rig.DecodeValues(t, fetchEverything(t, c, "t")))
}

func TestDeletedAndExpiredRecordsLeaveAnObjectThatOthersShare(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.PurgeDeadline, "1000"))
	for _, topic := range []string{"kept", "deleted", "trimmed", "expired", "outgrown"} {
		rig.CreateTopic(t, c, rig.Diskless, topic, 1)
	}
	bulk := strings.Repeat("k", 100_000) // The object is never mostly dead.
	rig.WriteTogether(t, c, map[string][]byte{
		"kept": rig.BatchOf(t, nil, bulk), "deleted": rig.BatchOf(t, nil, "secret-deleted"), "trimmed": rig.BatchOf(t, nil, "secret-trimmed", "same batch"),
		"expired": rig.BatchOf(t, nil, "secret-expired"), "outgrown": rig.BatchOf(t, nil, "secret-outgrown"),
	})
	rig.AwaitEmptyWAL(t, c)
	conn, adm := rig.Dial(t, c.Addr()), rig.Admin(t, c)

	_, err := adm.DeleteTopic(rig.Patient(t), "deleted")
	require.NoError(t, err)
	rig.AwaitGone(t, c, "secret-deleted")
	require.EqualValues(t, 1, rig.Trim(t, conn, "trimmed", 1).LowWatermark)
	rig.AwaitGone(t, c, "secret-trimmed")
	rig.SetTopicConfig(t, c, "expired", "retention.ms", "1")
	rig.AwaitGone(t, c, "secret-expired")
	rig.SetTopicConfig(t, c, "outgrown", "retention.bytes", "1000")
	rig.ProduceBatch(t, conn, "outgrown", rig.BatchOf(t, nil, bulk[:1000]))
	rig.AwaitGone(t, c, "secret-outgrown")

	require.Equal(t, []string{bulk}, rig.DecodeValues(t, fetchEverything(t, c, "kept")))
	require.Equal(t, []string{"same batch"}, rig.DecodeValues(t, fetchEverything(t, c, "trimmed")))
	require.Equal(t, []string{bulk[:1000]}, rig.DecodeValues(t, fetchEverything(t, c, "outgrown")))
	require.EqualValues(t, 1, rig.Locate(t, conn, "expired", -2).Offset)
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
	c := rig.Briskly(t, tarntest.Set(rig.OnBrokers, "false"), tarntest.Set("tarn.cache.bytes", "0"), tarntest.WrapStore(func(inner object.Store) object.Store {
		store.Store = inner
		return &store
	}))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, "retention.ms=-1")
	rig.CreateTopic(t, c, rig.Diskless, "clock", 1, "retention.ms=1")
	// The first batch is so large that the index goes on overestimating what is left without it.
	conn, small := rig.Dial(t, c.Addr()), rig.BatchOf(t, nil, "small")
	rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, strings.Repeat("x", 50_000)))
	for range 7 {
		rig.ProduceBatch(t, conn, "t", small)
	}
	c.Set(1, rig.OnBrokers, "true")
	c.Restart(1)
	rig.AwaitEmptyWAL(t, c)
	objects := rig.ObjectsIn(t, c, "compacted")
	require.Len(t, objects, 1)
	store.name.Store(new(filepath.Base(objects[0])))

	rig.SetTopicConfig(t, c, "t", "retention.bytes", fmt.Sprint(5*len(small)+1))
	conn = rig.Dial(t, c.Addr())
	for check := range int64(3) { // Each record here goes at a later check than the last.
		rig.ProduceBatch(t, conn, "clock", small)
		for ctx := rig.Patient(t); rig.Locate(t, conn, "clock", -2).Offset <= check; time.Sleep(20 * time.Millisecond) {
			require.NoError(t, ctx.Err())
		}
	}
	require.EqualValues(t, 2, rig.Locate(t, conn, "t", -2).Offset, "six batches are the fewest that fill the limit")
	require.EqualValues(t, 1, store.gets.Load())
}

func TestAMostlyDeadObjectIsRewrittenWithoutWaitingForTheDeadline(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Diskless, "kept", 1)
	rig.CreateTopic(t, c, rig.Diskless, "trimmed", 1)
	rig.WriteTogether(t, c, map[string][]byte{"kept": rig.BatchOf(t, nil, "v"), "trimmed": rig.BatchOf(t, nil, strings.Repeat("bulk", 10_000))})
	rig.AwaitEmptyWAL(t, c)
	rig.Trim(t, rig.Dial(t, c.Addr()), "trimmed", -1)
	rig.AwaitGone(t, c, "bulk")
	require.Equal(t, []string{"v"}, rig.DecodeValues(t, fetchEverything(t, c, "kept")))
}

func TestRetentionLooksInsideARowGroupThatSpansItsCutoff(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.OnBrokers, "false"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, "retention.ms=-1")
	conn := rig.Dial(t, c.Addr())
	for _, age := range []time.Duration{72 * time.Hour, 48 * time.Hour, time.Hour, 96 * time.Hour} {
		b, err := batch.Build([]batch.Record{{Timestamp: time.Now().Add(-age).UnixMilli(), Value: []byte("v")}}, batch.Options{})
		require.NoError(t, err)
		rig.ProduceBatch(t, conn, "t", b)
	}
	compactor := c.AddCompactor()
	rig.AwaitEmptyWAL(t, c)
	require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_compacted_ranges"))
	rig.SetTopicConfig(t, c, "t", "retention.ms", fmt.Sprint((24 * time.Hour).Milliseconds()))
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 2, rig.Locate(t, conn, "t", -2).Offset) })
	require.Zero(t, rig.Metric(t, c, compactor, "tarn_damaged_object"))
}

func TestADamagedOrMissingObjectFailsOnlyItsOwnRanges(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.OnBrokers, "false"))
	rig.CreateTopic(t, c, rig.Diskless, "hurt", 1)
	rig.CreateTopic(t, c, rig.Diskless, "whole", 1)
	for _, value := range []string{"zero", "spoiled", "two", "missing", "four"} {
		rig.WriteTogether(t, c, map[string][]byte{"hurt": rig.BatchOf(t, nil, value)})
	}
	rig.WriteTogether(t, c, map[string][]byte{"hurt": rig.BatchOf(t, nil, "spoiled"), "whole": rig.BatchOf(t, nil, "a neighbour")})
	c.Restart(1)
	written := rig.ObjectsIn(t, c, "wal")
	require.Len(t, written, 6)
	for _, path := range written {
		require.NoError(t, os.WriteFile(path, bytes.Replace(rig.ReadFile(t, path), []byte("spoiled"), []byte("SPOILED"), 1), 0o600))
	}
	require.NoError(t, os.Remove(written[3]))

	compactor := c.AddCompactor()
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{written[1], written[5]}, rig.ObjectsIn(t, c, "wal"))
	})
	for _, bad := range []string{written[1], written[3], written[5]} {
		key, _ := filepath.Rel(c.StoreDir(), bad)
		require.Contains(t, c.Log(compactor), key)
		require.EqualValues(t, 1, rig.Metric(t, c, compactor, fmt.Sprintf("tarn_damaged_object{key=%q}", key)))
	}
	conn := rig.Dial(t, c.Addr())
	require.Equal(t, []string{"a neighbour"}, rig.DecodeValues(t, fetchEverything(t, c, "whole")))
	for offset, want := range [][]string{{"zero"}, nil, {"two"}, nil, {"four"}, nil} {
		got := rig.FetchFrom(t, conn, "hurt", int64(offset))
		require.Equal(t, want, rig.DecodeValues(t, got.RecordBatches))
		require.Equal(t, want == nil, got.ErrorCode == kerr.KafkaStorageError.Code)
	}

	c.Restart(1)
	compacted := rig.ObjectsIn(t, c, "compacted")[0]
	require.NoError(t, os.WriteFile(compacted, bytes.Replace(rig.ReadFile(t, compacted), []byte("two"), []byte("TWO"), 1), 0o600))
	conn = rig.Dial(t, c.Addr())
	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, conn, "hurt", 2).ErrorCode)
	require.Contains(t, c.Log(1), filepath.Base(compacted)+" is damaged at byte")
	require.Equal(t, []string{"a neighbour"}, rig.DecodeValues(t, fetchEverything(t, c, "whole")))

	rig.Trim(t, conn, "hurt", -1)
	rig.AwaitEmptyWAL(t, c)
	require.Zero(t, rig.Metric(t, c, compactor, "tarn_damaged_object"))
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
	c := rig.Briskly(t, store.option(), tarntest.Set(rig.SweepInterval, "200"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	store.match.Store(new("/wal/"))
	conn, request := rig.Dial(t, c.Addr()), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "swept"))
	require.NoError(t, conn.Send(request))
	<-store.stalled
	rig.AwaitEmptyWAL(t, c)
	close(store.release)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode)

	rig.ProduceValues(t, rig.Client(t, c), "t", "stored")
	require.Equal(t, []string{"stored"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1)))
}

func TestTheSweepSparesARunningJobAndWhatIsNotOurs(t *testing.T) {
	store := newStalling()
	c := rig.Briskly(t, store.option(), tarntest.Set(rig.SweepInterval, "200"), tarntest.Set("tarn.object.timeout.ms", "60000"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	store.match.Store(new("/compacted/"))
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	<-store.stalled

	ours := filepath.Dir(filepath.Dir(rig.ObjectsIn(t, c, "compacted")[0]))
	const name = "00000000000000000000-0000000001-00000000000000000001"
	orphans := []string{filepath.Join(ours, "wal", name), filepath.Join(ours, "compacted", name+".parquet")}
	strangers := []string{filepath.Join(ours, "wal", "notes.txt"), filepath.Join(ours, "tables", name), filepath.Join(c.StoreDir(), "another-cluster", "wal", name)}
	for range 3 { // Each round takes another sweep.
		for _, path := range slices.Concat(strangers, orphans) {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, []byte("x"), 0o600))
		}
		rig.Eventually(t, func(t *assert.CollectT) {
			require.NoFileExists(t, orphans[0])
			require.NoFileExists(t, orphans[1])
		})
	}
	close(store.release)
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_compacted_ranges")) })
	require.Equal(t, []string{"v"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1)))
	require.Zero(t, rig.Metric(t, c, 1, `tarn_compaction_jobs_total{kind="consolidate",result="error"}`))
	for _, path := range strangers {
		require.FileExists(t, path)
	}
}

func TestCompactorsShareTheWorkAndBrokersTakeOverWhenNoneIsAlive(t *testing.T) {
	c := rig.Briskly(t, tarntest.Binary(rig.TarnBinary(t)))
	first, second := c.AddCompactor(), c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 3)
	traffic := rig.StartTraffic(t, c, "t", 3)
	jobs := func(t require.TestingT, id int) float64 { return rig.Metric(t, c, id, "tarn_compaction_jobs_total") }
	rig.Eventually(t, func(t *assert.CollectT) { require.Positive(t, jobs(t, first)*jobs(t, second)) })
	require.Zero(t, jobs(t, 1))

	c.Kill(first)
	c.Pause(second)
	rig.Eventually(t, func(t *assert.CollectT) { require.Positive(t, jobs(t, 1)) })
	c.Resume(second)
	traffic.Finish()
	rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_backlog_batches")) })
	for _, got := range rig.ConsumeRecords(t, c, "t", int(3*traffic.Acknowledged[0].Load())) {
		require.Equal(t, fmt.Sprint(got.Offset), string(got.Value))
	}
}

func TestWhenCompactionFallsFarBehindProducersAreSlowedAndThenRefused(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.OnBrokers, "false"), tarntest.Set("tarn.compaction.max.backlog.batches", "8"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	conn := rig.Dial(t, c.Addr())
	for i := range 8 {
		require.Equal(t, i > 4, strings.Contains(c.Log(1), "compaction is falling behind"))
		sent := time.Now()
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "v")).ErrorCode)
		if i == 7 {
			require.GreaterOrEqual(t, time.Since(sent), 500*time.Millisecond)
		}
	}
	refused := rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "v"))
	rig.RequireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "compaction is too far behind")
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "classic", -1, "v"))

	c.AddCompactor()
	rig.ProduceValues(t, rig.Client(t, c), "t", "again")
}

func TestCompactedObjectsCanHaveAPrefixOfTheirOwn(t *testing.T) {
	elsewhere := t.TempDir()
	c := rig.Briskly(t, tarntest.Set("ursa.storage.compaction.prefix", elsewhere))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	rig.AwaitEmptyWAL(t, c)
	require.Empty(t, rig.ObjectsIn(t, c, "compacted"))
	key, _ := filepath.Rel(elsewhere, rig.FilesUnder(t, elsewhere, ".parquet")[0])
	require.True(t, packed.IsKey(key))
	require.Equal(t, []string{"v"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1)))
}
