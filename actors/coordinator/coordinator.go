// Package coordinator has the actor for one partition of __consumer_offsets or __transaction_state
// that this broker leads.
//
// It is a shell round a group.Machine or a txn.Machine, which it builds from the partition's log when
// it starts and again after any write whose outcome is unknown. Every request it takes is answered: by
// the machine, with COORDINATOR_LOAD_IN_PROGRESS if loading is slow, or with NOT_COORDINATOR if the
// machine goes.
package coordinator

import (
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
	Start(now time.Time) journal.Effects
	Tick(now time.Time) journal.Effects
	Written(now time.Time, id journal.WriteID, outcome journal.Outcome) journal.Effects
}

// request is a message that needs the machine.
type request[M Machine] interface {
	shell.Request
	serve(c *host[M])
}

// Notice is a message that gets no answer, and that a machine which is still loading can do without.
type Notice[M Machine] func(M, time.Time) journal.Effects

// host is the actor. The fields up to self make it a coordinator of one kind.
type host[M Machine] struct {
	journal    Log
	settings   *settings.Values
	log        zerolog.Logger
	newMachine func() M
	replay     func(M, batch.Batch) error
	errand     func(any)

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
	case request[M]:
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
		c.errand(errand)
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

// report tells the machine of some work's end, from any goroutine, unless its life has ended.
func (c *host[M]) report(life context.Context, tell func() journal.Effects) {
	c.self.Later(func() {
		if life.Err() == nil {
			c.perform(tell())
		}
	})
}

func (c *host[M]) append(write journal.Write) {
	life, id := c.life, write.ID
	finish := func(outcome journal.Outcome, err error) {
		c.report(life, func() journal.Effects {
			if outcome == journal.Unknown {
				c.log.Warn().Err(err).Msg("a coordinator's write may or may not be stored; reloading its log")
			}
			return c.machine.Written(time.Now(), id, outcome)
		})
	}
	built, err := write.Batch(time.Now().UnixMilli())
	if err != nil {
		c.log.Error().Err(err).Msg("cannot encode a coordinator's batch")
		finish(journal.NotStored, err)
		return
	}
	c.journal.Append(built, write.Terms, settings.OffsetsCommitTimeout.Of(c.settings), func(err error) {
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
