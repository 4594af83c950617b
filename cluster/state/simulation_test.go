package state_test

import (
	"bytes"
	"flag"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule to simulate")
	schedules = flag.Uint64("schedules", 2000, "how many schedules to simulate")
)

const (
	simBrokers, simPartitions, simProducers = 3, 2, 3

	stormSteps = 200
	calmRounds = 20
)

// Idempotent producers write through several brokers, while requests, commits and answers are lost,
// repeated and reordered, and partitions are trimmed, compacted, deleted and created again. Each
// batch is stored once, in order, where its answer said. The brokers' copies of the state, which lag
// and restore each other's snapshots, end up equal to the byte.
func TestSimulatedSequencerStoresEachBatchOnceAndInOrder(t *testing.T) {
	var stored, duplicates, restores int
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		s := newSimulation(t, seed)
		s.run()
		stored, duplicates, restores = stored+s.stored, duplicates+s.duplicates, restores+s.restores
	}
	t.Logf("seeds from %d: %d batches stored, %d duplicates answered, %d snapshots restored", *firstSeed, stored, duplicates, restores)
	require.NotZero(t, stored)
}

type simulation struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	stormy bool

	inFlight []func()
	log      [][]byte     // Raft index i is log[i-1].
	leader   *state.State // Has applied the whole log, and never restores a snapshot.
	brokers  []*broker

	topic     metadata.TopicID
	producers []*producer
	history   map[metadata.PartitionID]*history
	bucket    map[place][]*sent
	objects   []sequencer.Object

	stored, duplicates, restores int
}

// history is all that a partition has ever held.
type history struct {
	batches    []*sent
	start, end batch.Offset
}

// place is where an extent lies.
type place struct {
	object   sequencer.Object
	position uint32
}

type broker struct {
	*state.State
	applied int
	waiting []*sent // For its next flush.
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), leader: state.New(), bucket: map[place][]*sent{}}
	for range simBrokers {
		s.brokers = append(s.brokers, &broker{State: state.New()})
	}
	s.createTopic()
	return s
}

func (s *simulation) run() {
	s.stormy = true
	for range stormSteps {
		s.step()
	}
	s.stormy = false
	for round := 0; len(s.inFlight) > 0 || slices.ContainsFunc(s.producers, (*producer).isWaiting); round++ {
		s.check(round < calmRounds, "a producer is stuck")
		for _, p := range s.producers {
			p.retry()
		}
		for _, b := range s.brokers {
			s.flush(b)
		}
		for len(s.inFlight) > 0 {
			s.deliver(0)
		}
	}

	want := s.encode(s.leader.Snapshot())
	s.checkIndexes(s.leader)
	for _, b := range s.brokers {
		s.catchUp(b, len(s.log))
		s.checkIndexes(b.State)
		s.check(bytes.Equal(want, s.encode(b.Snapshot())), "two copies of the state differ")
		s.check(totals(b.Summary()) == totals(s.leader.Summary()), "two copies of the state have different totals")
	}
}

// totals is what a snapshot leaves out, and restoring works out again.
func totals(summary sequencer.Summary) [3]int {
	return [...]int{summary.WALExtents, summary.PackedExtents, summary.DeadObjects}
}

func (s *simulation) step() {
	b, p := s.someBroker(), s.producers[s.random.IntN(simProducers)]
	switch n := s.random.IntN(200); {
	case n < 40:
		p.produce()
	case n < 50:
		p.retry()
	case n < 75:
		s.flush(b)
	case n < 85:
		s.catchUp(b, b.applied+s.random.IntN(len(s.log)-b.applied+1))
	case n < 89:
		s.trim(p.partition)
	case n < 95:
		s.compact(b, p.partition)
	case n < 98:
		s.copySnapshot(b, s.someBroker())
	case n == 98 && s.oneIn(2):
		s.apply(&metadata.DeleteTopic{Topic: s.topic})
		s.createTopic()
	case len(s.inFlight) > 0 && s.oneIn(3):
		s.deliver(s.random.IntN(len(s.inFlight)))
	case len(s.inFlight) > 0:
		s.deliver(0)
	}
}

