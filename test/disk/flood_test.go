//go:build disk

package disk

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/wire"
)

const (
	flooders   = 8
	floodBytes = 256 << 10
)

// flood is producers that open a new connection for every request, and heed no pause.
type flood struct {
	stop func()

	mu sync.Mutex
	outcome
}

type outcome struct {
	stored, refused, unanswered int
	lastRefusal                 kmsg.ProduceResponseTopicPartition
	longestPause                time.Duration
	peakBytes                   int64 // Of the volume's use.
}

func produceRequest(t *testing.T, topic string, acks int16, bytes int) *kmsg.ProduceRequest {
	records, err := batch.Build([]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: make([]byte, bytes)}}, batch.Options{})
	require.NoError(t, err)
	return &kmsg.ProduceRequest{Version: 11, Acks: acks, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func produceOnce(address, clientID string, request *kmsg.ProduceRequest) (*kmsg.ProduceResponse, error) {
	conn, err := wire.Dial(address, clientID)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := conn.Do(request)
	if err != nil {
		return nil, err
	}
	return response.(*kmsg.ProduceResponse), nil
}

func startFlood(t *testing.T, address string, request *kmsg.ProduceRequest, watched volume) *flood {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	f := &flood{stop: func() { cancel(); running.Wait() }}
	t.Cleanup(f.stop)
	for i := range flooders {
		running.Go(func() {
			for ctx.Err() == nil {
				response, err := produceOnce(address, fmt.Sprint("flooder-", i), request)
				if !f.note(response, err, watched.used()) {
					time.Sleep(20 * time.Millisecond) // Or they would use up the ports.
				}
			}
		})
	}
	return f
}

func (f *flood) note(response *kmsg.ProduceResponse, err error, usedBytes int64) (stored bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.peakBytes = max(f.peakBytes, usedBytes); err != nil {
		f.unanswered++
		return false
	}
	f.longestPause = max(f.longestPause, time.Duration(response.ThrottleMillis)*time.Millisecond)
	if p := response.Topics[0].Partitions[0]; p.ErrorCode != 0 {
		f.refused, f.lastRefusal = f.refused+1, p
		return false
	}
	f.stored++
	return true
}

func (f *flood) sofar() outcome {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.outcome
}

// awaitRefusals waits until the flood has been refused many times for a reason, with nothing stored between.
func (f *flood) awaitRefusals(t *testing.T, kind *kerr.Error, reason string) {
	t.Helper()
	since := f.sofar()
	eventually(t, func(t *assert.CollectT) {
		now := f.sofar()
		if now.stored != since.stored {
			since = now
		}
		require.Greater(t, now.refused-since.refused, 25*flooders)
		require.Equal(t, kind, kerr.TypedErrorForCode(now.lastRefusal.ErrorCode))
		require.Contains(t, *now.lastRefusal.ErrorMessage, reason)
	})
}

// counter is an idempotent producer of the numbers from 0, which keeps several requests in flight.
type counter struct {
	topic        string
	addrs        []string
	stop         func() (sent uint64)
	acknowledged atomic.Int64
}

func startCounter(t *testing.T, addrs []string, topic string) *counter {
	cl := client(t, addrs, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected())
	c, stopping, done := &counter{topic: topic, addrs: addrs}, make(chan struct{}), make(chan uint64, 1)
	go func() {
		ticker := time.NewTicker(2 * time.Millisecond)
		defer ticker.Stop()
		for number := uint64(0); ; number++ {
			select {
			case <-stopping:
				done <- number
				return
			case <-ticker.C:
			}
			cl.Produce(context.Background(), &kgo.Record{Value: binary.BigEndian.AppendUint64(nil, number)}, func(_ *kgo.Record, err error) {
				if err == nil {
					c.acknowledged.Add(1)
				}
			})
		}
	}()
	c.stop = sync.OnceValue(func() uint64 {
		close(stopping)
		assert.NoError(t, cl.Flush(patient(t)))
		return <-done
	})
	t.Cleanup(func() { c.stop() })
	c.awaitProgress(t)
	return c
}

func (c *counter) awaitProgress(t *testing.T) {
	t.Helper()
	before := c.acknowledged.Load()
	eventually(t, func(t *assert.CollectT) { require.Greater(t, c.acknowledged.Load(), before+50) })
}

// verify requires every number to have been acknowledged, and stored once and in order.
func (c *counter) verify(t *testing.T) {
	t.Helper()
	c.awaitProgress(t)
	sent := c.stop()
	eventually(t, func(t *assert.CollectT) { require.EqualValues(t, sent, c.acknowledged.Load()) })
	values := readAll(t, c.addrs, c.topic)[1:] // After the record that createTopic wrote.
	require.EqualValues(t, sent, len(values))
	for i, value := range values {
		require.EqualValues(t, i, binary.BigEndian.Uint64(value))
	}
}
