//go:build compat

package compat

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/tuning"
	"github.com/tarnlog/tarn/test/tarntest"
)

const windowMetric = "tarn_producer_window_wait_seconds_total"

// windows has what is expected of each client, in records of 1 KiB in a flush.
var windows = map[string]struct {
	// stockMost is 0 for a library whose defaults are as good as tuned.
	stockMost, tunedLeast int64
	// labels are those of the metric while the stock client floods.
	labels string
}{
	"Java":         {80, 4500, `change="batch.size",library="java"`},
	"franz-go":     {0, 4500, `change="ursa.storage.write.buffer.flush.interval.ms",library="franz-go"`},
	"librdkafka":   {1000, 3600, `change="batch.size",library="librdkafka"`},
	"sarama":       {1024, 3600, `change="Producer.MaxMessageBytes",library="sarama"`},
	"kafka-python": {16, 900, `change="batch_size",library="kafka-python"`},
	"kafka-go":     {100, 900, `change="batch_size",library="other"`},
	"KafkaJS":      {1, 900, `change="send_without_waiting",library="other"`},
}

// recordsPerFlush goes by the sizes of the WAL objects.
func recordsPerFlush(t *testing.T, c *tarntest.Cluster) (counts []int64) {
	const framedBytes = tuning.RecordBytes + 9
	for _, path := range rig.ObjectsIn(t, c, "wal") {
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) { // It was still being written, under another name.
			continue
		}
		require.NoError(t, err)
		counts = append(counts, info.Size()/framedBytes)
	}
	return counts
}

// floodUntil has a client flood a new broker's one partition until enough returns true. That is given the
// records of each flush so far.
func floodUntil(
	t *testing.T, client tuning.Client, with tuning.Tuning, intervalMs string, enough func(*tarntest.Cluster, []int64) bool,
) *tarntest.Cluster {
	const maxFlushes = 300
	c := startTarn(t, rig.NoCompaction, tarntest.Set(rig.FlushInterval, intervalMs))
	configs := diskless.configs()
	maps.Copy(configs, with.TopicConfigs)
	createTopic(t, c.Addr(), "flood", 1, configs)
	load := tuning.Load{Address: c.Addr(), Topic: "flood", Settings: with.Settings}
	require.NoError(t, client.During(patient(t), load, func(ctx context.Context) error {
		for ctx.Err() == nil {
			flushes := recordsPerFlush(t, c)
			if enough(c, flushes) {
				t.Logf("records in each flush: %v", flushes)
				return nil
			}
			if len(flushes) > maxFlushes {
				return fmt.Errorf("gave up after flushes of %v records", flushes)
			}
			time.Sleep(pollInterval)
		}
		return ctx.Err()
	}))
	return c
}

func TestTheGuidesSettingsFillEachClientsWindow(t *testing.T) {
	for _, client := range tuning.Clients {
		t.Run(client.Name, func(t *testing.T) {
			tuned, err := client.Tuned()
			require.NoError(t, err)
			require.Contains(t, windows, client.Name)
			floodUntil(t, client, tuned, "250", func(_ *tarntest.Cluster, flushes []int64) bool {
				full := slices.DeleteFunc(slices.Clone(flushes), func(records int64) bool { return records < windows[client.Name].tunedLeast })
				return len(full) >= 8 && len(full) > len(flushes)/2
			})
		})
	}
}

func TestABrokerSaysWhatWouldFreeEachStockClient(t *testing.T) {
	for _, client := range tuning.Clients {
		t.Run(client.Name, func(t *testing.T) {
			want, intervalMs := windows[client.Name], "250"
			if want.stockMost == 0 { // On a busy machine, sending its 5 MB would itself take most of a short interval.
				intervalMs = "1000"
			}
			c := floodUntil(t, client, tuning.Tuning{}, intervalMs, func(c *tarntest.Cluster, _ []int64) bool {
				return rig.Metric(t, c, 1, windowMetric+"{"+want.labels+"}") > 0
			})
			advice := "use more partitions"
			if want.stockMost > 0 {
				assert.LessOrEqual(t, slices.Max(recordsPerFlush(t, c)), want.stockMost)
				tuned, err := client.Tuned()
				require.NoError(t, err)
				advice = strings.Join(tuned.Settings, " ")
				for key, value := range tuned.TopicConfigs {
					advice += ".*" + key + "=" + value
				}
			}
			assert.Regexp(t, "limited by its own window.*"+advice, c.Log(1))
		})
	}
}
