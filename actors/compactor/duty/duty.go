// Package duty has what the compactor and the tables' actor share: work that recurs on the ticks of the
// wall clock, and that runs on supervised goroutines.
package duty

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/shell"
)

const (
	// maxJitter spreads the nodes' passes, which all start on the same tick of the wall clock, so that
	// the first takes what there is and the others join in only if it cannot take it all.
	maxJitter = 50 * time.Millisecond
	// maxClockLead is how far a node's clock may be ahead of every voter's while it deletes by that clock.
	maxClockLead = 30 * time.Second
)

// Rota turns an incarnation's alarms, and the results of its goroutines, into messages. Only the actor
// may use it. Unlike those sent to the actor's address, its messages never reach a later incarnation.
type Rota struct {
	Self    *shell.Self
	Receive func(message any)
	Log     zerolog.Logger

	duties  []*Duty
	running sync.WaitGroup
}

// Duty is work that recurs, one run at a time.
type Duty struct {
	name  string
	every time.Duration
	log   zerolog.Logger

	alarm   *shell.Alarm
	began   time.Time // When it was last due.
	failing bool
}

// Add returns a duty. The actor receives due at its first tick, and again after each call of Done.
func (r *Rota) Add(name string, every time.Duration, due any) *Duty {
	d := &Duty{name: name, every: max(every, time.Millisecond), log: r.Log, began: time.Now()}
	d.alarm = r.Self.NewAlarm(func() {
		d.began = time.Now()
		r.Receive(due)
	})
	r.duties = append(r.duties, d)
	d.Skip()
	return d
}

// Go calls work on a goroutine, and has the actor receive its result. If work panics, the actor does.
func (r *Rota) Go(work func(context.Context) (result any)) {
	r.running.Add(1)
	r.Self.Go(func(ctx context.Context) func() {
		defer r.running.Done()
		result := work(ctx)
		return func() { r.Receive(result) }
	})
}

// Stop ends the duties and waits for the goroutines, whose context has ended with the incarnation.
func (r *Rota) Stop() {
	for _, d := range r.duties {
		d.alarm.Clear()
	}
	r.running.Wait()
}

// Done logs if the duty has begun or ceased to fail, and sets its next run.
func (d *Duty) Done(err error) {
	if err != nil && !d.failing {
		d.log.Error().Err(err).Msgf("%s is failing, and will be tried again", d.name)
	} else if err == nil && d.failing {
		d.log.Info().Msgf("%s works again", d.name)
	}
	d.failing = err != nil
	d.Skip()
}

// Skip is Done for a duty that did not run. It is next due at the first tick after it last was, which may be past.
func (d *Duty) Skip() {
	next := time.Until(d.began.Truncate(d.every).Add(d.every)) + rand.N(min(d.every/10, maxJitter))
	d.alarm.RingIn(min(next, d.every+maxJitter)) // The wall clock may have been set back.
}

// Clock returns the time by which records' ages count, which another node's clock has reached too.
type Clock func(context.Context) (now time.Time, known bool)

// Check keeps a node whose clock is ahead from deleting what readers may still be using.
func (agreedTime Clock) Check(ctx context.Context) error {
	own := time.Now()
	agreed, known := agreedTime(ctx)
	if lead := own.Sub(agreed); known && lead > maxClockLead {
		return fmt.Errorf("this node's clock is %v ahead of the voters'", lead.Round(time.Second))
	}
	return nil
}
