package metadata

import (
	"cmp"
	"slices"
)

// ownerShare is the partitions of one topic that one broker leads.
type ownerShare struct {
	node NodeID
	// weight decides who gets one more when the partitions do not divide evenly. It differs from topic to
	// topic, which spreads small topics over the brokers.
	weight  uint64
	indexes []int32
}

// spreadEvenly gives each broker the same number of a topic's partitions, give or take one.
//
// The first broker starts with them all. The others join in their order, and each takes what those before it then have
// too many. No broker's due rises when another joins, so a broker that is added at the end moves exactly its
// own share. Only a broker's position counts, not its id, so one that takes another's place takes that one's partitions.
func (o Owners) spreadEvenly(topic TopicID, partitions int) []NodeID {
	weightAt := func(position int) uint64 { return hashPartition(topic, int32(-1-position)) }
	shares := []ownerShare{{node: o[0], weight: weightAt(0), indexes: shuffledIndexes(topic, partitions)}}
	for position := 1; position < len(o); position++ {
		newcomer := ownerShare{node: o[position], weight: weightAt(position)}
		shares = joinShares(shares, newcomer, partitions/(position+1), partitions%(position+1))
	}
	leaders := make([]NodeID, partitions)
	for _, share := range shares {
		for _, index := range share.indexes {
			leaders[index] = share.node
		}
	}
	return leaders
}

// joinShares adds a broker to shares, which are sorted by weight. Afterwards every broker has each partitions, and the first
// spare brokers one more. A broker that has none is left out, so a small topic costs little in a large cluster.
func joinShares(shares []ownerShare, newcomer ownerShare, each, spare int) []ownerShare {
	at, _ := slices.BinarySearchFunc(shares, newcomer, func(a, b ownerShare) int { return cmp.Compare(a.weight, b.weight) })
	shares = slices.Insert(shares, at, newcomer)
	for rank := range shares {
		due := each
		if rank < spare {
			due++
		}
		if rank != at {
			shares[at].indexes = append(shares[at].indexes, shares[rank].indexes[due:]...)
			shares[rank].indexes = shares[rank].indexes[:due]
		}
	}
	if each == 0 {
		return shares[:spare]
	}
	return shares
}

// shuffledIndexes orders a topic's partitions by their hashes, or one broker would lead partition 0 of every topic.
func shuffledIndexes(topic TopicID, partitions int) []int32 {
	indexes, hashes := make([]int32, partitions), make([]uint64, partitions)
	for index := range int32(partitions) {
		indexes[index], hashes[index] = index, hashPartition(topic, index)
	}
	slices.SortFunc(indexes, func(a, b int32) int { return cmp.Compare(hashes[a], hashes[b]) })
	return indexes
}
