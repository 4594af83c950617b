package partition_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/logdirs"
)

// The actor under test is on broker 1.
const self metadata.NodeID = 1

var id = metadata.PartitionID{Topic: metadata.TopicID{1}}

// rig is a partition's actor with a real state and log directories, and fakes for the other actors. It must
// run in a synctest bubble.
type rig struct {
	t *testing.T
	*shell.Ref
	env          partition.Env
	slot         partition.Slot
	values       *settings.Values
	dirs         []string
	incarnations atomic.Int32

	applying sync.Mutex
	index    uint64

	follows  chan *msg.Follow
	flushes  chan msg.Flush
	barriers chan chan error // A barrier waits for the test's answer while holdBarriers is set.

	holdBarriers, holdProposals, cutOff atomic.Bool
	// Each of these makes a neighbour panic, once.
	panicLeased, panicSync, panicBarrier, panicFlusher, panicFetcher, panicSalvage atomic.Bool
}

type receiver func(message any)

func (r receiver) Send(message any) { r(message) }

func panicIf(armed *atomic.Bool) {
	if armed.Swap(false) {
		panic("a bug")
	}
}

// topic describes the partition. Without replicas it is diskless.
type topic struct {
	replicas metadata.NodeSet
	configs  map[string]string
	// prepare, unless nil, is called before the actor starts.
	prepare func(*rig)
}

func run(t *testing.T, topic topic, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for _, node := range []metadata.NodeID{1, 2} {
			r.mustApply(&metadata.RegisterNode{Node: metadata.Node{ID: node, Broker: true, Format: metadata.NewestFormat}})
		}
		r.mustApply(r.env.State.Image().DueRaise())
		r.mustApply(&metadata.CreateTopic{
			ID: id.Topic, Name: "t", Configs: topic.configs,
			Diskless: topic.replicas == nil, Replicas: []metadata.NodeSet{topic.replicas},
		})
		if topic.prepare != nil {
			topic.prepare(r)
		}
		stage := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry())
		defer stage.Close()
		r.applying.Lock()
		r.Ref = stage.Spawn("partition", partition.ErrNotLeader, func() shell.Behavior {
			r.incarnations.Add(1)
			return partition.New(&r.env, &r.slot)
		})
		r.applying.Unlock()
		defer func() { <-r.Stop() }()
		synctest.Wait()
		test(t, r)
	})
}

func newRig(t *testing.T) *rig {
	r := &rig{
		t: t, slot: partition.Slot{ID: id, Topic: "t"}, dirs: []string{t.TempDir(), t.TempDir()},
		follows: make(chan *msg.Follow, 16), flushes: make(chan msg.Flush, 16), barriers: make(chan chan error, 16),
	}
	var err error
	r.values, _, err = settings.Load(settings.Sources{})
	require.NoError(t, err)
	claimed, failed, err := datadir.Claim(r.dirs, int32(self))
	require.NoError(t, err)
	for _, dir := range claimed {
		t.Cleanup(func() { require.NoError(t, dir.Release()) })
	}
	dirs, err := logdirs.Open(claimed, failed)
	require.NoError(t, err)

	metrics := prometheus.NewRegistry()
	r.env = partition.Env{
		Node: self, State: state.New(), Controller: receiver(r.control), Log: zerolog.Nop(), Dirs: dirs,
		Findings: findings.NewBook(metrics), Files: partition.NewFiles(metrics), Cleaners: partition.NewCleaners(metrics),
		DiskWork: semaphore.NewWeighted(1), ISRShrinks: prometheus.NewCounter(prometheus.CounterOpts{Name: "shrinks"}),
		LeaderRate: quota.NewBucket(), FollowerRate: quota.NewBucket(), MoveRate: quota.NewBucket(),
		Reader: &bucket.Reader{}, Barrier: r.barrier, CutOff: r.cutOff.Load,
		SyncSeconds: prometheus.ObserverFunc(func(float64) { panicIf(&r.panicSync) }),
		Leased: func() bool {
			panicIf(&r.panicLeased)
			return true
		},
		Flusher: receiver(func(message any) {
			panicIf(&r.panicFlusher)
			r.flushes <- message.(msg.Flush)
		}),
		Fetcher: func(metadata.NodeID) msg.Receiver {
			panicIf(&r.panicFetcher)
			return receiver(r.fetch)
		},
		Salvage: func(context.Context, metadata.NodeID, metadata.PartitionID, batch.Offset) ([]byte, error) {
			panicIf(&r.panicSalvage)
			return record(t, 0), nil
		},
	}
	return r
}

func (r *rig) fetch(message any) {
	if follow, ok := message.(*msg.Follow); ok {
		r.follows <- follow
	}
}

