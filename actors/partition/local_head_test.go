package partition_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

var (
	alone     = metadata.NodeSet{self}
	leading   = metadata.NodeSet{self, 2}
	following = metadata.NodeSet{2, self}
)

// load returns the bytes that a read has found.
func load(t *testing.T, read *answer[msg.Batches]) ([]byte, error) {
	records := read.get(t).Records
	if records == nil {
		return nil, nil
	}
	defer records.Release()
	if err := records.Check(); err != nil {
		return nil, err
	}
	err := records.Load(t.Context())
	return bytes.Clone(records.Bytes()), err
}

func (r *rig) requireRecords(read *answer[msg.Batches], offsets ...batch.Offset) {
	r.t.Helper()
	var want []byte
	for _, offset := range offsets {
		want = append(want, record(r.t, offset)...)
	}
	got, err := load(r.t, read)
	require.NoError(r.t, err)
	require.Equal(r.t, want, got)
}

func (r *rig) appendSequence(sequence int32) *answer[msg.Appended] {
	b, err := batch.Build([]batch.Record{{}}, batch.Options{Producer: &batch.Producer{ID: 7, BaseSequence: sequence}})
	require.NoError(r.t, err)
	return r.appendBatch(b)
}

func (r *rig) deliver(m *msg.Deliver) *msg.Follow { return send(r, m, &m.Reply).get(r.t) }

func (r *rig) inspect() *answer[msg.ReplicaFiles] {
	m := &msg.Inspect{}
	return send(r, m, &m.Reply)
}

// damage flips a bit in the first batch of the log, and reports its segment as the scrub would.
func (r *rig) damage() {
	segments, err := filepath.Glob(filepath.Join(r.inspect().get(r.t).Current.Dir, "*", "*.log"))
	require.NoError(r.t, err)
	data, err := os.ReadFile(segments[0])
	require.NoError(r.t, err)
	data[batch.HeaderBytes+5] ^= 1
	require.NoError(r.t, os.WriteFile(segments[0], data, 0o600))
	m := &msg.Examine{}
	r.Send(msg.Suspect{Examination: send(r, m, &m.Reply).get(r.t).Examination})
	synctest.Wait()
}

func TestAWriteIsAcknowledgedAndReadableOnceTheFollowerHasIt(t *testing.T) {
	run(t, topic{replicas: leading}, func(t *testing.T, r *rig) {
		write := r.append()
		r.requireRecords(r.readAs(2, 0), 0)
		require.True(t, write.waiting())
		r.requireRecords(r.read(0))

		r.requireRecords(r.readAs(2, 1))
		require.Zero(t, write.get(t).Base)
		r.requireRecords(r.read(0), 0)
		require.EqualValues(t, 1, r.locate(msg.Latest).get(t).Offset)
		require.ErrorIs(t, r.read(2).wait(), kerr.OffsetOutOfRange)
	})
}

func TestASilentFollowerTimesWritesOutAndThenLeavesTheISR(t *testing.T) {
	run(t, topic{replicas: leading, configs: map[string]string{"min.insync.replicas": "2"}}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.append().wait(), kerr.RequestTimedOut)
		time.Sleep(time.Minute)
		require.Equal(t, alone, r.partition().ISR)
		require.ErrorIs(t, r.append().wait(), kerr.NotEnoughReplicas)
	})
}

func TestALeaderThatIsReplacedFailsWhatWaitedAndFollows(t *testing.T) {
	run(t, topic{replicas: leading}, func(t *testing.T, r *rig) {
		write := r.append()
		r.mustApply(&metadata.FenceNode{Node: self, Epoch: r.env.State.Image().Nodes[self].Epoch, Fenced: true})
		require.ErrorIs(t, write.wait(), kerr.NotLeaderForPartition)
		require.EqualValues(t, 1, (<-r.follows).End)
	})
}

