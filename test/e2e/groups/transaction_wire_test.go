package groups

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// bothModesAndFlows gives each test a broker with the topic "t".
func bothModesAndFlows(t *testing.T, test func(t *testing.T, c *tarntest.Cluster, f rig.Flow), options ...tarntest.Option) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		for _, f := range rig.Flows {
			t.Run(string(f), func(t *testing.T) {
				t.Parallel()
				c := tarntest.Start(t, rig.Transactional(options...)...)
				rig.CreateTopic(t, c, m, "t", 1)
				test(t, c, f)
			})
		}
	})
}

func TestAnOpenTransactionHoldsTheStableOffsetAndALateWriteIsRefused(t *testing.T) {
	bothModesAndFlows(t, func(t *testing.T, c *tarntest.Cluster, f rig.Flow) {
		p := rig.NewBareProducer(t, c, f, "id", rig.Patience)
		rig.RequireCode(t, nil, rig.ProduceBatch(t, p.Conn, "t", rig.BatchOf(t, nil, "before")).ErrorCode)
		rig.RequireCode(t, nil, p.Write("aborted"))
		rig.RequireCode(t, nil, rig.ProduceBatch(t, p.Conn, "t", rig.BatchOf(t, nil, "held")).ErrorCode)
		rig.AwaitStable(t, p.Conn, "t", 1, 3)
		require.Equal(t, []string{"before"}, rig.DecodeValues(t, rig.FetchCommitted(t, p.Conn, "t", 0).RecordBatches))
		latest := rig.ListOffsetsRequest("t", -1)
		latest.IsolationLevel = 1
		require.EqualValues(t, 1, rig.Ask[*kmsg.ListOffsetsResponse](t, p.Conn, latest).Topics[0].Partitions[0].Offset)
		require.EqualValues(t, 3, rig.Locate(t, p.Conn, "t", -1).Offset)

		outside := p.Producer
		outside.Transactional = false
		rig.RequireCode(t, kerr.InvalidTxnState, rig.ProduceBatch(t, p.Conn, "t", rig.BatchOf(t, &outside, "outside")).ErrorCode)

		late := *p
		rig.RequireCode(t, nil, p.End(false))
		rig.AwaitStable(t, p.Conn, "t", 4, 4)
		rig.RequireCode(t, map[rig.Flow]*kerr.Error{rig.OlderFlow: kerr.InvalidTxnState, rig.NewerFlow: kerr.InvalidProducerEpoch}[f], late.Send("late"))
		retry := late
		rig.RequireCode(t, nil, retry.End(false), "a repeated EndTxn")
		require.Equal(t, p.Epoch, retry.Epoch)
		require.NotZero(t, late.End(true), "a commit of what was aborted")

		rig.RequireCode(t, nil, p.Write("committed"))
		rig.RequireCode(t, nil, p.End(true))
		rig.AwaitStable(t, p.Conn, "t", 6, 6)
		require.Equal(t, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: p.ID, FirstOffset: 1}}, rig.FetchCommitted(t, p.Conn, "t", 0).AbortedTransactions)
		require.Empty(t, rig.FetchCommitted(t, p.Conn, "t", 4).AbortedTransactions)
		rig.RequireCommitted(t, c, "t", "before", "held", "committed")
	})
}

// librdkafka does this if it aborts while a batch whose reply was lost awaits its retry.
func TestNewRecordsWithTheSequenceOfAbortedOnesAreNotTakenForARetry(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional()...)
		rig.CreateTopic(t, c, m, "t", 1)
		p := rig.NewBareProducer(t, c, rig.OlderFlow, "id", rig.Patience)
		rig.RequireCode(t, nil, p.Write("aborted"))
		p.BaseSequence = 0
		rig.RequireCode(t, nil, p.Write("aborted"), "a retry within the transaction")
		rig.RequireCode(t, nil, p.End(false))

		p.BaseSequence = 0
		rig.RequireCode(t, kerr.UnknownProducerID, p.Write("would be lost"))

		again := rig.Ask[*kmsg.InitProducerIDResponse](t, p.Conn, rig.InitRequest("id", rig.Patience, p.ID, p.Epoch))
		for again.ErrorCode == kerr.ConcurrentTransactions.Code {
			again = rig.Ask[*kmsg.InitProducerIDResponse](t, p.Conn, rig.InitRequest("id", rig.Patience, p.ID, p.Epoch))
		}
		rig.RequireCode(t, nil, again.ErrorCode)
		p.Epoch, p.BaseSequence = again.ProducerEpoch, 0
		rig.RequireCode(t, nil, p.Write("committed"))
		rig.RequireCode(t, nil, p.End(true))
		rig.RequireCommitted(t, c, "t", "committed")
	})
}

