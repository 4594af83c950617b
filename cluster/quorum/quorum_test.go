package quorum

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASoleVoterNeedsNoListenerAndKeepsItsState(t *testing.T) {
	t.Parallel()
	config := Config{Node: 1, Controller: true, Dir: t.TempDir(), Metrics: prometheus.NewRegistry()}
	q, err := Open(config, new(journal))
	require.NoError(t, err)
	results := make(chan any, 2)
	for _, record := range []string{"a", "b"} { // Before it is ready.
		q.Propose([]byte(record), patience, func(result any, _ error) { results <- result })
	}
	require.NoError(t, q.WaitReady(within(t, patience)))
	assert.Equal(t, []any{0, 1}, []any{<-results, <-results})
	assert.True(t, q.IsLeader())
	assert.Regexp(t, `^[A-Za-z0-9_][A-Za-z0-9_-]{21}$`, q.ClusterID())
	require.NoError(t, q.Close())

	config.ClusterID, config.Metrics = q.ClusterID(), prometheus.NewRegistry()
	state := new(journal)
	q, err = Open(config, state)
	require.NoError(t, err)
	defer q.Close()
	require.NoError(t, q.WaitReady(within(t, patience)))
	assert.Equal(t, []string{"a", "b"}, state.list())
	assert.Equal(t, config.ClusterID, q.ClusterID())
}

func TestProposalsApplyInOrderAndOnceThroughCutsAndLeaderChanges(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	c := newCluster(t, 1, 2, 3)
	ids := []NodeID{1, 2, 3, broker}
	c.start(ids...)

	var stop atomic.Bool
	var acknowledged atomic.Int64
	var proposers sync.WaitGroup
	counts := make([]int, len(ids))
	for i, id := range ids {
		proposers.Go(func() {
			window := make(chan struct{}, 16)
			var pending sync.WaitGroup
			for ; !stop.Load(); counts[i]++ {
				window <- struct{}{}
				pending.Add(1)
				c.nodes[id].Propose(fmt.Appendf(nil, "%d-%d", id, counts[i]), patience, func(_ any, err error) {
					assert.NoError(t, err)
					acknowledged.Add(1)
					<-window
					pending.Done()
				})
			}
			pending.Wait()
		})
	}
	progress := func() {
		target := acknowledged.Load() + 100
		eventually(t, "more commits", func() bool { return acknowledged.Load() >= target })
	}
	for round := range 9 {
		victim := c.leader()
		if round%3 == 2 {
			victim = ids[random.IntN(len(ids))]
		}
		if random.IntN(3) == 0 {
			c.mute(victim)
		} else {
			c.cut(victim)
		}
		progress()
		c.heal(victim)
		progress()
	}
	stop.Store(true)
	proposers.Wait()

	records := c.agreed()
	for i, id := range ids {
		own := slices.DeleteFunc(slices.Clone(records), func(r string) bool { return !strings.HasPrefix(r, fmt.Sprint(id, "-")) })
		require.Equal(t, numbered(fmt.Sprint(id), counts[i]), own)
	}
}

func TestWithoutAQuorumBarriersEndByTheirContextAndHarmNoProposal(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3, broker)
	leader := c.leader()
	for _, id := range c.others(leader) {
		c.mute(id)
	}
	patient := c.nodes[leader].propose("patient", patience)
	for _, id := range []NodeID{leader, broker} { // A leader and an observer are no quorum.
		require.ErrorIs(t, c.nodes[id].Barrier(within(t, testElectionTimeout)), context.DeadlineExceeded)
	}
	for _, id := range c.others(leader) {
		c.heal(id)
	}
	require.NoError(t, <-patient)
	assert.Equal(t, []string{"patient"}, c.agreed())
}

func TestATimeoutFailsWhatIsQueuedBehindItAndNothingLater(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.start(1, broker)
	n := c.nodes[broker]
	c.cut(broker)
	eventually(t, "the leader to be lost", func() bool { _, known := n.Leader(); return !known })
	n.proposals.delivering.Lock() // Nothing expires before all three are queued.
	before, hasty, behind := n.propose("before", patience), n.propose("hasty", time.Millisecond), n.propose("behind", patience)
	n.proposals.delivering.Unlock()
	require.ErrorIs(t, <-hasty, ErrNotStored)
	require.ErrorIs(t, <-behind, ErrNotStored)
	c.heal(broker)
	c.commit(broker, "later")
	require.NoError(t, <-before)
	assert.Equal(t, []string{"before", "later"}, c.agreed())
}

