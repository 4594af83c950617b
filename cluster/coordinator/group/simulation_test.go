package group_test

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

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule to simulate")
	schedules = flag.Uint64("schedules", 2000, "how many schedules to simulate")
)

const (
	simSession   = 2 * time.Second
	simRebalance = 4 * time.Second
	stormLength  = 20 * time.Second
	calmLength   = 20 * time.Second
)

// Members of one group suffer lost, repeated and reordered messages, crashes, failed writes and
// coordinator restarts. Each generation has one assignment, no acknowledged commit is lost, the
// machine shows exactly what the log holds, and once the faults end the group converges.
func TestSimulatedGroupsKeepTheirPromises(t *testing.T) {
	var acknowledged, generations, reloads int
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		s := newSimulation(t, seed)
		s.run()
		acknowledged, generations, reloads = acknowledged+s.acknowledged, generations+len(s.assignments), reloads+s.reloads
	}
	t.Logf("seeds from %d: %d commits, %d generations, %d reloads", *firstSeed, acknowledged, generations, reloads)
	require.NotZero(t, acknowledged)
}

type event struct {
	at time.Time
	do func()
}

type simulation struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	now    time.Time
	events []event // Sorted by time.
	stormy bool

	config     group.Config
	machine    *group.Machine
	deadline   time.Time
	open       map[journal.Ticket]func(any, error)
	lastTicket journal.Ticket
	log        []journal.Record
	inFlight   int

	members []*simMember

	assignments  map[int32]string // Whose assignment each generation has handed out.
	commitOrder  map[int64]int    // The order in which the coordinator took each offset in.
	floor        map[int32]int    // By partition, the latest commit that was acknowledged or shown.
	refused      map[int64]bool
	acknowledged int
	reloads      int
	serial       int64
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: epoch, stormy: true,
		open: map[journal.Ticket]func(any, error){}, assignments: map[int32]string{},
		commitOrder: map[int64]int{}, floor: map[int32]int{}, refused: map[int64]bool{},
	}
	s.config = group.Config{
		Holds:             func(string, string) bool { return false },
		MaxSessionTimeout: time.Hour, InitialRebalanceDelay: time.Duration(s.random.IntN(2)) * 300 * time.Millisecond,
		MaxGroupSize:    100,
		OffsetRetention: func() time.Duration { return time.Hour }, RetentionCheckInterval: time.Second,
		TopicID:  func(string) ([16]byte, bool) { return [16]byte{}, true },
		UniqueID: func() string { return fmt.Sprint(s.unique()) },
	}
	// An offset from before the storm keeps the group, and so its generation count, from expiring.
	s.reload()
	s.stormy = false
	s.commit(group.CommitRequest{Group: "g", Generation: -1}, 99, func(any, error) {})
	s.runFor(time.Second)
	s.stormy = true
	for i := range 1 + s.random.IntN(4) {
		m := &simMember{simulation: s, partition: int32(i)}
		if s.random.IntN(3) == 0 {
			m.who.InstanceID = new(fmt.Sprint("static", i))
		}
		s.members = append(s.members, m)
		s.after(s.upTo(3*time.Second), m.join)
	}
	return s
}

func (s *simulation) run() {
	for range s.random.IntN(4) {
		s.after(s.upTo(stormLength), s.reload)
	}
	s.runFor(stormLength)
	s.stormy = false
	s.runFor(calmLength)

	description, err := s.machine.Describe("g")
	s.check(err == nil && description.State == group.Stable && len(description.Members) == len(s.members),
		"the group has not converged: %+v, %v", description, err)
	for _, m := range s.members {
		s.check(m.working && m.generation == s.members[0].generation, "a member is left out: %+v", m.who)
		s.check(m.committedAt.After(s.now.Add(-2*simSession)), "a member cannot commit: %+v", m.who)
	}
	s.members = nil
	s.runFor(10 * simRebalance)
	s.check(len(s.open) == 0, "%d requests were never answered", len(s.open))
	s.checkAgainstLog()
	s.reload()
	description, _ = s.machine.Describe("g")
	s.check(description.State == group.Empty, "the log does not say that the group emptied")
}

func (s *simulation) check(holds bool, format string, args ...any) {
	if !holds {
		s.t.Fatalf("at %v, %s\nrepeat with -seed %d -schedules 1", s.now.Sub(epoch), fmt.Sprintf(format, args...), s.seed)
	}
}

func (s *simulation) unique() int64 { s.serial++; return s.serial }

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d)))
}

// mishap is true, during the storm, with the given chance in a hundred.
func (s *simulation) mishap(percent int) bool { return s.stormy && s.random.IntN(100) < percent }

