package compactor

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/wal"
)

// rig is the broker 1 with a state of its own and a directory for a bucket. It is the compactor's state,
// store and log, so that it can count and disturb what the compactor does.
type rig struct {
	*state.State
	object.Store
	t      *testing.T
	config Config

	beforePut func(context.Context) error // Set it before spawn. Copying the metadata is the first duty to put an object.

	surveys atomic.Int64 // Every look at all partitions or all objects begins with one.
	panicIn atomic.Value // The name of the neighbour that panics when it is next called.

	mu     sync.Mutex
	index  uint64
	logged strings.Builder
}

func newRig(t *testing.T) *rig {
	values, _, err := settings.Load(settings.Sources{Flags: []string{"log.retention.check.interval.ms=60000"}})
	require.NoError(t, err)
	r := &rig{t: t, State: state.New(), Store: object.NewDir(t.TempDir())}
	reader := &bucket.Reader{Store: r, Cache: object.NewCache(r, 0, time.Minute, nil), ClusterID: "c", Timeout: time.Minute}
	reader.Damage = &bucket.Damage{Indexed: r.Indexed}
	r.config = Config{
		Node: 1, State: r, Reader: reader, Copier: &backup.Copier{State: r.State, Reader: reader}, Propose: r.propose,
		Epoch: func(*metadata.Image) metadata.NodeEpoch {
			r.called("Epoch")
			return 1
		},
		Settings:   func() *settings.Values { return values },
		AgreedTime: func(context.Context) (time.Time, bool) { return time.Now(), true },
		Log:        zerolog.New(r), Metrics: NewMetrics(prometheus.NewRegistry(), r.State),
	}
	r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true, HasStore: true}})
	return r
}

func (r *rig) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	if r.beforePut != nil {
		if err := r.beforePut(ctx); err != nil {
			return err
		}
	}
	return r.Store.Put(ctx, key, data, known...)
}

func (r *rig) spawn() {
	stage := shell.NewStage(r.config.Log, prometheus.NewRegistry())
	ref := stage.Spawn("compactor", ErrStopped, func() shell.Behavior { return New(r.config) })
	r.t.Cleanup(func() {
		<-ref.Stop()
		stage.Close()
	})
}

// pass lets virtual time go by, and the compactor finish what is due by then.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) called(neighbour string) {
	if r.panicIn.CompareAndSwap(neighbour, "") {
		panic("a bug in " + neighbour)
	}
}

func (r *rig) Survey() *sequencer.Survey {
	r.surveys.Add(1)
	return r.State.Survey()
}

func (r *rig) Delete(ctx context.Context, key string) error {
	if !strings.HasPrefix(key, backup.Prefix("c")) {
		r.called("Delete")
	}
	return r.Store.Delete(ctx, key)
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) timesLogged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.logged.String(), text)
}

func (r *rig) propose(_ context.Context, record state.Record) (any, error) {
	if _, swap := record.(*sequencer.Swap); swap {
		r.called("Propose")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index++
	outcome := r.Apply(r.index, state.Encode(record)).(state.Outcome)
	return outcome.Value, outcome.Err
}

func (r *rig) apply(record state.Record) {
	_, err := r.propose(r.t.Context(), record)
	require.NoError(r.t, err)
}

func (r *rig) createTopic(name string, configs map[string]string) metadata.PartitionID {
	id := metadata.NewTopicID()
	r.apply(&metadata.CreateTopic{ID: id, Name: name, Diskless: true, Configs: configs, Replicas: make([]metadata.NodeSet, 1)})
	return metadata.PartitionID{Topic: id}
}

// produce commits a WAL object with one record.
func (r *rig) produce(id metadata.PartitionID) {
	nowMs := time.Now().UnixMilli()
	b, err := batch.Build([]batch.Record{{Timestamp: nowMs, Key: []byte("k"), Value: []byte("v")}}, batch.Options{})
	require.NoError(r.t, err)
	data, positions := wal.Pack([]wal.Entry{{Topic: id.Topic, Batch: b}})
	defer data.Release()
	summary := r.Summary()
	o := sequencer.Object{Generation: summary.Generation, Sequence: summary.Applied, Bytes: uint32(len(data.Bytes))}
	require.NoError(r.t, r.Put(r.t.Context(), o.Key("c"), data.Bytes))
	r.apply(&sequencer.Commit{Object: o, TimeMs: nowMs, Batches: []sequencer.Batch{{
		Partition: id, Position: positions[0], Length: uint32(len(b)), Records: 1, MaxTimestamp: nowMs,
		Producer: sequencer.Producer{ID: -1},
	}}})
}

func (r *rig) indexOf(id metadata.PartitionID) sequencer.Index {
	index, _ := r.Index(id)
	return index
}

func TestAnIdleCompactorLooksAtNoPartitionOrObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		plain := r.createTopic("plain", nil)
		r.produce(plain)
		r.produce(r.createTopic("keyed", map[string]string{"cleanup.policy": "compact"}))
		r.spawn()
		pass(5 * time.Minute)
		require.Zero(t, r.Summary().WALExtents)

		r.surveys.Store(0)
		pass(30 * time.Minute)
		require.Zero(t, r.surveys.Load())

		r.produce(plain)
		pass(11 * time.Second)
		require.Zero(t, r.Summary().WALExtents, "a change ends the idleness")
	})
}

