package metadata_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func (r *rig) register(id metadata.NodeID, rack string) {
	r.apply(&metadata.RegisterNode{CleanEpoch: -1, Node: metadata.Node{
		ID: id, Broker: true, Rack: rack, Process: r.index + 1, Format: metadata.Format2,
		Endpoints: []metadata.Endpoint{{Listener: "PLAINTEXT"}},
	}})
}

// inFormat2 returns a rig whose brokers, with ids from 1, have all been upgraded.
func inFormat2(t *testing.T, racks ...string) *rig {
	r := newRig(t)
	for i, rack := range racks {
		r.register(metadata.NodeID(i+1), rack)
	}
	r.apply(r.DueRaise())
	return r
}

func (r *rig) leaders(zone string, topic metadata.TopicID, partitions int) []metadata.NodeID {
	return r.Owners("PLAINTEXT", zone).Leaders(r.Format(), topic, partitions)
}

func countLed(leaders []metadata.NodeID) map[metadata.NodeID]int {
	led := map[metadata.NodeID]int{}
	for _, id := range leaders {
		led[id]++
	}
	return led
}

func countMoved(before, after []metadata.NodeID) (moved int) {
	for i := range before {
		if before[i] != after[i] {
			moved++
		}
	}
	return moved
}

func requireEven(t require.TestingT, owners metadata.Owners, leaders []metadata.NodeID) {
	led, total := countLed(leaders), 0
	var counts []int
	for _, id := range owners {
		counts = append(counts, led[id])
		total += led[id]
	}
	require.Len(t, leaders, total, "only owners lead")
	require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1, "%v", counts)
}

func TestLeadersStayEvenAndFewMoveAsBrokersComeAndGo(t *testing.T) {
	zones := []string{"a", "b", "c"}
	rapid.Check(t, func(draws *rapid.T) {
		// Brokers 1 to 3 stay, so that every zone has one.
		racks := append(slices.Clone(zones), rapid.SliceOfN(rapid.SampledFrom(zones), 0, 60).Draw(draws, "racks")...)
		r := inFormat2(t, racks...)
		topic := metadata.TopicID(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(draws, "topic"))
		partitions := rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1, 2000)).Draw(draws, "partitions")
		zone := rapid.SampledFrom([]string{"", "a", "b"}).Draw(draws, "zone")

		for _, n := range rapid.SliceOfN(rapid.IntRange(4, 80), 10, 40).Draw(draws, "brokers that come or go") {
			id, before := metadata.NodeID(n), r.leaders(zone, topic, partitions)
			joins := !r.IsLive(id)
			switch {
			case r.Nodes[id] == nil:
				r.register(id, zones[n%len(zones)])
			case joins:
				r.unfence(id)
			case n%2 == 0:
				r.fence(id)
			default:
				r.apply(&metadata.UnregisterNode{Node: id})
			}

			owners, after := r.Owners("PLAINTEXT", zone), r.leaders(zone, topic, partitions)
			requireEven(draws, owners, after)
			if joins {
				require.Equal(draws, countLed(after)[id], countMoved(before, after), "only what the new broker leads has moved")
			} else {
				share := partitions/(len(owners)+1) + 1
				require.LessOrEqual(draws, countMoved(before, after), 2*share)
			}
		}
	})
}

func TestSmallTopicsAndFirstPartitionsSpreadOverTheBrokers(t *testing.T) {
	const topics, brokers = 6000, 6
	r := inFormat2(t, make([]string, brokers)...)
	for _, partitions := range []int{1, 2, 7, 12} {
		var first, all []metadata.NodeID
		for i := range topics {
			leaders := r.leaders("", metadata.TopicID{byte(i), byte(i >> 8)}, partitions)
			first, all = append(first, leaders[0]), append(all, leaders...)
		}
		for id := range maps.Keys(r.Nodes) {
			assert.InEpsilon(t, len(first)/brokers, countLed(first)[id], 0.1, "broker %d, %d partitions", id, partitions)
			assert.InEpsilon(t, len(all)/brokers, countLed(all)[id], 0.1, "broker %d, %d partitions", id, partitions)
		}
	}
}

func TestABrokerThatRegistersAgainKeepsItsPartitionsUnlessItsZoneIsAnother(t *testing.T) {
	r := inFormat2(t, "a", "a", "a", "b")
	before := r.leaders("a", only.Topic, 30)
	r.register(1, "a")
	assert.Equal(t, before, r.leaders("a", only.Topic, 30))
	r.register(1, "b")
	assert.Equal(t, metadata.Owners{3, 2}, r.Owners("PLAINTEXT", "a"))
	assert.Equal(t, metadata.Owners{4, 1}, r.Owners("PLAINTEXT", "b"))
}

// Nodes of different releases must name the same leaders, so these lists can never change.
func TestEachFormatKeepsItsRuleForLeaders(t *testing.T) {
	r := newRig(t)
	for _, id := range []metadata.NodeID{3, 1, 4, 2} {
		r.register(id, "")
	}
	assert.Equal(t, []metadata.NodeID{2, 3, 4, 2, 1, 3, 3, 2, 1, 3, 2, 3}, r.leaders("", only.Topic, 12))
	assert.Nil(t, r.OwnerOrder, "the first release could not read it")

	r.apply(r.DueRaise())
	assert.Equal(t, []metadata.NodeID{3, 3, 3, 1, 4, 2, 4, 2, 1, 2, 4, 1}, r.leaders("", only.Topic, 12))
	assert.Equal(t, r.index, r.OwnersChanged)
}

func TestInFormat1ABrokerThatJoinsOrLeavesMovesOnlyItsOwnShare(t *testing.T) {
	const partitions = 10_000
	four := metadata.Owners{1, 2, 3, 4}.Leaders(metadata.Format1, only.Topic, partitions)
	five := metadata.Owners{1, 2, 3, 4, 5}.Leaders(metadata.Format1, only.Topic, partitions)
	led := countLed(five)
	assert.Equal(t, led[5], countMoved(four, five))
	for id := range metadata.NodeID(5) {
		assert.InEpsilon(t, partitions/5, led[id+1], 0.1, "broker %d", id+1)
	}
}

func TestWithoutABrokerNobodyLeads(t *testing.T) {
	for _, format := range []metadata.Format{metadata.Format1, metadata.Format2} {
		assert.Equal(t, []metadata.NodeID{metadata.NoNode}, metadata.Owners{}.Leaders(format, only.Topic, 1))
	}
}

func TestOwnersComeFromTheClientsZoneWhileItHasALiveBroker(t *testing.T) {
	for _, r := range []*rig{newRig(t, "z1", "z2", "z2"), inFormat2(t, "z1", "z2", "z2")} {
		assert.Equal(t, metadata.Owners{2, 3}, r.Owners("PLAINTEXT", "z2"))
		assert.Equal(t, metadata.Owners{1, 2, 3}, r.Owners("PLAINTEXT", ""))
		r.fence(1)
		assert.ElementsMatch(t, metadata.Owners{2, 3}, r.Owners("PLAINTEXT", "z1"))
		assert.Empty(t, r.Owners("OTHER", ""))
	}
}

func BenchmarkLeaders(b *testing.B) {
	for _, brokers := range []int{12, 100} {
		var owners metadata.Owners
		for id := range metadata.NodeID(brokers) {
			owners = append(owners, id)
		}
		for _, partitions := range []int{5, 10_000} {
			b.Run(fmt.Sprintf("%d brokers, %d partitions", brokers, partitions), func(b *testing.B) {
				for b.Loop() {
					owners.Leaders(metadata.Format2, only.Topic, partitions)
				}
			})
		}
	}
}