// createTopic starts afresh under the same name. What is in flight for the old topic stays so.
func (s *simulation) createTopic() {
	s.topic[0]++
	s.apply(&metadata.CreateTopic{ID: s.topic, Name: "t", Diskless: true, Replicas: make([]metadata.NodeSet, simPartitions)})
	s.history, s.producers = map[metadata.PartitionID]*history{}, nil
	for id := range int64(simProducers) {
		p := newProducer(s, id, metadata.PartitionID{Topic: s.topic, Index: int32(id % simPartitions)})
		s.producers, s.history[p.partition] = append(s.producers, p), &history{}
	}
}

func (s *simulation) newObject(count int, format uint8) sequencer.Object {
	object := sequencer.Object{Generation: 1, Sequence: uint64(len(s.objects)), Bytes: uint32(count), Format: format}
	s.objects = append(s.objects, object)
	return object
}

// flush uploads what a broker has gathered, each batch one byte long, and proposes its commit.
func (s *simulation) flush(b *broker) {
	batches := b.waiting
	if b.waiting = nil; len(batches) == 0 {
		return
	}
	commit := &sequencer.Commit{Object: s.newObject(len(batches), 0), TimeMs: int64(len(s.log))}
	for i, one := range batches {
		s.bucket[place{commit.Object, uint32(i)}] = batches[i : i+1]
		commit.Batches = append(commit.Batches, sequencer.Batch{
			Partition: one.from.partition, Position: uint32(i), Length: 1, Records: one.records,
			Producer: one.stamp, KnownOnly: one.stamp.FirstSequence != 0, // The owners never settle.
		})
	}
	s.send(func() {
		outcomes, _ := s.apply(commit).Value.([]sequencer.Outcome)
		for i, outcome := range outcomes {
			s.judge(batches[i], outcome)
			s.send(func() { batches[i].acknowledged = batches[i].acknowledged || outcome.Err == nil })
		}
	})
}

// judge holds a batch's outcome against the history, and adds to that.
func (s *simulation) judge(one *sent, outcome sequencer.Outcome) {
	h := s.history[one.from.partition]
	switch {
	case h == nil:
		s.check(outcome.Err != nil, "a batch was stored in a deleted topic")
	case one.base >= 0 && outcome.Err != nil:
		s.check(one.acknowledged, "a retry was refused, though its batch is stored")
	case one.base >= 0:
		s.duplicates++
		s.check(outcome.Written.Base == one.base, "a batch was stored twice")
	case one.previous != nil && one.previous.base < 0:
		s.check(outcome.Err != nil, "a batch overtook an earlier one")
	default:
		s.stored++
		s.check(outcome.Err == nil, "a batch was refused in its turn")
		s.check(outcome.Written.Base == h.end, "a batch was not stored at the end")
		one.base, h.end, h.batches = h.end, h.end+batch.Offset(one.records), append(h.batches, one)
	}
}

func (s *simulation) trim(id metadata.PartitionID) {
	start := batch.Offset(s.random.Int64N(int64(s.history[id].end)+4) - 1)
	s.send(func() {
		outcome, h := s.apply(&sequencer.Trim{Partition: id, Start: start, TimeMs: int64(len(s.log))}), s.history[id]
		s.check((outcome.Err == nil) == (h != nil && start <= h.end), "a trim had the wrong outcome")
		if outcome.Err == nil {
			if h.start = max(h.start, start); start == -1 {
				h.start = h.end
			}
		}
	})
}

