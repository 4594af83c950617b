package coordinator_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// memoryLog is a Log whose appends and replays a test can spoil.
type memoryLog struct {
	mu         sync.Mutex
	batches    []batch.Batch
	appendErr  error // Reported for appends, which are stored unless it is NOT_ENOUGH_REPLICAS.
	replayErr  error
	replays    int
	topicsGone atomic.Bool
}

func (l *memoryLog) Append(b batch.Batch, _ producer.Terms, _ time.Duration, done func(error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !errors.Is(l.appendErr, kerr.NotEnoughReplicas) {
		l.batches = append(l.batches, b)
	}
	go done(l.appendErr)
}

func (l *memoryLog) Replay(_ context.Context, visit func(batch.Batch) error) error {
	l.mu.Lock()
	batches, err := slices.Clone(l.batches), l.replayErr
	l.replays++
	l.mu.Unlock()
	for _, b := range batches {
		err = errors.Join(err, visit(b))
	}
	return err
}

func (l *memoryLog) with(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func spawn(t *testing.T, log *memoryLog, flags ...string) *shell.Ref {
	values, _, err := settings.Load(settings.Sources{Flags: flags})
	require.NoError(t, err)
	stage := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry())
	ref := stage.Spawn("coordinator", kerr.NotCoordinator, func() shell.Behavior {
		return coordinator.New(coordinator.Config{
			Log: log, Settings: func() *settings.Values { return values }, Logger: zerolog.Nop(),
			TopicID: func(string) ([16]byte, bool) { return [16]byte{1}, !log.topicsGone.Load() },
		})
	})
	t.Cleanup(func() { <-ref.Stop(); stage.Close() })
	return ref
}

var orders = group.TopicPartition{Topic: "orders"}

func commit(t *testing.T, ref *shell.Ref, offset int64) error {
	m := &coordinator.Commit{Request: group.CommitRequest{
		Group: "g", Generation: -1, Offsets: []group.Offset{{TopicPartition: orders, Position: group.Position{Offset: offset}}},
	}}
	_, err := msg.Ask(t.Context(), ref, m, &m.Reply)
	return err
}

// committed waits out a load, as clients do.
func committed(t *testing.T, ref *shell.Ref) int64 {
	for {
		m := &coordinator.Fetch{Request: group.FetchRequest{Group: "g", Partitions: []group.TopicPartition{orders}}}
		offsets, err := msg.Ask(t.Context(), ref, m, &m.Reply)
		if !errors.Is(err, kerr.CoordinatorLoadInProgress) {
			require.NoError(t, err)
			return offsets[0].Offset
		}
	}
}

func newJoin() *coordinator.Join {
	return &coordinator.Join{Request: group.JoinRequest{
		Group: "joined", SessionTimeout: time.Minute, RebalanceTimeout: time.Hour,
		ProtocolType: "consumer", Protocols: []group.Protocol{{Name: "range"}},
	}}
}

func TestTheNextCoordinatorFindsWhatWasAcknowledged(t *testing.T) {
	log := &memoryLog{}
	first := spawn(t, log)
	require.EqualValues(t, -1, committed(t, first))
	require.NoError(t, commit(t, first, 42))
	<-first.Stop()
	require.EqualValues(t, 42, committed(t, spawn(t, log)))
}

func TestMemoryFollowsTheLogAfterAFailedWrite(t *testing.T) {
	log := &memoryLog{appendErr: kerr.NotEnoughReplicas}
	ref := spawn(t, log)
	require.EqualValues(t, -1, committed(t, ref))
	require.ErrorIs(t, commit(t, ref, 1), kerr.CoordinatorNotAvailable)
	require.EqualValues(t, -1, committed(t, ref))
	log.with(func() {
		require.Equal(t, 1, log.replays, "a write that is certainly not stored needs no reload")
		log.appendErr = kerr.RequestTimedOut
	})
	require.ErrorIs(t, commit(t, ref, 2), kerr.NotCoordinator)
	require.EqualValues(t, 2, committed(t, ref))
}

func TestAFailedLoadIsTriedAgain(t *testing.T) {
	log := &memoryLog{replayErr: errors.New("input/output error")}
	ref := spawn(t, log)
	require.ErrorIs(t, commit(t, ref, 1), kerr.CoordinatorLoadInProgress)
	log.with(func() { log.replayErr = nil })
	require.EqualValues(t, -1, committed(t, ref))
}

func TestStoppingAnswersHeldRequestsWithNotCoordinator(t *testing.T) {
	ref := spawn(t, &memoryLog{}, "group.initial.rebalance.delay.ms=3600000")
	committed(t, ref)
	join, answer := newJoin(), make(chan error, 1)
	join.To = func(_ group.JoinResult, err error) { answer <- err }
	ref.Send(join)
	<-ref.Stop()
	require.ErrorIs(t, <-answer, kerr.NotCoordinator)
}

func TestTheMachinesDeadlinesAreKept(t *testing.T) {
	ref := spawn(t, &memoryLog{}, "group.initial.rebalance.delay.ms=5")
	committed(t, ref)
	join := newJoin()
	result, err := msg.Ask(t.Context(), ref, join, &join.Reply)
	require.NoError(t, err)
	require.EqualValues(t, 1, result.Generation)
}

func TestTopicsDeletedWritesTombstones(t *testing.T) {
	log := &memoryLog{}
	ref := spawn(t, log)
	committed(t, ref)
	require.NoError(t, commit(t, ref, 1))
	log.topicsGone.Store(true)
	ref.Send(coordinator.TopicsDeleted{})
	<-ref.Stop()
	log.topicsGone.Store(false)
	require.EqualValues(t, -1, committed(t, spawn(t, log)))
}
