package streams

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// membership is the group.Membership of a streams group.
type membership struct {
	host *group.Group
	epochs.GroupOf[role]
	topology *topology.Topology
	members  map[string]*member

	basis    basis // What the epoch accounts for.
	outdated bool  // Members have changed, and the epoch has yet to rise.
	sizing   sizing
	// gatherUntil puts off the first assignment of a group that was empty, so that it covers all who start together.
	gatherUntil time.Time

	endpoints  endpoints
	stopper    string    // The first member that has asked all to shut down, since the group was last empty.
	emptySince time.Time // Zero if unknown.
	dirty      epochs.Dirty
}

// Profile is what a member has said about itself.
type Profile struct {
	Rack             *string
	ClientID         string
	ClientHost       string
	RebalanceTimeout time.Duration
	TopologyEpoch    int32
	Process          string
	Endpoint         *Endpoint
	Tags             map[string]string // Nil rather than empty.
}

// member is one thread of an application.
type member struct {
	id string
	Profile
	epochs.MemberOf[role]
	expiresAt time.Time
}

func newMembership(host *group.Group) *membership {
	return &membership{host: host, GroupOf: epochs.NewGroupOf[role](), members: map[string]*member{}, dirty: epochs.Dirty{}}
}

func newMember(id string) *member {
	m := &member{id: id}
	m.MemberOf = epochs.MemberOf[role]{Assigned: roles{}, Revoking: roles{}, Claims: m.claims}
	return m
}

func (s *membership) settings() group.StreamsSettings { return s.host.Config().Streams(s.host.ID) }

func (s *membership) Status() group.Status {
	return group.Status{Type: Type, ProtocolType: Type, Empty: len(s.members) == 0, EmptySince: s.emptySince}
}

func (s *membership) State() group.State {
	switch {
	case len(s.members) == 0:
		return group.Empty
	case !s.basis.ready:
		return NotReady
	case s.Epoch > s.TargetEpoch:
		return group.Assigning
	}
	for _, m := range s.members {
		if !s.Reconciled(&m.MemberOf) {
			return group.Reconciling
		}
	}
	return group.Stable
}

func (s *membership) identify(id string) (*member, error) {
	m := s.members[id]
	if m == nil {
		return nil, refusal.New(kerr.UnknownMemberID, "the group has no such member")
	}
	return m, nil
}

func (s *membership) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(s.members), func(a, b *member) int { return cmp.Compare(a.id, b.id) })
}

// admit adds a member that has nothing yet.
func (s *membership) admit(id string) *member {
	if len(s.members) == 0 {
		s.gatherUntil = s.host.Now().Add(s.settings().InitialDelay)
	}
	m := newMember(id)
	s.members[id] = m
	s.noteChangeOf(m)
	return m
}

// dismiss removes a member, whose tasks are free at once.
func (s *membership) dismiss(m *member) {
	s.CountHoldings(&m.MemberOf, -1)
	delete(s.members, m.id)
	s.noteChangeOf(m)
	s.noteHosting(m)
	if len(s.members) == 0 {
		s.emptySince = s.host.Now()
		s.stopper = ""
	}
}

// noteChangeOf calls for a new epoch, since a member has come, gone or changed.
func (s *membership) noteChangeOf(m *member) {
	s.outdated = true
	s.dirty.Touch(m.id, memberType, memberTargetType, memberAssignmentType)
}

// setTimers starts a member's session afresh. If it has tasks to give up, it gets its rebalance timeout
// in which to do that, unless that is running.
func (s *membership) setTimers(m *member) {
	m.expiresAt = s.host.After(s.settings().SessionTimeout)
	if len(m.Revoking) > 0 && m.ActBy.IsZero() {
		m.ActBy = s.host.After(m.RebalanceTimeout)
	}
}

func (s *membership) Deadlines() (deadlines []time.Time) {
	for _, m := range s.members {
		deadlines = append(deadlines, m.expiresAt, m.ActBy)
	}
	return deadlines
}

// Wake removes the members that have gone silent, or have not given tasks up in time.
func (s *membership) Wake() {
	if s.host.Suspended() { // It is empty, and about to become a classic group.
		return
	}
	for _, m := range s.members {
		if s.host.Due(m.expiresAt) || s.host.Due(m.ActBy) {
			s.dismiss(m)
		}
	}
	s.save(func(error) {})
}

// StopExpecting has nothing to do, as a streams group keeps no place for a member that has yet to join.
func (s *membership) StopExpecting() {}

// save is group.Group's Save, after raising the epoch if members have changed.
func (s *membership) save(done func(error)) {
	if s.outdated {
		s.refresh()
	}
	s.host.Save(s, done)
}

func (s *membership) saveAndReply(ticket journal.Ticket, result any) {
	s.save(func(err error) {
		if err != nil {
			result = nil
		}
		s.host.Reply(ticket, result, err)
	})
}

// TakeChanges implements group.Savable.
func (s *membership) TakeChanges() []journal.Record {
	return records.TakeChanges(s.host, s.dirty, s.encodeValue)
}
