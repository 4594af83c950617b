package partition_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/producer"
)

// commit gives a diskless partition one more offset, as any broker's flusher might.
func (r *rig) commit() {
	r.mustApply(&sequencer.Commit{
		Object:  sequencer.Object{Generation: 1, Sequence: r.index, Node: 2, Bytes: 200},
		Batches: []sequencer.Batch{{Partition: id, Length: 100, Records: 1, Producer: sequencer.Producer{ID: -1}}},
	})
}

func (r *rig) producers() *answer[[]producer.Description] {
	m := &msg.Producers{}
	return send(r, m, &m.Reply)
}

func (r *rig) endOfEpoch() *answer[replica.EpochEnd] {
	m := &msg.EndOfEpoch{LeaderEpoch: msg.AnyEpoch}
	return send(r, m, &m.Reply)
}

func TestADisklessWriteIsTheFlushersToAnswer(t *testing.T) {
	run(t, topic{}, func(t *testing.T, r *rig) {
		write := r.append()
		flush := <-r.flushes
		require.Equal(t, id, flush.Partition)
		require.Zero(t, flush.UnsettledUntil)
		flush.Answer(msg.Appended{Base: 7}, nil)
		require.EqualValues(t, 7, write.get(t).Base)
	})
}

func TestADisklessPartitionIsUnsettledAfterItsOwnersChange(t *testing.T) {
	for _, change := range []func(*partition.Assignment){
		func(a *partition.Assignment) { a.OwnersChanged = 9 },
		func(a *partition.Assignment) { a.Partitions++ },
	} {
		run(t, topic{}, func(t *testing.T, r *rig) {
			r.append()
			require.Zero(t, (<-r.flushes).UnsettledUntil)
			assignment := *r.slot.Assignment.Load()
			change(&assignment)
			r.slot.Assignment.Store(&assignment)
			r.Send(msg.Assign{})
			r.append()
			require.True(t, (<-r.flushes).UnsettledUntil.After(time.Now()))
		})
	}
}

func TestTheBodyAsksTheQuorumOnlyForAnOffsetThatItHasNotHeardOf(t *testing.T) {
	run(t, topic{}, func(t *testing.T, r *rig) {
		r.holdBarriers.Store(true)
		r.commit()
		require.NotNil(t, r.read(0).get(t).Records)
		require.Nil(t, r.read(1).get(t).Records)
		require.Empty(t, r.barriers)

		read := r.read(2)
		r.commit()
		<-r.barriers <- nil
		require.EqualValues(t, 2, read.get(t).HighWatermark)

		read = r.read(3)
		<-r.barriers <- nil
		require.ErrorIs(t, read.wait(), kerr.OffsetOutOfRange)
		require.ErrorIs(t, r.read(3).wait(), kerr.KafkaStorageError, "the quorum is silent")
	})
}

func TestABrokerThatIsCutOffServesWhatItHasButSendsAwayAReaderAtTheEnd(t *testing.T) {
	run(t, topic{}, func(t *testing.T, r *rig) {
		r.commit()
		r.cutOff.Store(true)
		require.NotNil(t, r.read(0).get(t).Records)
		require.ErrorIs(t, r.read(1).wait(), kerr.KafkaStorageError)
	})
}

func TestADisklessPartitionSaysWhereItStartsAndEnds(t *testing.T) {
	run(t, topic{}, func(t *testing.T, r *rig) {
		r.commit()
		r.commit()
		r.holdBarriers.Store(true) // Deleting records does not depend on reading them.
		require.EqualValues(t, 1, r.trim(1).get(t))
		r.holdBarriers.Store(false)
		require.EqualValues(t, 1, r.locate(msg.Earliest).get(t).Offset)
		require.EqualValues(t, 2, r.locate(msg.Latest).get(t).Offset)
		require.EqualValues(t, 2, r.endOfEpoch().get(t).End)
	})
}

func TestADisklessPartitionHasNoReplicas(t *testing.T) {
	run(t, topic{}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.readAs(2, 0).wait(), kerr.NotLeaderForPartition)
		require.ErrorIs(t, r.inspect().wait(), kerr.ReplicaNotAvailable)
		require.Empty(t, r.env.Dirs.Replicas())
	})
}

func TestABrokerWithoutAStoreRefusesADisklessPartitionsRequests(t *testing.T) {
	run(t, topic{prepare: func(r *rig) { r.env.Flusher, r.env.Reader = nil, nil }}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.append().wait(), kerr.KafkaStorageError)
		require.ErrorIs(t, r.read(0).wait(), kerr.KafkaStorageError)
	})
}

func TestAPanicAnswersAllThatWaitedOnTheQuorumForADisklessPartition(t *testing.T) {
	run(t, topic{}, func(t *testing.T, r *rig) {
		r.holdBarriers.Store(true)
		held := []awaited{r.read(5), r.locate(msg.Latest), r.endOfEpoch(), r.producers()}
		trim := r.trim(0)
		r.panicFlusher.Store(true)
		began := time.Now()
		r.requireRestart(r.append())
		for _, request := range held {
			require.ErrorIs(t, request.wait(), kerr.KafkaStorageError)
		}
		require.NoError(t, trim.wait())
		require.Less(t, time.Since(began), 2*time.Second, "no request waited for its deadline")

		r.append()
		require.Len(t, r.flushes, 1)
	})
}

func TestAPanicOnAGoroutineRestartsADisklessPartition(t *testing.T) {
	for name, request := range map[string]func(*rig) awaited{
		"read":         func(r *rig) awaited { return r.read(1) },
		"locate":       func(r *rig) awaited { return r.locate(msg.Latest) },
		"end of epoch": func(r *rig) awaited { return r.endOfEpoch() },
		"producers":    func(r *rig) awaited { return r.producers() },
		"trim":         func(r *rig) awaited { return r.trim(0) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, topic{}, func(t *testing.T, r *rig) {
				r.panicBarrier.Store(true)
				r.requireRestart(request(r))
				r.commit()
				require.NoError(t, request(r).wait())
			})
		})
	}
}
