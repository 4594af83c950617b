package consumer

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/re2"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Heartbeat replies with a HeartbeatResult, once all that it says is durable.
func Heartbeat(m *group.Machine, now time.Time, ticket journal.Ticket, r HeartbeatRequest) journal.Effects {
	return m.Ask(now, ticket, r.Group, func(host *group.Group) error {
		if err := checkHeartbeat(r, host.Config().Consumers(r.Group).Assignors); err != nil {
			return err
		}
		host.Serve(ticket, func(host *group.Group) error { return heartbeat(host, ticket, r) })
		return nil
	})
}

func checkHeartbeat(r HeartbeatRequest, assignors []string) error {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	long := func(text *string) bool { return text != nil && len(*text) > group.MaxStringBytes }
	joining := r.Epoch == JoinEpoch
	var fault string
	switch {
	case blank(&r.MemberID) && (!joining || !r.MayLackMemberID):
		fault = "the member id is empty"
	case blank(&r.Group):
		fault = "the group id is empty"
	case blank(r.InstanceID), blank(r.Rack):
		fault = "the instance id or the rack is empty, rather than null"
	case slices.ContainsFunc([]*string{&r.Group, &r.MemberID, r.InstanceID, r.Rack, r.Regex}, long):
		fault = "an id, the rack or the regular expression is longer than 32767 bytes"
	case r.Epoch < StaticLeaveEpoch:
		fault = "the member epoch is below -2"
	case r.Epoch == StaticLeaveEpoch && r.InstanceID == nil:
		fault = "only a member with an instance id can leave for a while"
	case joining && r.RebalanceTimeout == nil:
		fault = "a member that joins must give its rebalance timeout"
	case joining && (r.Owned == nil || len(r.Owned) > 0):
		fault = "a member that joins must give an empty list of partitions"
	case joining && r.Topics == nil && r.Regex == nil:
		fault = "a member that joins must give topics or a regular expression"
	case r.Assignor != nil && !slices.Contains(assignors, *r.Assignor):
		return refusal.New(kerr.UnsupportedAssignor,
			"there is no assignor %.100q: group.consumer.assignors has %s", *r.Assignor, strings.Join(assignors, ", "))
	default:
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "%s", fault)
}

func heartbeat(host *group.Group, ticket journal.Ticket, r HeartbeatRequest) error {
	if host.Dead() {
		return kerr.CoordinatorNotAvailable
	}
	if r.Epoch == JoinEpoch {
		return join(host, ticket, r)
	}
	c, err := membershipOf(host)
	if err != nil {
		return err
	}
	member, err := c.identify(r.Identity)
	switch {
	case err != nil:
		return err
	case member.classic != nil:
		return refusal.New(kerr.UnknownMemberID, "the member uses the classic protocol")
	case r.Epoch < 0:
		c.leave(member, ticket, r.Epoch)
		return nil
	}
	if err := cmp.Or(member.CheckEpoch(r.Epoch, owned(r)), checkRegex(r, member.regex)); err != nil {
		return err
	}
	c.advance(member, ticket, r)
	return nil
}

func checkRegex(r HeartbeatRequest, known string) error {
	if r.Regex != nil && *r.Regex != known {
		if _, err := re2.Compile(*r.Regex); err != nil {
			return refusal.New(kerr.InvalidRegularExpression, "the subscription is not valid RE2: %.300s", err.Error())
		}
	}
	return nil
}

func owned(r HeartbeatRequest) epochs.Holdings {
	if r.Owned == nil {
		return nil
	}
	owned := epochs.Holdings{}
	for _, topic := range r.Owned {
		for _, index := range topic.Partitions {
			owned[assignor.Partition{Topic: topic.ID, Index: index}] = r.Epoch
		}
	}
	return owned
}

