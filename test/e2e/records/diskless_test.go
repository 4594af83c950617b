package records

import (
	"bytes"
	"context"
	"fmt"
	"io"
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
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestOneFlushIsOnePutHoweverManyPartitions(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 100, tarntest.Set(rig.FlushInterval, "3600000"))
	conn := rig.Dial(t, c.Addr())
	rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "a write to an idle broker does not wait for the interval"))
	const once = 3 // The store's two marks and the first copy of the metadata.
	require.Equal(t, once+1, store.Calls(faulty.Put))

	wide := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "v"))
	for partition := int32(1); partition < 100; partition++ {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: rig.BatchOf(t, nil, "v")})
	}
	require.NoError(t, conn.Send(wide))
	awaitPendingBatches(t, c, 100)
	c.Restart(1) // Draining flushes what waits, and answers it.
	for _, p := range rig.Reply[*kmsg.ProduceResponse](t, conn, wide).Topics[0].Partitions {
		rig.RequireCode(t, nil, p.ErrorCode)
	}
	require.Equal(t, once+2, store.Calls(faulty.Put))

	require.Len(t, rig.ConsumeRecords(t, c, "t", 101), 101)
	require.Equal(t, 2, store.Calls(faulty.Get), "each object is fetched once for all its partitions")
}

func TestAnObjectPassesTheFlushSizeOnlyToAvoidStoppingWellShort(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, tarntest.Set(rig.FlushInterval, "3600000"), tarntest.Set("ursa.storage.write.buffer.flush.size", "10000"))
	conn := rig.Dial(t, c.Addr())
	rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "this begins the interval"))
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
			requests = append(requests, rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, strings.Repeat("v", size))))
		}
		require.NoError(t, conn.Send(requests...))
		for _, request := range requests {
			rig.RequireCode(t, nil, rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode)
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
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	records := rig.BatchOf(t, nil, strings.Repeat("v", 5000))
	armed.Store(true)
	refused := rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", records)
	rig.RequireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "checksum")
	stored := rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", records)
	rig.RequireCode(t, nil, stored.ErrorCode)
	require.Zero(t, stored.BaseOffset)
}

func awaitPendingBatches(t *testing.T, c *tarntest.Cluster, count int) {
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, count, rig.Metric(t, c, 1, "tarn_wal_pending_batches"))
	})
}

func TestAnUntunedIdempotentProducerHasFiveRequestsInFlight(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1)
	cl, err := kgo.NewClient(kgo.SeedBrokers(c.Addr()), kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(t, err)
	defer cl.Close()
	rig.ProduceValues(t, cl, "t", "the client pipelines only after a first answer")

	store.Hang(faulty.Put)
	var failed atomic.Int32
	for range 8 {
		cl.Produce(rig.Patient(t), kgo.SliceRecord(make([]byte, 600_000)), func(_ *kgo.Record, err error) {
			if err != nil {
				failed.Add(1)
			}
		})
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.GreaterOrEqual(t, rig.Metric(t, c, 1, "tarn_wal_pending_batches"), 4.0)
	})
	store.Heal(faulty.Put)
	require.NoError(t, cl.Flush(rig.Patient(t)))
	require.Zero(t, failed.Load())

	// franz-go stops at four. The protocol allows five, which is what the Java client sends.
	store.Hang(faulty.Put)
	conn := rig.Dial(t, c.Addr())
	var requests []kmsg.Request
	for sequence := range int32(5) {
		requests = append(requests, rig.ProduceRequest("t", 0, rig.BatchOf(t, &batch.Producer{ID: 99, BaseSequence: sequence}, "v")))
	}
	require.NoError(t, conn.Send(requests...))
	awaitPendingBatches(t, c, 5)
	store.Heal(faulty.Put)
	for i, request := range requests {
		require.EqualValues(t, 9+i, rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].BaseOffset)
	}
}

func TestNoRecordBytesTouchTheBrokersDisk(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1)
	const secret = "only-in-the-bucket"
	rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, secret))
	require.Equal(t, []string{secret}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1)))
	require.Zero(t, store.Calls(faulty.Get), "the cache is filled on write")
	c.Stop(1)
	for _, path := range rig.FilesUnder(t, c.DataDir(1), "") {
		require.False(t, bytes.Contains(rig.ReadFile(t, path), []byte(secret)), path)
	}
	require.Contains(t, string(rig.ReadFile(t, rig.ObjectsIn(t, c, "wal")[0])), secret)
}

