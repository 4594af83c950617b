// Package coordinator has the actor for one partition of an internal topic, such as __consumer_offsets,
// that this broker leads.
//
// It is a shell round the Machine of package group, txn or delivery, which it builds from the log when
// it starts and again after any write whose outcome is unknown. Every request it takes is answered: by
// the machine, with COORDINATOR_LOAD_IN_PROGRESS if loading is slow, or with NOT_COORDINATOR if the
// machine goes.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/producer"
)

// Log is one partition of an internal topic at one leader epoch.
type Log interface {
	// Append never blocks. Batches are appended in the order of the calls, and done gets nil once the
	// in-sync replicas hold b. After NOT_ENOUGH_REPLICAS or a stale epoch nothing was stored; after any
	// other error it may have been. done runs on another goroutine and must not block.
	Append(b batch.Batch, terms producer.Terms, timeout time.Duration, done func(error))
	// Replay waits until everything appended so far is committed, then visits the whole log.
	Replay(ctx context.Context, visit func(batch.Batch) error) error
}

// Machine is what the actor needs of the state machine that it runs.
type Machine interface {
	Replay(batch.Batch) error
	Start(now time.Time) journal.Effects
	Tick(now time.Time) journal.Effects
	Written(now time.Time, id journal.WriteID, outcome journal.Outcome) journal.Effects
}

// Notice is a message that gets no answer, and that a machine which is still loading can do without.
type Notice[M Machine] func(M, time.Time) journal.Effects

// Config makes a coordinator of one kind.
type Config[M Machine] struct {
	Log        Log
	Settings   *settings.Values
	Logger     zerolog.Logger
	NewMachine func() M
	// WriteTimeout is the setting that bounds a write. Nil stands for offsets.commit.timeout.ms.
	WriteTimeout *settings.Key[time.Duration]
	// Errand runs one of the machine's errands, on a goroutine of its own, and returns what to tell the
	// machine of it, or nil. ctx ends when that machine is discarded.
	Errand func(ctx context.Context, errand any) Notice[M]
}

// New returns one incarnation of a coordinator.
func New[M Machine](config Config[M]) shell.Behavior { return &host[M]{Config: config} }

// host is the actor.
type host[M Machine] struct {
	Config[M]

	self    *shell.Self
	machine M
	// life ends when the machine is discarded. It is nil while there is none.
	life       context.Context
	endLife    context.CancelFunc
	tick       *shell.Alarm
	open       map[journal.Ticket]func(result any, err error)
	lastTicket journal.Ticket

	loading[M]
}

func (c *host[M]) Start(self *shell.Self) {
	c.self, c.open = self, map[journal.Ticket]func(any, error){}
	c.tick = self.NewAlarm(func() { c.perform(c.machine.Tick(time.Now())) })
	c.retry = self.NewAlarm(c.load)
	c.backoff = pause.Backoff{Shortest: minRetryPause, Longest: maxRetryPause}
	c.patience = self.NewAlarm(func() { c.failWaiting(kerr.CoordinatorLoadInProgress) })
	c.load()
}

func (c *host[M]) Receive(message any) {
	switch m := message.(type) {
	case Notice[M]:
		if c.life != nil {
			c.perform(m(c.machine, time.Now()))
		}
	case *call[M]:
		if c.life == nil {
			c.wait(m)
		} else {
			m.serve(c)
		}
	}
}

func (c *host[M]) Stop() {
	c.retry.Clear()
	c.failWaiting(kerr.NotCoordinator)
	c.discardMachine()
}

func (c *host[M]) discardMachine() {
	if c.life != nil {
		c.endLife()
	}
	var none M
	c.machine, c.life = none, nil
	c.tick.Clear()
	for _, answer := range c.open {
		answer(nil, kerr.NotCoordinator)
	}
	clear(c.open)
}

// ticket lets the machine answer a request whenever it is ready to.
func ticket[M Machine, T any](c *host[M], reply *msg.Reply[T]) journal.Ticket {
	c.lastTicket++
	c.open[c.lastTicket] = func(result any, err error) {
		var value T
		if result != nil {
			value = result.(T)
		}
		reply.Answer(value, err)
	}
	return c.lastTicket
}

func (c *host[M]) perform(effects journal.Effects) {
	if effects.Reload {
		c.discardMachine()
		c.load()
		return
	}
	for _, write := range effects.Writes {
		c.append(write)
	}
	for _, errand := range effects.Errands {
		c.runErrand(errand)
	}
	for _, reply := range effects.Replies {
		c.open[reply.Ticket](reply.Result, reply.Err)
		delete(c.open, reply.Ticket)
	}
	if effects.Deadline.IsZero() {
		c.tick.Clear()
	} else {
		c.tick.RingBy(effects.Deadline)
	}
}

func (c *host[M]) runErrand(errand any) {
	life := c.life
	c.self.Go(func(context.Context) func() {
		notice := c.Errand(life, errand)
		return func() {
			if notice != nil && life.Err() == nil {
				c.perform(notice(c.machine, time.Now()))
			}
		}
	})
}

func (c *host[M]) append(write journal.Write) {
	life, id := c.life, write.ID
	finish := func(outcome journal.Outcome, err error) {
		c.self.Later(func() {
			if life.Err() != nil { // The machine that asked has been discarded.
				return
			}
			if outcome == journal.Unknown {
				c.Logger.Warn().Err(err).Msg("a coordinator's write may or may not be stored; reloading its log")
			}
			c.perform(c.machine.Written(time.Now(), id, outcome))
		})
	}
	built, err := write.Batch(time.Now().UnixMilli())
	if err != nil {
		c.Logger.Error().Err(err).Msg("cannot encode a coordinator's batch")
		finish(journal.NotStored, err)
		return
	}
	timeout := cmp.Or(c.WriteTimeout, settings.OffsetsCommitTimeout).Of(c.Settings)
	c.Log.Append(built, write.Terms, timeout, func(err error) {
		finish(outcomeOf(err), err)
	})
}

func outcomeOf(err error) journal.Outcome {
	switch {
	case err == nil:
		return journal.Stored
	case errors.Is(err, kerr.NotEnoughReplicas):
		return journal.NotStored
	case errors.Is(err, kerr.InvalidProducerEpoch):
		return journal.StaleProducer
	case errors.Is(err, kerr.TransactionCoordinatorFenced):
		return journal.StaleCoordinator
	default:
		return journal.Unknown
	}
}
