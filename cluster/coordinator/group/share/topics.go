package share

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// preparedFor is how long a topic's state is taken to exist. Initializing it again changes nothing, unless a
	// deletion that was thought to have failed has removed it.
	preparedFor = time.Minute
	// EditTimeout is the longest that an edit keeps members out.
	EditTimeout = 10 * time.Second
)

var errBeingEdited = refusal.New(kerr.CoordinatorLoadInProgress, "the group's offsets are being changed")

// topic is one in which share coordinators may have state for the group. The group stores it before they do.
type topic struct {
	partitions    int32
	preparedUntil time.Time
}

func (s *membership) noteTopic(t assignor.Topic) {
	if known := s.topics[t.ID]; known == nil || known.partitions < t.Partitions {
		s.topics[t.ID] = &topic{partitions: t.Partitions}
		s.touchGroup()
	}
}

func (s *membership) forgetDeletedTopics() {
	for id := range s.topics {
		if len(s.catalog.Named([]assignor.Partition{{Topic: id}})) == 0 {
			delete(s.topics, id)
			s.touchGroup()
		}
	}
}

func (s *membership) sortedTopics() (topics []assignor.Topic) {
	for id, t := range s.topics {
		topics = append(topics, assignor.Topic{ID: id, Partitions: t.partitions})
	}
	slices.SortFunc(topics, func(a, b assignor.Topic) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return topics
}

func (s *membership) unprepared() (topics []assignor.Topic) {
	for _, t := range s.subscribed {
		if s.topics[t.ID].preparedUntil.Before(s.host.Now()) {
			topics = append(topics, t)
		}
	}
	return topics
}

// Change names a group, and some of its topics.
type Change struct {
	Group  string
	Topics []assignor.Topic
}

// Prepared notes that the share coordinators have state for some topics. Its reply has no result.
func Prepared(m *group.Machine, now time.Time, ticket journal.Ticket, c Change) journal.Effects {
	return withMembership(m, now, ticket, c.Group, func(s *membership) any {
		for _, t := range c.Topics {
			if known := s.topics[t.ID]; known != nil && known.partitions == t.Partitions {
				known.preparedUntil = now.Add(preparedFor)
			}
		}
		return nil
	})
}

// Topics replies with the []assignor.Topic in which the group may have state.
func Topics(m *group.Machine, now time.Time, ticket journal.Ticket, id string) journal.Effects {
	return withMembership(m, now, ticket, id, func(s *membership) any { return s.sortedTopics() })
}

// AllTopics returns the topics of every share group, without waiting until they are durable.
func AllTopics(m *group.Machine) (all []Change) {
	for host := range m.Groups() {
		if s, isShare := host.Membership().(*membership); isShare {
			all = append(all, Change{Group: host.ID, Topics: s.sortedTopics()})
		}
	}
	return all
}

func (s *membership) beingEdited() bool { return s.editedUntil.After(s.host.Now()) }

// BeginEdit keeps members out of an empty group, so that its state in the share coordinators can be changed. If the
// change has topics, they are added to the group's, and the group is created if need be. It replies as Topics does.
func BeginEdit(m *group.Machine, now time.Time, ticket journal.Ticket, c Change) journal.Effects {
	return m.Serve(now, ticket, c.Group, func(host *group.Group) error {
		find := membershipOf
		if c.Topics != nil {
			find = foundOrFind
		}
		s, err := find(host)
		switch {
		case err != nil:
			return err
		case len(s.members) > 0:
			return refusal.New(kerr.NonEmptyGroup, "the group has members")
		case s.beingEdited():
			return errBeingEdited
		}
		s.editedUntil = now.Add(EditTimeout)
		for _, t := range c.Topics {
			s.noteTopic(t)
		}
		for _, t := range s.topics {
			t.preparedUntil = time.Time{}
		}
		s.saveAndReply(ticket, s.sortedTopics())
		return nil
	})
}

// EndEdit lets members in again, and forgets the topics of the change, whose state is gone. Its reply has no result.
func EndEdit(m *group.Machine, now time.Time, ticket journal.Ticket, c Change) journal.Effects {
	return withMembership(m, now, ticket, c.Group, func(s *membership) any {
		s.editedUntil = time.Time{}
		for _, t := range c.Topics {
			if len(s.members) == 0 { // Or the edit has outlasted its time, and the topic is in use again.
				delete(s.topics, t.ID)
				s.touchGroup()
			}
		}
		return nil
	})
}

// withMembership runs a request on a share group, and replies with its result once the group is saved.
func withMembership(m *group.Machine, now time.Time, ticket journal.Ticket, id string, request func(*membership) any) journal.Effects {
	return m.Serve(now, ticket, id, func(host *group.Group) error {
		s, err := membershipOf(host)
		if err == nil {
			s.saveAndReply(ticket, request(s))
		}
		return err
	})
}
