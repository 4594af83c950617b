//go:build compat

package compat

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestPyarrowAndDuckDBReadACompactedObject(t *testing.T) {
	c := startTarn(t, tarntest.Set("tarn.compaction.on.brokers", "false"), tarntest.Set("tarn.compaction.interval.ms", "100"))
	const partitions, rounds = 2, 12
	topics, written := []string{"clicks", "orders.v1"}, time.Now().Truncate(time.Millisecond)
	for _, topic := range topics {
		createTopic(t, c.Addr(), topic, partitions, diskless.configs())
		for round := range rounds {
			var records []*kgo.Record
			for partition := range int32(partitions) {
				records = append(records, &kgo.Record{Partition: partition, Timestamp: written, Value: fmt.Append(nil, topic, partition, round)})
			}
			writeTopic(t, c.Addr(), topic, records)
		}
	}
	c.AddCompactor()
	var objects []string
	require.Eventually(t, func() bool {
		objects, _ = filepath.Glob(filepath.Join(c.StoreDir(), "*", "compacted", "*.parquet"))
		return len(objects) > 0
	}, patience, 20*time.Millisecond)

	var read struct{ Pyarrow, DuckDB, Filtered [][]any }
	output := run(t, peers.Python(patient(t), "drivers/read_compacted.py", objects[0], `topic = 'orders.v1' AND "partition" = 1 AND base_offset >= 9`), "")
	require.NoError(t, json.Unmarshal([]byte(output), &read))
	require.Len(t, read.Pyarrow, len(topics)*partitions*rounds)
	require.Equal(t, read.Pyarrow, read.DuckDB)
	require.Len(t, read.Filtered, rounds-9)

	described, err := newAdmin(t, c.Addr()).ListTopics(patient(t), topics...)
	require.NoError(t, err)
	for i, row := range read.Pyarrow {
		topic, partition, offset := row[0].(string), i/rounds%partitions, i%rounds
		id := described[topic].ID
		require.Equal(t, []any{base64.RawURLEncoding.EncodeToString(id[:]), float64(partition), float64(offset), float64(offset), 1.0, float64(written.UnixMilli())}, row[1:7])
		b, err := hex.DecodeString(row[7].(string))
		require.NoError(t, err)
		require.NoError(t, batch.Batch(b).Verify())
		var records []string
		require.NoError(t, batch.Batch(b).Each(func(r batch.Record) bool {
			records = append(records, fmt.Sprint(r.Offset, " ", string(r.Value)))
			return true
		}))
		require.Equal(t, []string{fmt.Sprint(offset, " ", fmt.Sprint(topic, partition, offset))}, records)
	}
}