func TestTimeAloneEndsIdlenessWhenRecordsFallDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		expiring := r.createTopic("expiring", map[string]string{"retention.ms": "1200000"})
		keyed := r.createTopic("keyed", map[string]string{"cleanup.policy": "compact", "min.compaction.lag.ms": "600000"})
		r.produce(expiring)
		r.produce(keyed)
		r.spawn()

		pass(9 * time.Minute)
		require.Zero(t, r.indexOf(keyed).Cleaned.To)
		pass(time.Minute + 11*time.Second)
		require.EqualValues(t, 1, r.indexOf(keyed).Cleaned.To)

		pass(9 * time.Minute)
		require.Zero(t, r.indexOf(expiring).Start)
		pass(2 * time.Minute)
		require.EqualValues(t, 1, r.indexOf(expiring).Start)
	})
}

func TestAfterAPanicTheCompactorRestartsAndFinishesItsWork(t *testing.T) {
	// These are called in the actor, on a chore's goroutine, and on one that the reclaimer starts.
	for _, neighbour := range []string{"Epoch", "Propose", "Delete"} {
		t.Run(neighbour, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.produce(r.createTopic("t", nil))
				r.panicIn.Store(neighbour)
				r.spawn()
				pass(3 * time.Minute)

				require.Equal(t, 1, r.timesLogged("actor panicked: a bug in "+neighbour))
				summary := r.Summary()
				require.Zero(t, summary.WALExtents)
				require.Zero(t, summary.DeadObjects)
				require.Empty(t, summary.Jobs, "it has let go of its claim")
			})
		})
	}
}

func TestARestartEndsTheRunsUnderWayBeforeItBeginsOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.createTopic("t", nil)
		var begun, ended atomic.Int64
		r.beforePut = func(ctx context.Context) error {
			begun.Add(1)
			<-ctx.Done()
			time.Sleep(time.Minute)
			ended.Add(1)
			return ctx.Err()
		}
		r.spawn()
		pass(time.Minute)
		r.panicIn.Store("Epoch")
		pass(30 * time.Second)
		require.EqualValues(t, 1, begun.Load())
		pass(time.Minute)
		require.EqualValues(t, 1, ended.Load())
		require.EqualValues(t, 2, begun.Load())
		require.Zero(t, r.timesLogged("is failing"))
	})
}

func TestADutyThatFailsIsTriedAgainAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.createTopic("t", nil)
		var calls atomic.Int64
		r.beforePut = func(context.Context) error {
			if calls.Add(1) <= 3 {
				return errors.New("the store is down")
			}
			return nil
		}
		r.spawn()
		pass(time.Minute)
		require.Equal(t, 1, r.timesLogged("copying the metadata is failing"))
		require.Equal(t, 1, r.timesLogged("copying the metadata works again"))
	})
}

func TestABrokerDropsItsLeftoverClaimsAfterACompactorHasTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.apply(&sequencer.BeginJob{Worker: sequencer.Worker{Node: 1, Epoch: 1, Lane: rewritingLane}})
		r.apply(&sequencer.BeginJob{Worker: sequencer.Worker{Node: 1, Epoch: 1, Lane: cleaningLane}})
		r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 2, Compactor: true, HasStore: true}})
		require.Len(t, r.Survey().Jobs, 2)

		r.spawn()
		pass(11 * time.Second)
		require.Empty(t, r.Survey().Jobs)
	})
}
