//go:build upgrade

package upgrade

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	classicNumbers, disklessNumbers = "classic_numbers", "diskless_numbers"
	numberPartitions                = 3
)

// numbers is an idempotent producer that writes 0, 1, 2 and so on to each partition, so that every
// record must be at the offset of its number, and a group that reads them.
type numbers struct {
	*cluster
	topic              string
	producer, consumer *kgo.Client
	acknowledged, read [numberPartitions]atomic.Int64
}

func newNumbers(c *cluster, topic string, configs ...string) *numbers {
	c.createTopic(topic, numberPartitions, configs...)
	n := &numbers{cluster: c, topic: topic, producer: c.client(kgo.StopProducerOnDataLossDetected())}
	n.consumer = c.client(kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic), kgo.AutoCommitInterval(200*time.Millisecond))
	done := make(chan struct{})
	go func() {
		defer close(done)
		n.consume()
	}()
	c.t.Cleanup(func() { <-done })
	return n
}

func numbered(number int64) string { return fmt.Sprintf(`{"n":%d}`, number) }

func (n *numbers) write(stopping context.Context) {
	ctx := n.t.Context()
	for number := range atPace(stopping) {
		for partition := range int32(numberPartitions) {
			record := &kgo.Record{Topic: n.topic, Partition: partition, Value: []byte(numbered(number))}
			n.producer.Produce(ctx, record, func(record *kgo.Record, err error) {
				if ctx.Err() != nil {
					return
				}
				if assert.NoError(n.t, err, n.topic) && assert.Equal(n.t, number, record.Offset, n.topic) {
					n.acknowledged[partition].Add(1)
				}
			})
		}
	}
	_ = n.producer.Flush(n.patient()) // verify misses what this leaves unacknowledged.
}

// consume reads as the group. After a rebalance it may see again what it had not committed, but it never skips.
func (n *numbers) consume() {
	for ctx := n.t.Context(); ctx.Err() == nil; {
		for record := range n.consumer.PollFetches(ctx).RecordsAll() {
			next := &n.read[record.Partition]
			if !assert.LessOrEqual(n.t, record.Offset, next.Load(), "the group skipped records of %s", n.topic) ||
				!assert.Equal(n.t, numbered(record.Offset), string(record.Value), n.topic) {
				return
			}
			next.Store(max(next.Load(), record.Offset+1))
		}
	}
}

func (n *numbers) progress() map[string]int64 {
	counts := map[string]int64{}
	for partition := range numberPartitions {
		counts[fmt.Sprintf("%s-%d written", n.topic, partition)] = n.acknowledged[partition].Load()
		counts[fmt.Sprintf("%s-%d read", n.topic, partition)] = n.read[partition].Load()
	}
	return counts
}

func (n *numbers) verify() {
	stored := n.readAll(n.topic)
	for partition := range int32(numberPartitions) {
		count := n.acknowledged[partition].Load()
		require.EqualValues(n.t, count, len(stored[partition]), "records in %s-%d", n.topic, partition)
		for i, record := range stored[partition] {
			require.Equal(n.t, numbered(int64(i)), string(record.Value), "%s-%d", n.topic, partition)
		}
		n.eventually(func(t *assert.CollectT) {
			committed, err := n.admin.FetchOffsets(n.patient(), n.topic)
			require.NoError(t, err)
			require.Equal(t, count, committed[n.topic][partition].At, "the group's offset in %s-%d", n.topic, partition)
		})
	}
}
