package group

import (
	"container/heap"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Tick does whatever has fallen due. Calling it early is harmless.
func (m *Machine) Tick(now time.Time) journal.Effects {
	m.now = now
	for len(m.alarms) > 0 && !m.alarms.next().After(now) {
		g := m.alarms[0]
		g.wake()
		m.alarms.cancel(g)
		m.alarms.ringBy(g, g.nextDeadline())
	}
	return m.takeEffects()
}

func (g *Group) wake() {
	if !g.dead {
		g.membership.Wake()
	}
	if g.Due(g.cleanupAt) {
		g.scheduleCleanup()
		g.cleanUp()
	}
}

// Now returns the time of the call in progress.
func (g *Group) Now() time.Time { return g.machine.now }

// Due reports whether a deadline has come. The zero time never does.
func (g *Group) Due(deadline time.Time) bool { return !deadline.IsZero() && !deadline.After(g.Now()) }

// After returns the deadline that lies delay ahead, having made sure that the group is woken by then.
func (g *Group) After(delay time.Duration) time.Time {
	deadline := g.Now().Add(delay)
	g.machine.alarms.ringBy(g, deadline)
	return deadline
}

func (g *Group) nextDeadline() time.Time {
	deadlines := append(g.membership.Deadlines(), g.cleanupAt)
	return slices.MinFunc(slices.DeleteFunc(deadlines, time.Time.IsZero), time.Time.Compare)
}

// alarm is a group's place in the heap. It rings no later than the group's earliest deadline, and
// often sooner: putting a deadline off, as every heartbeat does, leaves the alarm alone.
type alarm struct {
	at    time.Time // Zero when the group is not in the heap.
	index int
}

// alarms is a heap of groups, the next to be woken first.
type alarms []*Group

func (a alarms) next() time.Time {
	if len(a) == 0 {
		return time.Time{}
	}
	return a[0].alarm.at
}

func (a *alarms) ringBy(g *Group, deadline time.Time) {
	switch {
	case g.alarm.at.IsZero():
		g.alarm.at = deadline
		heap.Push(a, g)
	case deadline.Before(g.alarm.at):
		g.alarm.at = deadline
		heap.Fix(a, g.alarm.index)
	}
}

func (a *alarms) cancel(g *Group) {
	if !g.alarm.at.IsZero() {
		heap.Remove(a, g.alarm.index)
		g.alarm = alarm{}
	}
}

func (a alarms) Len() int { return len(a) }

// Less breaks ties by name, so that the same calls always have the same effects.
func (a alarms) Less(i, j int) bool {
	if order := a[i].alarm.at.Compare(a[j].alarm.at); order != 0 {
		return order < 0
	}
	return a[i].ID < a[j].ID
}

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarm.index, a[j].alarm.index = i, j
}

func (a *alarms) Push(x any) {
	g := x.(*Group)
	g.alarm.index = len(*a)
	*a = append(*a, g)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	g := (*a)[last]
	*a = slices.Delete(*a, last, last+1)
	return g
}
