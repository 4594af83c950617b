package records

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestProduceAndFetchWorkAtEveryVersion(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		id, conn := rig.CreateTopic(t, c, m, "t", 1), rig.Dial(t, c.Addr())
		for version := int16(0); version <= 13; version++ {
			request := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "v"))
			request.Version, request.Topics[0].TopicID = version, id
			got := rig.Ask[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0]
			if version < 3 {
				rig.RequireCode(t, kerr.UnsupportedVersion, got.ErrorCode)
				continue
			}
			rig.RequireCode(t, nil, got.ErrorCode)
			require.EqualValues(t, version-3, got.BaseOffset)
		}
		for version := int16(4); version <= 18; version++ {
			request := rig.FetchRequest("t", 9)
			request.Version, request.Topics[0].TopicID = version, id
			got := rig.Ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
			require.Equal(t, []string{"v", "v"}, rig.DecodeValues(t, got.RecordBatches), "version %d", version)
			require.EqualValues(t, 11, got.HighWatermark)
		}
		for version := int16(1); version <= 11; version++ {
			request := rig.ListOffsetsRequest("t", -1)
			request.Version = version
			require.EqualValues(t, 11, rig.Ask[*kmsg.ListOffsetsResponse](t, conn, request).Topics[0].Partitions[0].Offset)
		}
		for version := int16(0); version <= 13; version++ {
			got := rig.Ask[*kmsg.MetadataResponse](t, conn, &kmsg.MetadataRequest{Version: version})
			require.Equal(t, []int32{1}, got.Topics[0].Partitions[0].ISR, "version %d", version)
		}
		for version := int16(0); version <= 4; version++ {
			got := rig.Ask[*kmsg.OffsetForLeaderEpochResponse](t, conn, &kmsg.OffsetForLeaderEpochRequest{Version: version, ReplicaID: -1,
				Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1)}}})
			require.EqualValues(t, 11, got.Topics[0].Partitions[0].EndOffset)
		}
	})
}

func TestIdempotenceHoldsAcrossARestart(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		conn := rig.Dial(t, c.Addr())
		newID := func() int64 {
			return rig.Ask[*kmsg.InitProducerIDResponse](t, conn, &kmsg.InitProducerIDRequest{Version: 5, ProducerID: -1, ProducerEpoch: -1}).ProducerID
		}
		id := newID()
		send := func(epoch int16, sequence int32) kmsg.ProduceResponseTopicPartition {
			return rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, &batch.Producer{ID: id, Epoch: epoch, BaseSequence: sequence}, "a", "b"))
		}
		for i := range int32(6) {
			require.EqualValues(t, 2*i, send(0, 2*i).BaseOffset)
		}
		c.Restart(1)
		conn = rig.Dial(t, c.Addr())
		require.Greater(t, newID(), id)

		require.EqualValues(t, 2, send(0, 2).BaseOffset, "a duplicate gets its first offset")
		rig.RequireCode(t, kerr.OutOfOrderSequenceNumber, send(0, 0).ErrorCode, "only five batches are remembered")
		rig.RequireCode(t, kerr.OutOfOrderSequenceNumber, send(0, 14).ErrorCode)
		rig.RequireCode(t, kerr.OutOfOrderSequenceNumber, send(1, 12).ErrorCode, "a new epoch starts at 0")
		require.EqualValues(t, 12, send(1, 0).BaseOffset)
		rig.RequireCode(t, kerr.InvalidProducerEpoch, send(0, 12).ErrorCode)

		id = newID()
		require.EqualValues(t, 14, send(0, math.MaxInt32-1).BaseOffset, "an unknown producer may start anywhere")
		require.EqualValues(t, 16, send(0, 0).BaseOffset, "sequences wrap")
	})
}

func TestAnExpiredProducerMayGoOnAtAnySequence(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, tarntest.Set("producer.id.expiration.ms", "50"), tarntest.Set("producer.id.expiration.check.interval.ms", "20"))
		rig.CreateTopic(t, c, m, "t", 1)
		conn := rig.Dial(t, c.Addr())
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, &batch.Producer{ID: 1}, "a")).ErrorCode)
		rig.Eventually(t, func(t *assert.CollectT) {
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, &batch.Producer{ID: 1, BaseSequence: 7}, "b")).ErrorCode)
		})
	})
}

