package records

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestRetentionDeletesOldSegmentsButNotThoseOfACompactedTopic(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("log.retention.check.interval.ms", "20"), tarntest.Set("log.segment.bytes", "1048576"))
	rig.CreateTopic(t, c, rig.Classic, "compacted", 1, "cleanup.policy=compact", "retention.ms=1", "retention.bytes=1")
	rig.CreateTopic(t, c, rig.Classic, "by-size", 1, "retention.bytes=1500000")
	rig.CreateTopic(t, c, rig.Classic, "by-time", 1, "retention.ms=100")
	conn := rig.Dial(t, c.Addr())
	for _, topic := range []string{"compacted", "by-size", "by-time"} {
		for range 5 { // One to a segment.
			b, err := batch.Build([]batch.Record{{Timestamp: rig.BatchOf(t, nil, "").MaxTimestamp(), Key: []byte("k"), Value: make([]byte, 600_000)}}, batch.Options{})
			require.NoError(t, err)
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, topic, b).ErrorCode)
		}
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, 2, rig.Locate(t, conn, "by-size", -2).Offset)
		require.EqualValues(t, 5, rig.Locate(t, conn, "by-time", -2).Offset)
		require.Len(t, rig.FilesUnder(t, filepath.Join(c.DataDir(1), "by-size-0"), ".log"), 3)
		require.Len(t, rig.FilesUnder(t, filepath.Join(c.DataDir(1), "by-time-0"), ".log"), 1)
	})
	require.Zero(t, rig.Locate(t, conn, "compacted", -2).Offset)

	c.Restart(1)
	require.EqualValues(t, 5, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "by-time", rig.BatchOf(t, nil, "v")).BaseOffset)
}

func TestReplicasSpreadOverTheLogDirectoriesAndOneThatFailsTakesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	first, second := t.TempDir(), filepath.Join(t.TempDir(), "second")
	c := tarntest.Start(t, tarntest.Set("log.dirs", first+","+second))
	rig.CreateTopic(t, c, rig.Classic, "t", 4)
	write := func(t require.TestingT) (refused []int32) {
		conn, err := wire.Dial(c.Addr(), "e2e")
		require.NoError(t, err)
		defer conn.Close()
		for partition := range int32(4) {
			if rig.Ask[*kmsg.ProduceResponse](t, conn, rig.ProduceRequest("t", partition, rig.BatchOf(t, nil, "v"))).Topics[0].Partitions[0].ErrorCode != 0 {
				refused = append(refused, partition)
			}
		}
		return refused
	}
	require.Empty(t, write(t))
	var doomed []int32
	for partition := range int32(4) {
		if _, err := os.Stat(filepath.Join(second, fmt.Sprint("t-", partition))); err == nil {
			doomed = append(doomed, partition)
		}
	}
	require.Len(t, doomed, 2)

	require.NoError(t, os.Rename(second, second+".away"))
	require.NoError(t, os.WriteFile(second, nil, 0o600))
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 2, rig.Metric(t, c, 1, "tarn_offline_partitions")) })
	require.Equal(t, doomed, write(t))
	c.Restart(1)
	require.Equal(t, doomed, write(t), "they are not started afresh in the directory that works")

	c.Stop(1)
	require.NoError(t, os.Remove(second))
	require.NoError(t, os.Rename(second+".away", second))
	c.Restart(1)
	require.Empty(t, write(t))
	got := rig.Ask[*kmsg.FetchResponse](t, rig.Dial(t, c.Addr()), rig.FetchRequest("t", 0, 0, 0, 0)).Topics[0].Partitions[doomed[0]]
	require.GreaterOrEqual(t, len(rig.DecodeValues(t, got.RecordBatches)), 2)
}

func TestAfterACrashATornTailIsCutAndOtherDamageIsReported(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)))
	rig.CreateTopic(t, c, rig.Classic, "torn", 1)
	rig.CreateTopic(t, c, rig.Classic, "damaged", 1)
	conn := rig.Dial(t, c.Addr())
	for _, value := range []string{"zero", "once", "twos"} {
		rig.ProduceBatch(t, conn, "torn", rig.BatchOf(t, nil, value))
		rig.ProduceBatch(t, conn, "damaged", rig.BatchOf(t, nil, value))
	}
	c.Kill(1)
	torn, damaged := rig.FirstSegment(c, 1, "torn"), rig.FirstSegment(c, 1, "damaged")
	require.NoError(t, os.Truncate(torn, int64(len(rig.ReadFile(t, torn))-3)))
	spoiled := bytes.Replace(rig.ReadFile(t, damaged), []byte("once"), []byte("ONCE"), 1)
	require.NoError(t, os.WriteFile(damaged, spoiled, 0o600))
	c.Restart(1)

	conn = rig.Dial(t, c.Addr())
	require.Equal(t, []string{"zero", "once"}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "torn", 0).RecordBatches))
	require.EqualValues(t, 2, rig.ProduceBatch(t, conn, "torn", rig.BatchOf(t, nil, "next")).BaseOffset)

	refused := rig.ProduceBatch(t, conn, "damaged", rig.BatchOf(t, nil, "next"))
	rig.RequireCode(t, kerr.KafkaStorageError, refused.ErrorCode)
	for _, report := range []string{*refused.ErrorMessage, c.Log(1)} {
		require.Contains(t, report, damaged)
		require.Contains(t, report, fmt.Sprint("at byte ", len(spoiled)/3))
	}
	require.Equal(t, spoiled, rig.ReadFile(t, damaged))
}

// A log that is shorter than what was synced is damage, so cutting the file shows what was.
func TestFlushSettingsSyncTheLog(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)))
	synced := map[string]bool{"flush.messages=1": true, "flush.messages=3": true, "flush.ms=1": true, "flush.messages=4": false}
	name := func(config string) string { return strings.ReplaceAll(config, "=", "-") }
	conn := rig.Dial(t, c.Addr())
	for config := range synced {
		rig.CreateTopic(t, c, rig.Classic, name(config), 1, config)
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, name(config), rig.BatchOf(t, nil, "a", "b", "c")).ErrorCode)
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, 3, rig.Metric(t, c, 1, "tarn_log_sync_seconds_count"))
	})
	c.Kill(1)
	for config := range synced {
		require.NoError(t, os.Truncate(rig.FirstSegment(c, 1, name(config)), 10))
	}
	c.Restart(1)
	conn = rig.Dial(t, c.Addr())
	for config, want := range synced {
		require.Equal(t, want, rig.DescribeTopic(t, conn, name(config)).Partitions[0].Leader == -1, config)
	}
}
