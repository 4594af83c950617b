//go:build upgrade

package upgrade

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// keys writes and deletes keys in a compacted topic. Each key is in use for a second or so and then
// left alone, so its last value has to outlast the cleaning by every later binary.
type keys struct {
	*cluster
	topic        string
	producer     *kgo.Client
	latest       map[string]string
	acknowledged atomic.Int64
}

func newKeys(c *cluster, topic string) *keys {
	c.createTopic(topic, 1, "cleanup.policy=compact")
	producer := c.client(kgo.StopProducerOnDataLossDetected())
	return &keys{cluster: c, topic: topic, producer: producer, latest: map[string]string{}}
}

func (k *keys) write(stopping context.Context) {
	for n := range atPace(stopping) {
		key := fmt.Sprintf("%d-%d", n/50, n%5)
		record := &kgo.Record{Topic: k.topic, Key: []byte(key)}
		if n%7 == 0 {
			delete(k.latest, key)
		} else {
			record.Value = fmt.Append(nil, n)
			k.latest[key] = string(record.Value)
		}
		err := k.producer.ProduceSync(k.t.Context(), record).FirstErr()
		if k.t.Context().Err() != nil {
			return
		}
		if !assert.NoError(k.t, err, k.topic) || !assert.Equal(k.t, n, record.Offset, k.topic) {
			return
		}
		k.acknowledged.Add(1)
	}
}

func (k *keys) progress() map[string]int64 { return map[string]int64{k.topic: k.acknowledged.Load()} }

func (k *keys) verify() {
	stored, latest := k.readAll(k.topic)[0], map[string]string{}
	for _, record := range stored {
		if record.Value == nil {
			delete(latest, string(record.Key))
		} else {
			latest[string(record.Key)] = string(record.Value)
		}
	}
	require.Equal(k.t, k.latest, latest, k.topic)
	require.Less(k.t, int64(len(stored)), k.acknowledged.Load(), "%s was never cleaned", k.topic)
}
