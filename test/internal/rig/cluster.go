package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// Processes starts three brokers as separate processes.
func Processes(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append([]tarntest.Option{tarntest.Brokers(3), tarntest.Binary(TarnBinary(t))}, options...)...)
}

// CreateOn creates a classic topic of one partition with the given replicas, the first its leader.
func CreateOn(t *testing.T, c *tarntest.Cluster, name string, replicas []int32, configs ...string) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	RequireCode(t, nil, Ask[*kmsg.CreateTopicsResponse](t, Dial(t, c.BrokerAddr(int(replicas[0]))), request).Topics[0].ErrorCode)
}

// On runs do on a fresh connection to a broker.
func On[T any](t require.TestingT, c *tarntest.Cluster, id int, do func(*wire.Conn) T) T {
	conn, err := wire.Dial(c.BrokerAddr(id), "e2e")
	require.NoError(t, err)
	defer conn.Close()
	return do(conn)
}

// PartitionAt returns partition 0 of a topic as one broker describes it.
func PartitionAt(t require.TestingT, c *tarntest.Cluster, id int, topic string) kmsg.MetadataResponseTopicPartition {
	described := On(t, c, id, func(conn *wire.Conn) kmsg.MetadataResponseTopic { return DescribeTopic(t, conn, topic) })
	RequireCode(t, nil, described.ErrorCode)
	return described.Partitions[0]
}

// AwaitState waits until a broker sees partition 0 with a leader and an ISR.
func AwaitState(t *testing.T, c *tarntest.Cluster, id int, topic string, leader int32, isr ...int32) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		p := PartitionAt(t, c, id, topic)
		require.Equal(t, leader, p.Leader)
		require.ElementsMatch(t, isr, p.ISR)
	})
}

// WriteAt writes one record to partition 0 at one broker, and returns the error code.
func WriteAt(t *testing.T, c *tarntest.Cluster, id int, topic string, acks int16, value string) int16 {
	request := ProduceRequest(topic, 0, BatchOf(t, nil, value))
	request.Acks = acks
	return Ask[*kmsg.ProduceResponse](t, Dial(t, c.BrokerAddr(id)), request).Topics[0].Partitions[0].ErrorCode
}

// AwaitValues waits until a broker serves exactly these values from partition 0.
func AwaitValues(t *testing.T, c *tarntest.Cluster, id int, topic string, values ...string) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		got := On(t, c, id, func(conn *wire.Conn) []byte { return FetchFrom(t, conn, topic, 0).RecordBatches })
		require.Equal(t, values, DecodeValues(t, got))
	})
}

func AwaitIdenticalReplicas(t *testing.T, c *tarntest.Cluster, topic string, ids ...int) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		for _, id := range ids[1:] {
			require.True(t, slices.Equal(ReadFile(t, FirstSegment(c, ids[0], topic)), ReadFile(t, FirstSegment(c, id, topic))), "brokers %d and %d differ", ids[0], id)
		}
	})
}

func QuorumLeader(t *testing.T, c *tarntest.Cluster, askedID int) (leader int) {
	Eventually(t, func(t *assert.CollectT) {
		leader = int(Metric(t, c, askedID, "tarn_raft_leader "))
		require.Positive(t, leader)
	})
	return leader
}

// Others lists the first three brokers but for one.
func Others(id int) []int {
	return slices.DeleteFunc([]int{1, 2, 3}, func(other int) bool { return other == id })
}

// Traffic is an idempotent producer that writes 0, 1, 2, ... to each partition of a topic, and a
// consumer that reads them, both with ordinary retries.
type Traffic struct {
	t            *testing.T
	Acknowledged []atomic.Int64
	consumed     []atomic.Int64
	stop         func()
}

func StartTraffic(t *testing.T, c *tarntest.Cluster, topic string, partitions int32) *Traffic {
	tr := &Traffic{t: t, Acknowledged: make([]atomic.Int64, partitions), consumed: make([]atomic.Int64, partitions)}
	impatient := []kgo.Opt{kgo.ProduceRequestTimeout(2 * time.Second), kgo.RequestTimeoutOverhead(time.Second)}
	producer, consumer := Client(t, c, impatient...), Client(t, c, append(impatient, kgo.ConsumeTopics(topic))...)
	producing, stopProducing := context.WithCancel(t.Context())
	produced, consumed := make(chan struct{}), make(chan struct{})
	tr.stop = func() {
		stopProducing()
		<-produced
		require.NoError(t, producer.Flush(Patient(t)))
	}
	t.Cleanup(func() { <-produced; producer.Close(); <-consumed })

	go func() {
		defer close(produced)
		for n, pace := int64(0), time.Tick(2*time.Millisecond); producing.Err() == nil; n++ {
			<-pace
			for partition := range partitions {
				producer.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Append(nil, n)}, func(r *kgo.Record, err error) {
					if t.Context().Err() == nil && assert.NoError(t, err) && assert.Equal(t, n, r.Offset) {
						tr.Acknowledged[partition].Add(1)
					}
				})
			}
		}
	}()
	go func() {
		defer close(consumed)
		for fetches := consumer.PollFetches(t.Context()); t.Context().Err() == nil; fetches = consumer.PollFetches(t.Context()) {
			assert.NoError(t, fetches.Err())
			for r := range fetches.RecordsAll() {
				if next := tr.consumed[r.Partition].Add(1) - 1; !assert.Equal(t, []any{next, fmt.Sprint(next)}, []any{r.Offset, string(r.Value)}) {
					return
				}
			}
		}
	}()
	tr.AwaitProgress()
	return tr
}

// AwaitProgress waits until every partition has taken and served further records.
func (tr *Traffic) AwaitProgress() {
	tr.t.Helper()
	for i := range tr.Acknowledged {
		goal := max(tr.Acknowledged[i].Load(), tr.consumed[i].Load()) + 20
		Eventually(tr.t, func(t *assert.CollectT) {
			require.Greater(t, min(tr.Acknowledged[i].Load(), tr.consumed[i].Load()), goal, "partition %d", i)
		})
	}
}

// Finish stops the producer, and waits for the consumer to have read all that was acknowledged.
func (tr *Traffic) Finish() {
	tr.t.Helper()
	tr.AwaitProgress()
	tr.stop()
	Eventually(tr.t, func(t *assert.CollectT) {
		for i := range tr.Acknowledged {
			require.Equal(t, tr.Acknowledged[i].Load(), tr.consumed[i].Load(), "partition %d", i)
		}
	})
}
