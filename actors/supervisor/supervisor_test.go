package supervisor_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// rig is a broker's supervisor, whose partitions' actors do nothing.
type rig struct {
	*supervisor.Supervisor
	t       *testing.T
	state   *state.State
	index   uint64
	running atomic.Int32 // Partitions' actors.
	failed  chan error
	// preparing runs inside the supervisor, before each view.
	preparing atomic.Pointer[func()]
}

type idlePartition struct{ running *atomic.Int32 }

func (p idlePartition) Start(*shell.Self) { p.running.Add(1) }
func (p idlePartition) Receive(any)       {}
func (p idlePartition) Stop()             { p.running.Add(-1) }

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		values, _, err := settings.Load(settings.Sources{})
		require.NoError(t, err)
		r := &rig{t: t, state: state.New(), failed: make(chan error, 1)}
		r.Supervisor = supervisor.New(values, r.state)
		r.preparing.Store(new(func() {}))
		stage := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry())
		require.NoError(t, r.Start(t.Context(), supervisor.Crew{
			Stage:     stage,
			Epoch:     func(*metadata.Image) metadata.NodeEpoch { return 1 },
			Partition: func(*partition.Slot) shell.Behavior { return idlePartition{&r.running} },
			Preparing: func(_, _ *supervisor.View) { (*r.preparing.Load())() },
			Published: func() {},
			Fail:      func(err error) { r.failed <- err },
		}))
		test(t, r)
		r.Stop()
		require.Zero(t, r.running.Load(), "every actor has stopped with the supervisor")
	})
}

func (r *rig) apply(record state.Record) {
	r.index++
	require.NoError(r.t, r.state.Apply(r.index, state.Encode(record)).(state.Outcome).Err)
}

func (r *rig) createTopic(name string, partitions int) metadata.TopicID {
	record := &metadata.CreateTopic{ID: metadata.NewTopicID(), Name: name, Diskless: true, Replicas: make([]metadata.NodeSet, partitions)}
	r.apply(record)
	return record.ID
}

func TestActorsComeAndGoWithTheirTopics(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		orders := r.createTopic("orders", 3)
		r.createTopic("payments", 2)
		synctest.Wait()
		require.EqualValues(t, 5, r.running.Load())

		r.apply(&metadata.DeleteTopic{Topic: orders})
		synctest.Wait()
		require.EqualValues(t, 2, r.running.Load())
		require.Nil(t, r.View().TopicByName("orders"))
	})
}

func TestASlowSupervisorHoldsUpWhoeverWaitsForTheViewButNotRaft(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		r.preparing.Store(new(func() { <-release }))
		r.createTopic("orders", 1)
		r.createTopic("payments", 1)
		seen := make(chan *supervisor.Topic, 1)
		r.AfterApplied(func() { seen <- r.View().TopicByName("payments") })
		synctest.Wait()
		require.Empty(t, seen)

		close(release)
		_, err := (<-seen).Partition(0)
		require.NoError(t, err)
	})
}

func TestASupervisorThatPanicsAnswersThoseWhoWaitAndStopsTheNode(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.createTopic("orders", 1)
		require.NoError(t, r.CatchUp(t.Context()))
		r.preparing.Store(new(func() { panic("a bug") }))
		r.createTopic("payments", 1)

		require.NoError(t, r.CatchUp(t.Context()))
		require.ErrorContains(t, <-r.failed, "the supervisor has panicked")
	})
}