func (r *rig) barrier(ctx context.Context) error {
	panicIf(&r.panicBarrier)
	if !r.holdBarriers.Load() {
		return nil
	}
	answer := make(chan error, 1)
	r.barriers <- answer
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// control is a controller that commits at once, or with holdProposals never.
func (r *rig) control(message any) {
	if r.holdProposals.Load() {
		return
	}
	switch m := message.(type) {
	case *msg.Propose:
		m.Answer(r.apply(m.Record))
	case *msg.UpdateReplica:
		epoch := r.env.State.Image().Nodes[self].Epoch
		errs, err := r.apply(&metadata.UpdateReplicas{Node: self, Epoch: epoch, Updates: []metadata.ReplicaUpdate{m.Update}})
		if err == nil {
			err = errs.([]error)[0]
		}
		m.Answer(struct{}{}, err)
	}
}

// apply commits a record, and then assigns the partition as the supervisor would.
func (r *rig) apply(record state.Record) (any, error) {
	r.applying.Lock()
	defer r.applying.Unlock()
	r.index++
	outcome := r.env.State.Apply(r.index, state.Encode(record)).(state.Outcome)
	image := r.env.State.Image()
	if topic := image.Topics.Get(id.Topic); topic != nil {
		r.slot.Assignment.Store(&partition.Assignment{
			Partition: topic.Partitions[0], Topic: r.values.Topic(topic.Configs), Broker: r.values,
			NodeEpoch: image.Nodes[self].Epoch,
		})
	}
	if r.Ref != nil {
		r.Send(msg.Assign{})
	}
	return outcome.Value, outcome.Err
}

func (r *rig) mustApply(record state.Record) {
	r.t.Helper()
	_, err := r.apply(record)
	require.NoError(r.t, err)
}

func (r *rig) partition() *metadata.Partition { return r.env.State.Image().Partition(id) }

// requireRestart checks that the actor has restarted once, and has failed the requests that it held.
func (r *rig) requireRestart(held ...awaited) {
	r.t.Helper()
	for i, request := range held {
		require.ErrorIs(r.t, request.wait(), kerr.NotLeaderForPartition, "request %d", i)
	}
	time.Sleep(time.Second)
	require.EqualValues(r.t, 2, r.incarnations.Load())
}

// awaited is an answer of any type.
type awaited interface{ wait() error }

// answer is the outcome of a request, once done is closed.
type answer[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// send returns when the actor has done all that it can about a request without time passing.
func send[T any](r *rig, request any, reply *msg.Reply[T]) *answer[T] {
	a := &answer[T]{done: make(chan struct{})}
	reply.To = func(value T, err error) {
		a.value, a.err = value, err
		close(a.done)
	}
	r.Send(request)
	synctest.Wait()
	return a
}

func (a *answer[T]) wait() error {
	<-a.done
	return a.err
}

func (a *answer[T]) get(t *testing.T) T {
	t.Helper()
	require.NoError(t, a.wait())
	return a.value
}

func (a *answer[T]) waiting() bool {
	select {
	case <-a.done:
		return false
	default:
		return true
	}
}

// record returns a batch of one record, as a leader of epoch 0 stores it at an offset.
func record(t *testing.T, offset batch.Offset) batch.Batch {
	b, err := batch.Build([]batch.Record{{Timestamp: 1, Key: []byte("k"), Value: []byte("value")}}, batch.Options{})
	require.NoError(t, err)
	b.Rebase(offset, 0)
	return b
}

func deadline() time.Time { return time.Now().Add(20 * time.Second) }

func (r *rig) appendBatch(b batch.Batch) *answer[msg.Appended] {
	m := &msg.Append{Batch: b, AllReplicas: true, Deadline: deadline(), LeaderEpoch: msg.AnyEpoch}
	return send(r, m, &m.Reply)
}

func (r *rig) append() *answer[msg.Appended] { return r.appendBatch(record(r.t, 0)) }

func (r *rig) readAs(replica metadata.NodeID, offset batch.Offset) *answer[msg.Batches] {
	reader := &msg.Reader{Replica: replica, Deadline: deadline()}
	if node := r.env.State.Image().Nodes[replica]; node != nil {
		reader.ReplicaEpoch = node.Epoch
	}
	m := &msg.Read{Offset: offset, MaxBytes: 1 << 20, LeaderEpoch: msg.AnyEpoch, LastEpoch: msg.AnyEpoch, Reader: reader}
	return send(r, m, &m.Reply)
}

func (r *rig) read(offset batch.Offset) *answer[msg.Batches] {
	return r.readAs(metadata.NoNode, offset)
}

func (r *rig) locate(timestamp int64) *answer[msg.Located] {
	m := &msg.Locate{Timestamp: timestamp, LeaderEpoch: msg.AnyEpoch}
	return send(r, m, &m.Reply)
}

func (r *rig) trim(start batch.Offset) *answer[batch.Offset] {
	m := &msg.Trim{Start: start, Deadline: deadline()}
	return send(r, m, &m.Reply)
}
