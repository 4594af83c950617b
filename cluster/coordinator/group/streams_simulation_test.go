package group_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// The threads of an application suffer lost, repeated and reordered messages, and crash or leave. Meanwhile
// topics grow, the number of standbys changes, writes fail, and coordinators restart from cleaned logs. No task
// is ever active on two threads, or on two threads of one process at all. Once the faults end, every task has
// its active copy and its standbys.
func TestSimulatedThreadsNeverShareATask(t *testing.T) {
	t.Parallel()
	handOvers := 0
	for seed := *firstSeed; seed <= *firstSeed+*schedules/8; seed++ { // These schedules take longer.
		a := newApplication(t, seed)
		a.run()
		handOvers += a.handOvers
	}
	t.Logf("seeds from %d: %d hand-overs", *firstSeed, handOvers)
	require.NotZero(t, handOvers)
}

// application is a fleet whose members run the tasks of the topology that counting returns.
type application struct {
	*fleet
	settings   group.StreamsSettings
	partitions int32
	threads    []*simThread
	lastActive map[int32]*simThread
}

func newApplication(t *testing.T, seed uint64) *application {
	s := &simulation{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 2)), now: epoch, stormy: true, open: map[journal.Ticket]func(any, error){},
	}
	a := &application{fleet: &fleet{simulation: s, catalog: new(group.Catalog)}, partitions: 3, lastActive: map[int32]*simThread{}}
	a.settings = group.StreamsSettings{
		SessionTimeout: simSession, MaxSize: 100, Standbys: a.random.IntN(3),
		AssignmentInterval: time.Duration(a.random.IntN(2)) * 500 * time.Millisecond, InitialDelay: time.Duration(a.random.IntN(2)) * time.Second,
	}
	a.config = group.Config{
		Holds:           func(string, string) bool { return false },
		OffsetRetention: func() time.Duration { return time.Hour }, RetentionCheckInterval: 5 * time.Second,
		Catalog: func() *group.Catalog { return a.catalog },
		Streams: func(string) group.StreamsSettings { return a.settings },
	}
	a.grow()
	a.reload()
	for range 2 + a.random.IntN(4) {
		thread := &simThread{simReader: &simReader{fleet: a.fleet}, app: a, process: fmt.Sprint(a.random.IntN(3)), tasks: map[int32]bool{}}
		a.threads, a.readers = append(a.threads, thread), append(a.readers, thread.simReader)
		a.after(a.upTo(3*time.Second), thread.start)
	}
	return a
}

// grow adds a partition to the source topic, and a little later to the changelog. The group is not ready in between.
func (a *application) grow() {
	a.partitions++
	a.catalog = a.catalog.With("orders", assignor.Topic{ID: [16]byte{1}, Partitions: a.partitions})
	a.after(a.upTo(time.Second), func() {
		a.catalog = a.catalog.With("store", assignor.Topic{ID: [16]byte{2}, Partitions: a.partitions})
	})
}

func (a *application) run() {
	for range a.random.IntN(4) {
		a.after(a.upTo(stormLength), a.cleanAndReload)
		a.after(a.upTo(stormLength), a.grow)
		a.after(a.upTo(stormLength), func() { a.settings.Standbys = a.random.IntN(3) })
	}
	a.runFor(stormLength)
	a.stormy = false
	a.runFor(calmLength)

	live := a.describe()
	a.check(live.State == group.Stable && len(live.Members) == len(a.threads), "the group has not converged: %+v", live)
	processes, actives, copies := map[string]bool{}, map[int32]int{}, map[int32]int{}
	for _, thread := range a.threads {
		processes[thread.process] = true
		for task, active := range thread.tasks {
			copies[task]++
			if active {
				actives[task]++
			}
		}
	}
	for task := range a.partitions {
		a.check(actives[task] == 1 && copies[task] == min(1+a.settings.Standbys, len(processes)),
			"task %d has %d copies, of which %d are active", task, copies[task], actives[task])
	}
	a.log = cleaned(a.log, len(a.log))
	a.reload()
	a.check(reflect.DeepEqual(live, a.describe()), "memory holds %+v and the log %+v", live, a.describe())

	a.readers = nil
	a.runFor(4 * simRebalance)
	a.check(len(a.open) == 0, "%d requests were never answered", len(a.open))
	a.check(len(cleaned(a.log, len(a.log))) == 0, "the abandoned group has left records")
}