func TestAFollowerTakesRecordsAndCutsOffWhatItsLeaderLacks(t *testing.T) {
	run(t, topic{replicas: following}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.append().wait(), kerr.NotLeaderForPartition)
		next := r.deliver(&msg.Deliver{For: <-r.follows, Records: slices.Concat(record(t, 0), record(t, 1))})
		require.EqualValues(t, 2, next.End)

		require.Nil(t, r.deliver(&msg.Deliver{For: next, Diverged: &replica.EpochEnd{End: 1}}))
		next = <-r.follows
		require.EqualValues(t, 1, next.End)

		require.Nil(t, r.deliver(&msg.Deliver{For: next, Err: kerr.NotLeaderForPartition}))
		require.Empty(t, r.follows, "it pauses after an error")
		require.EqualValues(t, 1, (<-r.follows).End)
	})
}

func TestABatchThatIsSentAgainIsStoredOnce(t *testing.T) {
	run(t, topic{replicas: alone}, func(t *testing.T, r *rig) {
		for _, sequence := range []int32{0, 1, 0, 1, 2} {
			require.EqualValues(t, sequence, r.appendSequence(sequence).get(t).Base)
		}
	})
}

func TestOutOfOrderBatchesShareOneQuestionToTheQuorumAtATime(t *testing.T) {
	run(t, topic{replicas: alone}, func(t *testing.T, r *rig) {
		r.appendSequence(0).get(t)
		r.holdBarriers.Store(true)
		first := r.appendSequence(5)
		var later []*answer[msg.Appended]
		for range 100 {
			later = append(later, r.appendSequence(5))
		}
		require.Len(t, r.barriers, 1)

		<-r.barriers <- nil
		require.ErrorIs(t, first.wait(), kerr.OutOfOrderSequenceNumber)
		second := <-r.barriers
		require.True(t, later[0].waiting(), "the first question was asked before it came")
		second <- nil
		for _, write := range later {
			require.ErrorIs(t, write.wait(), kerr.OutOfOrderSequenceNumber)
		}
		require.Empty(t, r.barriers)
	})
}

func TestALeaderThatMayHaveBeenReplacedReportsNoGap(t *testing.T) {
	run(t, topic{replicas: alone}, func(t *testing.T, r *rig) {
		r.appendSequence(0).get(t)
		r.holdBarriers.Store(true)
		began := time.Now()
		first, second := r.appendSequence(5), r.appendSequence(6)
		require.ErrorIs(t, first.wait(), kerr.NotLeaderForPartition)
		require.ErrorIs(t, second.wait(), kerr.NotLeaderForPartition)
		require.Equal(t, 3*time.Second, time.Since(began), "waiting for its turn counts against a batch's time")

		<-r.barriers
		<-r.barriers
		write := r.appendSequence(5)
		r.mustApply(&metadata.FenceNode{Node: self, Epoch: r.env.State.Image().Nodes[self].Epoch, Fenced: true})
		<-r.barriers <- nil
		require.ErrorIs(t, write.wait(), kerr.NotLeaderForPartition)
	})
}

func TestDeletingRecordsMovesTheStart(t *testing.T) {
	run(t, topic{replicas: alone}, func(t *testing.T, r *rig) {
		r.append()
		r.append()
		require.ErrorIs(t, r.trim(3).wait(), kerr.OffsetOutOfRange)
		require.EqualValues(t, 1, r.trim(1).get(t))
		require.ErrorIs(t, r.read(0).wait(), kerr.OffsetOutOfRange)
		r.requireRecords(r.read(1), 1)
	})
}

func TestRetentionDeletesOldRecordsUnlessAGroupHoldsThem(t *testing.T) {
	for groups, start := range map[string]batch.Offset{"": 1, "g": 0} {
		configs := map[string]string{"retention.ms": "1000", settings.HoldGroupsKey: groups}
		run(t, topic{replicas: alone, configs: configs}, func(t *testing.T, r *rig) {
			r.append()
			time.Sleep(time.Hour)
			require.Equal(t, start, r.locate(msg.Earliest).get(t).Offset)
		})
	}
}

func TestLogCompactionLeavesAKeysLastRecord(t *testing.T) {
	configs := map[string]string{"cleanup.policy": "compact", "segment.ms": "1000"}
	run(t, topic{replicas: alone, configs: configs}, func(t *testing.T, r *rig) {
		r.append()
		r.append()
		time.Sleep(time.Minute)
		r.requireRecords(r.read(0), 1)
	})
}

