package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// Place chooses the replicas of count new partitions. Leaders go round the live brokers from a
// point that seed picks; each partition's replicas cover as many racks as they can. Brokers at their
// storage limit, and then fenced ones, are used only when the others are too few.
func (im *Image) Place(count, factor int, seed uint32) ([]NodeSet, error) {
	live, all := im.LiveBrokers(), im.Brokers()
	ring := alternateRacks(im.withRoom(live))
	switch {
	case factor < 1:
		return nil, refusal.New(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	case factor > len(all):
		return nil, refusal.New(kerr.InvalidReplicationFactor, "replication factor %d is more than the %d registered brokers", factor, len(all))
	case len(ring) == 0:
		return nil, refusal.New(kerr.InvalidReplicationFactor, "no broker is alive")
	}
	placed := make([]NodeSet, count)
	for i := range placed {
		turn := int(seed%(1<<20)) + i
		leader := turn % len(ring)
		// Followers start further on with each lap, so a broker's partitions fail over to many.
		others := slices.Concat(ring[leader+1:], ring[:leader])
		shift := turn / len(ring) % max(len(others), 1)
		replicas := im.Extend(NodeSet{ring[leader].ID}, slices.Concat(others[shift:], others[:shift]), factor)
		placed[i] = im.Extend(im.Extend(replicas, live, factor), all, factor)
	}
	return placed, nil
}

// Extend adds candidates to replicas until there are factor, each time taking the first whose
// rack holds the fewest so far.
func (im *Image) Extend(replicas NodeSet, candidates []*Node, factor int) NodeSet {
	inRack := func(rack string) int {
		return len(replicas.Where(func(id NodeID) bool { return im.Nodes[id] != nil && im.Nodes[id].Rack == rack }))
	}
	for len(replicas) < factor {
		var best *Node
		for _, node := range candidates {
			if !replicas.Has(node.ID) && (best == nil || inRack(node.Rack) < inRack(best.Rack)) {
				best = node
			}
		}
		if best == nil {
			break
		}
		replicas = replicas.With(best.ID)
	}
	return replicas
}

// alternateRacks orders brokers so that neighbours lie in different racks where possible.
func alternateRacks(brokers []*Node) []*Node {
	seen, rank := map[string]int{}, map[NodeID]int{}
	for _, node := range brokers {
		rank[node.ID] = seen[node.Rack]
		seen[node.Rack]++
	}
	slices.SortStableFunc(brokers, func(a, b *Node) int { return rank[a.ID] - rank[b.ID] })
	return brokers
}
