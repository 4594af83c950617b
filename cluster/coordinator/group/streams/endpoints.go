package streams

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
)

// Hosted is the partitions whose state can be queried at one endpoint. Its topics have names, and no ids.
type Hosted struct {
	Endpoint
	Active, Standby []group.TopicPartitions
}

// endpoints is what members are told so that they can route interactive queries to each other.
type endpoints struct {
	// epoch rises whenever the list may have changed. It is stored, so that no epoch stands for two lists.
	epoch int32
	list  []Hosted // Nil until a member needs that of this epoch.
}

// noteHosting is for a member whose endpoint or partitions have changed.
func (s *membership) noteHosting(m *member) {
	if m.Endpoint == nil {
		return
	}
	s.endpoints.list = nil
	// The founder of a group has nobody to tell, and gets the list because it joins.
	if s.host.Stored(records.EpochKey()) != nil || s.host.Saving() {
		s.endpoints.epoch++
		s.dirty.Touch("", epochType)
	}
}

// hosted lists each endpoint once, with the partitions of all the members that share it. Call refresh first.
func (s *membership) hosted() []Hosted {
	if s.endpoints.list != nil {
		return s.endpoints.list
	}
	var order []Endpoint
	held := map[Endpoint]roles{}
	for _, m := range s.sortedMembers() {
		if m.Endpoint == nil {
			continue
		}
		if held[*m.Endpoint] == nil {
			held[*m.Endpoint] = roles{}
			order = append(order, *m.Endpoint)
		}
		maps.Copy(held[*m.Endpoint], m.Assigned)
	}
	inputs := map[string][]string{}
	for _, subtopology := range s.topology.Subtopologies {
		inputs[subtopology.SubtopologyID] = topology.Inputs(subtopology)
	}
	s.endpoints.list = make([]Hosted, len(order))
	for i, endpoint := range order {
		assignment := assignmentOf(held[endpoint].Sorted())
		s.endpoints.list[i] = Hosted{
			Endpoint: endpoint,
			Active:   s.sizing.partitionsOf(assignment.Active, inputs),
			Standby:  s.sizing.partitionsOf(assignment.Standby, inputs),
		}
	}
	return s.endpoints.list
}

// partitionsOf lists what some tasks read, given the topics of each subtopology. A topic that is smaller than
// the others of its subtopology has no partition for the last tasks.
func (z *sizing) partitionsOf(sorted []kmsg.TaskIDs, inputs map[string][]string) (topics []group.TopicPartitions) {
	for _, ids := range sorted {
		for _, topic := range inputs[ids.SubtopologyID] {
			count, _ := slices.BinarySearch(ids.Partitions, z.partitions(topic))
			if count > 0 {
				topics = append(topics, group.TopicPartitions{Name: topic, Partitions: ids.Partitions[:count]})
			}
		}
	}
	return topics
}
