package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// quickToGiveUp makes a broker find out soon that its store hangs.
var quickToGiveUp = tarntest.Set("tarn.object.timeout.ms", "1500")

// produceBoth writes to the diskless topic "t" and to "classic" in one request.
func produceBoth(t *testing.T, conn *wire.Conn) (toDiskless, toClassic kmsg.ProduceResponseTopicPartition) {
	request := produceRequest("t", 0, batchOf(t, nil, "diskless"))
	request.Topics = append(request.Topics, produceRequest("classic", 0, batchOf(t, nil, "classic")).Topics...)
	topics := ask[*kmsg.ProduceResponse](t, conn, request).Topics
	return topics[0].Partitions[0], topics[1].Partitions[0]
}

// hangUploads returns once the broker has found out that uploads hang.
func hangUploads(t *testing.T, c *tarntest.Cluster, store *faulty.Store) {
	store.Hang(faulty.Put)
	first := produceBatch(t, dial(t, c.Addr()), "t", batchOf(t, nil, "lost"))
	requireCode(t, kerr.KafkaStorageError, first.ErrorCode)
}

func TestClassicWritesDoNotWaitForAStoreThatIsKnownToHang(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, quickToGiveUp)
	createTopic(t, c, classic, "classic", 1)
	hangUploads(t, c, store)

	conn := dial(t, c.Addr())
	for range 20 {
		toDiskless, toClassic := produceBoth(t, conn)
		requireCode(t, nil, toClassic.ErrorCode)
		requireCode(t, kerr.KafkaStorageError, toDiskless.ErrorCode)
		require.Contains(t, *toDiskless.ErrorMessage, "the object store is not taking writes")
	}

	producer, stored := client(t, c), make(chan error, 1)
	waiting := &kgo.Record{Topic: "t", Value: []byte("kept")}
	producer.Produce(patient(t), waiting, func(_ *kgo.Record, err error) { stored <- err })
	produceValues(t, producer, "classic", "meanwhile")
	require.Empty(t, stored)
	store.Heal()
	require.NoError(t, <-stored)
	require.Equal(t, []string{"kept"}, decodeValues(t, fetchFrom(t, dial(t, c.Addr()), "t", 0).RecordBatches))
}

func TestNoBatchOvertakesOneThatWasRefusedDuringAnOutage(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, quickToGiveUp)
	hangUploads(t, c, store)
	conn := dial(t, c.Addr())
	requireCode(t, kerr.KafkaStorageError, produceBatch(t, conn, "t", batchOf(t, nil, "first")).ErrorCode)

	store.Heal()
	eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "the object store takes writes again") })
	requireCode(t, kerr.KafkaStorageError, produceBatch(t, conn, "t", batchOf(t, nil, "second")).ErrorCode)
	again := dial(t, c.Addr())
	requireCode(t, nil, produceBatch(t, again, "t", batchOf(t, &batch.Producer{ID: 1}, "first")).ErrorCode)
	require.Equal(t, []string{"first"}, decodeValues(t, fetchFrom(t, again, "t", 0).RecordBatches))
}

func TestAnIdempotentProducerCarriesOnAfterAnOutageOnTheSameConnection(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, quickToGiveUp)
	hangUploads(t, c, store)
	conn := dial(t, c.Addr())
	first := produceRequest("t", 0, batchOf(t, &batch.Producer{ID: 1}, "first"))
	second := produceRequest("t", 0, batchOf(t, &batch.Producer{ID: 1, BaseSequence: 1}, "second"))
	codeOf := func(request kmsg.Request) int16 {
		return reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode
	}
	require.NoError(t, conn.Send(first))
	requireCode(t, kerr.KafkaStorageError, codeOf(first))

	store.Heal()
	eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "the object store takes writes again") })
	require.NoError(t, conn.Send(second, first, second))
	requireCode(t, kerr.KafkaStorageError, codeOf(second))
	requireCode(t, nil, codeOf(first))
	requireCode(t, nil, codeOf(second))
	require.Equal(t, []string{"first", "second"}, decodeValues(t, fetchFrom(t, conn, "t", 0).RecordBatches))
}

func TestClassicWritesDoNotWaitForAQuorumThatIsKnownToBeDown(t *testing.T) {
	t.Parallel()
	c := processes(t, tarntest.Brokers(1), tarntest.Controllers(1))
	createTopic(t, c, classic, "classic", 1)
	createTopic(t, c, diskless, "t", 1)
	conn, parked := dial(t, c.Addr()), fetchRequest("t", 0)
	parked.MaxWaitMillis = 600_000
	c.Kill(2)
	cutOff := ask[*kmsg.FetchResponse](t, conn, parked).Topics[0].Partitions[0]
	requireCode(t, kerr.KafkaStorageError, cutOff.ErrorCode)

	for range 3 {
		toDiskless, toClassic := produceBoth(t, conn)
		requireCode(t, nil, toClassic.ErrorCode)
		requireCode(t, kerr.KafkaStorageError, toDiskless.ErrorCode)
		require.Contains(t, *toDiskless.ErrorMessage, "out of touch with the metadata quorum")
	}
}

func TestClassicReadsDoNotWaitForAStoreThatIsKnownToHang(t *testing.T) {
	c, store := startWithFaultyStore(t, 1, quickToGiveUp, tarntest.Set("tarn.cache.bytes", "1"))
	createTopic(t, c, classic, "classic", 1)
	conn := dial(t, c.Addr())
	produceBoth(t, conn)
	store.Hang(faulty.Get)
	requireCode(t, kerr.KafkaStorageError, fetchFrom(t, conn, "t", 0).ErrorCode)

	request := fetchRequest("t", 0)
	request.Topics = append(request.Topics, fetchRequest("classic", 0).Topics...)
	const fetches = 10
	before := store.Calls(faulty.Get)
	for range fetches {
		topics := ask[*kmsg.FetchResponse](t, conn, request).Topics
		requireCode(t, kerr.KafkaStorageError, topics[0].Partitions[0].ErrorCode)
		require.Equal(t, []string{"classic"}, decodeValues(t, topics[1].Partitions[0].RecordBatches))
	}
	require.Less(t, store.Calls(faulty.Get)-before, fetches, "each fetch sat out a download")

	store.Heal()
	require.Equal(t, []string{"diskless"}, valuesOf(consumeRecords(t, c, "t", 1)))
}
