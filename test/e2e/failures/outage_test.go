package failures

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// quickToGiveUp makes a broker find out soon that its store hangs.
var quickToGiveUp = tarntest.Set("tarn.object.timeout.ms", "1500")

// produceBoth writes to the diskless topic "t" and to "classic" in one request.
func produceBoth(t *testing.T, conn *wire.Conn) (toDiskless, toClassic kmsg.ProduceResponseTopicPartition) {
	request := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "diskless"))
	request.Topics = append(request.Topics, rig.ProduceRequest("classic", 0, rig.BatchOf(t, nil, "classic")).Topics...)
	topics := rig.Ask[*kmsg.ProduceResponse](t, conn, request).Topics
	return topics[0].Partitions[0], topics[1].Partitions[0]
}

// hangUploads returns once the broker has found out that uploads hang.
func hangUploads(t *testing.T, c *tarntest.Cluster, store *faulty.Store) {
	store.Hang(faulty.Put)
	first := rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", rig.BatchOf(t, nil, "lost"))
	rig.RequireCode(t, kerr.KafkaStorageError, first.ErrorCode)
}

func TestClassicWritesDoNotWaitForAStoreThatIsKnownToHang(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, quickToGiveUp)
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	hangUploads(t, c, store)

	conn := rig.Dial(t, c.Addr())
	for range 20 {
		toDiskless, toClassic := produceBoth(t, conn)
		rig.RequireCode(t, nil, toClassic.ErrorCode)
		rig.RequireCode(t, kerr.KafkaStorageError, toDiskless.ErrorCode)
		require.Contains(t, *toDiskless.ErrorMessage, "the object store is not taking writes")
	}

	producer, stored := rig.Client(t, c), make(chan error, 1)
	waiting := &kgo.Record{Topic: "t", Value: []byte("kept")}
	producer.Produce(rig.Patient(t), waiting, func(_ *kgo.Record, err error) { stored <- err })
	rig.ProduceValues(t, producer, "classic", "meanwhile")
	require.Empty(t, stored)
	store.Heal()
	require.NoError(t, <-stored)
	require.Equal(t, []string{"kept"}, rig.DecodeValues(t, rig.FetchFrom(t, rig.Dial(t, c.Addr()), "t", 0).RecordBatches))
}

func TestNoBatchOvertakesOneThatWasRefusedDuringAnOutage(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, quickToGiveUp)
	hangUploads(t, c, store)
	conn := rig.Dial(t, c.Addr())
	rig.RequireCode(t, kerr.KafkaStorageError, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "first")).ErrorCode)

	store.Heal()
	rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "the object store takes writes again") })
	rig.RequireCode(t, kerr.KafkaStorageError, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "second")).ErrorCode)
	again := rig.Dial(t, c.Addr())
	rig.RequireCode(t, nil, rig.ProduceBatch(t, again, "t", rig.BatchOf(t, &batch.Producer{ID: 1}, "first")).ErrorCode)
	require.Equal(t, []string{"first"}, rig.DecodeValues(t, rig.FetchFrom(t, again, "t", 0).RecordBatches))
}

func TestAnIdempotentProducerCarriesOnAfterAnOutageOnTheSameConnection(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, quickToGiveUp)
	hangUploads(t, c, store)
	conn := rig.Dial(t, c.Addr())
	first := rig.ProduceRequest("t", 0, rig.BatchOf(t, &batch.Producer{ID: 1}, "first"))
	second := rig.ProduceRequest("t", 0, rig.BatchOf(t, &batch.Producer{ID: 1, BaseSequence: 1}, "second"))
	codeOf := func(request kmsg.Request) int16 {
		return rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode
	}
	require.NoError(t, conn.Send(first))
	rig.RequireCode(t, kerr.KafkaStorageError, codeOf(first))

	store.Heal()
	rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "the object store takes writes again") })
	require.NoError(t, conn.Send(second, first, second))
	rig.RequireCode(t, kerr.KafkaStorageError, codeOf(second))
	rig.RequireCode(t, nil, codeOf(first))
	rig.RequireCode(t, nil, codeOf(second))
	require.Equal(t, []string{"first", "second"}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 0).RecordBatches))
}

func TestClassicWritesDoNotWaitForAQuorumThatIsKnownToBeDown(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Brokers(1), tarntest.Controllers(1))
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	conn, parked := rig.Dial(t, c.Addr()), rig.FetchRequest("t", 0)
	parked.MaxWaitMillis = 600_000
	c.Kill(2)
	cutOff := rig.Ask[*kmsg.FetchResponse](t, conn, parked).Topics[0].Partitions[0]
	rig.RequireCode(t, kerr.KafkaStorageError, cutOff.ErrorCode)

	for range 3 {
		toDiskless, toClassic := produceBoth(t, conn)
		rig.RequireCode(t, nil, toClassic.ErrorCode)
		rig.RequireCode(t, kerr.KafkaStorageError, toDiskless.ErrorCode)
		require.Contains(t, *toDiskless.ErrorMessage, "out of touch with the metadata quorum")
	}
}

func TestClassicReadsDoNotWaitForAStoreThatIsKnownToHang(t *testing.T) {
	c, store := rig.StartWithFaultyStore(t, 1, quickToGiveUp, tarntest.Set("tarn.cache.bytes", "1"))
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	conn := rig.Dial(t, c.Addr())
	produceBoth(t, conn)
	store.Hang(faulty.Get)
	rig.RequireCode(t, kerr.KafkaStorageError, rig.FetchFrom(t, conn, "t", 0).ErrorCode)

	request := rig.FetchRequest("t", 0)
	request.Topics = append(request.Topics, rig.FetchRequest("classic", 0).Topics...)
	const fetches = 10
	before := store.Calls(faulty.Get)
	for range fetches {
		topics := rig.Ask[*kmsg.FetchResponse](t, conn, request).Topics
		rig.RequireCode(t, kerr.KafkaStorageError, topics[0].Partitions[0].ErrorCode)
		require.Equal(t, []string{"classic"}, rig.DecodeValues(t, topics[1].Partitions[0].RecordBatches))
	}
	require.Less(t, store.Calls(faulty.Get)-before, fetches, "each fetch sat out a download")

	store.Heal()
	require.Equal(t, []string{"diskless"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1)))
}