// compact merges a run of extents, as a broker that may lag sees them.
func (s *simulation) compact(b *broker, id metadata.PartitionID) {
	index, _ := b.Index(id)
	run := slices.Collect(index.Extents.All())
	if len(run) == 0 {
		return
	}
	run = run[s.random.IntN(len(run)):]
	run = run[:1+s.random.IntN(len(run))]
	swap := &sequencer.Swap{Object: s.newObject(1, packed.Format), AsOf: b.Summary().Applied, TimeMs: int64(len(s.log))}
	swap.Ranges = []sequencer.Range{{Partition: id, Extent: sequencer.Extent{Length: 1, Base: run[0].Base, End: run[len(run)-1].End}}}
	s.bucket[place{swap.Object, 0}] = s.read(run)
	s.send(func() { s.apply(swap) })
}

func (s *simulation) read(extents []sequencer.Extent) (batches []*sent) {
	for _, extent := range extents {
		held := s.bucket[place{extent.Object, extent.Position}]
		last := held[len(held)-1]
		s.check(extent.Base == held[0].base && extent.End == last.base+batch.Offset(last.records), "an extent has the wrong offsets")
		batches = append(batches, held...)
	}
	return batches
}

// checkIndexes reads every partition through a copy that is up to date.
func (s *simulation) checkIndexes(current *state.State) {
	indexed := map[sequencer.Object]bool{}
	for id, h := range s.history {
		index, _ := current.Index(id)
		s.check(index.Start == h.start && index.End == h.end, "a partition has the wrong start or end")
		trimmed := func(one *sent) bool { return one.base+batch.Offset(one.records) <= h.start }
		s.check(slices.Equal(slices.DeleteFunc(s.read(slices.Collect(index.Extents.All())), trimmed), slices.DeleteFunc(slices.Clone(h.batches), trimmed)),
			"a partition does not hold what was stored")
		for extent := range index.Extents.All() {
			indexed[extent.Object] = true
		}
	}
	for _, object := range s.objects {
		s.check(current.Indexed(object) == indexed[object], "the ledger is wrong about an object")
	}
}

// copySnapshot takes a snapshot now, and writes it out only when it arrives, by when its source may
// have moved on. A broker that restores an old one is one that has restarted.
func (s *simulation) copySnapshot(from, to *broker) {
	write, index := from.Snapshot(), from.applied
	taken := s.encode(write)
	s.catchUp(from, len(s.log))
	s.send(func() {
		s.restores++
		s.check(bytes.Equal(taken, s.encode(write)), "later records changed a snapshot")
		require.NoError(s.t, to.Restore(bytes.NewReader(taken)))
		to.applied = index
	})
}

func (s *simulation) encode(write func(io.Writer) error) []byte {
	var snapshot bytes.Buffer
	require.NoError(s.t, write(&snapshot))
	return snapshot.Bytes()
}

func (s *simulation) apply(record state.Record) state.Outcome {
	s.log = append(s.log, state.Encode(record))
	return s.leader.Apply(uint64(len(s.log)), s.log[len(s.log)-1]).(state.Outcome)
}

func (s *simulation) catchUp(b *broker, index int) {
	for ; b.applied < index; b.applied++ {
		b.Apply(uint64(b.applied+1), s.log[b.applied])
	}
}

// send queues a message: once, or in a storm also never or twice.
func (s *simulation) send(deliver func()) {
	if s.stormy && s.oneIn(12) {
		return
	}
	if s.inFlight = append(s.inFlight, deliver); s.stormy && s.oneIn(8) {
		s.inFlight = append(s.inFlight, deliver)
	}
}

func (s *simulation) deliver(i int) {
	next, logged := s.inFlight[i], len(s.log)
	s.inFlight = slices.Delete(s.inFlight, i, i+1)
	if next(); len(s.log) > logged && s.oneIn(3) {
		s.checkIndexes(s.leader)
	}
}

func (s *simulation) someBroker() *broker { return s.brokers[s.random.IntN(simBrokers)] }
func (s *simulation) oneIn(n int) bool    { return s.random.IntN(n) == 0 }

func (s *simulation) check(ok bool, complaint string) {
	if !ok {
		s.t.Fatalf("at raft index %d: %s\nrepeat with -seed %d -schedules 1", len(s.log), complaint, s.seed)
	}
}
