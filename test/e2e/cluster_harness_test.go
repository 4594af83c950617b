package e2e

import (
	"context"
	"fmt"
	"net/http"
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

// processes starts three brokers as separate processes.
func processes(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append([]tarntest.Option{tarntest.Brokers(3), tarntest.Binary(tarnBinary(t))}, options...)...)
}

// createOn creates a classic topic of one partition with the given replicas, the first its leader.
func createOn(t *testing.T, c *tarntest.Cluster, name string, replicas []int32, configs ...string) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	requireCode(t, nil, ask[*kmsg.CreateTopicsResponse](t, dial(t, c.BrokerAddr(int(replicas[0]))), request).Topics[0].ErrorCode)
}

// on runs do on a fresh connection to a broker.
func on[T any](t require.TestingT, c *tarntest.Cluster, id int, do func(*wire.Conn) T) T {
	conn, err := wire.Dial(c.BrokerAddr(id), "e2e")
	require.NoError(t, err)
	defer conn.Close()
	return do(conn)
}

// partitionAt returns partition 0 of a topic as one broker describes it.
func partitionAt(t require.TestingT, c *tarntest.Cluster, id int, topic string) kmsg.MetadataResponseTopicPartition {
	described := on(t, c, id, func(conn *wire.Conn) kmsg.MetadataResponseTopic { return describeTopic(t, conn, topic) })
	requireCode(t, nil, described.ErrorCode)
	return described.Partitions[0]
}

// awaitState waits until a broker sees partition 0 with a leader and an ISR.
func awaitState(t *testing.T, c *tarntest.Cluster, id int, topic string, leader int32, isr ...int32) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		p := partitionAt(t, c, id, topic)
		require.Equal(t, leader, p.Leader)
		require.ElementsMatch(t, isr, p.ISR)
	})
}

// writeAt writes one record to partition 0 at one broker, and returns the error code.
func writeAt(t *testing.T, c *tarntest.Cluster, id int, topic string, acks int16, value string) int16 {
	request := produceRequest(topic, 0, batchOf(t, nil, value))
	request.Acks = acks
	return ask[*kmsg.ProduceResponse](t, dial(t, c.BrokerAddr(id)), request).Topics[0].Partitions[0].ErrorCode
}

// awaitValues waits until a broker serves exactly these values from partition 0.
func awaitValues(t *testing.T, c *tarntest.Cluster, id int, topic string, values ...string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		got := on(t, c, id, func(conn *wire.Conn) []byte { return fetchFrom(t, conn, topic, 0).RecordBatches })
		require.Equal(t, values, decodeValues(t, got))
	})
}

func awaitIdenticalReplicas(t *testing.T, c *tarntest.Cluster, topic string, ids ...int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		for _, id := range ids[1:] {
			require.True(t, slices.Equal(readFile(t, firstSegment(c, ids[0], topic)), readFile(t, firstSegment(c, id, topic))), "brokers %d and %d differ", ids[0], id)
		}
	})
}

func quorumLeader(t *testing.T, c *tarntest.Cluster, askedID int) (leader int) {
	eventually(t, func(t *assert.CollectT) {
		leader = int(metric(t, c, askedID, "tarn_raft_leader "))
		require.Positive(t, leader)
	})
	return leader
}

// others lists the first three brokers but for one.
func others(id int) []int {
	return slices.DeleteFunc([]int{1, 2, 3}, func(other int) bool { return other == id })
}

// traffic is an idempotent producer that writes 0, 1, 2, ... to each partition of a topic, and a
// consumer that reads them, both with ordinary retries.
type traffic struct {
	t            *testing.T
	acknowledged []atomic.Int64
	consumed     []atomic.Int64
	stop         func()
}

func startTraffic(t *testing.T, c *tarntest.Cluster, topic string, partitions int32) *traffic {
	tr := &traffic{t: t, acknowledged: make([]atomic.Int64, partitions), consumed: make([]atomic.Int64, partitions)}
	impatient := []kgo.Opt{kgo.ProduceRequestTimeout(2 * time.Second), kgo.RequestTimeoutOverhead(time.Second)}
	producer, consumer := client(t, c, impatient...), client(t, c, append(impatient, kgo.ConsumeTopics(topic))...)
	producing, stopProducing := context.WithCancel(t.Context())
	produced, consumed := make(chan struct{}), make(chan struct{})
	tr.stop = func() {
		stopProducing()
		<-produced
		require.NoError(t, producer.Flush(patient(t)))
	}
	t.Cleanup(func() { <-produced; producer.Close(); <-consumed })

	go func() {
		defer close(produced)
		for n, pace := int64(0), time.Tick(2*time.Millisecond); producing.Err() == nil; n++ {
			<-pace
			for partition := range partitions {
				producer.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Append(nil, n)}, func(r *kgo.Record, err error) {
					if t.Context().Err() == nil && assert.NoError(t, err) && assert.Equal(t, n, r.Offset) {
						tr.acknowledged[partition].Add(1)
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
	tr.awaitProgress()
	return tr
}

// awaitProgress waits until every partition has taken and served further records.
func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	for i := range tr.acknowledged {
		goal := max(tr.acknowledged[i].Load(), tr.consumed[i].Load()) + 20
		eventually(tr.t, func(t *assert.CollectT) {
			require.Greater(t, min(tr.acknowledged[i].Load(), tr.consumed[i].Load()), goal, "partition %d", i)
		})
	}
}

// finish stops the producer, and waits for the consumer to have read all that was acknowledged.
func (tr *traffic) finish() {
	tr.t.Helper()
	tr.awaitProgress()
	tr.stop()
	eventually(tr.t, func(t *assert.CollectT) {
		for i := range tr.acknowledged {
			require.Equal(t, tr.acknowledged[i].Load(), tr.consumed[i].Load(), "partition %d", i)
		}
	})
}

// electionTimeout is the default of controller.quorum.election.timeout.ms.
const electionTimeout = time.Second

func isReady(c *tarntest.Cluster, id int) bool {
	response, err := http.Get(c.URL(id) + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