func TestAMarkerOvertakesABatchThatAwaitsItsFlush(t *testing.T) {
	t.Parallel()
	for _, f := range rig.Flows {
		c := tarntest.Start(t, rig.Transactional(tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "3600000"))...)
		rig.CreateTopic(t, c, rig.Diskless, "t", 1)
		p, slow := rig.NewBareProducer(t, c, f, "id", rig.Patience), rig.Dial(t, c.Addr())
		rig.RequireCode(t, nil, p.Write("flushed at once, as the broker was idle"))
		require.NoError(t, slow.Send(p.ProduceRequest("waiting")))
		rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_wal_pending_batches")) })
		rig.RequireCode(t, nil, p.End(false))
		rig.AwaitStable(t, p.Conn, "t", 2, 2)

		c.Stop(1) // Flushes.
		require.NotZero(t, rig.Reply[*kmsg.ProduceResponse](t, slow, p.ProduceRequest("")).Topics[0].Partitions[0].ErrorCode)
		c.Restart(1)
		rig.AwaitStable(t, rig.Dial(t, c.Addr()), "t", 2, 2)
	}
}

func TestANewProducerOrATimeoutAbortsAndFences(t *testing.T) {
	bothModesAndFlows(t, func(t *testing.T, c *tarntest.Cluster, f rig.Flow) {
		zombie := rig.NewBareProducer(t, c, f, "id", rig.Patience)
		rig.RequireCode(t, nil, zombie.Write("fenced"))
		p := rig.NewBareProducer(t, c, f, "id", time.Second)
		rig.AwaitStable(t, p.Conn, "t", 2, 2)
		rig.RequireCode(t, kerr.InvalidProducerEpoch, zombie.Send("zombie"))
		rig.RequireCode(t, kerr.ProducerFenced, zombie.End(true))
		rig.RequireCode(t, kerr.ProducerFenced, rig.Ask[*kmsg.InitProducerIDResponse](t, p.Conn, rig.InitRequest("id", rig.Patience, zombie.ID, zombie.Epoch)).ErrorCode)

		rig.RequireCode(t, nil, p.Write("timed out"))
		rig.AwaitStable(t, p.Conn, "t", 4, 4)
		rig.RequireCode(t, kerr.ProducerFenced, p.End(true))
		require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_transactions_timed_out_total"))
		again := rig.Ask[*kmsg.InitProducerIDResponse](t, p.Conn, rig.InitRequest("id", rig.Patience, p.ID, p.Epoch))
		rig.RequireCode(t, nil, again.ErrorCode, "the producer that timed out may carry on")
		p.Epoch, p.BaseSequence = again.ProducerEpoch, 0
		rig.RequireCode(t, nil, p.Write("committed"))
		rig.RequireCode(t, nil, p.End(true))
		rig.RequireCommitted(t, c, "t", "committed")

		rig.RequireCode(t, kerr.InvalidTransactionTimeout, rig.Ask[*kmsg.InitProducerIDResponse](t, p.Conn, rig.InitRequest("id", time.Hour, -1, -1)).ErrorCode)
		rig.RequireCode(t, kerr.InvalidRequest, rig.Ask[*kmsg.InitProducerIDResponse](t, p.Conn, rig.InitRequest("", rig.Patience, -1, -1)).ErrorCode)
		p.TransactionalID = "unknown"
		rig.RequireCode(t, kerr.InvalidProducerIDMapping, p.Write("nobody's"))
	})
}

func TestOffsetsInATransactionWaitForItsMarkerAcrossRestarts(t *testing.T) {
	t.Parallel()
	for _, f := range rig.Flows {
		c := tarntest.Start(t, rig.Transactional()...)
		rig.CreateTopic(t, c, rig.Classic, "t", 1)
		p := rig.NewBareProducer(t, c, f, "id", rig.Patience)
		await := func(stable bool, want *kerr.Error, offset int64) {
			t.Helper()
			rig.Eventually(t, func(t *assert.CollectT) {
				fetched := rig.Ask[*kmsg.OffsetFetchResponse](t, p.Conn, &kmsg.OffsetFetchRequest{
					Version: 7, Group: "g", RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
				})
				rig.RequireCode(t, nil, fetched.ErrorCode)
				rig.RequireCode(t, want, fetched.Topics[0].Partitions[0].ErrorCode)
				require.Equal(t, offset, fetched.Topics[0].Partitions[0].Offset)
			})
		}
		restart := func() {
			c.Stop(1)
			c.Restart(1)
			p.Conn = rig.Dial(t, c.Addr())
		}
		rig.RequireCode(t, nil, p.CommitOffset("g", 1))
		rig.RequireCode(t, nil, p.End(true))
		rig.RequireCode(t, nil, p.CommitOffset("g", 2))
		rig.RequireCode(t, nil, p.End(false))
		await(true, nil, 1)

		rig.RequireCode(t, nil, p.CommitOffset("g", 3))
		await(true, kerr.UnstableOffsetCommit, -1)
		restart()
		await(true, kerr.UnstableOffsetCommit, -1)
		await(false, nil, 1)
		rig.RequireCode(t, nil, p.End(true))
		await(true, nil, 3)

		// The later record wins, as it would after key cleaning.
		rig.RequireCode(t, nil, p.CommitOffset("g", 4))
		rig.RequireCode(t, nil, rig.Ask[*kmsg.OffsetCommitResponse](t, p.Conn, &kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 5}}},
		}}).Topics[0].Partitions[0].ErrorCode)
		rig.RequireCode(t, nil, p.End(true))
		rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_open_transactions")) })
		await(true, nil, 5)
		restart()
		await(true, nil, 5)
	}
}