func (s *simulation) after(delay time.Duration, do func()) {
	at := s.now.Add(delay)
	i, _ := slices.BinarySearchFunc(s.events, at, func(e event, at time.Time) int { return e.at.Compare(at) })
	s.events = slices.Insert(s.events, i, event{at, do})
}

func (s *simulation) runFor(d time.Duration) {
	over := false
	s.after(d, func() { over = true })
	for !over {
		if next := s.events[0]; s.deadline.IsZero() || next.at.Before(s.deadline) {
			s.now, s.events = next.at, slices.Delete(s.events, 0, 1)
			next.do()
		} else {
			s.now = s.deadline
			s.perform(s.machine.Tick(s.now))
		}
	}
}

// latency is usually short, and in a storm sometimes longer than a session.
func (s *simulation) latency() time.Duration {
	if s.mishap(4) {
		return s.upTo(3 * time.Second)
	}
	return s.upTo(20 * time.Millisecond)
}

// transmit delivers a message once, or in a storm perhaps twice or never.
func (s *simulation) transmit(deliver func()) {
	if !s.mishap(2) {
		s.after(s.latency(), deliver)
	}
	if s.mishap(5) {
		s.after(s.latency(), deliver)
	}
}

func (s *simulation) ticket(answer func(any, error)) journal.Ticket {
	s.lastTicket++
	s.open[s.lastTicket] = answer
	return s.lastTicket
}

func (s *simulation) perform(effects journal.Effects) {
	if effects.Reload {
		s.reload()
		return
	}
	s.deadline = effects.Deadline
	for _, write := range effects.Writes {
		s.append(write)
	}
	for _, reply := range effects.Replies {
		answer := s.open[reply.Ticket]
		s.check(answer != nil, "a request was answered twice")
		delete(s.open, reply.Ticket)
		answer(reply.Result, reply.Err)
	}
}

func (s *simulation) append(write journal.Write) {
	outcome, machine := journal.Stored, s.machine
	if s.mishap(6) {
		outcome = journal.NotStored
	} else if s.mishap(3) {
		outcome = journal.Unknown
	}
	if outcome == journal.Stored || outcome == journal.Unknown && s.mishap(50) {
		s.log = append(s.log, write.Records...)
	}
	s.inFlight++
	s.after(s.latency(), func() {
		if s.machine != machine {
			return
		}
		s.inFlight--
		s.perform(machine.Written(s.now, write.ID, outcome))
		if s.inFlight == 0 && s.mishap(5) {
			s.checkAgainstLog()
		}
	})
}

func (s *simulation) replay() *group.Machine {
	machine := group.New(s.config, allKinds)
	for _, record := range s.log {
		err := machine.Apply(record)
		s.check(err == nil, "cannot replay: %v", err)
	}
	return machine
}

func (s *simulation) reload() {
	for ticket := s.lastTicket; len(s.open) > 0; ticket-- {
		if answer := s.open[ticket]; answer != nil {
			delete(s.open, ticket)
			answer(nil, kerr.NotCoordinator)
		}
	}
	s.machine, s.inFlight = s.replay(), 0
	s.reloads++
	s.perform(s.machine.Start(s.now))
	s.checkOffsets()
}

var everyOffset = group.FetchRequest{Group: "g", All: true}

func (s *simulation) checkAgainstLog() {
	live, logged := s.machine.Fetch(everyOffset), s.replay().Fetch(everyOffset)
	s.check(slices.Equal(live, logged), "memory holds %v and the log %v", live, logged)
}

// checkOffsets finds an offset that has gone back behind one acknowledged or shown before.
func (s *simulation) checkOffsets() {
	shown := map[int32]int{}
	for _, offset := range s.machine.Fetch(everyOffset) {
		s.check(!s.refused[offset.Offset], "the refused offset %d is shown", offset.Offset)
		shown[offset.Partition] = s.commitOrder[offset.Offset]
	}
	for partition, floor := range s.floor {
		s.check(shown[partition] >= floor, "partition %d has lost a commit", partition)
	}
	s.floor = shown
}

// commit hands the coordinator a commit of an offset that has never been used.
func (s *simulation) commit(request group.CommitRequest, partition int32, answer func(any, error)) {
	offset, order := s.unique(), len(s.commitOrder)+1
	s.commitOrder[offset] = order
	request.Offsets = []group.Offset{{
		TopicPartition: group.TopicPartition{Topic: "orders", Partition: partition}, Position: group.Position{Offset: offset},
	}}
	s.perform(s.machine.Commit(s.now, s.ticket(func(result any, err error) {
		if err == nil {
			s.acknowledged++
			s.floor[partition] = max(s.floor[partition], order)
		} else if !errors.Is(err, kerr.NotCoordinator) {
			s.refused[offset] = true
		}
		answer(result, err)
	}), request))
	if s.mishap(30) {
		s.checkOffsets()
	}
}
