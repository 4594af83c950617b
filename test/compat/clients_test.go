//go:build compat

package compat

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// allCodecs is in the order of the codecs' numbers in a batch.
var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// client is a library's driver, and what the library itself can and cannot do.
type client struct {
	driver
	codecs []string

	notIdempotent bool // Its producer has no sequence numbers.
	noNullHeaders bool // It cannot send a null header value.
	emptyIsNull   bool // Its consumer does not tell empty bytes from null.
}

func TestJavaClient(t *testing.T) {
	testClient(t, func(ctx context.Context, addr string) client {
		return client{driver: startProcess(t, peers.Java(ctx, "drivers/JavaDriver.java", addr)), codecs: allCodecs}
	})
}

func TestConfluentKafka(t *testing.T) {
	testClient(t, func(ctx context.Context, addr string) client {
		return client{driver: startProcess(t, peers.Python(ctx, "drivers/confluent_driver.py", addr)), codecs: allCodecs}
	})
}

func TestKafkaPython(t *testing.T) {
	testClient(t, func(ctx context.Context, addr string) client {
		driver := startProcess(t, peers.Python(ctx, "drivers/kafka_python_driver.py", addr))
		return client{driver: driver, codecs: allCodecs, noNullHeaders: true}
	})
}

func TestKafkaJS(t *testing.T) {
	testClient(t, func(ctx context.Context, addr string) client {
		driver := startProcess(t, peers.Node(ctx, "drivers/kafkajs_driver.js", addr))
		return client{driver: driver, codecs: []string{"none", "gzip"}, noNullHeaders: true}
	})
}

func TestSarama(t *testing.T) {
	testClient(t, func(_ context.Context, addr string) client {
		return client{driver: newSaramaDriver(t, addr), codecs: allCodecs}
	})
}

func TestKafkaGo(t *testing.T) {
	testClient(t, func(_ context.Context, addr string) client {
		return client{driver: newKafkaGoDriver(t, addr), codecs: allCodecs, notIdempotent: true, emptyIsNull: true}
	})
}

func TestFranzGo(t *testing.T) {
	testClient(t, func(_ context.Context, addr string) client {
		return client{driver: franzDriver{addr: addr, admin: newAdmin(t, addr)}, codecs: allCodecs}
	})
}

// testClient is the contract that every library passes.
func testClient(t *testing.T, connect func(ctx context.Context, addr string) client) {
	t.Parallel()
	addr := startTarn(t).Addr()
	ctx := patient(t)
	c := connect(ctx, addr)
	inBothModes(t, func(t *testing.T, m mode) {
		t.Run("records", func(t *testing.T) { c.testRecords(ctx, t, addr, m) })
		t.Run("admin", func(t *testing.T) { c.testAdmin(ctx, t, addr, m) })
	})
}

func (c client) testRecords(ctx context.Context, t *testing.T, addr string, m mode) {
	topic, group := m.name+"-records", m.name+"-readers"
	require.NoError(t, c.CreateTopic(ctx, request{Topic: topic, Partitions: 2, Configs: m.configs()}))

	source := newRecordSource(!c.noNullHeaders)
	produce := func(codec string) []record {
		records := source.next()
		offsets, err := c.Produce(ctx, request{Topic: topic, Codec: codec, Records: records})
		require.NoError(t, err, codec)
		require.Len(t, offsets, len(records))
		for i, r := range records {
			require.Equal(t, r.Offset, offsets[i], "offset acknowledged for record %d with %s", i, codec)
		}
		return records
	}
	consume := func(want []record) {
		got, err := c.Consume(ctx, request{Topic: topic, Group: group, Count: len(want)})
		require.NoError(t, err)
		requireSameRecords(t, want, got, c.emptyIsNull)

		committed, err := c.Committed(ctx, request{Topic: topic, Group: group, Partitions: 2})
		require.NoError(t, err)
		require.Equal(t, source.ends[:], committed)
	}

	var sent []record
	for _, codec := range c.codecs {
		sent = append(sent, produce(codec)...)
	}
	c.checkStored(t, addr, topic, sent)
	consume(sent)
	consume(produce("none")) // A new member resumes where the last one committed.

	groups, err := c.ListGroups(ctx, request{})
	require.NoError(t, err)
	assert.Contains(t, groups, group)

	// Partition 0's times rise in steps of 10 ms, so most lookups land inside a compressed batch.
	for _, r := range sent {
		if r.Partition == 0 && r.Offset%23 == 0 {
			offset, err := c.OffsetAt(ctx, request{Topic: topic, TimestampMs: r.TimestampMs - r.Offset%2})
			require.NoError(t, err)
			assert.Equal(t, r.Offset, offset)
		}
	}
}

