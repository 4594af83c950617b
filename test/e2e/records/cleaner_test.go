package records

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestCleaningKeepsEachKeysLatestValueAtItsOffsetAcrossRestarts(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		// So little memory that every run stops inside a batch.
		c := rig.StartCleaning(t, tarntest.Set("log.cleaner.dedupe.buffer.size", "256"))
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn := rig.Dial(t, c.Addr())
		rig.WriteKeyed(t, conn, "a=1", "b=1", "c=1", "d=1", "e=1")
		rig.WriteKeyed(t, conn, "a=2", "c=2")
		rig.WriteKeyed(t, conn, "c=3", "a=3", "e=3", "a=4")
		rig.AwaitKeyed(t, c, 1, "1:b=1", "3:d=1", "7:c=3", "9:e=3", "10:a=4")

		c.Restart(1)
		rig.AwaitKeyed(t, c, 1, "1:b=1", "3:d=1", "7:c=3", "9:e=3", "10:a=4")
		rig.WriteKeyed(t, rig.Dial(t, c.Addr()), "b=5", "e=5")
		rig.AwaitKeyed(t, c, 1, "3:d=1", "7:c=3", "10:a=4", "11:b=5", "12:e=5")
		require.Equal(t, []string{"1", "3", "4", "5", "5"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 5)))
	})
}

func TestLookupByTimeFindsOnlyWhatCleaningHasLeft(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn := rig.Dial(t, c.Addr())
		for i, pair := range []string{"a=1", "a=2", "b", "a=3"} {
			at := time.UnixMilli([]int64{1000, 9000, 3000, 4000}[i])
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.KeyedBatch(t, nil, at, pair)).ErrorCode)
		}
		rig.AwaitKeyed(t, c, 1, "2:b", "3:a=3")
		for asked, want := range map[int64][2]int64{0: {2, 3000}, 3001: {3, 4000}, 4001: {-1, -1}, -3: {3, 4000}, -2: {0, -1}} {
			found := rig.Locate(t, conn, "t", asked)
			require.Equal(t, want, [2]int64{found.Offset, found.Timestamp}, "at %d", asked)
		}
	})
}

func TestATombstoneGoesAfterDeleteRetentionAndNotBefore(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact", "delete.retention.ms=3000")
		conn := rig.Dial(t, c.Addr())
		rig.WriteKeyed(t, conn, "a=1", "b=1")
		written := time.Now()
		// The record's own time does not count.
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.KeyedBatch(t, nil, written.Add(-time.Hour), "a", "c=1")).ErrorCode)
		rig.Eventually(t, func(t *assert.CollectT) { require.NotContains(t, rig.KeyedRecords(t, conn, "t"), "0:a=1") })

		c.Restart(1) // Nothing more is written, so only what the partition remembers brings the cleaner back.
		rig.AwaitKeyed(t, c, 1, "1:b=1", "3:c=1")
		require.GreaterOrEqual(t, time.Since(written), 3*time.Second)
	})
}

func TestAPartitionsLastRecordStaysUntilLaterOnesAreCleaned(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact", "delete.retention.ms=0")
		conn := rig.Dial(t, c.Addr())
		rig.WriteKeyed(t, conn, "a=1", "b=1", "b", "a")
		rig.AwaitKeyed(t, c, 1, "3:a")
		rig.WriteKeyed(t, conn, "c=1")
		rig.AwaitKeyed(t, c, 1, "4:c=1")
	})
}

func TestRecordsYoungerThanTheMinimumLagAreNotCleaned(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact", "min.compaction.lag.ms=2000", "max.compaction.lag.ms=3600000", "segment.ms=50")
		written := time.Now().Truncate(time.Millisecond)
		rig.WriteKeyed(t, rig.Dial(t, c.Addr()), "a=1", "a=2")
		rig.AwaitKeyed(t, c, 1, "1:a=2")
		require.GreaterOrEqual(t, time.Since(written), 2*time.Second)
	})
}

func TestTheMaximumLagCleansAnIdleTopicBelowItsDirtyRatio(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1", "max.compaction.lag.ms=1000")
		conn := rig.Dial(t, c.Addr())
		rig.WriteKeyed(t, conn, "a=1", "a=2", "b=1")
		rig.AwaitKeyed(t, c, 1, "1:a=2", "2:b=1")
		written := time.Now().Truncate(time.Millisecond)
		rig.WriteKeyed(t, conn, "a=3")
		rig.AwaitKeyed(t, c, 1, "2:b=1", "3:a=3")
		require.GreaterOrEqual(t, time.Since(written), time.Second)
	})
}

func TestATopicWithBothPoliciesIsCleanedAndThenExpires(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t, tarntest.Set("log.retention.check.interval.ms", "50"))
		rig.CreateTopic(t, c, m, "t", 1)
		conn := rig.Dial(t, c.Addr())
		set := func(key, value string) {
			altered, err := rig.Admin(t, c).AlterTopicConfigs(rig.Patient(t), []kadm.AlterConfig{{Name: key, Value: &value}}, "t")
			require.NoError(t, err)
			require.NoError(t, altered[0].Err)
		}
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "keyless")).ErrorCode)
		rig.WriteKeyed(t, conn, "a=1", "b=1", "a=2")
		set("cleanup.policy", "compact,delete")
		rig.AwaitKeyed(t, c, 1, "2:b=1", "3:a=2")
		set("retention.ms", "1")
		rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 4, rig.Locate(t, conn, "t", -2).Offset) })
	})
}

