package replica_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule to simulate")
	schedules = flag.Uint64("schedules", 2000, "how many schedules to simulate")
)

const (
	simBrokers  = 4
	simTick     = 100 * time.Millisecond
	simMaxLag   = 600 * time.Millisecond
	stormLength = 12 * time.Second
	calmLength  = 20 * time.Second // At most: a schedule ends once it has healed.
	minISRKey   = "min.insync.replicas"
)

var simPartition = metadata.PartitionID{Topic: metadata.TopicID{1}}

// The replicas of one partition suffer lost, repeated and reordered messages, late metadata, crashes,
// lost tails, wiped and failed disks, fencing, reassignments and changes of min.insync.replicas.
// While one in-sync copy is spared, no record below a high watermark, which is where acks=all
// answers and consumers read, is ever lost or changed. Once the faults end, the replicas converge.
func TestSimulatedReplicasLoseNoCommittedRecord(t *testing.T) {
	var committed, truncations, losses int
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		s := newSimulation(t, seed)
		s.run()
		committed, truncations, losses = committed+len(s.committed), truncations+s.truncations, losses+s.losses
	}
	t.Logf("seeds from %d: %d records committed, %d tails truncated, %d tails or disks lost", *firstSeed, committed, truncations, losses)
	require.NotZero(t, committed)
}

type event struct {
	at time.Duration
	do func()
}

type simulation struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	clock  time.Duration
	events []event // The latest first.
	stormy bool

	images  []*metadata.Image // By raft index.
	changes []metadata.Change // What led to each image but the first.
	brokers []*broker         // By node id.

	committed           []record
	written             int32
	truncations, losses int
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	s.images = []*metadata.Image{metadata.NewImage(metadata.Globals{}, nil, nil)}
	for id := range metadata.NodeID(simBrokers) {
		b := &broker{simulation: s, id: id, cleanEpoch: -1}
		s.brokers = append(s.brokers, b)
		b.start()
		s.apply(b.registration)
	}
	s.apply(&metadata.CreateTopic{
		ID: simPartition.Topic, Name: "t", Replicas: []metadata.NodeSet{s.someBrokers(2 + s.random.IntN(2))}, Configs: s.someConfigs(),
	})
	return s
}

func (s *simulation) run() {
	for _, b := range s.brokers {
		b.tick()
	}
	s.stormy = true
	for calm := time.Duration(1+s.random.IntN(8)) * simTick; s.clock < stormLength; {
		s.advance(s.upTo(calm))
		s.strike()
	}

	s.stormy = false
	for _, b := range s.brokers {
		if b.failed {
			b.stop(false)
		}
	}
	for stormEnd := s.written; !s.healed(stormEnd); s.advance(simTick) {
		s.check(s.clock < stormLength+calmLength, "the partition did not heal")
	}
}

// healed reports whether all replicas are in sync and equal, and hold a record later than the given one.
func (s *simulation) healed(after int32) bool {
	p := s.partition()
	if p.Leader == metadata.NoNode || len(p.ISR) < len(p.Replicas) || p.Reassigning() || p.HasCandidates() {
		return false
	}
	for _, id := range p.Replicas {
		if log := s.brokers[id].log; log == nil || !slices.Equal(log.records, s.committed) || log.highWatermark != log.end() {
			return false
		}
	}
	return len(s.committed) > 0 && s.committed[len(s.committed)-1].value > after
}

// strike injects one fault, or does what an operator might.
func (s *simulation) strike() {
	b, p := s.brokers[s.random.IntN(simBrokers)], s.partition()
	if p.Leader != metadata.NoNode && s.oneIn(3) {
		b = s.brokers[p.Leader]
	}
	switch s.random.IntN(14) {
	case 0:
		b.stop(true)
	case 1:
		b.stop(false)
	case 2, 3:
		if s.sparesACopy(b) {
			b.loseData(s.oneIn(3))
		}
	case 4:
		b.failDisk()
	case 5:
		b.cutOffUntil = s.clock + s.upTo(3*simMaxLag)
	case 6:
		b.staleUntil = s.clock + s.upTo(5*simMaxLag)
	case 7, 8:
		s.fence(b)
	case 9, 10:
		if target := s.someBrokers(1 + s.random.IntN(3)); slices.ContainsFunc(target, s.isWhole) {
			s.apply(&metadata.Reassign{Moves: []metadata.Move{{Partition: simPartition, Target: target}}})
		}
	case 11: // The controller cannot take a loss into account before it has heard of it.
		if len(p.ISR.With(p.Eligible...).Where(s.isDamaged)) == 0 {
			s.apply(&metadata.Reassign{Moves: []metadata.Move{{Partition: simPartition, Cancel: true}}})
		}
	case 12:
		s.apply(&metadata.SetTopicConfigs{Topic: simPartition.Topic, From: s.image().Topics.Get(simPartition.Topic).Configs, To: s.someConfigs()})
	case 13:
		s.apply(&metadata.ElectLeaders{Partitions: []metadata.PartitionID{simPartition}})
	}
}

