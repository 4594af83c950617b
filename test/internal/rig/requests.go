package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/wire"
)

// The helpers in this file speak to one broker, without a client's retries.

func Dial(t *testing.T, address string) *wire.Conn { return DialAs(t, address, "e2e") }

func DialAs(t *testing.T, address, clientID string) *wire.Conn {
	conn, err := wire.Dial(address, clientID)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Ask sends a request at the version that it has, and returns the reply.
func Ask[Response kmsg.Response](t require.TestingT, conn *wire.Conn, request kmsg.Request) Response {
	require.NoError(t, conn.Send(request))
	return Reply[Response](t, conn, request)
}

func Reply[Response kmsg.Response](t require.TestingT, conn *wire.Conn, request kmsg.Request) Response {
	response, err := conn.Receive(request)
	require.NoError(t, err)
	return response.(Response)
}

// RequireCode checks a Kafka error code; nil stands for none.
func RequireCode(t require.TestingT, want *kerr.Error, got int16, msgAndArgs ...any) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.Equal(t, want, kerr.TypedErrorForCode(got), msgAndArgs...)
}

// BatchOf builds a batch of keyless records, from a producer unless that is nil.
func BatchOf(t require.TestingT, from *batch.Producer, values ...string) batch.Batch {
	var records []batch.Record
	for _, value := range values {
		records = append(records, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	b, err := batch.Build(records, batch.Options{Producer: from})
	require.NoError(t, err)
	return b
}

func ProduceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

// ProduceBatch writes to partition 0.
func ProduceBatch(t require.TestingT, conn *wire.Conn, topic string, records []byte) kmsg.ProduceResponseTopicPartition {
	return Ask[*kmsg.ProduceResponse](t, conn, ProduceRequest(topic, 0, records)).Topics[0].Partitions[0]
}

// FetchRequest asks for partitions 0, 1, ... at the given offsets, without waiting or a session.
func FetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxBytes = 12, 1, 50<<20
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, p)
	}
	return request
}

// FetchFrom reads partition 0.
func FetchFrom(t require.TestingT, conn *wire.Conn, topic string, offset int64) kmsg.FetchResponseTopicPartition {
	return Ask[*kmsg.FetchResponse](t, conn, FetchRequest(topic, offset)).Topics[0].Partitions[0]
}

// DecodeRecords verifies fetched batches and returns their records.
func DecodeRecords(t require.TestingT, batches []byte) (records []batch.Record) {
	for len(batches) > 0 {
		b, rest, err := batch.Next(batches)
		require.NoError(t, err)
		require.NoError(t, b.Verify())
		require.NoError(t, b.Each(func(r batch.Record) bool {
			records = append(records, batch.Record{Offset: r.Offset, Timestamp: r.Timestamp, Value: append([]byte(nil), r.Value...)})
			return true
		}))
		batches = rest
	}
	return records
}

func DecodeValues(t require.TestingT, batches []byte) (values []string) {
	for _, record := range DecodeRecords(t, batches) {
		values = append(values, string(record.Value))
	}
	return values
}

func ListOffsetsRequest(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Timestamp = timestamp
	return &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}},
	}}
}

// Locate looks a time up in partition 0: -1 is the end, -2 the start, -3 the latest timestamp.
func Locate(t require.TestingT, conn *wire.Conn, topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	found := Ask[*kmsg.ListOffsetsResponse](t, conn, ListOffsetsRequest(topic, timestamp)).Topics[0].Partitions[0]
	RequireCode(t, nil, found.ErrorCode)
	return found
}

// Trim deletes partition 0's records before an offset.
func Trim(t require.TestingT, conn *wire.Conn, topic string, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	return Ask[*kmsg.DeleteRecordsResponse](t, conn, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
	}}).Topics[0].Partitions[0]
}

func DescribeTopic(t require.TestingT, conn *wire.Conn, topic string) kmsg.MetadataResponseTopic {
	return Ask[*kmsg.MetadataResponse](t, conn, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).Topics[0]
}
