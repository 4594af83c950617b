package group_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Members of both protocols suffer lost, repeated and reordered messages. They crash, leave, change
// subscription and change protocol, while topics grow, go and come back, writes fail, and coordinators
// restart from cleaned logs. No two members ever read the same partition, and once the faults end
// every partition is read.
func TestSimulatedConsumersNeverShareAPartition(t *testing.T) {
	t.Parallel()
	var handOvers, typeChanges int
	for seed := *firstSeed; seed <= *firstSeed+*schedules/4; seed++ { // These schedules take longer.
		f := newFleet(t, seed)
		f.run()
		handOvers, typeChanges = handOvers+f.handOvers, typeChanges+f.typeChanges
	}
	t.Logf("seeds from %d: %d hand-overs, %d changes of type", *firstSeed, handOvers, typeChanges)
	require.NotZero(t, handOvers)
}

// fleet is a simulation whose members read partitions.
type fleet struct {
	*simulation
	topics, cataloged map[string]assignor.Topic
	catalog           *group.Catalog
	readers           []*simReader
	mixed             bool // Members may speak the classic protocol.

	lastOwner   map[assignor.Partition]*simReader
	handOvers   int
	lastType    string
	typeChanges int
}

func newFleet(t *testing.T, seed uint64) *fleet {
	f := &fleet{
		simulation: &simulation{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 1)), now: epoch, stormy: true, open: map[journal.Ticket]func(any, error){}},
		topics:     map[string]assignor.Topic{"orders": {ID: [16]byte{1}, Partitions: 4}},
		lastOwner:  map[assignor.Partition]*simReader{}, mixed: seed%3 != 0,
	}
	f.changeTopics()
	settings := group.ConsumerSettings{
		SessionTimeout: simSession, AssignmentInterval: time.Duration(f.random.IntN(2)) * 500 * time.Millisecond, MaxSize: 100,
		Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: f.random.IntN(5) > 0,
	}
	f.config = group.Config{
		Holds:             func(string, string) bool { return false },
		MaxSessionTimeout: time.Hour, MaxGroupSize: 100,
		OffsetRetention: func() time.Duration { return time.Hour }, RetentionCheckInterval: 5 * time.Second,
		UniqueID:  func() string { return fmt.Sprint(f.unique()) },
		Catalog:   func() *group.Catalog { return f.catalog },
		Consumers: func(string) group.ConsumerSettings { return settings },
	}
	f.reload()
	for i := range 2 + f.random.IntN(3) {
		r := &simReader{fleet: f, owned: map[assignor.Partition]bool{}}
		if f.random.IntN(3) == 0 {
			r.who.InstanceID = new(fmt.Sprint("static", i))
		}
		f.readers = append(f.readers, r)
		f.after(f.upTo(3*time.Second), r.start)
	}
	return f
}

func (f *fleet) changeTopics() {
	switch _, exists := f.topics["refunds"]; {
	case f.random.IntN(3) == 0:
		f.topics["orders"] = assignor.Topic{ID: [16]byte{1}, Partitions: f.topics["orders"].Partitions + 1}
	case exists && f.random.IntN(2) == 0:
		delete(f.topics, "refunds")
	default:
		f.topics["refunds"] = assignor.Topic{ID: [16]byte{2, byte(f.random.Uint32()), byte(f.unique())}, Partitions: 3}
	}
	if f.cataloged == nil {
		f.cataloged = map[string]assignor.Topic{}
	}
	f.catalog = withOnly(f.catalog, f.cataloged, f.topics)
}

// cleanAndReload starts a new coordinator on a log whose older part has been cleaned.
func (f *fleet) cleanAndReload() {
	f.log = cleaned(f.log, f.random.IntN(len(f.log)+1))
	f.reload()
}

// cleaned drops, before an offset, the tombstones and the records that later ones there replace.
func cleaned(log []journal.Record, before int) (kept []journal.Record) {
	last := map[string]int{}
	for i, record := range log[:before] {
		last[string(record.Key)] = i
	}
	for i, record := range log {
		if i >= before || last[string(record.Key)] == i && record.Value != nil {
			kept = append(kept, record)
		}
	}
	return kept
}

func (f *fleet) run() {
	for range f.random.IntN(4) {
		f.after(f.upTo(stormLength), f.cleanAndReload)
		f.after(f.upTo(stormLength), f.changeTopics)
	}
	f.runFor(stormLength)
	f.stormy = false
	f.runFor(calmLength / 2)
	for _, r := range f.readers {
		r.mustRejoin = true // As a classic leader does when it hears of new partitions.
	}
	f.runFor(calmLength / 4)

	listings := f.machine.List(group.Filter{})
	f.check(len(listings) == 1 && listings[0].State == group.Stable, "the group has not converged: %+v", listings)
	for name, topic := range f.topics {
		wanted := name == "orders" || slices.ContainsFunc(f.readers, func(r *simReader) bool { return r.regex != "" })
		for index := range topic.Partitions {
			p := assignor.Partition{Topic: topic.ID, Index: index}
			read := slices.ContainsFunc(f.readers, func(r *simReader) bool { return r.reads(p) })
			f.check(read == wanted, "%s-%d is read: %v", name, index, read)
		}
	}
	live := f.describe()
	f.log = cleaned(f.log, len(f.log))
	f.reload()
	f.check(reflect.DeepEqual(live, f.describe()), "memory holds %+v and the log %+v", live, f.describe())

	f.readers = nil
	f.runFor(4 * simRebalance)
	f.check(len(f.open) == 0, "%d requests were never answered", len(f.open))
	f.check(len(f.machine.List(group.Filter{})) == 0, "the abandoned group remains")
	f.check(len(cleaned(f.log, len(f.log))) == 0, "the abandoned group has left records")
}

func (f *fleet) describe() (description any) {
	answered := false
	f.perform(consumer.Describe(f.machine, f.now, f.ticket(func(result any, _ error) { description, answered = result, true }), "g"))
	for !answered {
		f.runFor(10 * time.Millisecond)
	}
	return description
}

// give starts a member reading a partition, which nobody else may be.
func (f *fleet) give(to *simReader, p assignor.Partition) {
	for _, other := range f.readers {
		f.check(other == to || !other.reads(p), "%v is read by %q and by %q", p, other.who.MemberID, to.who.MemberID)
	}
	if last := f.lastOwner[p]; last != nil && last != to {
		f.handOvers++
	}
	to.owned[p], f.lastOwner[p] = true, to
	for _, listing := range f.machine.List(group.Filter{}) {
		if f.lastType != "" && f.lastType != listing.Type {
			f.typeChanges++
		}
		f.lastType = listing.Type
	}
}
