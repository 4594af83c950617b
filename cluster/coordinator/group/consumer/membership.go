package consumer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/storage/refusal"
)

// membership is the group.Membership of a consumer group.
type membership struct {
	host *group.Group
	epochs.Group
	topicsHash int64     // Of the subscribed topics that the epoch accounts for.
	emptySince time.Time // Zero if unknown.

	members    map[string]*member
	byInstance map[string]*member
	classics   int // How many members speak the classic protocol.

	subscriptions
	dirty epochs.Dirty
}

type member struct {
	group.Identity
	rack             *string
	clientID         string
	clientHost       string
	client           acl.Client // Zero until it is heard from.
	rebalanceTimeout time.Duration
	topics           []string // Sorted.
	regex            string
	assignor         *string
	classic          *classicTerms // Nil unless it speaks the classic protocol.

	epochs.Member
	expiresAt time.Time
}

func newMembership(host *group.Group) *membership {
	return &membership{
		host: host, Group: epochs.NewGroup(), members: map[string]*member{}, byInstance: map[string]*member{},
		subscriptions: subscriptions{names: group.Counts[string]{}, patterns: map[string]*pattern{}},
		dirty:         epochs.Dirty{},
	}
}

func newMember(who group.Identity) *member {
	return &member{Identity: who, Member: epochs.Member{Assigned: epochs.Holdings{}, Revoking: epochs.Holdings{}}}
}

func (c *membership) settings() group.ConsumerSettings { return c.host.Config().Consumers(c.host.ID) }

func (c *membership) Status() group.Status {
	return group.Status{
		Type: Type, ProtocolType: group.ConsumerProtocolType,
		Empty: len(c.members) == 0, EmptySince: c.emptySince,
	}
}

func (c *membership) State() group.State {
	switch {
	case len(c.members) == 0:
		return group.Empty
	case c.Epoch > c.TargetEpoch:
		return group.Assigning
	}
	for _, member := range c.members {
		if !c.Reconciled(&member.Member) {
			return group.Reconciling
		}
	}
	return group.Stable
}

// identify finds the member that a request comes from.
func (c *membership) identify(who group.Identity) (*member, error) {
	member := c.members[who.MemberID]
	if who.InstanceID != nil {
		member = c.byInstance[*who.InstanceID]
	}
	switch {
	case member == nil:
		return nil, refusal.New(kerr.UnknownMemberID, "the group has no such member")
	case member.MemberID != who.MemberID:
		return nil, refusal.New(kerr.FencedInstanceID, "another member has taken the instance id")
	}
	return member, nil
}

func (c *membership) add(member *member) {
	c.members[member.MemberID] = member
	if member.InstanceID != nil {
		c.byInstance[*member.InstanceID] = member
	}
	c.count(member, 1)
}

func (c *membership) remove(member *member) {
	delete(c.members, member.MemberID)
	if member.InstanceID != nil {
		delete(c.byInstance, *member.InstanceID)
	}
	c.count(member, -1)
}

// count adds a member to the group's tallies, or takes it out.
func (c *membership) count(member *member, by int) {
	if member.classic != nil {
		c.classics += by
	}
	c.CountHoldings(&member.Member, by)
	c.countSubscription(member, by)
	c.dirty.Touch(member.MemberID, memberType, memberTargetType, memberAssignmentType)
}

// edit changes who a member is or what it asks for.
func (c *membership) edit(m *member, change func()) {
	before := *m
	c.remove(m)
	change()
	c.add(m)
	if !slices.Equal(before.topics, m.topics) || before.regex != m.regex || !sameText(before.assignor, m.assignor) {
		c.outdated = true
	}
}

func sameText(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

// dismiss removes a member, whose partitions are free at once.
func (c *membership) dismiss(member *member) {
	c.remove(member)
	c.outdated = true
	if len(c.members) == 0 {
		c.emptySince = c.host.Now()
	}
}

// sortedMembers orders static members by instance id, so that a restart leaves their ranges alone.
func (c *membership) sortedMembers() []*member {
	name := func(m *member) string { return *cmp.Or(m.InstanceID, &m.MemberID) }
	return slices.SortedFunc(maps.Values(c.members), func(a, b *member) int {
		return cmp.Or(cmp.Compare(name(a), name(b)), cmp.Compare(a.MemberID, b.MemberID))
	})
}

// renewSession starts a member's session afresh.
func (c *membership) renewSession(member *member) {
	if member.classic != nil {
		member.expiresAt = c.host.After(member.classic.sessionTimeout)
	} else {
		member.expiresAt = c.host.After(c.settings().SessionTimeout)
	}
}

// demandAction gives a member its rebalance timeout in which to act, unless that is running.
func (c *membership) demandAction(member *member) {
	if member.ActBy.IsZero() {
		member.ActBy = c.host.After(member.rebalanceTimeout)
	}
}

func (c *membership) Deadlines() (deadlines []time.Time) {
	for _, member := range c.members {
		deadlines = append(deadlines, member.expiresAt, member.ActBy)
	}
	return deadlines
}

// Wake removes the members that have gone silent, or have not acted in time.
func (c *membership) Wake() {
	for _, member := range c.members {
		switch {
		case !c.host.Due(member.expiresAt) && !c.host.Due(member.ActBy):
		case c.host.Suspended(): // The group that replaces this one will time it.
			member.ActBy = time.Time{}
			c.renewSession(member)
		default:
			c.dismiss(member)
		}
	}
	if !c.host.Suspended() {
		c.save(func(error) {})
	}
}

// StopExpecting has nothing to do, as a consumer group keeps no place for a member that has yet to join.
func (c *membership) StopExpecting() {}
