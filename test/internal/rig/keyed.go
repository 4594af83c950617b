package rig

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// StartCleaning starts a cluster that cleans whatever is a moment old, in both modes.
func StartCleaning(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append([]tarntest.Option{
		tarntest.Set("log.cleaner.backoff.ms", "25"), tarntest.Set("log.cleaner.max.compaction.lag.ms", "50"),
		tarntest.Set("tarn.compaction.interval.ms", "100"),
	}, options...)...)
}

// KeyedBatch builds a batch of records given as key=value, or as a bare key for a tombstone.
func KeyedBatch(t require.TestingT, from *batch.Producer, at time.Time, pairs ...string) batch.Batch {
	var records []batch.Record
	for _, pair := range pairs {
		key, value, live := strings.Cut(pair, "=")
		record := batch.Record{Timestamp: at.UnixMilli(), Key: []byte(key)}
		if live {
			record.Value = []byte(value)
		}
		records = append(records, record)
	}
	b, err := batch.Build(records, batch.Options{Producer: from, Codec: batch.Snappy})
	require.NoError(t, err)
	return b
}

func WriteKeyed(t *testing.T, conn *wire.Conn, pairs ...string) {
	t.Helper()
	RequireCode(t, nil, ProduceBatch(t, conn, "t", KeyedBatch(t, nil, time.Now(), pairs...)).ErrorCode)
}

// KeyedRecords reads partition 0 up to its high watermark, as offset:key=value. Every fetch has to
// bring it further.
func KeyedRecords(t require.TestingT, conn *wire.Conn, topic string) (lines []string) {
	for offset, end := Locate(t, conn, topic, -2).Offset, Locate(t, conn, topic, -1).Offset; offset < end; {
		fetched := FetchFrom(t, conn, topic, offset)
		RequireCode(t, nil, fetched.ErrorCode)
		require.NotEmpty(t, fetched.RecordBatches, "nothing comes at offset %d of %d", offset, end)
		for rest := fetched.RecordBatches; len(rest) > 0; {
			b, after, err := batch.Next(rest)
			require.NoError(t, err)
			require.NoError(t, b.Verify())
			require.NoError(t, b.Each(func(r batch.Record) bool {
				line := fmt.Sprintf("%d:%s", r.Offset, r.Key)
				if r.Value != nil {
					line += "=" + string(r.Value)
				}
				lines = append(lines, line)
				return true
			}))
			offset, rest = int64(b.EndOffset()), after
		}
	}
	return lines
}

func AwaitKeyed(t *testing.T, c *tarntest.Cluster, id int, want ...string) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, want, On(t, c, id, func(conn *wire.Conn) []string { return KeyedRecords(t, conn, "t") }))
	})
}
