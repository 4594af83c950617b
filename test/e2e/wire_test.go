package e2e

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

func dial(t *testing.T, address string) *wire.Conn { return dialAs(t, address, "e2e") }

func dialAs(t *testing.T, address, clientID string) *wire.Conn {
	conn, err := wire.Dial(address, clientID)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// ask sends a request at the version that it has, and returns the reply.
func ask[Response kmsg.Response](t require.TestingT, conn *wire.Conn, request kmsg.Request) Response {
	require.NoError(t, conn.Send(request))
	return reply[Response](t, conn, request)
}

func reply[Response kmsg.Response](t require.TestingT, conn *wire.Conn, request kmsg.Request) Response {
	response, err := conn.Receive(request)
	require.NoError(t, err)
	return response.(Response)
}

// requireCode checks a Kafka error code; nil stands for none.
func requireCode(t require.TestingT, want *kerr.Error, got int16, msgAndArgs ...any) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.Equal(t, want, kerr.TypedErrorForCode(got), msgAndArgs...)
}

// batchOf builds a batch of keyless records, from a producer unless that is nil.
func batchOf(t require.TestingT, from *batch.Producer, values ...string) batch.Batch {
	var records []batch.Record
	for _, value := range values {
		records = append(records, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	b, err := batch.Build(records, batch.Options{Producer: from})
	require.NoError(t, err)
	return b
}

func produceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

// produceBatch writes to partition 0.
func produceBatch(t require.TestingT, conn *wire.Conn, topic string, records []byte) kmsg.ProduceResponseTopicPartition {
	return ask[*kmsg.ProduceResponse](t, conn, produceRequest(topic, 0, records)).Topics[0].Partitions[0]
}

// fetchRequest asks for partitions 0, 1, ... at the given offsets, without waiting or a session.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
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

// fetchFrom reads partition 0.
func fetchFrom(t require.TestingT, conn *wire.Conn, topic string, offset int64) kmsg.FetchResponseTopicPartition {
	return ask[*kmsg.FetchResponse](t, conn, fetchRequest(topic, offset)).Topics[0].Partitions[0]
}

// decodeRecords verifies fetched batches and returns their records.
func decodeRecords(t require.TestingT, batches []byte) (records []batch.Record) {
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

func decodeValues(t require.TestingT, batches []byte) (values []string) {
	for _, record := range decodeRecords(t, batches) {
		values = append(values, string(record.Value))
	}
	return values
}

func listOffsetsRequest(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Timestamp = timestamp
	return &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}},
	}}
}

// locate looks a time up in partition 0: -1 is the end, -2 the start, -3 the latest timestamp.
func locate(t require.TestingT, conn *wire.Conn, topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	found := ask[*kmsg.ListOffsetsResponse](t, conn, listOffsetsRequest(topic, timestamp)).Topics[0].Partitions[0]
	requireCode(t, nil, found.ErrorCode)
	return found
}

// trim deletes partition 0's records before an offset.
func trim(t require.TestingT, conn *wire.Conn, topic string, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	return ask[*kmsg.DeleteRecordsResponse](t, conn, &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
	}}).Topics[0].Partitions[0]
}

func describeTopic(t require.TestingT, conn *wire.Conn, topic string) kmsg.MetadataResponseTopic {
	return ask[*kmsg.MetadataResponse](t, conn, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).Topics[0]
}
