package consumer

import (
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/classic"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// upgradeIfClassic turns a classic group into a consumer group, for a member that is about to join. The
// others keep their partitions, and their generation as their epoch. The caller must save the group.
func upgradeIfClassic(host *group.Group, joiner group.Identity) error {
	old, isClassic := host.Membership().(*classic.Membership)
	if !isClassic {
		return nil
	}
	c := newMembership(host)
	if generation := old.Generation(); len(generation.Members) > 0 {
		if err := c.carryOver(generation); err != nil {
			return refusal.New(kerr.GroupIDNotFound,
				"the classic group %.200q cannot become a consumer group: %v", host.ID, err)
		}
		// Nothing may refuse the joiner once the group has changed.
		if _, err := c.seat(joiner); err != nil {
			return err
		}
	}
	old.Abandon()
	host.Become(c)
	for _, member := range c.members {
		c.renewSession(member)
	}
	return nil
}

func (c *membership) carryOver(generation classic.Generation) error {
	switch {
	case !c.settings().Upgrade:
		return errors.New("group.consumer.migration.policy forbids it while the group has members")
	case generation.ProtocolType != group.ConsumerProtocolType:
		return errors.New("its members are not consumers")
	}
	// Being outdated raises the epoch above every generation, so all members rejoin and say what they own.
	c.Epoch = max(generation.Number, epochs.First)
	c.TargetEpoch = c.Epoch
	c.outdated = true
	c.dirty.Touch("", targetEpochType)
	for _, old := range generation.Members {
		member, err := fromClassic(old, generation, c.host.Config().Catalog())
		if err != nil {
			return err
		}
		c.add(member)
	}
	return nil
}

// fromClassic describes a classic member as one of a consumer group. What it owned when it last joined
// and has not been assigned since, it may still be reading: that counts as being revoked.
func fromClassic(old classic.Member, generation classic.Generation, catalog *group.Catalog) (*member, error) {
	subscription, err := readSubscription(old.Protocols)
	if err != nil {
		return nil, err
	}
	var assignment kmsg.ConsumerMemberAssignment
	if len(old.Assignment) > 0 && assignment.ReadFrom(old.Assignment) != nil {
		return nil, errors.New("a member's assignment is not a consumer's")
	}
	// librdkafka's sticky assignor sends data too, but its members need none.
	if len(assignment.UserData) > 0 && generation.Protocol != "cooperative-sticky" {
		return nil, errors.New("its assignor sends members data of its own, which would be lost")
	}
	m := newMember(old.Identity)
	m.clientID, m.clientHost, m.rebalanceTimeout = old.ClientID, old.ClientHost, old.RebalanceTimeout
	m.subscribeAsClassic(subscription, classicTerms{old.SessionTimeout, old.Protocols})
	m.Epoch, m.PreviousEpoch = generation.Number, generation.Number
	for _, topic := range assignment.Topics {
		addNamed(m.Assigned, catalog, topic.Topic, topic.Partitions, m.Epoch)
	}
	m.Target = m.Assigned.Sorted()
	m.Revoking = ownedIn(subscription, catalog, m.Epoch)
	maps.DeleteFunc(m.Revoking, func(p assignor.Partition, _ int32) bool { return m.Assigned.Has(p) })
	return m, nil
}

// Saved implements group.Savable. A downgrade waits for this moment, when no write is in flight.
func (c *membership) Saved() {
	if c.host.Suspended() || c.wantsDowngrade() {
		c.downgrade()
	}
}

func (c *membership) wantsDowngrade() bool {
	allClassic := c.classics > 0 && c.classics == len(c.members)
	return allClassic && c.classics <= c.host.Config().MaxGroupSize && c.settings().Downgrade
}

// yieldTo makes an empty group a classic one, and then serves the request of its first member.
func (c *membership) yieldTo(ticket journal.Ticket, r group.JoinRequest) {
	c.host.Suspend()
	c.host.Join(ticket, r)
	if !c.host.Saving() {
		c.downgrade()
	}
}

// downgrade replaces a consumer group that has only classic members, or none, with a classic group.
// It stores that group and then reads it back; requests wait meanwhile. The record names no leader,
// which makes whoever reads it rebalance, so that the partitions of members now gone find owners.
func (c *membership) downgrade() {
	generation := classic.Generation{ProtocolType: group.ConsumerProtocolType, Since: c.host.Now()}
	for i, m := range c.sortedMembers() {
		if i == 0 {
			generation.Protocol = m.classic.protocol(c.supportedByClassics).Name
		}
		own := m.classic.protocol(func(p group.Protocol) bool { return p.Name == generation.Protocol })
		generation.Number = max(generation.Number, m.Epoch)
		generation.Members = append(generation.Members, classic.Member{
			Identity: m.Identity, ClientID: m.clientID, ClientHost: m.clientHost,
			SessionTimeout: m.classic.sessionTimeout, RebalanceTimeout: m.rebalanceTimeout,
			Protocols:  []group.Protocol{{Name: generation.Protocol, Metadata: own.Metadata}},
			Assignment: c.classicAssignment(m),
		})
	}
	c.host.Replace(append([]journal.Record{generation.Record(c.host.ID)}, records.Tombstones(c.host)...))
}

// protocol returns the member's favourite among the protocols that suit, or among all if none does.
func (t *classicTerms) protocol(suits func(group.Protocol) bool) group.Protocol {
	return t.protocols[max(0, slices.IndexFunc(t.protocols, suits))]
}