func (a *application) describe() (description streams.Description) {
	answered := false
	a.perform(streams.Describe(a.machine, a.now, a.ticket(func(result any, _ error) {
		description, _ = result.(streams.Description)
		answered = true
	}), "g"))
	for !answered {
		a.runFor(10 * time.Millisecond)
	}
	return description
}

// simThread has a simReader's way of calling the coordinator. It runs its tasks until it gives them up, or
// until a session has passed since it sent the last request that confirmed them.
type simThread struct {
	*simReader
	app     *application
	process string
	tasks   map[int32]bool // True for those that are active.
}

func (m *simThread) start() {
	clear(m.tasks)
	m.who.MemberID, m.epoch = fmt.Sprint("member", m.unique()), streams.JoinEpoch
	m.heartbeat(true)
}

func (m *simThread) heartbeat(complete bool) {
	request := streams.HeartbeatRequest{Group: "g", MemberID: m.who.MemberID, Epoch: m.epoch}
	serve := func(ticket journal.Ticket) journal.Effects {
		return streams.Heartbeat(m.machine, m.now, ticket, request)
	}
	if m.mishap(4) {
		clear(m.tasks)
		request.Epoch = streams.LeaveEpoch
		restart := func(any, error) { m.after(m.upTo(simSession), m.start) }
		if crashes := m.random.IntN(3) == 0; crashes {
			restart(nil, nil)
		} else {
			m.call(true, time.Second, serve, restart)
		}
		return
	}
	if m.epoch == streams.JoinEpoch {
		request.Topology, request.Process, request.RebalanceTimeout = counting(m.t, 0), &m.process, new(simRebalance)
	}
	if complete {
		request.Owned = m.statement()
	}
	sentAt := m.now
	m.call(complete, time.Second, serve, func(answer any, err error) {
		if !m.now.Before(m.leaseEnd) && len(m.tasks) > 0 {
			clear(m.tasks)
			err = errors.Join(err, kerr.RequestTimedOut) // What it has said is no longer true.
		}
		if errors.Is(err, kerr.FencedMemberEpoch) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.GroupIDNotFound) {
			clear(m.tasks)
			m.epoch = streams.JoinEpoch
		}
		if err != nil {
			m.after(m.upTo(simPause), func() { m.heartbeat(true) })
			return
		}
		result := answer.(streams.HeartbeatResult)
		m.epoch, m.leaseEnd = result.Epoch, sentAt.Add(simSession)
		m.adopt(result.Assignment)
	})
}

func (m *simThread) statement() *streams.Assignment {
	owned := new(streams.Assignment)
	for task, active := range m.tasks {
		ids := kmsg.TaskIDs{SubtopologyID: "0", Partitions: []int32{task}}
		if active {
			owned.Active = append(owned.Active, ids)
		} else {
			owned.Standby = append(owned.Standby, ids)
		}
	}
	return owned
}

// adopt starts the tasks of an assignment, which may be nil, and gives up the others, which takes a while.
func (m *simThread) adopt(assignment *streams.Assignment) {
	if assignment == nil {
		m.after(m.upTo(simPause), func() { m.heartbeat(m.random.IntN(4) == 0) })
		return
	}
	assigned := map[int32]bool{}
	for i, list := range [][]kmsg.TaskIDs{assignment.Active, assignment.Standby} {
		for _, ids := range list {
			for _, task := range ids.Partitions {
				assigned[task] = i == 0
				m.open(task, i == 0)
			}
		}
	}
	m.after(m.upTo(simPause), func() {
		maps.DeleteFunc(m.tasks, func(task int32, _ bool) bool { _, kept := assigned[task]; return !kept })
		m.heartbeat(true)
	})
}

// open starts a task, which no other thread may have in a way that conflicts.
func (m *simThread) open(task int32, active bool) {
	if !m.now.Before(m.leaseEnd) {
		return
	}
	for _, other := range m.app.threads {
		alsoActive, has := other.tasks[task]
		if other != m && has && m.now.Before(other.leaseEnd) {
			m.check(!active || !alsoActive, "task %d is active on %s and on %s", task, m.who.MemberID, other.who.MemberID)
			m.check(other.process != m.process, "task %d is twice in process %s", task, m.process)
		}
	}
	m.tasks[task] = active
	if active && m.app.lastActive[task] != m {
		m.app.lastActive[task] = m
		m.handOvers++
	}
}
