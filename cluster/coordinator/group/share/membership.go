package share

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
)

// membership is the group.Membership of a share group.
type membership struct {
	host *group.Group
	groupValue
	members map[string]*member
	topics  map[[16]byte]*topic // Those in which share coordinators may have state for the group.

	catalog    *group.Catalog   // What subscribed was last checked against.
	subscribed []assignor.Topic // Those that the epoch accounts for.
	outdated   bool             // Members or their subscriptions have changed, and the epoch has yet to rise.
	assignedAt time.Time

	// editedUntil, unless zero, keeps members out while an administrator changes the group's offsets.
	editedUntil time.Time
	dirty       map[group.RecordKey]bool // The records that may differ from the log's.
}

type member struct {
	id string
	memberValue
	assigned  []assignor.Partition // What it has been told. Sorted.
	target    []assignor.Partition // Sorted.
	expiresAt time.Time
}

func newMembership(host *group.Group) *membership {
	return &membership{
		host: host, groupValue: groupValue{Epoch: epochs.First, TargetEpoch: epochs.First},
		members: map[string]*member{}, topics: map[[16]byte]*topic{}, dirty: map[group.RecordKey]bool{},
	}
}

func (s *membership) settings() group.ConsumerSettings { return s.host.Config().Shares(s.host.ID) }

func (s *membership) Status() group.Status {
	return group.Status{Type: Type, ProtocolType: Type, Empty: len(s.members) == 0, Offsetless: true}
}

func (s *membership) State() group.State {
	if len(s.members) == 0 {
		return group.Empty
	}
	return group.Stable
}

// Subscription is asked for only where there are committed offsets, and a share group has none.
func (s *membership) Subscription() func(string) bool { return func(string) bool { return false } }

func (s *membership) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(s.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}

func (s *membership) dismiss(m *member) {
	delete(s.members, m.id)
	s.touchMember(m.id)
	s.outdated = true
}

func (s *membership) renewSession(m *member) { m.expiresAt = s.host.After(s.settings().SessionTimeout) }

func (s *membership) Deadlines() (deadlines []time.Time) {
	for _, m := range s.members {
		deadlines = append(deadlines, m.expiresAt)
	}
	return deadlines
}

// Wake removes the members that have gone silent.
func (s *membership) Wake() {
	for _, m := range s.members {
		if s.host.Due(m.expiresAt) {
			s.dismiss(m)
		}
	}
	if s.outdated {
		s.refresh()
		s.host.Save(s, func(error) {})
	}
}

// StopExpecting has nothing to do, as a share group keeps no place for a member that has yet to join.
func (s *membership) StopExpecting() {}

// refresh raises the epoch if members, subscriptions or subscribed topics have changed.
func (s *membership) refresh() {
	catalog := s.host.Config().Catalog()
	if !s.outdated && s.catalog == catalog {
		return
	}
	names := map[string]bool{}
	for _, m := range s.members {
		for _, name := range m.Topics {
			names[name] = true
		}
	}
	subscribed := catalog.Existing(slices.Collect(maps.Keys(names)))
	if s.outdated || !slices.Equal(subscribed, s.subscribed) {
		s.Epoch++
		s.touchGroup()
	}
	s.catalog, s.subscribed, s.outdated = catalog, subscribed, false
	for _, t := range subscribed {
		s.noteTopic(t)
	}
	s.forgetDeletedTopics()
}

// retarget computes the assignment for the group's epoch, unless it has one or had its last too recently.
func (s *membership) retarget() {
	waited := s.host.Now().Sub(s.assignedAt)
	if s.TargetEpoch == s.Epoch || 0 <= waited && waited < s.settings().AssignmentInterval {
		return
	}
	members := s.sortedMembers()
	wishes := make([]assignor.Member, len(members))
	for i, m := range members {
		wishes[i].Topics = s.catalog.Existing(slices.Clone(m.Topics))
	}
	for i, target := range assignor.Shared(wishes) {
		members[i].target = target
	}
	s.TargetEpoch, s.assignedAt = s.Epoch, s.host.Now()
	s.touchGroup()
}
