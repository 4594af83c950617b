package consumer

import (
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
)

// subscriptions is what the members of a consumer group read, taken together.
type subscriptions struct {
	names    group.Counts[string] // How many members name each topic.
	patterns map[string]*pattern
	catalog  *group.Catalog // What the patterns and the hash were last checked against.
	outdated bool           // Members or their wishes have changed, and the epoch has yet to rise.
	rematch  bool           // A pattern has other clients than it was matched for.
}

// pattern is a regular expression that members subscribe by.
type pattern struct {
	users      group.Counts[acl.Client] // How many members each client has.
	topics     []string                 // Sorted.
	resolvedAt time.Time
	catalog    *group.Catalog // Which the topics come from.
}

// visible lists the pattern's matches that all who subscribe by it may describe. Who a member is, is
// not stored: until each has been heard from after a load, the pattern gains no topic.
func (p *pattern) visible(catalog *group.Catalog, regex string) []string {
	matches := catalog.Matching(regex)
	if !catalog.Restricted() {
		return matches
	}
	return slices.DeleteFunc(matches, func(topic string) bool {
		for client := range p.users {
			if client == (acl.Client{}) {
				if _, had := slices.BinarySearch(p.topics, topic); !had {
					return true
				}
			} else if !catalog.Shows(topic, client) {
				return true
			}
		}
		return false
	})
}

// hearFrom notes which client a member's heartbeat came from.
func (s *subscriptions) hearFrom(member *member, client acl.Client) {
	if member.client != client {
		s.countSubscription(member, -1)
		member.client = client
		s.countSubscription(member, 1)
	}
}

func (s *subscriptions) countSubscription(member *member, by int) {
	for _, topic := range member.topics {
		s.names.Add(topic, by)
	}
	if member.regex == "" {
		return
	}
	if s.patterns[member.regex] == nil {
		s.patterns[member.regex] = &pattern{users: group.Counts[acl.Client]{}}
	}
	p := s.patterns[member.regex]
	clients := len(p.users)
	p.users.Add(member.client, by)
	if len(p.users) != clients && p.catalog != nil && p.catalog.Restricted() {
		p.catalog, s.rematch = nil, true // Other clients may see other topics.
	}
}

func (s *subscriptions) Subscription() func(topic string) bool { return s.subscribes }

func (s *subscriptions) subscribes(topic string) bool {
	for _, p := range s.patterns {
		if _, found := slices.BinarySearch(p.topics, topic); found {
			return true
		}
	}
	return s.names[topic] > 0
}

// refresh raises the epoch if members, subscriptions or subscribed topics have changed.
func (c *membership) refresh() {
	catalog := c.host.Config().Catalog()
	if !c.outdated && !c.rematch && c.catalog == catalog {
		return
	}
	subscribed := slices.Collect(maps.Keys(c.names))
	for regex, p := range c.patterns {
		if len(p.users) == 0 {
			delete(c.patterns, regex)
			c.dirty.Touch(regex, patternType)
			continue
		}
		if p.catalog != catalog {
			if topics := p.visible(catalog, regex); p.resolvedAt.IsZero() || !slices.Equal(topics, p.topics) {
				p.topics, p.resolvedAt = topics, c.host.Now()
				c.outdated = true
				c.dirty.Touch(regex, patternType)
			}
			p.catalog = catalog
		}
		subscribed = append(subscribed, p.topics...)
	}
	if hash := epochs.HashOf(catalog.Existing(subscribed)); c.outdated || hash != c.topicsHash {
		c.Epoch++
		c.topicsHash = hash
		c.dirty.Touch("", epochType)
	}
	c.catalog, c.outdated, c.rematch = catalog, false, false
}

// topicsOf lists the topics that a member reads. Call refresh first.
func (s *subscriptions) topicsOf(member *member) []assignor.Topic {
	names := slices.Clone(member.topics)
	if member.regex != "" {
		names = append(names, s.patterns[member.regex].topics...)
	}
	return s.catalog.Existing(names)
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// assignorName returns the assignor that most members ask for. The order in the settings breaks a tie.
func (c *membership) assignorName() string {
	votes := map[string]int{}
	for _, member := range c.members {
		if member.assignor != nil {
			votes[*member.assignor]++
		}
	}
	return slices.MaxFunc(c.settings().Assignors, func(a, b string) int { return votes[a] - votes[b] })
}

// retarget computes the target for the group's epoch, unless it has one. Call refresh first.
func (c *membership) retarget() {
	if c.TargetEpoch == c.Epoch {
		return
	}
	members := c.sortedMembers()
	wishes := make([]assignor.Member, len(members))
	for i, member := range members {
		wishes[i] = assignor.Member{Topics: c.topicsOf(member), Previous: member.Target}
	}
	for i, share := range assignor.Named(c.assignorName())(wishes) {
		if member := members[i]; !slices.Equal(share, member.Target) {
			member.Target = share
			c.dirty.Touch(member.MemberID, memberTargetType)
		}
	}
	c.TargetEpoch, c.AssignedAt = c.Epoch, c.host.Now()
	c.dirty.Touch("", targetEpochType)
}

// reconcile is Reconcile, and marks the member's record if that may change it.
func (c *membership) reconcile(member *member, owned epochs.Holdings) (changed bool) {
	if !c.Reconciled(&member.Member) {
		c.dirty.Touch(member.MemberID, memberAssignmentType)
	}
	return c.Reconcile(&member.Member, owned)
}