func TestWhileTheStoreIsDownDisklessWritesCanBeRetriedAndClassicOnesCarryOn(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1)
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	store.Fail()
	conn := rig.Dial(t, c.Addr())
	refused := rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "lost"))
	rig.RequireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "object store")
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	rig.RequireCode(t, nil, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "classic", rig.BatchOf(t, nil, "v")).ErrorCode)
	status, _ := rig.HTTPGet(t, c.URL(1)+"/readyz")
	require.Equal(t, 200, status)

	store.Heal()
	store.LoseNextReply(faulty.Put)
	rig.ProduceValues(t, rig.Client(t, c), "t", "kept")
	require.Equal(t, []string{"kept"}, rig.DecodeValues(t, rig.FetchFrom(t, rig.Dial(t, c.Addr()), "t", 0).RecordBatches))
}

func TestWhatFollowsAFailedFlushOnItsConnectionFailsToo(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, tarntest.Set("ursa.storage.write.buffer.flush.size", "1"))
	failing, other := rig.Dial(t, c.Addr()), rig.Dial(t, c.Addr())
	first, second, unrelated := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "first")), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "second")), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "unrelated"))
	store.Hang(faulty.Put)
	first.TimeoutMillis = 1
	require.NoError(t, failing.Send(first, second))
	awaitPendingBatches(t, c, 2)
	require.NoError(t, other.Send(unrelated))

	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.ProduceResponse](t, failing, first).Topics[0].Partitions[0].ErrorCode)
	store.Heal(faulty.Put)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.ProduceResponse](t, failing, second).Topics[0].Partitions[0].ErrorCode)
	rig.RequireCode(t, nil, rig.Reply[*kmsg.ProduceResponse](t, other, unrelated).Topics[0].Partitions[0].ErrorCode)
	require.Equal(t, []string{"unrelated"}, rig.DecodeValues(t, rig.FetchFrom(t, other, "t", 0).RecordBatches))
}

func TestAHungStoreHoldsOnlyABoundedNumberOfBytes(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1)
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	store.Hang(faulty.Put)
	request := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, strings.Repeat("v", 1_000_000)))
	refusals := make(chan string, 30)
	for range cap(refusals) {
		conn := rig.Dial(t, c.Addr())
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
	rig.Eventually(t, func(wait *assert.CollectT) {
		most = max(most, rig.Metric(wait, c, 1, "tarn_wal_pending_batches"))
		require.NotEmpty(wait, refusals)
	})
	require.Positive(t, most)
	require.LessOrEqual(t, most, 67.0, "64 MiB of the 90 MB that were sent")
	rig.RequireCode(t, nil, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "classic", rig.BatchOf(t, nil, "v")).ErrorCode)
	require.Contains(t, <-refusals, "KAFKA_STORAGE_ERROR")
	store.Heal(faulty.Put)
}

func TestADamagedOrMissingObjectIsAnErrorAndNeverAGap(t *testing.T) {
	c, _ := rig.StartWithFaultyStore(t, 1)
	for _, value := range []string{"zero", "one", "two"} {
		rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, value))
	}
	c.Restart(1)
	conn, path := rig.Dial(t, c.Addr()), rig.ObjectsIn(t, c, "wal")[1]
	sound := rig.ReadFile(t, path)
	extents, err := wal.Directory(sound)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(path, bytes.Replace(sound, []byte("one"), []byte("own"), 1), 0o600))
	require.Equal(t, []string{"zero"}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 0).RecordBatches))
	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, conn, "t", 1).ErrorCode)
	require.Contains(t, c.Log(1), fmt.Sprintf("%s is damaged at byte %d", filepath.Base(path), extents[0].Position))

	require.NoError(t, os.Remove(path))
	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, conn, "t", 1).ErrorCode)
	require.NoError(t, os.WriteFile(path, sound, 0o600))
	require.Equal(t, []string{"one", "two"}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 1).RecordBatches))
}
