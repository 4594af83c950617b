package txn

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first schedule to simulate")
	schedules = flag.Uint64("schedules", 2000, "how many schedules to simulate")
)

const (
	simulatedID      = "id"
	simulatedTimeout = 3 * time.Second
	partitionCount   = 3
)

// world is a coordinator, its log, some partitions with real producer tables, and clients that share
// one transactional id. Whatever is on its way is an event, and events happen in any order.
type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	now    time.Time
	faulty bool
	events []func()

	log      []journal.Record
	machine  *Machine
	epoch    int32
	deadline time.Time
	open     map[journal.Ticket]func(any, error)
	tickets  journal.Ticket
	spareID  int64

	partitions [partitionCount]simulatedPartition
	attempts   []*attempt
}

type simulatedPartition struct {
	table   producer.Table
	end     batch.Offset
	pending map[int64][]*attempt // The records that await a marker, by producer id.
}

// attempt is one transaction, as its client meant it.
type attempt struct {
	acknowledged            int
	askedCommit, toldCommit bool
	committed, aborted      int // Its records that markers have ended.
}

func (w *world) chance(percent int) bool { return w.faulty && w.random.IntN(100) < percent }

func (w *world) later(event func()) { w.events = append(w.events, event) }

func (w *world) must(ok bool, format string, args ...any) {
	if !ok {
		w.t.Fatalf("seed %d: %s", w.seed, fmt.Sprintf(format, args...))
	}
}

// failOver builds a new coordinator from the log.
func (w *world) failOver() {
	for ticket := range w.tickets + 1 {
		if answer := w.open[ticket]; answer != nil {
			answer(nil, kerr.NotCoordinator)
		}
	}
	w.open, w.epoch = map[journal.Ticket]func(any, error){}, w.epoch+1
	w.machine = New(Config{Epoch: w.epoch, MaxTimeout: time.Minute,
		IDExpiration: func() time.Duration { return time.Hour }, ExpiryCheckInterval: time.Hour})
	for _, record := range w.log {
		require.NoError(w.t, w.machine.Apply(record))
	}
	w.perform(w.machine.Start(w.now))
}

func (w *world) perform(effects journal.Effects) {
	if effects.Reload {
		w.failOver()
		return
	}
	machine := w.machine
	for _, write := range effects.Writes {
		w.later(func() {
			if w.machine != machine {
				return
			}
			outcome, unknown := journal.NotStored, w.chance(3)
			if !w.chance(10) {
				w.log, outcome = append(w.log, write.Records...), journal.Stored
			}
			if unknown {
				outcome = journal.Unknown
			}
			w.perform(machine.Written(w.now, write.ID, outcome))
		})
	}
	for _, errand := range effects.Errands {
		if d, ok := errand.(Delivery); ok {
			w.deliver(machine, d)
		}
	}
	for _, reply := range effects.Replies {
		answer := w.open[reply.Ticket]
		w.must(answer != nil, "ticket %d was answered twice", reply.Ticket)
		delete(w.open, reply.Ticket)
		answer(reply.Result, reply.Err)
	}
	w.deadline = effects.Deadline
}

// deliver writes markers. Those of a deposed coordinator still arrive, and a bumped one may twice.
func (w *world) deliver(machine *Machine, d Delivery) {
	left := len(d.Partitions) + 1
	arrived := func() {
		if left--; left == 0 && w.machine == machine {
			w.perform(machine.Delivered(w.now, d.ID))
		}
	}
	w.later(arrived)
	for _, p := range d.Partitions {
		send := w.later
		if w.chance(30) {
			send = w.delay
		}
		send(func() { w.partitions[p.Index].mark(d); arrived() })
		if d.Bumped && w.chance(20) {
			w.delay(func() { w.partitions[p.Index].mark(d) })
		}
	}
}

// delay holds an event back for many others.
func (w *world) delay(event func()) {
	w.later(func() {
		if w.chance(90) {
			w.delay(event)
		} else {
			event()
		}
	})
}

func (p *simulatedPartition) mark(d Delivery) {
	if p.table.CheckMarker(d.Marker, d.Bumped) != nil {
		return
	}
	p.table.Mark(d.Marker, p.end, 0)
	p.end++
	for _, a := range p.pending[d.Marker.ProducerID] {
		if d.Marker.Commit {
			a.committed++
		} else {
			a.aborted++
		}
	}
	delete(p.pending, d.Marker.ProducerID)
}

// ask calls the coordinator, again and again while it gives no verdict. Replies get lost.
func (w *world) ask(call func(journal.Ticket) journal.Effects, then func(any, error)) {
	w.later(func() {
		w.tickets++
		w.open[w.tickets] = func(result any, err error) {
			if w.chance(10) || errors.Is(err, kerr.NotCoordinator) || errors.Is(err, errBusy) || errors.Is(err, errNotStored) {
				w.ask(call, then)
			} else {
				w.later(func() { then(result, err) })
			}
		}
		w.perform(call(w.tickets))
	})
}

func (w *world) newID() int64 { w.spareID++; return w.spareID }

// client is a producer. It ends when it is fenced, or has run its transactions.
type client struct {
	*world
	bumps bool
	me    Producer
	left  int
}

func (c *client) init() {
	c.ask(func(ticket journal.Ticket) journal.Effects {
		return c.machine.Init(c.now, ticket, InitRequest{ID: simulatedID, Timeout: simulatedTimeout, Producer: c.me, SpareID: c.newID()})
	}, c.resume)
}

func (c *client) resume(result any, err error) {
	if err != nil {
		return
	}
	c.me = result.(Producer)
	c.must(c.me.Epoch < lastEpoch, "a client was given the last epoch")
	if c.left--; c.left >= 0 {
		c.attempts = append(c.attempts, &attempt{})
		c.write(c.attempts[len(c.attempts)-1], c.random.Perm(partitionCount)[:1+c.random.IntN(partitionCount)])
	}
}

