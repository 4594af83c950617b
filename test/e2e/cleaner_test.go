package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// startCleaning starts a cluster that cleans whatever is a moment old, in both modes.
func startCleaning(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append([]tarntest.Option{
		tarntest.Set("log.cleaner.backoff.ms", "25"), tarntest.Set("log.cleaner.max.compaction.lag.ms", "50"),
		tarntest.Set("tarn.compaction.interval.ms", "100"),
	}, options...)...)
}

// keyedBatch builds a batch of records given as key=value, or as a bare key for a tombstone.
func keyedBatch(t require.TestingT, from *batch.Producer, at time.Time, pairs ...string) batch.Batch {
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

func writeKeyed(t *testing.T, conn *wire.Conn, pairs ...string) {
	t.Helper()
	requireCode(t, nil, produceBatch(t, conn, "t", keyedBatch(t, nil, time.Now(), pairs...)).ErrorCode)
}

// keyedRecords reads partition 0 up to its high watermark, as offset:key=value. Every fetch has to
// bring it further.
func keyedRecords(t require.TestingT, conn *wire.Conn, topic string) (lines []string) {
	for offset, end := locate(t, conn, topic, -2).Offset, locate(t, conn, topic, -1).Offset; offset < end; {
		fetched := fetchFrom(t, conn, topic, offset)
		requireCode(t, nil, fetched.ErrorCode)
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

func awaitKeyed(t *testing.T, c *tarntest.Cluster, id int, want ...string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		require.Equal(t, want, on(t, c, id, func(conn *wire.Conn) []string { return keyedRecords(t, conn, "t") }))
	})
}

func TestCleaningKeepsEachKeysLatestValueAtItsOffsetAcrossRestarts(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		// So little memory that every run stops inside a batch.
		c := startCleaning(t, tarntest.Set("log.cleaner.dedupe.buffer.size", "256"))
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn := dial(t, c.Addr())
		writeKeyed(t, conn, "a=1", "b=1", "c=1", "d=1", "e=1")
		writeKeyed(t, conn, "a=2", "c=2")
		writeKeyed(t, conn, "c=3", "a=3", "e=3", "a=4")
		awaitKeyed(t, c, 1, "1:b=1", "3:d=1", "7:c=3", "9:e=3", "10:a=4")

		c.Restart(1)
		awaitKeyed(t, c, 1, "1:b=1", "3:d=1", "7:c=3", "9:e=3", "10:a=4")
		writeKeyed(t, dial(t, c.Addr()), "b=5", "e=5")
		awaitKeyed(t, c, 1, "3:d=1", "7:c=3", "10:a=4", "11:b=5", "12:e=5")
		require.Equal(t, []string{"1", "3", "4", "5", "5"}, valuesOf(consumeRecords(t, c, "t", 5)))
	})
}

func TestLookupByTimeFindsOnlyWhatCleaningHasLeft(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t)
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn := dial(t, c.Addr())
		for i, pair := range []string{"a=1", "a=2", "b", "a=3"} {
			at := time.UnixMilli([]int64{1000, 9000, 3000, 4000}[i])
			requireCode(t, nil, produceBatch(t, conn, "t", keyedBatch(t, nil, at, pair)).ErrorCode)
		}
		awaitKeyed(t, c, 1, "2:b", "3:a=3")
		for asked, want := range map[int64][2]int64{0: {2, 3000}, 3001: {3, 4000}, 4001: {-1, -1}, -3: {3, 4000}, -2: {0, -1}} {
			found := locate(t, conn, "t", asked)
			require.Equal(t, want, [2]int64{found.Offset, found.Timestamp}, "at %d", asked)
		}
	})
}

func TestATombstoneGoesAfterDeleteRetentionAndNotBefore(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t)
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact", "delete.retention.ms=3000")
		conn := dial(t, c.Addr())
		writeKeyed(t, conn, "a=1", "b=1")
		written := time.Now()
		// The record's own time does not count.
		requireCode(t, nil, produceBatch(t, conn, "t", keyedBatch(t, nil, written.Add(-time.Hour), "a", "c=1")).ErrorCode)
		eventually(t, func(t *assert.CollectT) { require.NotContains(t, keyedRecords(t, conn, "t"), "0:a=1") })

		c.Restart(1) // Nothing more is written, so only what the partition remembers brings the cleaner back.
		awaitKeyed(t, c, 1, "1:b=1", "3:c=1")
		require.GreaterOrEqual(t, time.Since(written), 3*time.Second)
	})
}

