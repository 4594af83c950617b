// Package controller has the actor through which a node takes part in the cluster.
//
// On every node it plans what clients ask of the cluster, sends records to raft and keeps the node
// registered and in touch. On the quorum's leader it also fences dead nodes and does the cluster's upkeep.
// It elects no partition leaders itself: those follow from the records, in metadata.Apply.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/quorum/liveness"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// ownTimeout is for the records that the controller proposes itself.
	ownTimeout = 5 * time.Second
	// minTimeout keeps one impatient client from failing the proposals queued behind its own.
	minTimeout = 3 * time.Second
	retryPause = 50 * time.Millisecond

	maxUpdatesPerRecord = 20_000
)

var (
	// ErrNoQuorum says that a record's outcome is not known. It may still apply.
	ErrNoQuorum = refusal.New(kerr.RequestTimedOut, "the metadata quorum did not answer in time")
	// ErrStopped answers what a stopped controller held.
	ErrStopped = unconfirmed(quorum.ErrUnknown)
)

// Views is what a controller needs of the node's supervisor, whose view follows a little behind the state.
type Views interface {
	// Settled returns the metadata that the node's actors have been told of, and the settings in force.
	Settled() plan.Cluster
	// AfterApplied calls done once the view has all that the state has applied so far.
	AfterApplied(done func())
}

// Config is what a controller works with.
type Config struct {
	Quorum     *quorum.Quorum
	State      *state.State
	Views      Views
	Membership *Membership
	// Dial opens a bare connection, to probe a node that has gone quiet.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	Log  zerolog.Logger
}

// Messages from the supervisor and the quorum.
type (
	// MetadataChanged follows every change of the image.
	MetadataChanged struct{}
	// LeaderChanged follows every change of the quorum's leader.
	LeaderChanged struct{}
	// Disconnected hints that a node may have died.
	Disconnected struct{ Node metadata.NodeID }
	// Heartbeat is a node's heartbeat, arriving at the quorum's leader.
	Heartbeat struct {
		From    metadata.NodeID
		Payload []byte
		Reply   func([]byte)
	}
)

type controller struct {
	Config
	self   *shell.Self
	timing liveness.Timing

	updates  []*msg.UpdateReplica // Waiting, or in the record that is out.
	updating bool

	changes changeState
	ids     producerIDs
	member  memberState
	duties  dutyState
}

// New returns an incarnation of the controller.
func New(config Config) shell.Behavior {
	values := config.Views.Settled().Settings
	return &controller{Config: config, timing: liveness.Timing{
		Heartbeat: settings.BrokerHeartbeatInterval.Of(values), Session: settings.BrokerSessionTimeout.Of(values),
	}}
}

func (c *controller) Start(self *shell.Self) {
	c.self = self
	c.changes.held = map[*Change]bool{}
	c.member.alarm, c.duties.alarm = self.NewAlarm(c.beat), self.NewAlarm(c.tick)
	c.duties.lastLeader, c.duties.disconnected = metadata.NoNode, map[metadata.NodeID]time.Time{}
	c.leaderChanged()
	c.maintainMembership()
}

func (c *controller) settings() *settings.Values { return c.Views.Settled().Settings }

func (c *controller) Stop() {
	c.member.alarm.Clear()
	c.duties.alarm.Clear()
	for change := range c.changes.held {
		change.Fail(ErrStopped)
	}
	for _, update := range c.updates {
		update.Fail(ErrStopped)
	}
	for _, request := range c.ids.waiting {
		request.Fail(ErrStopped)
	}
}

func (c *controller) Receive(message any) {
	switch m := message.(type) {
	case *msg.Propose:
		c.proposeAsked(m)
	case *Change:
		c.begin(m)
	case *msg.UpdateReplica:
		c.updates = append(c.updates, m)
		c.sendUpdates()
	case *msg.NewProducerID:
		c.ids.waiting = append(c.ids.waiting, m)
		c.issueProducerIDs()
	case MetadataChanged:
		c.maintainMembership()
		c.duties.stale = true
	case LeaderChanged:
		c.leaderChanged()
	case Disconnected:
		c.disconnected(m.Node)
	case Heartbeat:
		c.heard(m)
	}
}

// propose calls done on any goroutine, perhaps before it returns. After a change of the metadata it first waits for the view, so
// that a topic's actors exist by the time that its creator hears of it. Diskless commits do not wait.
func (c *controller) propose(record state.Record, timeout time.Duration, done func(any, error)) {
	if err := state.Allowed(c.State.Image(), record); err != nil {
		done(nil, err)
		return
	}
	c.Quorum.Propose(state.Encode(record), timeout, func(result any, err error) {
		if err != nil {
			done(nil, unconfirmed(err))
			return
		}
		outcome := result.(state.Outcome)
		if election, ok := record.(*metadata.ElectLeaders); ok && election.Unclean && outcome.Err == nil {
			c.logUncleanElections(election, outcome.Value.([]error))
		}
		switch record.(type) {
		case metadata.Change, sequencer.Transition:
			c.Views.AfterApplied(func() { done(outcome.Value, outcome.Err) })
		default:
			done(outcome.Value, outcome.Err)
		}
	})
}

// proposeThen calls then inside the actor, after a pause if the record failed.
func (c *controller) proposeThen(record state.Record, then func(any, error)) {
	c.propose(record, ownTimeout, func(result any, err error) {
		complete := func() { c.self.Later(func() { then(result, err) }) }
		if err != nil {
			time.AfterFunc(retryPause, complete)
		} else {
			complete()
		}
	})
}

func unconfirmed(cause error) error {
	return fmt.Errorf("%w: %w", ErrNoQuorum, cause)
}

// sendUpdates commits the replicas' updates, as many to a record as have gathered.
func (c *controller) sendUpdates() {
	if c.updating || len(c.updates) == 0 {
		return
	}
	c.updating = true
	record := &metadata.UpdateReplicas{Node: c.Membership.node.ID, Epoch: c.Membership.Epoch(c.State.Image())}
	for _, m := range c.updates[:min(len(c.updates), maxUpdatesPerRecord)] {
		record.Updates = append(record.Updates, m.Update)
	}
	c.proposeThen(record, func(result any, err error) {
		// Repeating is safe: an update that has applied is rejected the second time.
		c.updating = false
		if !errors.Is(err, kerr.RequestTimedOut) {
			errs, _ := result.([]error)
			for i, m := range c.updates[:len(record.Updates)] {
				if err != nil {
					m.Fail(err)
				} else {
					m.Answer(struct{}{}, errs[i])
				}
			}
			c.updates = append([]*msg.UpdateReplica(nil), c.updates[len(record.Updates):]...)
		}
		c.sendUpdates()
	})
}
