package assignor_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
)

func randomTopics(random *rand.Rand, most int) (topics []assignor.Topic) {
	for i := range 1 + random.IntN(4) {
		topics = append(topics, assignor.Topic{ID: [16]byte{byte(i)}, Partitions: int32(1 + random.IntN(most))})
	}
	return topics
}

func reads(member assignor.Member, p assignor.Partition) bool {
	return slices.ContainsFunc(member.Topics, func(t assignor.Topic) bool { return t.ID == p.Topic && p.Index < t.Partitions })
}

// requireWhole checks that each subscribed partition has one owner, who subscribes to it.
func requireWhole(t *testing.T, seed uint64, members []assignor.Member, shares [][]assignor.Partition) {
	topics, owned, want := map[assignor.Topic]bool{}, map[assignor.Partition]bool{}, 0
	for i, member := range members {
		for _, topic := range member.Topics {
			if !topics[topic] {
				topics[topic], want = true, want+int(topic.Partitions)
			}
		}
		require.True(t, slices.IsSortedFunc(shares[i], assignor.Partition.Compare), "seed %d", seed)
		for _, p := range shares[i] {
			require.True(t, reads(member, p) && !owned[p], "seed %d", seed)
			owned[p] = true
		}
	}
	require.Len(t, owned, want, "seed %d", seed)
}

func TestUniformCannotBeBetterBalancedWhateverTheSubscriptions(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		topics, members := randomTopics(random, 12), make([]assignor.Member, 1+random.IntN(7))
		for i := range members {
			members[i].Topics = slices.DeleteFunc(slices.Clone(topics), func(assignor.Topic) bool { return random.IntN(2) == 0 })
			for range random.IntN(15) { // Some are gone, not subscribed to, or another member's too.
				members[i].Previous = append(members[i].Previous, assignor.Partition{Topic: [16]byte{byte(random.IntN(5))}, Index: random.Int32N(12)})
			}
		}
		requireWhole(t, seed, members, assignor.Range(members))
		shares := assignor.Uniform(members)
		requireWhole(t, seed, members, shares)

		for from := range members {
			for reached, i := []int{from}, 0; i < len(reached); i++ {
				require.Less(t, len(shares[from])-len(shares[reached[i]]), 2, "seed %d", seed)
				for to, member := range members {
					if !slices.Contains(reached, to) && slices.ContainsFunc(shares[reached[i]], func(p assignor.Partition) bool { return reads(member, p) }) {
						reached = append(reached, to)
					}
				}
			}
			members[from].Previous = shares[from]
		}
		require.Equal(t, shares, assignor.Uniform(members), "seed %d: a balanced assignment must stand", seed)
	}
}

func TestUniformMovesAsFewAsPossibleAmongEqualSubscribers(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		topics, members, total := randomTopics(random, 20), make([]assignor.Member, 1+random.IntN(7)), 0
		for _, topic := range topics {
			for index := range topic.Partitions {
				if total++; random.IntN(4) > 0 {
					owner := &members[random.IntN(1+random.IntN(len(members)))]
					owner.Previous = append(owner.Previous, assignor.Partition{Topic: topic.ID, Index: index})
				}
			}
		}
		couldKeep, extra := 0, total%len(members)
		for i := range members {
			members[i].Topics = topics
			if couldKeep += min(len(members[i].Previous), total/len(members)); len(members[i].Previous) > total/len(members) && extra > 0 {
				couldKeep, extra = couldKeep+1, extra-1
			}
		}
		kept := 0
		for i, share := range assignor.Uniform(members) {
			kept += len(slices.DeleteFunc(share, func(p assignor.Partition) bool { return !slices.Contains(members[i].Previous, p) }))
		}
		require.Equal(t, couldKeep, kept, "seed %d", seed)
	}
}

func TestRangeCutsEqualTopicsAlike(t *testing.T) {
	a, b := [16]byte{1}, [16]byte{2}
	member := assignor.Member{Topics: []assignor.Topic{{ID: a, Partitions: 3}, {ID: b, Partitions: 3}}}
	require.Equal(t, [][]assignor.Partition{{{a, 0}, {a, 1}, {b, 0}, {b, 1}}, {{a, 2}, {b, 2}}}, assignor.Range([]assignor.Member{member, member}))
}