func TestAPartitionsLastRecordStaysUntilLaterOnesAreCleaned(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t)
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact", "delete.retention.ms=0")
		conn := dial(t, c.Addr())
		writeKeyed(t, conn, "a=1", "b=1", "b", "a")
		awaitKeyed(t, c, 1, "3:a")
		writeKeyed(t, conn, "c=1")
		awaitKeyed(t, c, 1, "4:c=1")
	})
}

func TestRecordsYoungerThanTheMinimumLagAreNotCleaned(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t)
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact", "min.compaction.lag.ms=2000", "max.compaction.lag.ms=3600000", "segment.ms=50")
		written := time.Now().Truncate(time.Millisecond)
		writeKeyed(t, dial(t, c.Addr()), "a=1", "a=2")
		awaitKeyed(t, c, 1, "1:a=2")
		require.GreaterOrEqual(t, time.Since(written), 2*time.Second)
	})
}

func TestTheMaximumLagCleansAnIdleTopicBelowItsDirtyRatio(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t)
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1", "max.compaction.lag.ms=1000")
		conn := dial(t, c.Addr())
		writeKeyed(t, conn, "a=1", "a=2", "b=1")
		awaitKeyed(t, c, 1, "1:a=2", "2:b=1")
		written := time.Now().Truncate(time.Millisecond)
		writeKeyed(t, conn, "a=3")
		awaitKeyed(t, c, 1, "2:b=1", "3:a=3")
		require.GreaterOrEqual(t, time.Since(written), time.Second)
	})
}

func TestATopicWithBothPoliciesIsCleanedAndThenExpires(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t, tarntest.Set("log.retention.check.interval.ms", "50"))
		createTopic(t, c, m, "t", 1)
		conn := dial(t, c.Addr())
		set := func(key, value string) {
			altered, err := admin(t, c).AlterTopicConfigs(patient(t), []kadm.AlterConfig{{Name: key, Value: &value}}, "t")
			require.NoError(t, err)
			require.NoError(t, altered[0].Err)
		}
		requireCode(t, nil, produceBatch(t, conn, "t", batchOf(t, nil, "keyless")).ErrorCode)
		writeKeyed(t, conn, "a=1", "b=1", "a=2")
		set("cleanup.policy", "compact,delete")
		awaitKeyed(t, c, 1, "2:b=1", "3:a=2")
		set("retention.ms", "1")
		eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 4, locate(t, conn, "t", -2).Offset) })
	})
}

func TestAProducersRetryIsKnownAfterItsRecordsWereCleanedAway(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := startCleaning(t)
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn, sent := dial(t, c.Addr()), keyedBatch(t, &batch.Producer{ID: 7}, time.Now(), "a=1")
		writeKeyed(t, conn, "a=0")
		requireCode(t, nil, produceBatch(t, conn, "t", sent).ErrorCode)
		writeKeyed(t, conn, "a=2")
		awaitKeyed(t, c, 1, "2:a=2")
		require.EqualValues(t, 1, produceBatch(t, conn, "t", sent).BaseOffset)
		awaitKeyed(t, c, 1, "2:a=2")
	})
}

func TestANewReplicaCatchesUpFromACleanedLeaderAndKnowsItsProducers(t *testing.T) {
	t.Parallel()
	c := startCleaning(t, tarntest.Brokers(2))
	createOn(t, c, "t", []int32{1}, "cleanup.policy=compact")
	conn := dial(t, c.BrokerAddr(1))
	from := func(sequence int32, pair string) batch.Batch {
		return keyedBatch(t, &batch.Producer{ID: 7, BaseSequence: sequence}, time.Now(), pair)
	}
	requireCode(t, nil, produceBatch(t, conn, "t", from(0, "kept=1")).ErrorCode)
	for sequence := range int32(20) {
		requireCode(t, nil, produceBatch(t, conn, "t", from(sequence+1, "a=old")).ErrorCode)
	}
	writeKeyed(t, conn, "a=new")
	awaitKeyed(t, c, 1, "0:kept=1", "21:a=new")
	require.Positive(t, metric(t, c, 1, "tarn_log_cleaner_removed_bytes_total"))

	var move kadm.AlterPartitionAssignmentsReq
	move.Assign("t", 0, []int32{2})
	moved, err := admin(t, c).AlterPartitionAssignments(patient(t), move)
	require.NoError(t, err)
	require.NoError(t, moved.Error())
	awaitState(t, c, 2, "t", 2, 2)
	awaitKeyed(t, c, 2, "0:kept=1", "21:a=new")

	conn = dial(t, c.BrokerAddr(2))
	require.EqualValues(t, 20, produceBatch(t, conn, "t", from(20, "a=old")).BaseOffset)
	requireCode(t, kerr.OutOfOrderSequenceNumber, produceBatch(t, conn, "t", from(22, "a=early")).ErrorCode)
	requireCode(t, nil, produceBatch(t, conn, "t", from(21, "a=newer")).ErrorCode)
	awaitKeyed(t, c, 2, "0:kept=1", "22:a=newer")
}

