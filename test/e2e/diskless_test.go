package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/storage/wal"
	"github.com/tarnlog/tarn/test/tarntest"
)

const flushInterval, compactionInterval = "ursa.storage.write.buffer.flush.interval.ms", "tarn.compaction.interval.ms"

// noCompaction leaves the WAL as it is, and the store to the test.
var noCompaction = tarntest.Set(compactionInterval, "3153600000000")

// startWithFaultyStore starts one broker with a diskless topic "t". It does not compact, unless
// an option sets the interval.
func startWithFaultyStore(t *testing.T, partitions int32, options ...tarntest.Option) (*tarntest.Cluster, *faulty.Store) {
	t.Parallel()
	var store *faulty.Store
	c := tarntest.Start(t, append(append([]tarntest.Option{noCompaction}, options...), tarntest.WrapStore(func(inner object.Store) object.Store {
		if store == nil {
			store = faulty.Wrap(inner)
		}
		return store
	}))...)
	createTopic(t, c, diskless, "t", partitions)
	return c, store
}

func filesUnder(t require.TestingT, dir, suffix string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
	return paths
}

func readFile(t require.TestingT, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestOneFlushIsOnePutHoweverManyPartitions(t *testing.T) {
	c, store := startWithFaultyStore(t, 100, tarntest.Set(flushInterval, "3600000"))
	conn := dial(t, c.Addr())
	produceBatch(t, conn, "t", batchOf(t, nil, "a write to an idle broker does not wait for the interval"))
	const once = 3 // The store's two marks and the first copy of the metadata.
	require.Equal(t, once+1, store.Calls(faulty.Put))

	wide := produceRequest("t", 0, batchOf(t, nil, "v"))
	for partition := int32(1); partition < 100; partition++ {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batchOf(t, nil, "v")})
	}
	require.NoError(t, conn.Send(wide))
	awaitPendingBatches(t, c, 100)
	c.Restart(1) // Draining flushes what waits, and answers it.
	for _, p := range reply[*kmsg.ProduceResponse](t, conn, wide).Topics[0].Partitions {
		requireCode(t, nil, p.ErrorCode)
	}
	require.Equal(t, once+2, store.Calls(faulty.Put))

	require.Len(t, consumeRecords(t, c, "t", 101), 101)
	require.Equal(t, 2, store.Calls(faulty.Get), "each object is fetched once for all its partitions")
}

func TestAnObjectPassesTheFlushSizeOnlyToAvoidStoppingWellShort(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, tarntest.Set(flushInterval, "3600000"), tarntest.Set("ursa.storage.write.buffer.flush.size", "10000"))
	conn := dial(t, c.Addr())
	produceBatch(t, conn, "t", batchOf(t, nil, "this begins the interval"))
	for _, test := range []struct {
		sizes []int
		puts  int
	}{
		{[]int{9000, 3200}, 1},
		{[]int{1000, 11_200}, 1},
		{[]int{1000, 11_400}, 2},
		{[]int{9800, 500, 9900}, 2},   // The second goes with the third.
		{[]int{9700, 500, 12_400}, 2}, // The second goes with the first.
		{[]int{9800, 500, 12_400}, 3},
	} {
		before := store.Calls(faulty.Put)
		var requests []kmsg.Request
		for _, size := range test.sizes {
			requests = append(requests, produceRequest("t", 0, batchOf(t, nil, strings.Repeat("v", size))))
		}
		require.NoError(t, conn.Send(requests...))
		for _, request := range requests {
			requireCode(t, nil, reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode)
		}
		require.Equal(t, test.puts, store.Calls(faulty.Put)-before, test.sizes)
	}
}

// damaging changes a record in the next WAL object, as bad memory would.
type damaging struct {
	object.Store
	armed *atomic.Bool
}

func (d damaging) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	if strings.Contains(key, "/wal/") && d.armed.Swap(false) {
		data[len(data)/2]++
	}
	return d.Store.Put(ctx, key, data, known...)
}

