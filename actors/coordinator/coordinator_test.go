package coordinator_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/classic"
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
	config := group.Config{
		Holds:             func(string, string) bool { return false },
		MaxSessionTimeout: time.Hour, InitialRebalanceDelay: settings.GroupInitialRebalanceDelay.Of(values),
		MaxGroupSize: 10, UniqueID: uuid.NewString,
		OffsetRetention: func() time.Duration { return time.Hour }, RetentionCheckInterval: time.Hour,
		TopicID: func(string) ([16]byte, bool) { return [16]byte{1}, !log.topicsGone.Load() },
	}
	stage := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry())
	ref := stage.Spawn("coordinator", kerr.NotCoordinator, func() shell.Behavior {
		return coordinator.New(coordinator.Config[*group.Machine]{
			Log: log, Settings: values, Logger: zerolog.Nop(),
			NewMachine: func() *group.Machine { return group.New(config, []group.Kind{classic.Kind}) },
		})
	})
	t.Cleanup(func() { <-ref.Stop(); stage.Close() })
	return ref
}

var orders = group.TopicPartition{Topic: "orders"}

func commit(t *testing.T, ref *shell.Ref, offset int64) error {
	_, err := coordinator.Ask[[]error](t.Context(), handle(ref), (*group.Machine).Commit, group.CommitRequest{
		Group: "g", Generation: -1, Offsets: []group.Offset{{TopicPartition: orders, Position: group.Position{Offset: offset}}},
	})
	return err
}

// committed waits out a load, as clients do.
func committed(t *testing.T, ref *shell.Ref) int64 {
	for {
		offsets, err := coordinator.Look(t.Context(), handle(ref), func(m *group.Machine) ([]group.Offset, error) {
			return m.Fetch(group.FetchRequest{Group: "g", Partitions: []group.TopicPartition{orders}}), nil
		})
		if !errors.Is(err, kerr.CoordinatorLoadInProgress) {
			require.NoError(t, err)
			return offsets[0].Offset
		}
	}
}

func handle(ref *shell.Ref) coordinator.Handle[*group.Machine] {
	return coordinator.Handle[*group.Machine]{Actor: ref}
}

// holdJoin returns once the coordinator holds a join, whose outcome goes to the channel.
func holdJoin(t *testing.T, ref *shell.Ref) <-chan error {
	answer := make(chan error, 1)
	go func() {
		_, err := join(t, ref)
		answer <- err
	}()
	require.Eventually(t, func() bool {
		described, _ := coordinator.Look(t.Context(), handle(ref), func(m *group.Machine) (group.Description, error) {
			return m.Describe("joined")
		})
		return len(described.Members) == 1
	}, time.Minute, time.Millisecond)
	return answer
}

func join(t *testing.T, ref *shell.Ref) (group.JoinResult, error) {
	return coordinator.Ask[group.JoinResult](t.Context(), handle(ref), (*group.Machine).Join, group.JoinRequest{
		Group: "joined", SessionTimeout: time.Minute, RebalanceTimeout: time.Hour,
		ProtocolType: "consumer", Protocols: []group.Protocol{{Name: "range"}},
	})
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
	answer := holdJoin(t, ref)
	<-ref.Stop()
	require.ErrorIs(t, <-answer, kerr.NotCoordinator)
}

func TestACoordinatorThatPanicsAnswersAllThatItHeldAndLoadsAgain(t *testing.T) {
	ref := spawn(t, &memoryLog{}, "group.initial.rebalance.delay.ms=3600000")
	committed(t, ref)
	require.NoError(t, commit(t, ref, 7))
	held := holdJoin(t, ref)

	_, err := coordinator.Look(t.Context(), handle(ref), func(*group.Machine) (int, error) { panic("a bug") })

	require.ErrorIs(t, err, kerr.NotCoordinator)
	require.ErrorIs(t, <-held, kerr.NotCoordinator)
	require.EqualValues(t, 7, committed(t, ref))
}

func TestAListLeavesOutCoordinatorsThatHaveGoneAndFailsForThoseThatLoad(t *testing.T) {
	serving, gone := spawn(t, &memoryLog{}), spawn(t, &memoryLog{})
	committed(t, serving)
	require.NoError(t, commit(t, serving, 1))
	<-gone.Stop()
	all := []coordinator.Handle[*group.Machine]{handle(serving), handle(gone)}
	list := func(m *group.Machine) []group.Listing { return m.List(group.Filter{}) }

	listed, err := coordinator.List(t.Context(), all, list)
	require.NoError(t, err)
	require.Len(t, listed, 1)

	loading := spawn(t, &memoryLog{replayErr: errors.New("input/output error")})
	_, err = coordinator.List(t.Context(), append(all, handle(loading)), list)
	require.ErrorIs(t, err, kerr.CoordinatorLoadInProgress)
}

func TestTheMachinesDeadlinesAreKept(t *testing.T) {
	ref := spawn(t, &memoryLog{}, "group.initial.rebalance.delay.ms=5")
	committed(t, ref)
	result, err := join(t, ref)
	require.NoError(t, err)
	require.EqualValues(t, 1, result.Generation)
}

func TestTopicsDeletedWritesTombstones(t *testing.T) {
	log := &memoryLog{}
	ref := spawn(t, log)
	committed(t, ref)
	require.NoError(t, commit(t, ref, 1))
	log.topicsGone.Store(true)
	ref.Send(coordinator.Notice[*group.Machine]((*group.Machine).TopicsDeleted))
	<-ref.Stop()
	log.topicsGone.Store(false)
	require.EqualValues(t, -1, committed(t, spawn(t, log)))
}
