package records

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAnEmptyTopicHasWatermarksOfZero(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		conn, request := rig.Dial(t, c.Addr()), rig.FetchRequest("t", 0)
		require.Zero(t, rig.Locate(t, conn, "t", -1).Offset)
		require.Zero(t, rig.Locate(t, conn, "t", -2).Offset)
		require.EqualValues(t, -1, rig.Locate(t, conn, "t", -3).Offset)

		request.IsolationLevel = 1
		got := rig.Ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
		require.Equal(t, []any{int16(0), int64(0), int64(0), []byte{}}, []any{got.ErrorCode, got.HighWatermark, got.LastStableOffset, got.RecordBatches})
		beyond := rig.FetchFrom(t, conn, "t", 1)
		rig.RequireCode(t, kerr.OffsetOutOfRange, beyond.ErrorCode)
		require.Equal(t, []byte{}, beyond.RecordBatches)

		twice := rig.ListOffsetsRequest("t", -1)
		twice.Topics = append(twice.Topics, twice.Topics[0])
		refused := rig.Ask[*kmsg.ListOffsetsResponse](t, conn, twice).Topics
		rig.RequireCode(t, kerr.InvalidRequest, refused[0].Partitions[0].ErrorCode)
		require.Empty(t, refused[1].Partitions, "it is refused once")
	})
}

func TestALongPollWaitsForMinBytesOrItsTime(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		reader, writer, request := rig.Dial(t, c.Addr()), rig.Dial(t, c.Addr()), rig.FetchRequest("t", 0)
		request.MaxWaitMillis, request.MinBytes = 600_000, 2500
		require.NoError(t, reader.Send(request))
		for range 3 {
			rig.ProduceBatch(t, writer, "t", rig.BatchOf(t, nil, strings.Repeat("v", 1000)))
		}
		require.Len(t, rig.DecodeValues(t, rig.Reply[*kmsg.FetchResponse](t, reader, request).Topics[0].Partitions[0].RecordBatches), 3)

		request.MaxWaitMillis, request.MinBytes = 100, 1<<20
		sent := time.Now()
		require.Len(t, rig.DecodeValues(t, rig.Ask[*kmsg.FetchResponse](t, reader, request).Topics[0].Partitions[0].RecordBatches), 3)
		require.GreaterOrEqual(t, time.Since(sent), 100*time.Millisecond)
	})
}

// sessionFetch continues a session without changing it.
func sessionFetch(id, epoch int32) *kmsg.FetchRequest {
	request := rig.FetchRequest("")
	request.Topics, request.SessionID, request.SessionEpoch = nil, id, epoch
	return request
}

func TestASessionSendsOnlyWhatChanged(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 3)
		conn, opening := rig.Dial(t, c.Addr()), rig.FetchRequest("t", 0, 0, 0)
		opening.SessionEpoch = 0
		opened := rig.Ask[*kmsg.FetchResponse](t, conn, opening)
		require.Len(t, opened.Topics[0].Partitions, 3)
		require.Empty(t, rig.Ask[*kmsg.FetchResponse](t, conn, sessionFetch(opened.SessionID, 1)).Topics)

		rig.Ask[*kmsg.ProduceResponse](t, conn, rig.ProduceRequest("t", 1, rig.BatchOf(t, nil, "v")))
		for epoch := int32(2); epoch <= 3; epoch++ { // The offset has not moved, so the records come again.
			changed := rig.Ask[*kmsg.FetchResponse](t, conn, sessionFetch(opened.SessionID, epoch)).Topics[0].Partitions
			require.Len(t, changed, 1)
			require.Equal(t, []string{"v"}, rig.DecodeValues(t, changed[0].RecordBatches))
		}
		forgetting := sessionFetch(opened.SessionID, 4)
		forgetting.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{1}}}
		require.Empty(t, rig.Ask[*kmsg.FetchResponse](t, conn, forgetting).Topics)

		rig.RequireCode(t, kerr.InvalidFetchSessionEpoch, rig.Ask[*kmsg.FetchResponse](t, conn, sessionFetch(opened.SessionID, 9)).ErrorCode)
		rig.Ask[*kmsg.FetchResponse](t, conn, sessionFetch(opened.SessionID, -1))
		rig.RequireCode(t, kerr.FetchSessionIDNotFound, rig.Ask[*kmsg.FetchResponse](t, conn, sessionFetch(opened.SessionID, 5)).ErrorCode)
	})
}