func (c *client) add(me Producer, index int, verifyOnly bool, then func(error)) {
	c.ask(func(ticket journal.Ticket) journal.Effects {
		return c.machine.Add(c.now, ticket, AddRequest{ID: simulatedID, Producer: me, Partitions: []Partition{{"t", int32(index)}}, VerifyOnly: verifyOnly, Bumps: c.bumps})
	}, func(result any, err error) {
		if err == nil {
			err = result.([]error)[0]
		}
		then(err)
	})
}

// write sends a record to each partition in turn. It may give up on one, which then arrives late.
func (c *client) write(a *attempt, indexes []int) {
	if len(indexes) == 0 {
		c.end(a, c.random.IntN(4) > 0)
		return
	}
	me, p, abandoned := c.me, &c.partitions[indexes[0]], false
	done := func(err error) {
		if abandoned {
			return
		}
		if err != nil {
			c.end(a, false)
		} else {
			a.acknowledged++
			c.write(a, indexes[1:])
		}
	}
	produce := func() {
		guard := p.end
		c.add(me, indexes[0], !c.bumps, func(err error) {
			if err != nil {
				done(err)
				return
			}
			if abandoned = c.chance(15); abandoned {
				c.end(a, false)
			}
			c.delay(func() { done(p.append(me, guard, a)) })
		})
	}
	if c.bumps {
		produce()
	} else {
		c.add(me, indexes[0], false, func(error) { produce() })
	}
}

func (p *simulatedPartition) append(from Producer, guard batch.Offset, a *attempt) error {
	stamp := producer.Stamp{ID: from.ID, Epoch: from.Epoch, FirstSequence: -1, Transactional: true}
	_, _, err := p.table.Check(stamp)
	if err = errors.Join(err, p.table.CheckGuard(stamp, guard)); err == nil {
		p.table.Record(stamp, producer.Written{Base: p.end, Last: p.end}, 0)
		p.end, p.pending[from.ID] = p.end+1, append(p.pending[from.ID], a)
	}
	return err
}

func (c *client) end(a *attempt, commit bool) {
	a.askedCommit = commit
	c.ask(func(ticket journal.Ticket) journal.Effects {
		return c.machine.End(c.now, ticket, EndRequest{ID: simulatedID, Producer: c.me, Commit: commit, Bumps: c.bumps, SpareID: c.newID()})
	}, func(result any, err error) {
		if a.toldCommit = commit && err == nil; err != nil {
			c.init()
		} else {
			c.resume(result, nil)
		}
	})
}

func (w *world) pass(d time.Duration) {
	if w.now = w.now.Add(d); !w.deadline.IsZero() && !w.now.Before(w.deadline) {
		w.perform(w.machine.Tick(w.now))
	}
}

func (w *world) step() {
	if len(w.events) > 0 {
		i := w.random.IntN(len(w.events))
		event := w.events[i]
		w.events = slices.Delete(w.events, i, i+1)
		event()
	}
	w.pass(10 * time.Millisecond)
}

func simulate(t *testing.T, seed uint64) (commits, rotations int) {
	w := &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.UnixMilli(1e12), faulty: true}
	for i := range w.partitions {
		w.partitions[i].pending = map[int64][]*attempt{}
	}
	nearlyExhausted := seed%2 == 0
	if nearlyExhausted {
		old := Producer{w.newID(), lastEpoch - 2 - int16(w.random.IntN(4))}
		w.log = append(w.log, encode(simulatedID, &Status{Producer: old, Previous: NoProducer, NextID: -1, UpdatedMs: w.now.UnixMilli()}))
	}
	w.failOver()
	for step := range 400 {
		switch roll := w.random.IntN(300); {
		case step == 0 || roll == 0:
			(&client{world: w, bumps: w.random.IntN(2) == 0, me: NoProducer, left: 8}).init()
		case roll < 4:
			w.failOver()
		case roll < 6:
			w.pass(simulatedTimeout)
		}
		w.step()
	}
	w.faulty = false
	for steps := 0; len(w.events) > 0 || len(w.open) > 0 || w.machine.Census(w.now).Open > 0; steps++ {
		w.must(steps < 20_000, "the transactions never came to rest")
		w.step()
	}

	for i := range w.partitions {
		first, hanging := w.partitions[i].table.FirstOpen()
		w.must(!hanging, "a transaction hangs at offset %d of partition %d", first, i)
	}
	for i, a := range w.attempts {
		w.must(a.committed == 0 || a.askedCommit && a.aborted == 0 && a.committed == a.acknowledged, "transaction %d is torn, or has leaked: %+v", i, *a)
		w.must(!a.toldCommit || a.committed == a.acknowledged, "transaction %d was acknowledged and lost: %+v", i, *a)
		commits += min(a.committed, 1)
	}
	if status, err := w.machine.Describe(simulatedID); nearlyExhausted && err == nil && status.Producer.ID != 1 {
		rotations++
	}

	for range 3 {
		w.pass(time.Hour)
		w.step()
	}
	w.failOver()
	w.must(w.machine.Census(w.now).IDs == 0, "the idle id has not expired")
	return commits, rotations
}

func TestSimulatedTransactionsAreWholeAndNeverHang(t *testing.T) {
	var commits, rotations int
	for seed := range *schedules {
		c, r := simulate(t, *firstSeed+seed)
		commits, rotations = commits+c, rotations+r
	}
	if t.Logf("%d commits, %d changes of producer id", commits, rotations); *schedules >= 100 {
		require.Greater(t, commits, int(*schedules))
		require.Greater(t, rotations, int(*schedules)/10)
	}
}