func join(host *group.Group, ticket journal.Ticket, r HeartbeatRequest) error {
	if err := checkRegex(r, ""); err != nil {
		return err
	}
	if r.MemberID == "" {
		r.MemberID = host.Config().UniqueID()
	}
	if err := host.Create(); err != nil {
		return err
	}
	if err := upgradeIfClassic(host, r.Identity); err != nil {
		return err
	}
	c, err := membershipOf(host)
	if err != nil {
		return err
	}
	if r.InstanceID != nil {
		holder := c.byInstance[*r.InstanceID]
		taken := holder != nil && holder.MemberID != r.MemberID
		if taken && holder.classic == nil && holder.Epoch != StaticLeaveEpoch {
			return refusal.New(kerr.UnreleasedInstanceID, "the member that has the instance id has not left")
		}
	}
	member, err := c.seat(r.Identity)
	if err != nil {
		return err
	}
	c.advance(member, ticket, r)
	return nil
}

// seat finds or makes the place of a member that joins. A static one takes its predecessor's.
func (c *membership) seat(who group.Identity) (*member, error) {
	member := c.members[who.MemberID]
	if member != nil && who.InstanceID != nil && !sameText(member.InstanceID, who.InstanceID) {
		return nil, refusal.New(kerr.InvalidRequest, "the member id belongs to a member without that instance id")
	}
	if who.InstanceID != nil {
		member = c.byInstance[*who.InstanceID]
	}
	switch maxSize := c.settings().MaxSize; {
	case member == nil && len(c.members) >= maxSize:
		return nil, refusal.New(kerr.GroupMaxSizeReached, "group.consumer.max.size allows %d members", maxSize)
	case member == nil:
		member = newMember(who)
		c.add(member)
		c.outdated = true
	case member.MemberID != who.MemberID || member.Epoch == StaticLeaveEpoch:
		c.edit(member, func() {
			member.MemberID = who.MemberID
			member.Epoch, member.PreviousEpoch = JoinEpoch, JoinEpoch
		})
	}
	return member, nil
}

// advance takes in what a member says, and moves it towards its target.
func (c *membership) advance(member *member, ticket journal.Ticket, r HeartbeatRequest) {
	settings := c.settings()
	saysAll := r.RebalanceTimeout != nil && (r.Topics != nil || r.Regex != nil) && r.Owned != nil
	if r.RebalanceTimeout != nil || r.Topics != nil || cmp.Or(r.Regex, r.Assignor, r.Rack) != nil {
		c.edit(member, func() { member.describeAs(r) })
	}
	c.hearFrom(member, r.Client)
	c.refresh()
	if waited := c.host.Now().Sub(c.AssignedAt); waited >= settings.AssignmentInterval || waited < 0 {
		c.retarget()
	}
	changed := c.reconcile(member, owned(r))
	c.renewSession(member)
	if len(member.Revoking) > 0 {
		c.demandAction(member)
	} else {
		member.ActBy = time.Time{}
	}

	result := HeartbeatResult{
		MemberID: member.MemberID, Epoch: member.Epoch, Interval: settings.HeartbeatInterval,
	}
	if r.Epoch == JoinEpoch || saysAll || changed {
		result.Assignment = new(group.ByTopic(member.Assigned.Sorted()))
	}
	c.saveAndReply(ticket, result)
}

func (m *member) describeAs(r HeartbeatRequest) {
	m.clientID, m.clientHost, m.classic = r.ClientID, r.ClientHost, nil
	if r.Epoch == JoinEpoch { // It says everything, so what it leaves out it no longer wants.
		m.rack, m.assignor, m.topics, m.regex = nil, nil, nil, ""
	}
	m.rack, m.assignor = cmp.Or(r.Rack, m.rack), cmp.Or(r.Assignor, m.assignor)
	m.regex, m.rebalanceTimeout = *cmp.Or(r.Regex, &m.regex), *cmp.Or(r.RebalanceTimeout, &m.rebalanceTimeout)
	if r.Topics != nil {
		m.topics = sortedSet(r.Topics)
	}
}

func (c *membership) leave(member *member, ticket journal.Ticket, epoch int32) {
	if epoch == StaticLeaveEpoch {
		c.Release(&member.Member)
		member.Epoch = StaticLeaveEpoch
		c.dirty.Touch(member.MemberID, memberAssignmentType)
	} else {
		c.dismiss(member)
	}
	c.saveAndReply(ticket, HeartbeatResult{MemberID: member.MemberID, Epoch: epoch})
}
