package metadata

import (
	"encoding/binary"
	"slices"
)

// Owners is the brokers among which one client's diskless partitions are spread, in their OwnerOrder.
type Owners NodeSet

// Owners returns the live brokers that serve a listener in a zone, or in all zones if it has none.
func (im *Image) Owners(listener, zone string) Owners {
	if inZone := im.ownersIn(listener, zone); len(inZone) > 0 {
		return inZone
	}
	return im.ownersIn(listener, allZones)
}

func (im *Image) ownersIn(listener, zone string) Owners {
	return slices.DeleteFunc(Owners(im.orderedBrokers(zone)), func(id NodeID) bool {
		_, serves := im.Nodes[id].Endpoint(listener)
		return !serves
	})
}

// Leaders returns the owner of each of a topic's partitions, by index, or NoNode if there is no broker.
//
// An owner is a routing hint; any broker would do. But a client that heard of different owners from different brokers
// would keep changing its connections. So a format's rule never changes, and a cluster keeps the uneven one of
// format 1 for as long as it may have a node of that release.
func (o Owners) Leaders(format Format, topic TopicID, partitions int) []NodeID {
	if format >= Format2 && len(o) > 1 {
		return o.spreadEvenly(topic, partitions)
	}
	leaders := make([]NodeID, partitions)
	for index := range leaders {
		partition := hashPartition(topic, int32(index))
		leaders[index] = o.Pick(func(node NodeID) uint64 { return mix(partition ^ mix(uint64(node)+1)) })
	}
	return leaders
}

// Pick chooses a node by rendezvous hashing: one that joins or leaves takes or gives up its own share, and
// nothing else moves. weigh hashes a node together with what is to be placed. Nodes of different releases
// must agree on the choice, so a caller's hash can never change.
func (o Owners) Pick(weigh func(NodeID) uint64) NodeID {
	owner, highest := NoNode, uint64(0)
	for _, node := range o {
		if weight := weigh(node); weight >= highest {
			owner, highest = node, weight
		}
	}
	return owner
}

// hashPartition gives each index of one topic a different hash.
func hashPartition(topic TopicID, index int32) uint64 {
	return mix(binary.BigEndian.Uint64(topic[:8]) ^ mix(binary.BigEndian.Uint64(topic[8:])+uint64(index)))
}

// mix is the SplitMix64 finalizer. Every broker must compute the same weights.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