func TestEveryBrokerServesTheLatestValuesAfterCleaningUnderLoad(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		const keys, rounds = 20, 12
		c := startCleaning(t, tarntest.Brokers(3))
		createTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		producer := client(t, c)
		var want []string
		for round := range rounds {
			var records []*kgo.Record
			want = nil
			for key := range keys {
				records = append(records, &kgo.Record{Topic: "t", Key: fmt.Append(nil, key), Value: fmt.Append(nil, round)})
				want = append(want, fmt.Sprintf("%d:%d=%d", round*keys+key, key, round))
			}
			require.NoError(t, producer.ProduceSync(patient(t), records...).FirstErr())
			if round%4 == 2 {
				c.Restart(round/4 + 1)
			}
		}
		for id := 1; id <= 3; id++ {
			eventually(t, func(t *assert.CollectT) {
				leader := int(partitionAt(t, c, id, "t").Leader)
				require.Positive(t, leader)
				require.Equal(t, want, on(t, c, leader, func(conn *wire.Conn) []string { return keyedRecords(t, conn, "t") }))
			})
			c.Restart(id)
		}
	})
}

func TestConsumerOffsetsShrinkAndReload(t *testing.T) {
	t.Parallel()
	const offsets = "__consumer_offsets"
	c := startCleaning(t, tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("log.cleaner.delete.retention.ms", "100"))
	createTopic(t, c, classic, "t", 1)
	adm := admin(t, c)
	for at := range int64(50) {
		commitAsAdmin(t, adm, "kept", "t", at)
		commitAsAdmin(t, adm, "deleted", "t", at)
	}
	_, err := adm.DeleteGroup(patient(t), "deleted")
	require.NoError(t, err)
	commitAsAdmin(t, adm, "kept", "t", 50) // Or a tombstone would be the last record, which stays.
	want := groupOffsets(t, adm, "kept")
	require.NotEmpty(t, want)
	conn := dial(t, c.Addr())
	eventually(t, func(t *assert.CollectT) { require.Len(t, keyedRecords(t, conn, offsets), 1) })
	eventually(t, func(t *assert.CollectT) {
		files, err := filepath.Glob(filepath.Join(c.DataDir(1), offsets+"-0", "*.log"))
		require.NoError(t, err)
		require.Len(t, files, 2, "one merged segment and the active one")
	})

	c.Restart(1)
	adm = admin(t, c)
	require.Equal(t, want, groupOffsets(t, adm, "kept"))
	groups, err := adm.ListGroups(patient(t))
	require.NoError(t, err)
	require.Equal(t, []string{"kept"}, groups.Groups())
}

func TestADisabledCleanerLeavesDisklessTopicsAloneToo(t *testing.T) {
	t.Parallel()
	c := startCleaning(t, tarntest.Set("log.cleaner.enable", "false"))
	createTopic(t, c, diskless, "t", 1, "cleanup.policy=compact")
	conn := dial(t, c.Addr())
	var want []string
	for offset := range 5 { // Each takes a pass, and the cleaner has its turn as often.
		writeKeyed(t, conn, "a=1")
		want = append(want, fmt.Sprintf("%d:a=1", offset))
		eventually(t, func(t *assert.CollectT) { require.Zero(t, metric(t, c, 1, "tarn_wal_backlog_batches")) })
	}
	require.Equal(t, want, keyedRecords(t, conn, "t"))
}
