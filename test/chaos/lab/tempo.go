package lab

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
)

const (
	// timerFactor is about how much longer the default timers are than those of a lab on the machine.
	timerFactor = 10
	// A simulation costs CPU for each request and little for waiting. So its writers go at full speed only
	// in bursts, which Stir begins where they meet faults, and its other clients rest restFactor times as long.
	burst, longestLull = 80 * time.Millisecond, 30 * time.Second
	restFactor         = 100
	// Night outlasts the default interval between sweeps, and the age at which tables' snapshots expire.
	Night = 61 * time.Minute
	// Dawn is how long after a long night every node has looked for what has expired.
	Dawn = 35 * time.Second
)

// Tempo is how fast things go in a lab. Faults and workloads state their times for the machine, where
// the nodes' timers are shortened. A simulation keeps the default timers, and stretches those times.
type Tempo struct {
	simulated bool

	mu        sync.Mutex
	stirred   chan struct{} // Closed, and replaced, by Stir.
	stirredAt time.Time
	lull      *time.Timer   // Stirs after longestLull. Nil on the machine.
	morning   chan struct{} // Nil, or closed when the night is over.
}

func newTempo(simulated bool) *Tempo {
	t := &Tempo{simulated: simulated, stirred: make(chan struct{})}
	if simulated {
		t.lull = time.AfterFunc(time.Second, t.Stir)
	}
	return t
}

// Simulated reports whether time is virtual.
func (t *Tempo) Simulated() bool { return t.simulated }

// Scaled returns a time that must keep its proportion to the nodes' timers.
func (t *Tempo) Scaled(d time.Duration) time.Duration {
	if t.simulated {
		return d * timerFactor
	}
	return d
}

// Rested returns a time that must keep its proportion to the clients' rests.
func (t *Tempo) Rested(d time.Duration) time.Duration {
	if t.simulated {
		return d * restFactor
	}
	return d
}

// Rest is a client's pause between two requests. It reports false if ctx ended first.
func (t *Tempo) Rest(ctx context.Context, d time.Duration) bool {
	if t.simulated {
		d = t.Rested(d)/2 + rand.N(t.Rested(d))
	}
	Sleep(ctx, d)
	t.awaitMorning()
	return ctx.Err() == nil
}

// Pace is Rest for a writer that goes in bursts.
func (t *Tempo) Pace(ctx context.Context, d time.Duration) bool {
	Sleep(ctx, d)
	t.mu.Lock()
	next, inBurst := t.stirred, time.Since(t.stirredAt) < burst
	t.mu.Unlock()
	if t.simulated && !inBurst {
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
	t.awaitMorning()
	return ctx.Err() == nil
}

// Stir begins a burst of writes in a simulation, and does nothing on the machine.
func (t *Tempo) Stir() {
	if !t.simulated {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.stirred)
	t.stirred, t.stirredAt = make(chan struct{}), time.Now()
	t.lull.Reset(longestLull)
}

func (t *Tempo) awaitMorning() {
	t.mu.Lock()
	morning := t.morning
	t.mu.Unlock()
	if morning != nil {
		<-morning
	}
}

func (t *Tempo) setMorning(morning chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.morning = morning
}

// PassNight kills every node of a simulation, holds the clients still, and starts the nodes again a Night
// later. That costs no CPU, as an hour of heartbeats would, and what is due once an hour is then due.
// No fault may be under way.
func (l *Lab) PassNight() error { return l.passNight(Night) }

// passLongNight is PassNight for a night of at least some length, after which checks that go by the clock
// are soon due. It begins between two passes of compaction, so as to leave no orphan of its own.
func (l *Lab) passLongNight(length time.Duration) error {
	const passInterval, checkInterval, lead = 10 * time.Second, 10 * time.Minute, 25 * time.Second
	time.Sleep(time.Until(time.Now().Truncate(passInterval).Add(passInterval + passInterval/2)))
	return l.passNight(time.Until(time.Now().Add(length + lead).Truncate(checkInterval).Add(checkInterval - lead)))
}

func (l *Lab) passNight(length time.Duration) (err error) {
	defer l.claimSource()()
	morning := make(chan struct{})
	l.setMorning(morning)
	l.History.Add(history.Op{Kind: history.Night, Start: l.History.Now(), End: l.History.Now() + length})
	Kill(l.processes()...)
	time.Sleep(length)
	for _, n := range l.processes() {
		err = errors.Join(err, n.Start())
	}
	l.setMorning(nil)
	close(morning)
	return err
}

// AwaitUpkeep is Await for what waits on the nodes' timers, such as cleaning or a table's commit.
func (t *Tempo) AwaitUpkeep(ctx context.Context, condition func() error) error {
	return await(ctx, t.UpkeepPatience(), t.Scaled(pollInterval), condition)
}

// UpkeepPatience is how long AwaitUpkeep waits.
func (t *Tempo) UpkeepPatience() time.Duration {
	if t.simulated {
		return 4 * Patience
	}
	return Patience
}

// fetchBrake slows a simulated franz-go consumer down. While one of its partitions has an error, it would
// fetch again as fast as the network answers, and a simulation would spend most of its CPU on that.
type fetchBrake struct{ *Tempo }

// OnBrokerRead is franz-go's hook.
func (b fetchBrake) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if b.simulated && kmsg.Key(key) == kmsg.Fetch {
		time.Sleep(500 * time.Millisecond)
	}
}
