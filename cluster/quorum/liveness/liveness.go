// Package liveness decides, without I/O, which nodes the quorum's leader should take for dead.
//
// A node that has gone quiet is probed, and is dead at once if its port refuses connections: a busy
// process still accepts them. Otherwise it is dead only when its session times out.
//
// A quiet node is also called over its link to the leader, and an answer renews its session. Heartbeats
// alone would not do. After an election a node sends none until it has stored the new term, and the leader
// takes none until it has committed and applied a record, so a busy disk on either side holds them all up.
// A call waits for no disk, and a node that is dead, paused or cut off in either direction does not answer.
package liveness

import (
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// excusedSessions is for how many sessions answers to calls make up for heartbeats. A node that sends none
// for longer is stuck rather than busy, perhaps on a disk that hangs.
const excusedSessions = 8

// Timing holds broker.heartbeat.interval.ms and broker.session.timeout.ms.
type Timing struct {
	Heartbeat, Session time.Duration
}

// Lease is how long a node may rely on a heartbeat's answer, counted from its sending. No leader,
// old or new, times the node out sooner.
func (t Timing) Lease() time.Duration { return t.Session / 2 }

// Run is one registration of a node.
type Run struct {
	Node  metadata.NodeID
	Epoch metadata.NodeEpoch
}

// Watch is one leader's view of the nodes, for one term.
type Watch struct {
	timing    Timing
	lastCheck time.Time
	runs      map[Run]*watched
}

type watched struct {
	deadline time.Time
	probeAt  time.Time // When to probe, unless heard from first.
	heard    time.Time
	probing  bool

	callAt      time.Time // When to call, unless heard from first.
	calling     bool
	excusedTill time.Time // The end of the time in which an answer to a call renews the session.
}

// NewWatch starts a term.
func NewWatch(now time.Time, timing Timing) *Watch {
	return &Watch{timing: timing, lastCheck: now, runs: map[Run]*watched{}}
}

// Succeeded notes that a node was the last leader. If it is dead, it fell silent at least an election
// ago. So it is called at once, and gets only a lease's time to be heard from.
func (w *Watch) Succeeded(now time.Time, run Run) {
	r := w.run(now, run)
	r.deadline, r.callAt = now.Add(w.timing.Lease()), now
}

// Heard notes a heartbeat.
func (w *Watch) Heard(now time.Time, run Run) {
	r := w.run(now, run)
	r.heard, r.deadline, r.probeAt = now, now.Add(w.timing.Session), now.Add(3*w.timing.Heartbeat)
	r.callAt, r.excusedTill = r.probeAt, now.Add(excusedSessions*w.timing.Session)
}

// Deaf notes that the leader cannot take heartbeats at present, so that no node is stuck for lack of them.
func (w *Watch) Deaf(now time.Time) {
	for _, r := range w.runs {
		r.excusedTill = now.Add(excusedSessions * w.timing.Session)
	}
}

// DueCalls returns the quiet runs that should be called now. Report each outcome to Called.
func (w *Watch) DueCalls(now time.Time) (due []Run) {
	for run, r := range w.runs {
		if !r.calling && !now.Before(r.callAt) {
			r.calling = true
			due = append(due, run)
		}
	}
	return due
}

// Called takes the outcome of a call: whether that very run answered it.
func (w *Watch) Called(now time.Time, run Run, answered bool) {
	r := w.runs[run]
	if r == nil {
		return
	}
	r.calling = false
	if answered && now.Before(r.excusedTill) {
		r.deadline, r.callAt = now.Add(w.timing.Session), now.Add(w.timing.Heartbeat)
	}
}

// Disconnected notes that a node's connection has closed, which calls for a probe at once.
func (w *Watch) Disconnected(now time.Time, run Run) { w.run(now, run).probeAt = now }

// Probed takes the outcome of a probe that began at the given time. It reports whether the node is dead.
func (w *Watch) Probed(began time.Time, run Run, refused bool) bool {
	r := w.runs[run]
	if r == nil {
		return false
	}
	r.probing = false
	return refused && !r.heard.After(began)
}

// Check looks at the runs that are not fenced. Call it at least once per heartbeat interval.
func (w *Watch) Check(now time.Time, live []Run) (probe, dead []Run) {
	// If we were held up ourselves, the others' heartbeats are probably waiting to be read.
	stall := now.Sub(w.lastCheck)
	if w.lastCheck = now; stall <= 2*w.timing.Heartbeat {
		stall = 0
	}
	runs := make(map[Run]*watched, len(live))
	for _, run := range live {
		r := w.run(now, run)
		runs[run] = r
		if stall > 0 { // What was heard after the stall needs no allowance for it.
			r.deadline = earliest(r.deadline.Add(stall), now.Add(w.timing.Session))
			r.probeAt = earliest(r.probeAt.Add(stall), now.Add(3*w.timing.Heartbeat))
			r.excusedTill = earliest(r.excusedTill.Add(stall), now.Add(excusedSessions*w.timing.Session))
		}
		if !now.Before(r.deadline) {
			dead = append(dead, run)
		} else if !now.Before(r.probeAt) && !r.probing {
			r.probing = true
			probe = append(probe, run)
		}
	}
	w.runs = runs
	return probe, dead
}

func (w *Watch) run(now time.Time, run Run) *watched {
	if w.runs[run] == nil {
		quietAt := now.Add(3 * w.timing.Heartbeat)
		w.runs[run] = &watched{
			deadline: now.Add(w.timing.Session), probeAt: quietAt,
			callAt: quietAt, excusedTill: now.Add(excusedSessions * w.timing.Session),
		}
	}
	return w.runs[run]
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
