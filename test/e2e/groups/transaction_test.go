package groups

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

var eachMode = []string{string(rig.Classic), string(rig.Diskless)}

// createEachMode creates a topic of each mode, named after it.
func createEachMode(t *testing.T, c *tarntest.Cluster, configs ...string) {
	for _, name := range eachMode {
		rig.CreateTopic(t, c, rig.Mode(name), name, 1, configs...)
	}
}

func bothFlows(t *testing.T, test func(t *testing.T, f rig.Flow)) {
	t.Parallel()
	for _, f := range rig.Flows {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

func awaitCompacted(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_backlog_batches")) })
}

func TestTransactionsSpanModesAndSurviveCompactionAndRestart(t *testing.T) {
	bothFlows(t, func(t *testing.T, f rig.Flow) {
		c := tarntest.Start(t, rig.Transactional(tarntest.Set("tarn.compaction.interval.ms", "100"))...)
		createEachMode(t, c)
		quick, slow := rig.Transactor(t, c, f, "quick"), rig.Transactor(t, c, f, "slow")
		var want []string
		check := func() {
			t.Helper()
			for _, topic := range eachMode {
				rig.RequireCommitted(t, c, topic, want...)
			}
		}
		for round := range 3 {
			rig.Begin(t, slow, eachMode, "aborted across row groups")
			for i := range 5 {
				want = append(want, fmt.Sprint(round, "-", i))
				rig.Transact(t, quick, kgo.TryAbort, eachMode, "aborted", "aborted too")
				rig.Transact(t, quick, kgo.TryCommit, eachMode, want[len(want)-1])
			}
			awaitCompacted(t, c)
			require.NoError(t, slow.EndTransaction(rig.Patient(t), kgo.TryAbort))
			check()
		}
		described, err := rig.Admin(t, c).DescribeTransactions(rig.Patient(t), "quick")
		require.NoError(t, err)
		require.EqualValues(t, map[rig.Flow]int{rig.OlderFlow: 0, rig.NewerFlow: 30}[f], described["quick"].ProducerEpoch, "the client took the other flow")

		rig.Begin(t, slow, eachMode, "open through a restart")
		awaitCompacted(t, c)
		c.Stop(1)
		c.Restart(1)
		check()
		require.NoError(t, slow.EndTransaction(rig.Patient(t), kgo.TryCommit))
		want = append(want, "open through a restart")
		check()
		awaitCompacted(t, c)
		check()
	})
}

func TestTheCleanerRespectsAbortedAndOpenTransactions(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional(tarntest.Set("tarn.compaction.interval.ms", "50"), tarntest.Set("log.cleaner.backoff.ms", "20"))...)
		rig.CreateTopic(t, c, m, "t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=20", "delete.retention.ms=0")
		topics, cl, open := []string{"t"}, rig.Transactor(t, c, rig.NewerFlow, "id"), rig.Transactor(t, c, rig.OlderFlow, "open")
		awaitStored := func(want ...string) {
			t.Helper()
			conn := rig.Dial(t, c.Addr())
			rig.Eventually(t, func(t *assert.CollectT) {
				var got []string
				for offset, end := int64(0), rig.Locate(t, conn, "t", -1).Offset; offset < end; {
					for _, b := range batchesIn(t, rig.FetchFrom(t, conn, "t", offset).RecordBatches) {
						if marker, ok := b.Marker(); ok {
							got = append(got, map[bool]string{true: "commit", false: "abort"}[marker.Commit])
						} else {
							got = append(got, rig.DecodeValues(t, b)...)
						}
						offset = int64(b.EndOffset())
					}
				}
				require.Equal(t, want, got)
			})
		}
		rig.Transact(t, cl, kgo.TryCommit, topics, "a=1")
		rig.Transact(t, cl, kgo.TryCommit, topics, "a=2")
		rig.Transact(t, cl, kgo.TryAbort, topics, "a=aborted", "b=aborted")
		rig.Transact(t, cl, kgo.TryCommit, topics, "c=1")
		awaitStored("a=2", "commit", "c=1", "commit")

		rig.Begin(t, open, topics, "a=open")
		rig.Transact(t, cl, kgo.TryCommit, topics, "d=1")
		rig.Transact(t, cl, kgo.TryCommit, topics, "d=2")
		awaitCompacted(t, c)
		awaitStored("a=2", "commit", "c=1", "commit", "a=open", "d=1", "commit", "d=2", "commit")
		require.NoError(t, open.EndTransaction(rig.Patient(t), kgo.TryAbort))
		rig.Transact(t, open, kgo.TryCommit, topics, "e=1")
		awaitStored("a=2", "commit", "c=1", "commit", "d=2", "commit", "e=1", "commit")

		c.Stop(1)
		c.Restart(1)
		rig.RequireCommitted(t, c, "t", "a=2", "c=1", "d=2", "e=1")
	})
}

