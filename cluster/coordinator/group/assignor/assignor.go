// Package assignor shares partitions among the members of a consumer group.
//
// An assignor gives each partition of a subscribed topic to exactly one of that topic's subscribers.
// The same members in the same order always get the same result.
package assignor

import (
	"bytes"
	"cmp"
	"slices"
)

// Topic is a topic that exists.
type Topic struct {
	ID         [16]byte
	Partitions int32
}

// Partition is a partition of one incarnation of a topic.
type Partition struct {
	Topic [16]byte
	Index int32
}

// Compare orders partitions by topic, then by index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(bytes.Compare(p.Topic[:], other.Topic[:]), cmp.Compare(p.Index, other.Index))
}

// Member is what an assignor knows of a member.
type Member struct {
	Topics []Topic // No topic twice.
	// Previous is its share of the last assignment. It may name partitions that are gone.
	Previous []Partition
}

// Func returns each member's share, sorted.
type Func func(members []Member) [][]Partition

// Named returns the assignor that clients know by a name, or nil.
func Named(name string) Func {
	switch name {
	case "uniform":
		return Uniform
	case "range":
		return Range
	}
	return nil
}

// audience is a topic with its subscribers, as ascending indexes of members.
type audience struct {
	Topic
	members []int
}

// audiences lists the subscribed topics in order of first mention.
func audiences(members []Member) (all []*audience) {
	byID := map[[16]byte]*audience{}
	for i, member := range members {
		for _, topic := range member.Topics {
			a := byID[topic.ID]
			if a == nil {
				a = &audience{Topic: topic}
				byID[topic.ID], all = a, append(all, a)
			}
			a.members = append(a.members, i)
		}
	}
	return all
}

func sortEach(shares [][]Partition) [][]Partition {
	for _, share := range shares {
		slices.SortFunc(share, Partition.Compare)
	}
	return shares
}

// Range cuts each topic into consecutive runs, one for each subscriber in order. So topics with the
// same subscribers and as many partitions are cut alike, which joins rely on.
func Range(members []Member) [][]Partition {
	shares := make([][]Partition, len(members))
	for _, a := range audiences(members) {
		each, extra := int(a.Partitions)/len(a.members), int(a.Partitions)%len(a.members)
		for rank, member := range a.members {
			for index := rank*each + min(rank, extra); index < (rank+1)*each+min(rank+1, extra); index++ {
				shares[member] = append(shares[member], Partition{a.ID, int32(index)})
			}
		}
	}
	return sortEach(shares)
}