// It runs alone: under the race detector, its large copies stall every other test's heartbeats.
func TestOversizedAndLateProposalsAreNotStored(t *testing.T) {
	c := newCluster(t, 1)
	c.adjust = steady
	c.start(1, broker)
	n := c.nodes[broker]
	largest := strings.Repeat("x", MaxPayloadBytes)
	require.ErrorIs(t, <-n.propose(largest+"x", patience), ErrNotStored)
	c.commit(broker, largest)
	c.cut(broker)
	pending := n.propose("pending", patience)
	c.stop(broker)
	require.Error(t, <-pending)
	require.ErrorIs(t, <-n.propose("late", patience), ErrNotStored)
	assert.Len(t, c.agreed(), 1)
}

func TestABarrierShowsWhatOthersCommitted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3, broker)
	for i, record := range numbered("r", 10) {
		c.commit(NodeID(1+i%3), record)
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				assert.NoError(t, c.nodes[broker].Barrier(within(t, patience)))
				assert.Contains(t, c.nodes[broker].list(), record)
			})
		}
		readers.Wait()
	}
}

// With an election timeout of an hour, none of raft's own timers fires during the test.
func TestFollowersHearOfCommitsWithoutRaftsTimers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.adjust = func(config *Config) { config.ElectionTimeout = time.Hour }
	c.start(1, broker)
	c.commit(1, "news")
	eventually(t, "the observer to apply it", func() bool { return len(c.nodes[broker].list()) == 1 })

	c.cut(broker)
	for _, record := range numbered("missed", 20) { // Each would double raft's back-off.
		c.commit(1, record)
	}
	c.heal(broker)
	eventually(t, "the observer to catch up", func() bool { return len(c.nodes[broker].list()) == 21 })
}

func TestADeadLeaderIsReplacedWithoutRaftsTimers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.adjust = func(config *Config) { config.ElectionTimeout = time.Hour }
	c.start(1, 2, 3, broker)
	c.kill(c.leader())
	c.commit(broker, "after")
}

func TestAnIdleClusterWritesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.start(1, broker)
	c.agreed()
	describe := func() Status {
		status, err := c.nodes[1].Describe(within(t, patience))
		require.NoError(t, err)
		return status
	}
	before := describe()
	eventually(t, "many heartbeats", func() bool {
		_, _ = c.nodes[broker].Ask(within(t, patience), nil)
		return describe().Observers[0].LastCaughtUp.After(before.Voters[0].LastContact.Add(2 * testElectionTimeout))
	})
	after := describe()
	assert.Equal(t, before.CommitIndex, after.Voters[0].MatchIndex)
	assert.Equal(t, before.CommitIndex, after.Observers[0].MatchIndex)
}

func TestOnlyALeaderWithItsLeaseAnswers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.start(1, 2, 3, broker)
	ask := func(from, leader NodeID) bool {
		answer, _ := c.nodes[from].Ask(within(t, patience), []byte("hello"))
		return string(answer) == fmt.Sprintf("%d tells %d hello", leader, from)
	}
	for id := range c.nodes {
		eventually(t, "an answer", func() bool { return ask(id, c.leader()) })
	}
	old := c.leader()
	c.mute(old)
	c.leader(c.others(old)...)
	assert.False(t, c.nodes[old].IsLeader())
	_, err := c.nodes[old].Ask(within(t, 50*time.Millisecond), nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	eventually(t, "the successor's answer", func() bool { return ask(broker, c.leader()) })
}

func TestClosedLinksAndNewLeadersAreReported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	var gone sync.Map
	var changes atomic.Int64
	c.adjust = func(config *Config) {
		self := config.Node
		config.Gone = func(node NodeID) { gone.Store([2]NodeID{self, node}, true) }
		if self == broker {
			config.LeaderChanged = func() { changes.Add(1) }
		}
	}
	c.start(1, broker)
	eventually(t, "the leader to be reported", func() bool { return changes.Load() >= 1 })
	c.cut(broker)
	eventually(t, "both ends to report", func() bool {
		_, atController := gone.Load([2]NodeID{1, broker})
		_, atBroker := gone.Load([2]NodeID{broker, 1})
		return atController && atBroker && changes.Load() >= 2
	})
}

func TestAClosingLeaderHandsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.adjust = steady
	c.start(1, 2, 3)
	c.agreed()
	old := c.nodes[c.leader()]
	term := old.raft.CurrentTerm()
	c.stop(old.config.Node)
	assert.Greater(t, old.raft.CurrentTerm(), term, "it should have seen its successor's election")
	c.commit(c.leader(), "next")
	assert.ErrorIs(t, old.Barrier(within(t, patience)), errClosed)
}
