package consumer

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// classicTerms is what only a classic member has. Such a member follows a leader that it never sees.
// Its generation is its member epoch, its JoinGroup says what it owns, and its SyncGroup fetches what
// it may have. It is told to rejoin whenever it has a step to take.
type classicTerms struct {
	sessionTimeout time.Duration
	protocols      []group.Protocol
}

func (c *membership) Join(ticket journal.Ticket, r group.JoinRequest) error {
	if len(c.members) == 0 && r.MemberID == "" && r.CanFound() {
		c.yieldTo(ticket, r)
		return nil
	}
	subscription, err := c.checkClassicJoin(r)
	if err != nil {
		return err
	}
	if r.MemberID == "" {
		r.MemberID = c.host.NewMemberID(r)
		if r.InstanceID == nil && r.RequireMemberID {
			c.host.Reply(ticket, group.JoinResult{MemberID: r.MemberID}, kerr.MemberIDRequired)
			return nil
		}
	}
	member, err := c.seat(r.Identity)
	if err != nil {
		return err
	}
	c.edit(member, func() {
		member.clientID, member.clientHost, member.rebalanceTimeout = r.ClientID, r.ClientHost, r.RebalanceTimeout
		member.subscribeAsClassic(subscription, classicTerms{r.SessionTimeout, r.Protocols})
	})
	c.refresh()
	c.retarget() // At once: to wait would cost this member another rejoin.
	c.reconcile(member, ownedIn(subscription, c.catalog, member.Epoch))
	c.renewSession(member)
	member.ActBy = c.host.After(member.rebalanceTimeout) // It must sync.
	c.saveAndReply(ticket, group.JoinResult{
		MemberID: member.MemberID, Generation: member.Epoch,
		ProtocolType: group.ConsumerProtocolType, Protocol: r.Protocols[0].Name,
	})
	return nil
}

func (c *membership) checkClassicJoin(r group.JoinRequest) (*kmsg.ConsumerMemberMetadata, error) {
	settings := c.settings()
	switch known := c.members[r.MemberID]; {
	case len(c.members) == 0 && r.MemberID != "", known != nil && known.classic == nil,
		len(r.MemberID) > group.MaxStringBytes:
		return nil, kerr.UnknownMemberID
	case r.ProtocolType != group.ConsumerProtocolType || !slices.ContainsFunc(r.Protocols, c.supportedByClassics):
		return nil, kerr.InconsistentGroupProtocol
	case !settings.Upgrade && !settings.Downgrade:
		return nil, refusal.New(kerr.InconsistentGroupProtocol,
			"group.consumer.migration.policy keeps classic members out of consumer groups")
	case r.MemberID != "" && r.InstanceID != nil:
		if _, err := c.identify(r.Identity); err != nil {
			return nil, err
		}
	}
	subscription, err := readSubscription(r.Protocols)
	if err != nil {
		return nil, refusal.New(kerr.InconsistentGroupProtocol, "%v", err)
	}
	return subscription, nil
}

// supportedByClassics keeps one protocol in common, for the day when the group is classic again.
func (c *membership) supportedByClassics(p group.Protocol) bool {
	same := func(own group.Protocol) bool { return own.Name == p.Name }
	for _, member := range c.members {
		if member.classic != nil && !slices.ContainsFunc(member.classic.protocols, same) {
			return false
		}
	}
	return true
}

// readSubscription decodes a classic member's metadata. Its protocols all name the same topics, but
// some clients list their partitions only in those that need them.
func readSubscription(protocols []group.Protocol) (*kmsg.ConsumerMemberMetadata, error) {
	subscription := new(kmsg.ConsumerMemberMetadata)
	if subscription.ReadFrom(protocols[0].Metadata) != nil {
		return nil, errors.New("a member's metadata is not a consumer's subscription")
	}
	for _, p := range protocols[1:] {
		var other kmsg.ConsumerMemberMetadata
		if len(subscription.OwnedPartitions) == 0 && other.ReadFrom(p.Metadata) == nil {
			subscription.OwnedPartitions = other.OwnedPartitions
		}
	}
	return subscription, nil
}

func ownedIn(subscription *kmsg.ConsumerMemberMetadata, catalog *group.Catalog, epoch int32) epochs.Holdings {
	owned := epochs.Holdings{}
	for _, topic := range subscription.OwnedPartitions {
		addNamed(owned, catalog, topic.Topic, topic.Partitions, epoch)
	}
	return owned
}

// addNamed puts the named topic's partitions in a set, at an epoch, if the topic exists.
func addNamed(set epochs.Holdings, catalog *group.Catalog, topic string, indexes []int32, epoch int32) {
	if known, exists := catalog.Lookup(topic); exists {
		for _, index := range indexes {
			set[assignor.Partition{Topic: known.ID, Index: index}] = epoch
		}
	}
}

// classicAssignment encodes a member's partitions as a classic group's leader would. Every client reads version 0.
func (c *membership) classicAssignment(member *member) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for _, topic := range c.host.Config().Catalog().Named(member.Assigned.Sorted()) {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Name, Partitions: topic.Partitions}
		assignment.Topics = append(assignment.Topics, share)
	}
	return assignment.AppendTo(nil)
}

func (m *member) subscribeAsClassic(subscription *kmsg.ConsumerMemberMetadata, terms classicTerms) {
	m.topics, m.rack = sortedSet(subscription.Topics), subscription.Rack
	m.regex, m.assignor, m.classic = "", nil, &terms
}

// identifyClassic finds the classic member that a request comes from, in its generation.
func (c *membership) identifyClassic(generation int32, who group.Identity) (*member, error) {
	member, err := c.identify(who)
	switch {
	case err != nil:
		return nil, err
	case member.classic == nil:
		return nil, kerr.UnknownMemberID
	}
	return member, member.requireEpoch(generation)
}

func (c *membership) Sync(ticket journal.Ticket, r group.SyncRequest) error {
	member, err := c.identifyClassic(r.Generation, r.Identity)
	if err != nil {
		return err
	}
	protocol := member.classic.protocols[0].Name
	if r.Contradicts(group.ConsumerProtocolType, protocol) {
		return kerr.InconsistentGroupProtocol
	}
	member.ActBy = time.Time{}
	c.renewSession(member)
	c.saveAndReply(ticket, group.SyncResult{
		ProtocolType: group.ConsumerProtocolType, Protocol: protocol, Assignment: c.classicAssignment(member),
	})
	return nil
}

// Heartbeat has no effects to return. An epoch that it raises is saved by the rejoin that it
// asks for, and the deadline for that is noticed at the latest when the session's is.
func (c *membership) Heartbeat(r group.HeartbeatRequest) error {
	member, err := c.identifyClassic(r.Generation, r.Identity)
	if err != nil {
		return err
	}
	c.renewSession(member)
	c.refresh()
	if member.Epoch < c.Epoch || len(member.Revoking) > 0 || member.Awaiting && !c.Blocked(&member.Member) {
		c.demandAction(member)
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave also serves administrators, who remove members of either protocol with it.
func (c *membership) Leave(ticket journal.Ticket, leavers []group.Identity) {
	results := make([]error, len(leavers))
	for i, who := range leavers {
		if who.MemberID == "" && who.InstanceID != nil && c.byInstance[*who.InstanceID] != nil {
			who = c.byInstance[*who.InstanceID].Identity
		}
		member, err := c.identify(who)
		results[i] = err
		if err == nil {
			c.dismiss(member)
		}
	}
	c.saveAndReply(ticket, results)
}