// sparesACopy is the promise: besides the victim, a replica that may lead must be whole, and so
// must one of those that a reassignment will end with.
func (s *simulation) sparesACopy(victim *broker) bool {
	p := s.partition()
	spares := func(set metadata.NodeSet) bool { return slices.ContainsFunc(set.Without(victim.id), s.isWhole) }
	return spares(candidates(p)) && (!p.Reassigning() || spares(p.Target))
}

func (s *simulation) isDamaged(id metadata.NodeID) bool { return s.brokers[id].damaged }
func (s *simulation) isWhole(id metadata.NodeID) bool   { return !s.brokers[id].damaged }

func candidates(p *metadata.Partition) metadata.NodeSet {
	return slices.Concat(p.ISR, p.Eligible, p.Unclean)
}

func (s *simulation) fence(b *broker) {
	s.apply(&metadata.FenceNode{Node: b.id, Epoch: s.image().Nodes[b.id].Epoch, Fenced: true})
}

// apply commits a record to the raft log.
func (s *simulation) apply(change metadata.Change) {
	image, _, _ := s.image().Apply(uint64(len(s.images)), change)
	s.images, s.changes = append(s.images, image), append(s.changes, change)
	if p := s.partition(); p != nil {
		for _, b := range s.brokers {
			if b.epochIn(image) != 0 && (p.ISR.Has(b.id) || !candidates(p).Has(b.id)) {
				b.damaged = false // The controller knows of the loss, and answers for what follows.
			}
		}
		s.checkCandidates()
	}
}

// expose notes what a replica shows below its high watermark.
func (s *simulation) expose(b *broker) {
	shown := b.log.records[:b.log.highWatermark]
	known := min(len(shown), len(s.committed))
	if !slices.Equal(shown[:known], s.committed[:known]) {
		s.fail("broker %d shows %v, but %v was committed", b.id, shown, s.committed)
	}
	s.committed = append(s.committed, shown[known:]...)
	s.checkCandidates()
}

// checkCandidates checks the invariant of metadata.Partition.
func (s *simulation) checkCandidates() {
	p := s.partition()
	for _, b := range s.brokers {
		candidate := p.ISR.Has(b.id) || p.Eligible.Has(b.id) || p.Unclean.Has(b.id)
		if candidate && !b.damaged && !b.log.holds(s.committed) {
			s.fail("broker %d may lead, but holds %v where %v was committed", b.id, b.log, s.committed)
		}
	}
}

func (s *simulation) check(ok bool, complaint string) {
	if !ok {
		s.fail("%s", complaint)
	}
}

func (s *simulation) fail(format string, args ...any) {
	for i := max(len(s.changes)-20, simBrokers); i < len(s.changes); i++ {
		s.t.Logf("%3d %T%+v\n    %+v", i+1, s.changes[i], s.changes[i], s.images[i+1].Partition(simPartition))
	}
	s.t.Fatalf("at %v: %s\nrepeat with -seed %d -schedules 1", s.clock, fmt.Sprintf(format, args...), s.seed)
}

func (s *simulation) image() *metadata.Image         { return s.images[len(s.images)-1] }
func (s *simulation) partition() *metadata.Partition { return s.image().Partition(simPartition) }
func (s *simulation) now() time.Time                 { return time.Unix(0, int64(s.clock)) }
func (s *simulation) oneIn(n int) bool               { return s.random.IntN(n) == 0 }

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d)))
}

func (s *simulation) offsetUpTo(end batch.Offset) batch.Offset {
	return batch.Offset(s.random.Int64N(int64(end) + 1))
}

func (s *simulation) someBrokers(count int) (set metadata.NodeSet) {
	for _, id := range s.random.Perm(simBrokers)[:count] {
		set = append(set, metadata.NodeID(id))
	}
	return set
}

func (s *simulation) someConfigs() map[string]string {
	return map[string]string{minISRKey: strconv.Itoa(1 + s.random.IntN(3))}
}

func (s *simulation) after(d time.Duration, do func()) {
	at := s.clock + d
	s.events = slices.Insert(s.events, sort.Search(len(s.events), func(i int) bool { return s.events[i].at <= at }), event{at, do})
}

func (s *simulation) advance(d time.Duration) {
	until := s.clock + d
	for last := len(s.events) - 1; s.events[last].at <= until; last = len(s.events) - 1 {
		next := s.events[last]
		s.events, s.clock = s.events[:last], next.at
		next.do()
	}
	s.clock = until
}

// delay is how long a message takes. In a storm, some take long enough to be overtaken by many.
func (s *simulation) delay() time.Duration {
	if s.stormy && s.oneIn(12) {
		return s.upTo(3 * simMaxLag)
	}
	return s.upTo(simTick / 5)
}

// send carries a message between brokers: once, or in a storm also never or twice.
func (s *simulation) send(from, to *broker, deliver func()) {
	if s.clock < max(from.cutOffUntil, to.cutOffUntil) || (s.stormy && s.oneIn(20)) {
		return
	}
	s.after(s.delay(), deliver)
	if s.stormy && s.oneIn(10) {
		s.after(s.delay(), deliver)
	}
}