func TestATransactionEndsThoughItsTopicIsDeletedAndItsIDThenExpires(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional(
			tarntest.Set("transactional.id.expiration.ms", "2000"), tarntest.Set("transaction.remove.expired.transaction.cleanup.interval.ms", "50"))...)
		rig.CreateTopic(t, c, m, "t", 1)
		p := rig.NewBareProducer(t, c, rig.NewerFlow, "id", rig.Patience)
		rig.RequireCode(t, nil, p.Write("v"))
		_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "t")
		require.NoError(t, err)
		rig.RequireCode(t, nil, p.End(true))
		rig.Eventually(t, func(t *assert.CollectT) {
			described := rig.Ask[*kmsg.DescribeTransactionsResponse](t, p.Conn, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"id"}})
			rig.RequireCode(t, kerr.TransactionalIDNotFound, described.TransactionStates[0].ErrorCode)
		})
	})
}

func TestCleaningKeepsTheCommittedOffsetAndNotTheAbortedOne(t *testing.T) {
	t.Parallel()
	c := rig.StartCleaning(t, rig.Transactional(tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("log.cleaner.delete.retention.ms", "0"))...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	p := rig.NewBareProducer(t, c, rig.NewerFlow, "id", rig.Patience)
	for offset := range int64(10) {
		rig.RequireCode(t, nil, p.CommitOffset("g", offset))
		rig.RequireCode(t, nil, p.End(offset < 8))
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		left := 0
		for offset, end := int64(0), int64(20); offset < end; {
			for _, b := range batchesIn(t, rig.FetchFrom(t, p.Conn, "__consumer_offsets", offset).RecordBatches) {
				offset, left = int64(b.EndOffset()), left+int(b.Count())
			}
		}
		require.Equal(t, 3, left, "one offset, its marker, and the log's last record")
	})
	c.Restart(1)
	offsets, err := rig.Admin(t, c).FetchOffsets(rig.Patient(t), "g")
	require.NoError(t, err)
	require.EqualValues(t, 7, offsets["t"][0].At)
}

func TestAMarkerFromADeposedCoordinatorOrAnEarlierTransactionIsRefused(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional()...)
		rig.CreateTopic(t, c, m, "t", 1)
		p := rig.NewBareProducer(t, c, rig.NewerFlow, "id", rig.Patience)
		mark := func(epoch int16, coordinatorEpoch int32) int16 {
			return rig.Ask[*kmsg.WriteTxnMarkersResponse](t, p.Conn, &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				ProducerID: p.ID, ProducerEpoch: epoch, Committed: true, CoordinatorEpoch: coordinatorEpoch, TransactionVersion: 2,
				Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
			}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
		}
		rig.RequireCode(t, nil, p.Write("committed"))
		rig.RequireCode(t, nil, p.End(true))
		rig.RequireCode(t, nil, p.Write("open"))
		rig.RequireCode(t, kerr.InvalidProducerEpoch, mark(p.Epoch, 0))
		rig.RequireCode(t, kerr.TransactionCoordinatorFenced, mark(p.Epoch+1, -1))
		rig.RequireCode(t, kerr.InvalidRequest, mark(-1, 0))
		rig.AwaitStable(t, p.Conn, "t", 2, 3)
	})
}

func TestAWriteRightAfterACommitNeedsNoRetry(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.Transactional()...)
		rig.CreateTopic(t, c, m, "t", 1)
		p := rig.NewBareProducer(t, c, rig.NewerFlow, "id", rig.Patience)
		for range 30 {
			rig.RequireCode(t, nil, p.Verdict(func() int16 {
				got := rig.Ask[*kmsg.ProduceResponse](t, p.Conn, p.ProduceRequest("v")).Topics[0].Partitions[0]
				require.NotEqual(t, refusal.Message(producer.ErrOvertaken), got.ErrorMessage)
				return got.ErrorCode
			}))
			rig.RequireCode(t, nil, p.End(true))
		}
	})
}
