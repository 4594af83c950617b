package streams

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Description is a streams group as administrators see it.
type Description struct {
	State         group.State
	Epoch         int32
	TargetEpoch   int32
	TopologyEpoch int32
	// Subtopologies has the real sizes of the internal topics once the group is ready, and until then those that were asked for.
	Subtopologies []topology.Subtopology
	Members       []MemberDescription
}

// MemberDescription is one member in a Description.
type MemberDescription struct {
	ID    string
	Epoch int32
	Profile
	Assignment, Target Assignment
}

// Describe replies with a Description, once all that it says is durable. A group of another kind gets
// GROUP_ID_NOT_FOUND.
func Describe(m *group.Machine, now time.Time, ticket journal.Ticket, id string) journal.Effects {
	return m.Serve(now, ticket, id, func(host *group.Group) error {
		s, err := membershipOf(host)
		if err != nil {
			return err
		}
		s.saveAndReply(ticket, s.describe())
		return nil
	})
}

func (s *membership) describe() Description {
	description := Description{
		State: s.State(), Epoch: s.Epoch, TargetEpoch: s.TargetEpoch,
		TopologyEpoch: s.topology.Epoch, Subtopologies: slices.Clone(s.topology.Subtopologies),
	}
	s.resize()
	if s.basis.ready && s.sizing.Obstacle == nil {
		for i := range description.Subtopologies {
			subtopology := &description.Subtopologies[i]
			subtopology.RepartitionSourceTopics = s.sizing.sized(subtopology.RepartitionSourceTopics)
			subtopology.StateChangelogTopics = s.sizing.sized(subtopology.StateChangelogTopics)
		}
	}
	for _, m := range s.sortedMembers() {
		description.Members = append(description.Members, MemberDescription{
			ID: m.id, Epoch: m.Epoch, Profile: m.Profile,
			Assignment: assignmentOf(m.Assigned.Sorted()), Target: assignmentOf(m.Target),
		})
	}
	return description
}

// sized returns a copy of some topics, with their present sizes.
func (z *sizing) sized(topics []kmsg.TopicInfo) []kmsg.TopicInfo {
	topics = slices.Clone(topics)
	for i := range topics {
		topics[i].NumPartitions = z.partitions(topics[i].Topic)
	}
	return topics
}
