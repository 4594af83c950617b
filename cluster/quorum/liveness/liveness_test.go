package liveness_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/quorum/liveness"
)

const step = 50 * time.Millisecond

var (
	timing = liveness.Timing{Heartbeat: 250 * time.Millisecond, Session: 3 * time.Second}
	run    = liveness.Run{Node: 2, Epoch: 7}
)

// rig watches one node, which has just been heard from.
type rig struct {
	*liveness.Watch
	now    time.Time
	probes int
}

func newRig() *rig {
	r := &rig{now: time.Unix(1000, 0)}
	r.Watch = liveness.NewWatch(r.now, timing)
	r.Heard(r.now, run)
	return r
}

func (r *rig) check() (probe, dead bool) {
	probes, deaths := r.Check(r.now, []liveness.Run{run})
	return len(probes) > 0, len(deaths) > 0
}

// untilDead returns how long the node lasts without a heartbeat.
func (r *rig) untilDead(refuses bool) time.Duration {
	for began := r.now; ; r.now = r.now.Add(step) {
		probe, dead := r.check()
		if probe {
			r.probes++
			dead = r.Probed(r.now, run, refuses)
		}
		if dead {
			return r.now.Sub(began)
		}
	}
}

func TestABusyNodeThatAcceptsConnectionsGetsItsWholeSession(t *testing.T) {
	r := newRig()
	assert.Equal(t, timing.Session, r.untilDead(false))
	assert.NotZero(t, r.probes)
}

func TestAQuietNodeThatRefusesConnectionsIsDeadAfterThreeHeartbeats(t *testing.T) {
	assert.Equal(t, 3*timing.Heartbeat, newRig().untilDead(true))
}

func TestAClosedConnectionIsProbedAtOnce(t *testing.T) {
	r := newRig()
	r.Disconnected(r.now, run)
	assert.Zero(t, r.untilDead(true))
}

func TestANodeThatKeepsBeatingIsLeftAlone(t *testing.T) {
	r := newRig()
	for range 100 {
		r.now = r.now.Add(timing.Heartbeat)
		probe, dead := r.check()
		require.False(t, probe || dead)
		r.Heard(r.now, run)
	}
}

func TestAHeartbeatOutweighsTheProbeThatItCrossed(t *testing.T) {
	r := newRig()
	r.Disconnected(r.now, run)
	probe, _ := r.check()
	require.True(t, probe)
	probe, _ = r.check()
	assert.False(t, probe, "one probe at a time")
	r.Heard(r.now.Add(step), run)
	assert.False(t, r.Probed(r.now, run, true))
}

func TestALeaderThatWasStalledBlamesNobodyForIt(t *testing.T) {
	r := newRig()
	r.now = r.now.Add(time.Minute)
	assert.Equal(t, timing.Session, r.untilDead(false))
}

func TestAStallGivesNoExtraTimeToANodeHeardAfterIt(t *testing.T) {
	r := newRig()
	r.now = r.now.Add(time.Minute)
	r.Heard(r.now, run)
	assert.Equal(t, timing.Session, r.untilDead(false))
}

func TestANewLeaderGivesItsPredecessorALeaseAndOthersASession(t *testing.T) {
	r := newRig()
	r.Watch = liveness.NewWatch(r.now, timing)
	assert.Equal(t, timing.Session, r.untilDead(false))
	r.Watch = liveness.NewWatch(r.now, timing)
	r.Succeeded(r.now, run)
	assert.Equal(t, timing.Lease(), r.untilDead(false))
}

// answerFor has the node answer every call and send no heartbeat. It reports whether the node was taken for dead.
func (r *rig) answerFor(duration time.Duration) (dead bool) {
	for end := r.now.Add(duration); r.now.Before(end) && !dead; r.now = r.now.Add(step) {
		_, dead = r.check()
		for _, called := range r.DueCalls(r.now) {
			r.Called(r.now, called, true)
		}
	}
	return dead
}

func TestANodeThatAnswersCallsIsBusyAndHasASessionFromItsLastAnswer(t *testing.T) {
	r := newRig()
	require.False(t, r.answerFor(3*timing.Session))
	assert.LessOrEqual(t, r.untilDead(false), timing.Session)
}

func TestANodeThatOnlyEverAnswersCallsIsStuck(t *testing.T) {
	assert.True(t, newRig().answerFor(10*timing.Session))
}

func TestNoNodeIsStuckWhileTheLeaderCannotTakeHeartbeats(t *testing.T) {
	r := newRig()
	for range 20 {
		r.Deaf(r.now)
		require.False(t, r.answerFor(timing.Session))
	}
}

func TestOnlyAQuietNodeIsCalledAndOnceAtATime(t *testing.T) {
	r := newRig()
	assert.Empty(t, r.DueCalls(r.now.Add(timing.Heartbeat)))
	r.now = r.now.Add(3 * timing.Heartbeat)
	assert.Equal(t, []liveness.Run{run}, r.DueCalls(r.now))
	assert.Empty(t, r.DueCalls(r.now))
	r.Called(r.now, run, false)
	assert.Equal(t, []liveness.Run{run}, r.DueCalls(r.now))
}