func TestAProducersRetryIsKnownAfterItsRecordsWereCleanedAway(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.StartCleaning(t)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		conn, sent := rig.Dial(t, c.Addr()), rig.KeyedBatch(t, &batch.Producer{ID: 7}, time.Now(), "a=1")
		rig.WriteKeyed(t, conn, "a=0")
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", sent).ErrorCode)
		rig.WriteKeyed(t, conn, "a=2")
		rig.AwaitKeyed(t, c, 1, "2:a=2")
		require.EqualValues(t, 1, rig.ProduceBatch(t, conn, "t", sent).BaseOffset)
		rig.AwaitKeyed(t, c, 1, "2:a=2")
	})
}

func TestANewReplicaCatchesUpFromACleanedLeaderAndKnowsItsProducers(t *testing.T) {
	t.Parallel()
	c := rig.StartCleaning(t, tarntest.Brokers(2))
	rig.CreateOn(t, c, "t", []int32{1}, "cleanup.policy=compact")
	conn := rig.Dial(t, c.BrokerAddr(1))
	from := func(sequence int32, pair string) batch.Batch {
		return rig.KeyedBatch(t, &batch.Producer{ID: 7, BaseSequence: sequence}, time.Now(), pair)
	}
	rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", from(0, "kept=1")).ErrorCode)
	for sequence := range int32(20) {
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", from(sequence+1, "a=old")).ErrorCode)
	}
	rig.WriteKeyed(t, conn, "a=new")
	rig.AwaitKeyed(t, c, 1, "0:kept=1", "21:a=new")
	require.Positive(t, rig.Metric(t, c, 1, "tarn_log_cleaner_removed_bytes_total"))

	var move kadm.AlterPartitionAssignmentsReq
	move.Assign("t", 0, []int32{2})
	moved, err := rig.Admin(t, c).AlterPartitionAssignments(rig.Patient(t), move)
	require.NoError(t, err)
	require.NoError(t, moved.Error())
	rig.AwaitState(t, c, 2, "t", 2, 2)
	rig.AwaitKeyed(t, c, 2, "0:kept=1", "21:a=new")

	conn = rig.Dial(t, c.BrokerAddr(2))
	require.EqualValues(t, 20, rig.ProduceBatch(t, conn, "t", from(20, "a=old")).BaseOffset)
	rig.RequireCode(t, kerr.OutOfOrderSequenceNumber, rig.ProduceBatch(t, conn, "t", from(22, "a=early")).ErrorCode)
	rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", from(21, "a=newer")).ErrorCode)
	rig.AwaitKeyed(t, c, 2, "0:kept=1", "22:a=newer")
}

func TestEveryBrokerServesTheLatestValuesAfterCleaningUnderLoad(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		const keys, rounds = 20, 12
		c := rig.StartCleaning(t, tarntest.Brokers(3))
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact")
		producer := rig.Client(t, c)
		var want []string
		for round := range rounds {
			var records []*kgo.Record
			want = nil
			for key := range keys {
				records = append(records, &kgo.Record{Topic: "t", Key: fmt.Append(nil, key), Value: fmt.Append(nil, round)})
				want = append(want, fmt.Sprintf("%d:%d=%d", round*keys+key, key, round))
			}
			require.NoError(t, producer.ProduceSync(rig.Patient(t), records...).FirstErr())
			if round%4 == 2 {
				c.Restart(round/4 + 1)
			}
		}
		for id := 1; id <= 3; id++ {
			rig.Eventually(t, func(t *assert.CollectT) {
				leader := int(rig.PartitionAt(t, c, id, "t").Leader)
				require.Positive(t, leader)
				require.Equal(t, want, rig.On(t, c, leader, func(conn *wire.Conn) []string { return rig.KeyedRecords(t, conn, "t") }))
			})
			c.Restart(id)
		}
	})
}

func TestConsumerOffsetsShrinkAndReload(t *testing.T) {
	t.Parallel()
	const offsets = "__consumer_offsets"
	c := rig.StartCleaning(t, tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("log.cleaner.delete.retention.ms", "100"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	adm := rig.Admin(t, c)
	for at := range int64(50) {
		rig.CommitAsAdmin(t, adm, "kept", "t", at)
		rig.CommitAsAdmin(t, adm, "deleted", "t", at)
	}
	_, err := adm.DeleteGroup(rig.Patient(t), "deleted")
	require.NoError(t, err)
	rig.CommitAsAdmin(t, adm, "kept", "t", 50) // Or a tombstone would be the last record, which stays.
	want := rig.GroupOffsets(t, adm, "kept")
	require.NotEmpty(t, want)
	conn := rig.Dial(t, c.Addr())
	rig.Eventually(t, func(t *assert.CollectT) { require.Len(t, rig.KeyedRecords(t, conn, offsets), 1) })
	rig.Eventually(t, func(t *assert.CollectT) {
		files, err := filepath.Glob(filepath.Join(c.DataDir(1), offsets+"-0", "*.log"))
		require.NoError(t, err)
		require.Len(t, files, 2, "one merged segment and the active one")
	})

	c.Restart(1)
	adm = rig.Admin(t, c)
	require.Equal(t, want, rig.GroupOffsets(t, adm, "kept"))
	groups, err := adm.ListGroups(rig.Patient(t))
	require.NoError(t, err)
	require.Equal(t, []string{"kept"}, groups.Groups())
}

func TestADisabledCleanerLeavesDisklessTopicsAloneToo(t *testing.T) {
	t.Parallel()
	c := rig.StartCleaning(t, tarntest.Set("log.cleaner.enable", "false"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, "cleanup.policy=compact")
	conn := rig.Dial(t, c.Addr())
	var want []string
	for offset := range 5 { // Each takes a pass, and the cleaner has its turn as often.
		rig.WriteKeyed(t, conn, "a=1")
		want = append(want, fmt.Sprintf("%d:a=1", offset))
		rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_backlog_batches")) })
	}
	require.Equal(t, want, rig.KeyedRecords(t, conn, "t"))
}
