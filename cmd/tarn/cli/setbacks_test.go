package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestATimeoutIsBlamedOnlyOnWhatHeldItsRecordUp(t *testing.T) {
	var s setbacks
	start, timedOut := time.Unix(1000, 0), kgo.ErrRecordTimeout.Error()
	answer := func(code int16, throttleMs int32) {
		s.note(&kmsg.ProduceResponse{ThrottleMillis: throttleMs, Topics: []kmsg.ProduceResponseTopic{
			{Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 1, ErrorCode: code, ErrorMessage: new("full")}}},
		}}, start)
	}
	explain := func(partition int32, sentAfter time.Duration) error {
		return s.explain(kgo.ErrRecordTimeout, &kgo.Record{Partition: partition, Timestamp: start.Add(sentAfter)})
	}

	answer(kerr.KafkaStorageError.Code, 0)
	answer(kerr.OutOfOrderSequenceNumber.Code, 0)
	require.EqualError(t, explain(1, 0), timedOut+"; the broker last said: full (KAFKA_STORAGE_ERROR)")
	require.EqualError(t, explain(0, 0), timedOut, "another partition")
	require.Equal(t, kgo.ErrClientClosed, s.explain(kgo.ErrClientClosed, &kgo.Record{Partition: 1}))

	answer(0, 5000)
	require.EqualError(t, explain(1, time.Second), timedOut+"; a quota throttled this client for 5s")
	require.EqualError(t, explain(1, time.Minute), timedOut, "the throttle had ended")
}