func TestABatchThatIsDamagedBeforeItsUploadIsRefused(t *testing.T) {
	t.Parallel()
	var armed atomic.Bool
	c := tarntest.Start(t, tarntest.WrapStore(func(inner object.Store) object.Store { return damaging{inner, &armed} }))
	createTopic(t, c, diskless, "t", 1)
	records := batchOf(t, nil, strings.Repeat("v", 5000))
	armed.Store(true)
	refused := produceBatch(t, dial(t, c.Addr()), "t", records)
	requireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "checksum")
	stored := produceBatch(t, dial(t, c.Addr()), "t", records)
	requireCode(t, nil, stored.ErrorCode)
	require.Zero(t, stored.BaseOffset)
}

func awaitPendingBatches(t *testing.T, c *tarntest.Cluster, count int) {
	eventually(t, func(t *assert.CollectT) { require.EqualValues(t, count, metric(t, c, 1, "tarn_wal_pending_batches")) })
}

func TestAnUntunedIdempotentProducerHasFiveRequestsInFlight(t *testing.T) {
	c, store := startWithFaultyStore(t, 1)
	cl, err := kgo.NewClient(kgo.SeedBrokers(c.Addr()), kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(t, err)
	defer cl.Close()
	produceValues(t, cl, "t", "the client pipelines only after a first answer")

	store.Hang(faulty.Put)
	var failed atomic.Int32
	for range 8 {
		cl.Produce(patient(t), kgo.SliceRecord(make([]byte, 600_000)), func(_ *kgo.Record, err error) {
			if err != nil {
				failed.Add(1)
			}
		})
	}
	eventually(t, func(t *assert.CollectT) { require.GreaterOrEqual(t, metric(t, c, 1, "tarn_wal_pending_batches"), 4.0) })
	store.Heal(faulty.Put)
	require.NoError(t, cl.Flush(patient(t)))
	require.Zero(t, failed.Load())

	// franz-go stops at four. The protocol allows five, which is what the Java client sends.
	store.Hang(faulty.Put)
	conn := dial(t, c.Addr())
	var requests []kmsg.Request
	for sequence := range int32(5) {
		requests = append(requests, produceRequest("t", 0, batchOf(t, &batch.Producer{ID: 99, BaseSequence: sequence}, "v")))
	}
	require.NoError(t, conn.Send(requests...))
	awaitPendingBatches(t, c, 5)
	store.Heal(faulty.Put)
	for i, request := range requests {
		require.EqualValues(t, 9+i, reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].BaseOffset)
	}
}

func TestNoRecordBytesTouchTheBrokersDisk(t *testing.T) {
	c, store := startWithFaultyStore(t, 1)
	const secret = "only-in-the-bucket"
	produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, secret))
	require.Equal(t, []string{secret}, valuesOf(consumeRecords(t, c, "t", 1)))
	require.Zero(t, store.Calls(faulty.Get), "the cache is filled on write")
	c.Stop(1)
	for _, path := range filesUnder(t, c.DataDir(1), "") {
		require.False(t, bytes.Contains(readFile(t, path), []byte(secret)), path)
	}
	require.Contains(t, string(readFile(t, objectsIn(t, c, "wal")[0])), secret)
}

func TestWhileTheStoreIsDownDisklessWritesCanBeRetriedAndClassicOnesCarryOn(t *testing.T) {
	c, store := startWithFaultyStore(t, 1)
	createTopic(t, c, classic, "classic", 1)
	store.Fail()
	conn := dial(t, c.Addr())
	refused := produceBatch(t, conn, "t", batchOf(t, nil, "lost"))
	requireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "object store")
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	requireCode(t, nil, produceBatch(t, dial(t, c.Addr()), "classic", batchOf(t, nil, "v")).ErrorCode)
	status, _ := httpGet(t, c.URL(1)+"/readyz")
	require.Equal(t, 200, status)

	store.Heal()
	store.LoseNextReply(faulty.Put)
	produceValues(t, client(t, c), "t", "kept")
	require.Equal(t, []string{"kept"}, decodeValues(t, fetchFrom(t, dial(t, c.Addr()), "t", 0).RecordBatches))
}

