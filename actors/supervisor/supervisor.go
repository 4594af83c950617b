// Package supervisor has the actor that turns changes of the metadata into actors. It starts and stops
// partitions and coordinators, and publishes a View in which requests find them.
//
// It takes the images in the order in which raft applies them, but not on raft's goroutine, which also commits
// every diskless write. So the view is a little behind the state, and whoever must see a record's effect in
// it waits with AfterApplied.
package supervisor

import (
	"context"
	"sync/atomic"

	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/locallog"
)

// Crew is what the supervisor starts actors with, and whom it tells of changes.
type Crew struct {
	Stage *shell.Stage
	// Epoch returns the epoch of the node's run in an image, or 0 if it is not registered there.
	Epoch func(*metadata.Image) metadata.NodeEpoch
	// Holds reports whether the broker has a replica's files.
	Holds func(locallog.Name) bool
	// Partition returns an incarnation of a partition's actor.
	Partition func(*partition.Slot) shell.Behavior
	// Gate and Reader are nil if diskless storage is off.
	Gate   *flusher.Gate
	Reader *bucket.Reader
	// Coordinators has the kind of coordinator for each internal topic, by the topic's name.
	Coordinators map[string]CoordinatorKind
	ACLPolicy    *acl.Policy

	// Preparing is shown each view before its actors are started or told, and while it is still incomplete.
	Preparing func(old, next *View)
	// Published follows each new view.
	Published func()
	// Fail stops the node.
	Fail func(error)
}

// Supervisor is the way to the actor, and to its latest view. It is safe for concurrent use.
type Supervisor struct {
	node   settings.Node
	id     metadata.NodeID
	static *settings.Values
	state  *state.State
	view   atomic.Pointer[View]

	ref *shell.Ref
	// behind counts the images that have been sent to the actor, and are not yet in the view.
	behind atomic.Int64
	broken atomic.Bool
}

// New returns a supervisor whose view has a node's own settings, and no actors.
func New(static *settings.Values, replicated *state.State) *Supervisor {
	node := static.Node()
	s := &Supervisor{node: node, id: metadata.NodeID(node.ID), static: static, state: replicated}
	s.view.Store(&View{Image: replicated.Image(), Settings: static, Catalog: new(group.Catalog), outdated: make(chan struct{})})
	return s
}

// Start begins to follow the state, and returns once the view has caught up with it.
func (s *Supervisor) Start(ctx context.Context, crew Crew) error {
	r := &reconciler{Supervisor: s, Crew: crew, retiring: map[string]<-chan struct{}{}}
	s.ref = crew.Stage.Spawn("supervisor", nil, func() shell.Behavior { return r })
	s.state.Observe(observer{s, crew.Reader})
	return s.CatchUp(ctx)
}

// Stop returns once every actor that the supervisor has started has stopped.
func (s *Supervisor) Stop() {
	if s.ref != nil {
		s.state.Observe(nil)
		s.ref.Send(dismissAll{})
		<-s.ref.Stop()
	}
}

// View returns the cluster as this node sees it now.
func (s *Supervisor) View() *View { return s.view.Load() }

// Broken reports that the supervisor has panicked. The view is then frozen, and Stop may miss some actors.
func (s *Supervisor) Broken() bool { return s.broken.Load() }

// Settled returns the metadata and the settings of the view.
func (s *Supervisor) Settled() plan.Cluster { return s.View().Cluster() }

// Await waits for a view that satisfies a condition.
func (s *Supervisor) Await(ctx context.Context, satisfied func(*View) bool) error {
	for view := s.View(); !satisfied(view); view = s.View() {
		select {
		case <-view.Outdated():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// AfterApplied calls done once the view has all that the state has applied so far, or never will because the
// node is stopping. done must not block.
func (s *Supervisor) AfterApplied(done func()) {
	if s.behind.Load() == 0 {
		done()
		return
	}
	s.ref.Send(afterApplied(done))
}

// CatchUp waits as AfterApplied does.
func (s *Supervisor) CatchUp(ctx context.Context) error {
	if s.behind.Load() == 0 {
		return nil
	}
	caughtUp := make(chan struct{})
	s.AfterApplied(func() { close(caughtUp) })
	select {
	case <-caughtUp:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// The actor's messages, besides images.
type (
	afterApplied func()
	dismissAll   struct{}
)

func (done afterApplied) Fail(error) { done() }
