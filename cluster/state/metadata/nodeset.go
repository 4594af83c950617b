package metadata

import "slices"

// NodeSet is an ordered set of nodes. Its methods never alter the receiver, which images share.
type NodeSet []NodeID

// NodeSetOf converts ids as the Kafka protocol carries them.
func NodeSetOf(ids []int32) NodeSet {
	set := make(NodeSet, len(ids))
	for i, id := range ids {
		set[i] = NodeID(id)
	}
	return set
}

// Int32s converts the set for the Kafka protocol. The result is never nil.
func (s NodeSet) Int32s() []int32 {
	ids := make([]int32, len(s))
	for i, id := range s {
		ids[i] = int32(id)
	}
	return ids
}

// Has reports whether id is in the set.
func (s NodeSet) Has(id NodeID) bool { return slices.Contains(s, id) }

// With returns the set followed by those ids that it lacks.
func (s NodeSet) With(ids ...NodeID) NodeSet {
	for _, id := range ids {
		if !s.Has(id) {
			s = append(slices.Clip(s), id)
		}
	}
	return s
}

// Without returns the set less the given ids.
func (s NodeSet) Without(ids ...NodeID) NodeSet {
	return s.Where(func(id NodeID) bool { return !slices.Contains(ids, id) })
}

// Where returns the members that keep accepts.
func (s NodeSet) Where(keep func(NodeID) bool) NodeSet {
	var kept NodeSet
	for _, id := range s {
		if keep(id) {
			kept = append(kept, id)
		}
	}
	return kept
}
