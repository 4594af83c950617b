package flusher_test

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
)

const (
	interval   = 200 * time.Millisecond
	flushBytes = 1 << 16
)

var partition = metadata.PartitionID{Topic: metadata.TopicID{1}}

// rig is a flusher with a store in memory, and a controller whose commits the test applies. It must run in a
// synctest bubble.
type rig struct {
	t *testing.T
	*shell.Ref
	incarnations atomic.Int32

	state     *state.State
	index     uint64
	store     *faulty.Store
	proposals chan *msg.Propose

	backlogPercent atomic.Int32
	cutOff         atomic.Bool
	// Each of these makes a neighbour panic, once.
	panicPut, panicPropose, panicGeneration atomic.Bool
}

// sink is a store that forgets what it takes.
type sink struct {
	object.Store
	panics *atomic.Bool
}

func (s sink) Put(context.Context, string, []byte, ...object.CRC32C) error {
	panicIf(s.panics)
	return nil
}

type receiver func(message any)

func (r receiver) Send(message any) { r(message) }

func panicIf(armed *atomic.Bool) {
	if armed.Swap(false) {
		panic("a bug")
	}
}

func run(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, state: state.New(), proposals: make(chan *msg.Propose, 16)}
		r.store = faulty.Wrap(sink{panics: &r.panicPut})
		r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true}})
		r.apply(&metadata.CreateTopic{ID: partition.Topic, Name: "t", Diskless: true, Replicas: []metadata.NodeSet{nil}})
		metrics := prometheus.NewRegistry()
		config := flusher.Config{
			Node: 1, ClusterID: "c", Store: r.store, Cache: object.NewCache(r.store, 1<<20, time.Second, metrics),
			Gate: flusher.NewGate(flushBytes, math.MaxInt64), Notes: r.state.Notes, CutOff: r.cutOff.Load,
			FlushBytes: flushBytes, PutTimeout: 5 * time.Second,
			Log: zerolog.Nop(), Metrics: flusher.NewMetrics(metrics),
			Prepare: func(context.Context) error { return nil },
			Backlog: func() float64 { return float64(r.backlogPercent.Load()) / 100 },
			Generation: func() uint64 {
				panicIf(&r.panicGeneration)
				return 1
			},
			Controller: receiver(func(message any) {
				panicIf(&r.panicPropose)
				r.proposals <- message.(*msg.Propose)
			}),
		}
		stage := shell.NewStage(zerolog.Nop(), metrics)
		defer stage.Close()
		r.Ref = stage.Spawn("flusher", flusher.ErrStopped, func() shell.Behavior {
			r.incarnations.Add(1)
			return flusher.New(config)
		})
		defer func() { <-r.Stop() }()
		test(t, r)
	})
}

func (r *rig) apply(record state.Record) any {
	r.index++
	outcome := r.state.Apply(r.index, state.Encode(record)).(state.Outcome)
	require.NoError(r.t, outcome.Err)
	return outcome.Value
}

// commit applies the next proposal, and returns the number of its batches.
func (r *rig) commit() int {
	proposal := <-r.proposals
	proposal.Answer(r.apply(proposal.Record), nil)
	return len(proposal.Record.(*sequencer.Commit).Batches)
}

// write is a batch that the flusher has been sent.
type write struct {
	done chan struct{}
	base batch.Offset
	err  error
}

func (r *rig) write(origin *msg.Origin, valueBytes int) *write {
	return r.writeWithin(interval, origin, valueBytes)
}

func (r *rig) writeWithin(interval time.Duration, origin *msg.Origin, valueBytes int) *write {
	b, err := batch.Build([]batch.Record{{Value: make([]byte, valueBytes)}}, batch.Options{})
	require.NoError(r.t, err)
	w := &write{done: make(chan struct{})}
	m := &msg.Append{Batch: b, Deadline: time.Now().Add(30 * time.Second), Stream: msg.Stream{Origin: origin}}
	m.To = func(appended msg.Appended, err error) {
		w.base, w.err = appended.Base, err
		close(w.done)
	}
	r.Send(msg.Flush{Append: m, Partition: partition, Interval: interval})
	synctest.Wait()
	return w
}

func (w *write) answered() bool {
	synctest.Wait()
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *write) requireAt(t *testing.T, base batch.Offset) {
	t.Helper()
	<-w.done
	require.NoError(t, w.err)
	require.Equal(t, base, w.base)
}

func (w *write) requireError(t *testing.T, want error) {
	t.Helper()
	<-w.done
	require.ErrorIs(t, w.err, want)
}

// requireRestart checks that the flusher has restarted once, has answered the writes, and works.
func (r *rig) requireRestart(held ...*write) {
	r.t.Helper()
	for _, w := range held {
		w.requireError(r.t, flusher.ErrStopped)
	}
	w := r.write(nil, 1)
	r.commit()
	w.requireAt(r.t, 0)
	require.EqualValues(r.t, 2, r.incarnations.Load())
}