// checkStored reads the topic with franz-go. It also shows that the client really used each codec
// and its idempotence, which some turn off without a word when they mistrust a broker.
func (c client) checkStored(t *testing.T, addr, topic string, sent []record) {
	var stored []record
	var codecs []string
	for _, r := range readTopic(t, addr, topic, len(sent)) {
		stored = append(stored, fromFranz(r))
		codecs = append(codecs, allCodecs[r.Attrs.CompressionType()])
		require.True(t, c.notIdempotent || r.ProducerID >= 0, "offset %d has no producer id", r.Offset)
	}
	requireSameRecords(t, sent, stored, false)
	for _, codec := range c.codecs {
		assert.True(t, slices.Contains(codecs, codec), "no batch was stored with %s", codec)
	}
}

func (c client) testAdmin(ctx context.Context, t *testing.T, addr string, m mode) {
	topic := request{Topic: m.name + "-admin", Partitions: 2, Configs: m.configs("retention.ms", "3600000")}
	require.NoError(t, c.CreateTopic(ctx, topic))
	assert.Regexp(t, `(?i)already.exists`, c.CreateTopic(ctx, topic))

	got, err := c.DescribeTopic(ctx, topic)
	require.NoError(t, err)
	assert.Equal(t, 2, got.Partitions)
	assert.Subset(t, got.Configs, topic.Configs)

	// Some clients replace all of a topic's configs. Its mode must outlast that.
	require.NoError(t, c.AlterTopic(ctx, request{Topic: topic.Topic, Configs: map[string]string{"retention.ms": "7200000"}}))
	require.NoError(t, c.GrowTopic(ctx, request{Topic: topic.Topic, Partitions: 5}))
	got, err = c.DescribeTopic(ctx, topic)
	require.NoError(t, err)
	assert.Equal(t, 5, got.Partitions)
	assert.Subset(t, got.Configs, m.configs("retention.ms", "7200000"))

	topics, err := c.ListTopics(ctx, request{})
	require.NoError(t, err)
	assert.Contains(t, topics, topic.Topic)

	require.NoError(t, c.DeleteTopic(ctx, topic))
	left, err := newAdmin(t, addr).ListTopics(ctx)
	require.NoError(t, err)
	assert.NotContains(t, left.Names(), topic.Topic)
}

// recordSource makes records for two partitions, each with the offset that it should get.
type recordSource struct {
	nullHeaders bool
	startMs     int64
	ends        [2]int64
}

func newRecordSource(nullHeaders bool) *recordSource {
	return &recordSource{nullHeaders: nullHeaders, startMs: time.Now().Add(-time.Minute).UnixMilli()}
}

// next returns records that compress well and have the awkward keys, values and headers among them.
func (s *recordSource) next() []record {
	records := make([]record, 60)
	for i := range records {
		partition := i % 2
		offset := s.ends[partition]
		s.ends[partition]++
		records[i] = record{
			Partition: int32(partition), Offset: offset, TimestampMs: s.startMs + 10*offset,
			Key:     fmt.Appendf(nil, "key-%d", offset),
			Value:   bytes.Repeat(fmt.Appendf(nil, "%d/%d \x00\xff ", partition, offset), 40),
			Headers: []header{},
		}
	}
	records[2].Key = nil
	records[3].Key = []byte{}
	records[4].Value = nil
	records[5].Value = []byte{}
	records[6].Value = bytes.Repeat([]byte("larger than a snappy or lz4 block "), 3000)
	records[7].Headers = []header{{"trace", []byte("a")}, {"trace", []byte("b")}, {"größe", []byte{0, 255}}}
	records[8].Headers = []header{{"empty", []byte{}}}
	if s.nullHeaders {
		records[9].Headers = []header{{"null", nil}}
	}
	return records
}

// requireSameRecords allows partitions to interleave in any way, but not records within one to swap.
func requireSameRecords(t *testing.T, want, got []record, emptyIsNull bool) {
	t.Helper()
	show := func(b []byte) string {
		if b == nil || emptyIsNull && len(b) == 0 {
			return "null"
		}
		return fmt.Sprintf("%q", b)
	}
	lines := func(records []record) (lines []string) {
		byPartition := func(a, b record) int { return cmp.Compare(a.Partition, b.Partition) }
		for _, r := range slices.SortedStableFunc(slices.Values(records), byPartition) {
			line := fmt.Sprintf("%d@%d time=%d key=%s", r.Partition, r.Offset, r.TimestampMs, show(r.Key))
			for _, h := range r.Headers {
				line += fmt.Sprintf(" %s:%s", h.Key, show(h.Value))
			}
			lines = append(lines, line+" value="+show(r.Value))
		}
		return lines
	}
	requireSameLines(t, lines(want), lines(got))
}