func TestTheFirstBatchComesWholeAndNoPartitionStarves(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 3)
		conn := rig.Dial(t, c.Addr())
		for i := range int32(6) {
			rig.Ask[*kmsg.ProduceResponse](t, conn, rig.ProduceRequest("t", i%3, rig.BatchOf(t, nil, strings.Repeat("v", 40_000))))
		}
		request := rig.FetchRequest("t", 0, 0, 0)
		request.SessionEpoch = 0
		var served []int32
		for epoch := int32(1); epoch <= 4; epoch++ {
			request.MaxBytes = 10
			response := rig.Ask[*kmsg.FetchResponse](t, conn, request)
			for _, p := range response.Topics[0].Partitions {
				for range rig.DecodeValues(t, p.RecordBatches) {
					served = append(served, p.Partition)
				}
			}
			request = sessionFetch(response.SessionID, epoch)
		}
		require.Equal(t, []int32{0, 1, 2, 0}, served)
	})
}

func TestAFetchHearsAtOnceThatItsTopicWasDeletedOrRecreated(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		conn, opening := rig.Dial(t, c.Addr()), rig.FetchRequest("t", 0)
		opening.Version, opening.SessionEpoch, opening.Topics[0].TopicID = 17, 0, rig.CreateTopic(t, c, m, "t", 1)
		session := rig.Ask[*kmsg.FetchResponse](t, conn, opening).SessionID
		parked := sessionFetch(session, 1)
		parked.Version, parked.MaxWaitMillis = 17, 600_000
		require.NoError(t, conn.Send(parked))
		_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "t")
		require.NoError(t, err)
		rig.RequireCode(t, kerr.UnknownTopicID, rig.Reply[*kmsg.FetchResponse](t, conn, parked).Topics[0].Partitions[0].ErrorCode)

		rig.CreateTopic(t, c, m, "t", 1)
		parked.SessionEpoch++
		rig.RequireCode(t, kerr.InconsistentTopicID, rig.Ask[*kmsg.FetchResponse](t, conn, parked).Topics[0].Partitions[0].ErrorCode)
	})
}

func TestLookupByTimeFindsTheExactRecord(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=-1")
		conn := rig.Dial(t, c.Addr())
		for _, timestamps := range [][]int64{{100, 900, 200}, {150, 400}, {500, 500}} {
			var records []batch.Record
			for _, timestamp := range timestamps {
				records = append(records, batch.Record{Timestamp: timestamp, Value: []byte("v")})
			}
			b, err := batch.Build(records, batch.Options{Codec: batch.Zstd})
			require.NoError(t, err)
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", b).ErrorCode)
		}
		expect := func(want map[int64][2]int64) {
			for asked, answer := range want {
				found := rig.Locate(t, conn, "t", asked)
				require.Equal(t, answer, [2]int64{found.Offset, found.Timestamp}, "time %d", asked)
			}
		}
		expect(map[int64][2]int64{0: {0, 100}, 101: {1, 900}, 900: {1, 900}, 901: {-1, -1}, -3: {1, 900}, -4: {0, -1}, -5: {-1, -1}})

		require.EqualValues(t, 2, rig.Trim(t, conn, "t", 2).LowWatermark)
		expect(map[int64][2]int64{0: {2, 200}, 201: {4, 400}, 450: {5, 500}, 900: {-1, -1}, -3: {5, 500}, -2: {2, -1}})
		rig.RequireCode(t, kerr.OffsetOutOfRange, rig.FetchFrom(t, conn, "t", 1).ErrorCode)
		rig.RequireCode(t, kerr.OffsetOutOfRange, rig.Trim(t, conn, "t", 8).ErrorCode)
	})
}
