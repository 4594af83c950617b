//go:build compat

package compat

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestClientsReadCleanedTopics(t *testing.T) {
	t.Parallel()
	addr := startTarn(t, tarntest.Set("log.cleaner.backoff.ms", "50"), tarntest.Set("tarn.compaction.interval.ms", "200")).Addr()
	kept := map[string][]record{}
	for _, m := range modes {
		for _, codec := range []string{"gzip", "snappy"} {
			topic := m.name + "-" + codec
			createTopic(t, addr, topic, 1, m.configs("cleanup.policy", "compact", "max.compaction.lag.ms", "100"))
			kept[topic] = writeToBeCleaned(t, addr, topic, codec)
		}
	}
	for topic, want := range kept {
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			got := readTopic(t, addr, topic, len(want))
			assert.True(collect, slices.EqualFunc(want, got, func(a record, b *kgo.Record) bool { return a.Offset == b.Offset }), topic)
		}, patience, pollInterval)
		kept[topic] = append(want, writePastAnEmptyBatch(t, addr, topic, want))
	}

	python := func(script string) func(context.Context, *testing.T) driver {
		return func(ctx context.Context, t *testing.T) driver {
			return startProcess(t, peers.Python(ctx, script, addr))
		}
	}
	for name, connect := range map[string]func(context.Context, *testing.T) driver{
		"java": func(ctx context.Context, t *testing.T) driver {
			return startProcess(t, peers.Java(ctx, "drivers/JavaDriver.java", addr))
		},
		"kafkajs": func(ctx context.Context, t *testing.T) driver {
			return startProcess(t, peers.Node(ctx, "drivers/kafkajs_driver.js", addr))
		},
		"librdkafka":   python("drivers/confluent_driver.py"),
		"kafka-python": python("drivers/kafka_python_driver.py"),
		"sarama":       func(_ context.Context, t *testing.T) driver { return newSaramaDriver(t, addr) },
		"kafka-go":     func(_ context.Context, t *testing.T) driver { return newKafkaGoDriver(t, addr) },
		"franz-go":     func(context.Context, *testing.T) driver { return franzDriver{addr: addr} },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, codec := patient(t), "snappy"
			if name == "kafkajs" { // It has no snappy of its own.
				codec = "gzip"
			}
			d := connect(ctx, t)
			inBothModes(t, func(t *testing.T, m mode) {
				topic := m.name + "-" + codec
				got, err := d.Consume(ctx, request{Topic: topic, Group: name + "-" + topic, Count: len(kept[topic])})
				require.NoError(t, err)
				requireSameRecords(t, kept[topic], got, false)
			})
		})
	}
}

// writeToBeCleaned returns what cleaning leaves of its batches. Some lose their first, middle or
// last records, and some get a delete horizon. Others lose all and stay as headers, for their
// producer's sake: at the start, alone, and several in a row.
func writeToBeCleaned(t *testing.T, addr, topic, codec string) (kept []record) {
	compression := map[string]kgo.CompressionCodec{"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression()}[codec]
	startMs, offset := time.Now().Add(-time.Minute).UnixMilli(), int64(0)
	for _, keys := range [][]string{
		{"x", "y"}, {"x", "a", "y", "b", "x"}, {"x"}, {"y", "deleted", "c"}, {"x", "y"}, {"y"}, {"x"}, {"d", "x", "y"},
	} {
		var records []*kgo.Record
		for _, key := range keys {
			r := record{Offset: offset, TimestampMs: startMs + 10*offset, Key: []byte(key), Headers: []header{{"h", []byte(key)}}}
			if key != "deleted" {
				r.Value = bytes.Repeat(fmt.Appendf(nil, "%s at %d, ", key, offset), 5000) // More than a snappy block.
			}
			kept = append(slices.DeleteFunc(kept, func(old record) bool { return string(old.Key) == key }), r)
			records = append(records, &kgo.Record{
				Topic: topic, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.TimestampMs),
				Headers: []kgo.RecordHeader{kgo.RecordHeader(r.Headers[0])},
			})
			offset++
		}
		producer := newClient(t, addr, kgo.ProducerBatchCompression(compression), kgo.ManualFlushing())
		for _, r := range records {
			producer.Produce(t.Context(), r, func(_ *kgo.Record, err error) { assert.NoError(t, err) })
		}
		require.NoError(t, producer.Flush(patient(t)))
	}
	return kept
}

// writePastAnEmptyBatch has a tombstone expire after the records that were kept, and returns the
// record that it writes after that tombstone.
func writePastAnEmptyBatch(t *testing.T, addr, topic string, kept []record) record {
	admin := franzDriver{admin: newAdmin(t, addr)}
	require.NoError(t, admin.AlterTopic(patient(t), request{Topic: topic, Configs: map[string]string{"delete.retention.ms": "0"}}))
	now := time.Now()
	r := record{Offset: kept[len(kept)-1].Offset + 2, TimestampMs: now.UnixMilli(), Key: []byte("last"), Value: []byte("value")}
	writeTopic(t, addr, topic, []*kgo.Record{{Key: []byte("expired"), Timestamp: now}})
	writeTopic(t, addr, topic, []*kgo.Record{{Key: r.Key, Value: r.Value, Timestamp: now}})
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Equal(collect, r.Offset, readTopic(t, addr, topic, len(kept)+1)[len(kept)].Offset)
	}, patience, pollInterval)
	return r
}