func TestANewProducersSecondBatchCannotOvertakeItsRefusedFirst(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		conn := rig.Dial(t, c.Addr())
		numbered := func(sequence int32) []byte {
			return rig.BatchOf(t, &batch.Producer{ID: 1, BaseSequence: sequence}, "v")
		}
		rig.RequireCode(t, kerr.UnknownTopicOrPartition, rig.ProduceBatch(t, conn, "t", numbered(0)).ErrorCode)
		rig.CreateTopic(t, c, m, "t", 1)
		rig.RequireCode(t, kerr.UnknownTopicOrPartition, rig.ProduceBatch(t, conn, "t", numbered(1)).ErrorCode)
		require.EqualValues(t, 0, rig.ProduceBatch(t, conn, "t", numbered(0)).BaseOffset)
		require.EqualValues(t, 1, rig.ProduceBatch(t, conn, "t", numbered(1)).BaseOffset)
	})
}

func TestPipelinedRequestsAreStoredAndAnsweredInOrder(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		conn := rig.Dial(t, c.Addr())
		var requests []kmsg.Request
		for i := range 200 {
			request := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, strings.Repeat("v", i*100)))
			request.Acks = int16(i%3 - 1)
			requests = append(requests, request)
		}
		end := rig.ListOffsetsRequest("t", -1)
		require.NoError(t, conn.Send(append(requests, end)...))
		for i, request := range requests {
			if request.(*kmsg.ProduceRequest).Acks != 0 {
				require.EqualValues(t, i, rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].BaseOffset)
			}
		}
		require.EqualValues(t, 200, rig.Reply[*kmsg.ListOffsetsResponse](t, conn, end).Topics[0].Partitions[0].Offset)
	})
}

func TestABadBatchIsRefusedWithKafkasErrorAndStoresNothing(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1, "max.message.bytes=2000")
		rig.CreateTopic(t, c, m, "compacted", 1, "cleanup.policy=compact")
		conn := rig.Dial(t, c.Addr())
		edited := func(edit func(b []byte), resum bool) []byte {
			b := rig.BatchOf(t, nil, "a", "b")
			if edit(b); resum {
				binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
			}
			return b
		}
		for name, bad := range map[string]struct {
			topic   string
			records []byte
			want    *kerr.Error
		}{
			"wrong checksum":  {"t", edited(func(b []byte) { b[len(b)-2]++ }, false), kerr.CorruptMessage},
			"lying count":     {"t", edited(func(b []byte) { b[26], b[60] = 2, 3 }, true), kerr.InvalidRecord},
			"no records":      {"t", nil, kerr.InvalidRecord},
			"too large":       {"t", rig.BatchOf(t, nil, strings.Repeat("v", 3000)), kerr.MessageTooLarge},
			"keyless":         {"compacted", rig.BatchOf(t, nil, "v"), kerr.InvalidRecord},
			"transactional":   {"t", rig.BatchOf(t, &batch.Producer{ID: 1, Transactional: true}, "v"), kerr.TransactionalIDAuthorizationFailed},
			"illegal name":    {"../t", rig.BatchOf(t, nil, "v"), kerr.UnknownTopicOrPartition},
			"an unknown name": {"other", rig.BatchOf(t, nil, "v"), kerr.UnknownTopicOrPartition},
		} {
			got := rig.ProduceBatch(t, conn, bad.topic, bad.records)
			rig.RequireCode(t, bad.want, got.ErrorCode, name)
			require.EqualValues(t, -1, got.BaseOffset, name)
			require.NotEmpty(t, got.ErrorMessage, name)
		}
		require.Zero(t, rig.Locate(t, conn, "t", -1).Offset)
		require.Zero(t, rig.Locate(t, conn, "compacted", -1).Offset)
		rig.RequireCode(t, kerr.InvalidTopicException, rig.DescribeTopic(t, conn, "../t").ErrorCode)

		unacknowledged := rig.ProduceRequest("t", 0, nil)
		unacknowledged.Acks = 0
		require.NoError(t, conn.Send(unacknowledged))
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF, "closing is the only way to refuse acks=0")
	})
}

func TestABadFrameClosesOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	good := rig.Dial(t, c.Addr())
	whole := rig.Dial(t, c.Addr()).Frame(rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "v")))
	sized := func(body []byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	manyTopics := append([]byte{0, 0, 0, 3, 0, 0, 0, 1, 0, 0, 0xff, 0xff, 0, 1, 0, 0, 0, 0, 0, 0x10, 0, 0}, make([]byte, 7<<20)...)

	for name, frame := range map[string][]byte{
		"oversized":         {0x7f, 0xff, 0xff, 0xff},
		"negative size":     {0xff, 0xff, 0xff, 0xfe},
		"empty":             {0, 0, 0, 0},
		"HTTP":              []byte("GET / HTTP/1.1\r\n\r\n"),
		"unknown key":       sized([]byte{0x7f, 0, 0, 0, 0, 0, 0, 1, 0, 0}),
		"unknown version":   sized([]byte{0, 3, 0, 99, 0, 0, 0, 1, 0, 0}),
		"truncated body":    sized(whole[4 : len(whole)-20]),
		"a million topics":  sized(manyTopics),
		"a 64 MiB Metadata": {4, 0, 0, 0, 0, 3},
	} {
		conn := rig.Dial(t, c.Addr())
		_, err := conn.Write(frame)
		require.NoError(t, err)
		_, err = conn.Receive(kmsg.NewPtrMetadataRequest())
		require.ErrorIs(t, err, io.EOF, name)
	}

	// Claims of 100 MB that are never made good must not use up the 256 MiB that producers share.
	for range 50 {
		_, err := rig.Dial(t, c.Addr()).Write([]byte{0x06, 0, 0, 0, 0, 0, 0, 3})
		require.NoError(t, err)
	}
	cut := rig.Dial(t, c.Addr())
	_, err := cut.Write(whole[:len(whole)-1])
	require.NoError(t, err)
	cut.Close()
	require.Zero(t, rig.ProduceBatch(t, good, "t", rig.BatchOf(t, nil, strings.Repeat("v", 500_000))).BaseOffset)
}

func TestFramesLargerThanTheWholeBudgetStillGetThrough(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("queued.max.request.bytes", "100000"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	done := make(chan error)
	for range 8 {
		conn, request := rig.Dial(t, c.Addr()), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, strings.Repeat("v", 900_000)))
		go func() {
			_, err := conn.Do(request)
			done <- err
		}()
	}
	for range 8 {
		require.NoError(t, <-done)
	}
	require.EqualValues(t, 8, rig.Locate(t, rig.Dial(t, c.Addr()), "t", -1).Offset)
}

func TestATooNewApiVersionsRequestIsToldWhatToSend(t *testing.T) {
	t.Parallel()
	conn := rig.Dial(t, tarntest.Start(t).Addr())
	require.NoError(t, conn.Send(&kmsg.ApiVersionsRequest{Version: 5, ClientSoftwareName: "e2e", ClientSoftwareVersion: "1"}))
	refused := rig.Reply[*kmsg.ApiVersionsResponse](t, conn, &kmsg.ApiVersionsRequest{Version: 0})
	rig.RequireCode(t, kerr.UnsupportedVersion, refused.ErrorCode)
	require.Equal(t, []kmsg.ApiVersionsResponseApiKey{{ApiKey: 18, MaxVersion: 4}}, refused.ApiKeys)

	listed := rig.Ask[*kmsg.ApiVersionsResponse](t, conn, &kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "e2e", ClientSoftwareVersion: "1"})
	require.Equal(t, kmsg.ApiVersionsResponseApiKey{ApiKey: 0, MaxVersion: 13}, listed.ApiKeys[0])
}