func TestAReplicaMovesToAnotherDirectoryWithItsRecords(t *testing.T) {
	run(t, topic{replicas: alone}, func(t *testing.T, r *rig) {
		r.append()
		from := r.inspect().get(t).Current.Dir
		m := &msg.MoveReplica{Dir: r.dirs[1-slices.Index(r.dirs, from)]}
		send(r, m, &m.Reply).get(t)
		require.Equal(t, m.Dir, r.inspect().get(t).Current.Dir)
		r.append()
		r.requireRecords(r.read(0), 0, 1)
	})
}

func TestAReplicaWhoseDirectoryFailsGoesOffline(t *testing.T) {
	run(t, topic{replicas: leading}, func(t *testing.T, r *rig) {
		write := r.append()
		r.Send(msg.DirFailed{Dir: r.inspect().get(t).Current.Dir, Cause: syscall.EIO})
		require.ErrorIs(t, write.wait(), kerr.NotLeaderForPartition)
		require.ErrorIs(t, r.append().wait(), kerr.KafkaStorageError)
		require.Equal(t, alone, r.partition().Failed)
	})
}

func TestADamagedBatchIsMendedFromAnotherReplicaEvenAfterAPanic(t *testing.T) {
	for panics, incarnations := range map[bool]int32{false: 1, true: 2} {
		run(t, topic{replicas: following}, func(t *testing.T, r *rig) {
			r.deliver(&msg.Deliver{For: <-r.follows, Records: record(t, 0), HighWatermark: 1})
			r.panicSalvage.Store(panics)
			r.damage()
			time.Sleep(time.Minute)
			require.Equal(t, incarnations, r.incarnations.Load())
			require.Empty(t, r.partition().Damaged)
			require.Equal(t, "mended from broker 2", r.env.Findings.List()[0].Repair)
		})
	}
}

func TestAPanicFailsAllThatALeaderHeldAndKeepsItsRecords(t *testing.T) {
	run(t, topic{replicas: leading}, func(t *testing.T, r *rig) {
		r.appendSequence(0)
		r.requireRecords(r.readAs(2, 1))
		trim, write := r.trim(1), r.append()
		m := &msg.AwaitCommit{LeaderEpoch: msg.AnyEpoch, Deadline: deadline()}
		commit := send(r, m, &m.Reply)
		r.holdBarriers.Store(true)
		asked, queued := r.appendSequence(5), r.appendSequence(6)
		require.True(t, trim.waiting() && write.waiting() && commit.waiting() && asked.waiting() && queued.waiting())

		r.panicLeased.Store(true)
		fatal := &msg.Append{Batch: record(t, 0), Deadline: deadline(), LeaderEpoch: msg.AnyEpoch}
		began := time.Now()
		r.requireRestart(send(r, fatal, &fatal.Reply), trim, write, commit, asked, queued)
		require.Less(t, time.Since(began), 2*time.Second, "no request waited for its deadline")
		r.requireRecords(r.readAs(2, 1), 1, 2)
	})
}

func TestAPanicFailsTheRequestsThatWaitedForTheLogToOpen(t *testing.T) {
	var vacated chan struct{}
	occupy := func(r *rig) {
		vacated = make(chan struct{})
		r.slot.Vacated = vacated
	}
	run(t, topic{replicas: following, prepare: occupy}, func(t *testing.T, r *rig) {
		files, offset := r.inspect(), r.locate(msg.Latest)
		r.panicFetcher.Store(true)
		close(vacated)
		r.requireRestart(files, offset)
		require.Zero(t, (<-r.follows).End)
	})
}

func TestAPanicOnAGoroutineRestartsAReplica(t *testing.T) {
	t.Run("sync", func(t *testing.T) {
		run(t, topic{replicas: alone, configs: map[string]string{"flush.messages": "1"}}, func(t *testing.T, r *rig) {
			r.panicSync.Store(true)
			r.requireRestart(r.append())
			require.EqualValues(t, 1, r.append().get(t).Base)
		})
	})
	t.Run("gap", func(t *testing.T) {
		run(t, topic{replicas: alone}, func(t *testing.T, r *rig) {
			r.appendSequence(0).get(t)
			r.panicBarrier.Store(true)
			r.requireRestart(r.appendSequence(5))
			require.EqualValues(t, 1, r.appendSequence(1).get(t).Base)
		})
	})
}