func TestBatchesShareAnObjectAndAreAnsweredOnlyAfterItsCommit(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		first, second := r.write(nil, 1), r.write(nil, 1)
		time.Sleep(interval)
		require.Equal(t, 1, r.store.Calls(faulty.Put))
		require.False(t, first.answered())

		require.Equal(t, 2, r.commit())
		first.requireAt(t, 0)
		second.requireAt(t, 1)
	})
}

func TestAFlushWaitsForTheIntervalUnlessItIsFullOrTheBrokerIsStopping(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.write(nil, flushBytes)
		require.Equal(t, 1, r.store.Calls(faulty.Put))

		r.write(nil, 1)
		time.Sleep(interval - time.Millisecond)
		require.Equal(t, 1, r.store.Calls(faulty.Put))
		time.Sleep(2 * time.Millisecond)
		require.Equal(t, 2, r.store.Calls(faulty.Put))

		r.write(nil, 1)
		r.Send(flusher.Drain{})
		synctest.Wait()
		require.Equal(t, 3, r.store.Calls(faulty.Put))
	})
}

func TestUploadsOverlapButCommitsGoOneAtATime(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		first, second := r.write(nil, flushBytes), r.write(nil, flushBytes)
		require.Equal(t, 2, r.store.Calls(faulty.Put))
		require.Len(t, r.proposals, 1)
		r.commit()
		r.commit()
		first.requireAt(t, 0)
		second.requireAt(t, 1)
	})
}

func TestNothingIsCommittedThatAConnectionSentAfterABatchWhichFailed(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		origin := &msg.Origin{}
		failed, behind, other := r.write(origin, flushBytes), r.write(origin, 1), r.write(&msg.Origin{}, 1)
		(<-r.proposals).Fail(quorum.ErrNotStored)

		require.Equal(t, 1, r.commit())
		failed.requireError(t, kerr.RequestTimedOut) // Its object is in the bucket, so a recovery may restore it.
		behind.requireError(t, kerr.RequestTimedOut)
		other.requireAt(t, 0)
		r.write(origin, 1).requireError(t, kerr.KafkaStorageError)
	})
}

func TestABatchIsAnsweredWhileTheQuorumIsSilent(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		began := time.Now()
		r.write(nil, 1).requireError(t, kerr.RequestTimedOut)
		require.Less(t, time.Since(began), 10*time.Second)
	})
}

func TestWritesAreRefusedAtOnceUntilTheStoreIsBack(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.store.Fail(faulty.Put)
		require.Error(t, r.write(nil, flushBytes).err)
		require.ErrorIs(t, r.write(nil, 1).err, kerr.KafkaStorageError)

		r.store.Heal(faulty.Put)
		time.Sleep(time.Second)
		w := r.write(nil, 1)
		r.commit()
		w.requireAt(t, 0)
	})
}

func TestWritesAreRefusedAtOnceWithoutTheQuorum(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.cutOff.Store(true)
		require.ErrorIs(t, r.write(nil, 1).err, kerr.KafkaStorageError)
	})
}

func TestABacklogOfCompactionSlowsWritesAndThenRefusesThem(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.backlogPercent.Store(90)
		began := time.Now()
		w := r.write(nil, flushBytes)
		r.commit()
		w.requireAt(t, 0)
		require.InDelta(t, 0.6, time.Since(began).Seconds(), 0.001)

		r.backlogPercent.Store(100)
		require.ErrorIs(t, r.write(nil, 1).err, kerr.KafkaStorageError)
	})
}

func TestAPanicAnswersTheBatchesAtEveryStageAndBreaksTheirConnection(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		origin := &msg.Origin{}
		committing := r.write(origin, flushBytes)
		stale := <-r.proposals
		uploaded := r.write(origin, flushBytes)
		r.store.Hang(faulty.Put)
		uploading := r.write(origin, flushBytes)
		filling := r.write(origin, 1)

		r.panicGeneration.Store(true)
		filling.requireError(t, flusher.ErrStopped)
		require.True(t, origin.Broken())
		r.store.Heal(faulty.Put)
		stale.Fail(quorum.ErrNotStored)
		r.requireRestart(committing, uploaded, uploading)
	})
}

func TestNoBatchOvertakesTheOneThatTheFlusherPanickedOver(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		origin := &msg.Origin{}
		r.write(nil, flushBytes/2)
		r.panicGeneration.Store(true)
		fatal := r.write(origin, flushBytes) // It has no room in the object, so that is closed first.
		r.write(origin, 1).requireError(t, kerr.KafkaStorageError)
		r.requireRestart(fatal)
	})
}

func TestAPanicInAnUploadRestartsTheFlusher(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.panicPut.Store(true)
		r.requireRestart(r.write(nil, 1))
	})
}

func TestAPanicInADelayedCommitRestartsTheFlusher(t *testing.T) {
	run(t, func(_ *testing.T, r *rig) {
		r.backlogPercent.Store(90)
		r.panicPropose.Store(true)
		r.requireRestart(r.write(nil, 1))
	})
}