func TestWhatFollowsAFailedFlushOnItsConnectionFailsToo(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, tarntest.Set("ursa.storage.write.buffer.flush.size", "1"))
	failing, other := dial(t, c.Addr()), dial(t, c.Addr())
	first, second, unrelated := produceRequest("t", 0, batchOf(t, nil, "first")), produceRequest("t", 0, batchOf(t, nil, "second")), produceRequest("t", 0, batchOf(t, nil, "unrelated"))
	store.Hang(faulty.Put)
	first.TimeoutMillis = 1
	require.NoError(t, failing.Send(first, second))
	awaitPendingBatches(t, c, 2)
	require.NoError(t, other.Send(unrelated))

	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.ProduceResponse](t, failing, first).Topics[0].Partitions[0].ErrorCode)
	store.Heal(faulty.Put)
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.ProduceResponse](t, failing, second).Topics[0].Partitions[0].ErrorCode)
	requireCode(t, nil, reply[*kmsg.ProduceResponse](t, other, unrelated).Topics[0].Partitions[0].ErrorCode)
	require.Equal(t, []string{"unrelated"}, decodeValues(t, fetchFrom(t, other, "t", 0).RecordBatches))
}

func TestAHungStoreHoldsOnlyABoundedNumberOfBytes(t *testing.T) {
	c, store := startWithFaultyStore(t, 1)
	createTopic(t, c, classic, "classic", 1)
	store.Hang(faulty.Put)
	request := produceRequest("t", 0, batchOf(t, nil, strings.Repeat("v", 1_000_000)))
	refusals := make(chan string, 30)
	for range cap(refusals) {
		conn := dial(t, c.Addr())
		go func() {
			_ = conn.Send(request, request, request) // The broker may stop reading, and close.
		}()
		go func() {
			if response, err := conn.Receive(request); err == nil {
				refusals <- fmt.Sprint(kerr.ErrorForCode(response.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode))
			}
		}()
	}
	var most float64
	eventually(t, func(wait *assert.CollectT) {
		most = max(most, metric(wait, c, 1, "tarn_wal_pending_batches"))
		require.NotEmpty(wait, refusals)
	})
	require.Positive(t, most)
	require.LessOrEqual(t, most, 67.0, "64 MiB of the 90 MB that were sent")
	requireCode(t, nil, produceBatch(t, dial(t, c.Addr()), "classic", batchOf(t, nil, "v")).ErrorCode)
	require.Contains(t, <-refusals, "KAFKA_STORAGE_ERROR")
	store.Heal(faulty.Put)
}

func TestADamagedOrMissingObjectIsAnErrorAndNeverAGap(t *testing.T) {
	c, _ := startWithFaultyStore(t, 1)
	for _, value := range []string{"zero", "one", "two"} {
		produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, value))
	}
	c.Restart(1)
	conn, path := dial(t, c.Addr()), objectsIn(t, c, "wal")[1]
	sound := readFile(t, path)
	extents, err := wal.Directory(sound)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(path, bytes.Replace(sound, []byte("one"), []byte("own"), 1), 0o600))
	require.Equal(t, []string{"zero"}, decodeValues(t, fetchFrom(t, conn, "t", 0).RecordBatches))
	requireCode(t, kerr.KafkaStorageError, fetchFrom(t, conn, "t", 1).ErrorCode)
	require.Contains(t, c.Log(1), fmt.Sprintf("%s is damaged at byte %d", filepath.Base(path), extents[0].Position))

	require.NoError(t, os.Remove(path))
	requireCode(t, kerr.KafkaStorageError, fetchFrom(t, conn, "t", 1).ErrorCode)
	require.NoError(t, os.WriteFile(path, sound, 0o600))
	require.Equal(t, []string{"one", "two"}, decodeValues(t, fetchFrom(t, conn, "t", 1).RecordBatches))
}