func TestTransactionsOutliveTheirCoordinatorAndLeader(t *testing.T) {
	bothFlows(t, func(t *testing.T, f rig.Flow) {
		c := rig.Processes(t, rig.Transactional(tarntest.Set("tarn.compaction.interval.ms", "200"))...)
		createEachMode(t, c, "min.insync.replicas=2")
		cl := rig.Transactor(t, c, f, "id")
		rig.Transact(t, cl, kgo.TryCommit, eachMode, "first")
		coordinator := func() int {
			found := kadm.NewClient(cl).FindTxnCoordinators(rig.Patient(t), "id")["id"]
			require.NoError(t, found.Err)
			return int(found.NodeID)
		}
		leader := func() int { return int(rig.PartitionAt(t, c, 1, string(rig.Classic)).Leader) }
		want := []string{"first"}
		for i, victim := range []func() int{coordinator, leader} {
			end := kgo.TransactionEndTry((i == 0) == (f == rig.NewerFlow))
			rig.Begin(t, cl, eachMode, "before")
			id := victim()
			c.Kill(id)
			for _, topic := range eachMode {
				rig.ProduceValues(t, cl, topic, "after")
			}
			require.NoError(t, cl.EndTransaction(rig.Patient(t), end))
			if end == kgo.TryCommit {
				want = append(want, "before", "after")
			}
			want = append(want, fmt.Sprint("next ", i))
			rig.Transact(t, cl, kgo.TryCommit, eachMode, want[len(want)-1])
			c.Restart(id)
			rig.Eventually(t, func(collect *assert.CollectT) {
				for id := range 3 {
					require.Zero(collect, rig.Metric(collect, c, id+1, "tarn_under_replicated_partitions"))
				}
			})
		}
		for _, topic := range eachMode {
			rig.RequireCommitted(t, c, topic, want...)
		}
	})
}

func TestConsumeTransformProduceIsExactlyOnce(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional(tarntest.Brokers(3), tarntest.Set("group.initial.rebalance.delay.ms", "0"))...)
		rig.CreateTopic(t, c, m, "in", 1)
		rig.CreateTopic(t, c, m, "out", 3)
		var values []string
		for i := range 30 {
			values = append(values, fmt.Sprint(i))
		}
		rig.ProduceValues(t, rig.Client(t, c), "in", values...)

		session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(c.Addrs()...), kgo.TransactionalID("id"), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0), kgo.FetchMaxWait(50*time.Millisecond))
		require.NoError(t, err)
		defer session.Close()
		for round, done, ctx := 0, 0, rig.Patient(t); done < len(values); round++ {
			records := session.PollRecords(ctx, 5).Records()
			require.NoError(t, session.Begin())
			for _, r := range records {
				require.NoError(t, session.ProduceSync(ctx, &kgo.Record{Topic: "out", Value: r.Value}).FirstErr())
			}
			committed, err := session.End(ctx, round%3 != 1)
			if require.NoError(t, err); committed {
				done += len(records)
			}
		}
		require.ElementsMatch(t, values, rig.ValuesOf(rig.ConsumeRecords(t, c, "out", len(values), kgo.FetchIsolationLevel(kgo.ReadCommitted()))))
		rig.Eventually(t, func(collect *assert.CollectT) {
			offsets, err := kadm.NewClient(session.Client()).FetchOffsets(rig.Patient(t), "g")
			require.NoError(collect, err)
			require.True(collect, slices.ContainsFunc(offsets.Sorted(), func(o kadm.OffsetResponse) bool { return o.At == int64(len(values)) }))
		})
	})
}
