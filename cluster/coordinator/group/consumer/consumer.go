// Package consumer is the kind of group whose partitions the coordinator assigns (KIP-848).
//
// Requests change a group at once and mark the records that are affected, as group.Savable describes.
// A group can turn from classic into this kind and back while it runs: migration.go does that, and
// migration_members.go serves the classic members that it has meanwhile.
package consumer

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Kind describes consumer groups to a group.Machine.
var Kind = group.Kind{
	Type:        group.ConsumerType,
	RecordTypes: recordTypes,
	Check:       check,
	Resume:      resume,
	Tombstones:  tombstones,
	Serve:       serve,
}

func serve(host *group.Group, ticket group.Ticket, request any) error {
	switch r := request.(type) {
	case group.ConsumerHeartbeatRequest:
		if err := checkHeartbeat(r, host.Config().Consumers(r.Group).Assignors); err != nil {
			return err
		}
		host.Serve(ticket, func(host *group.Group) error { return heartbeat(host, ticket, r) })
	case group.ConsumerDescribeRequest:
		host.Serve(ticket, func(host *group.Group) error { return describe(host, ticket) })
	default:
		panic(fmt.Sprintf("consumer: %T is not a request", request))
	}
	return nil
}

// membershipOf returns a group's membership, or GROUP_ID_NOT_FOUND unless it is a live consumer group.
func membershipOf(host *group.Group) (*membership, error) {
	c, isConsumer := host.Membership().(*membership)
	if !isConsumer || host.Dead() {
		return nil, refusal.New(kerr.GroupIDNotFound, "there is no group %.200q of the consumer type", host.ID)
	}
	return c, nil
}

func describe(host *group.Group, ticket group.Ticket) error {
	c, err := membershipOf(host)
	if err != nil {
		return err
	}
	catalog := host.Config().Catalog()
	description := group.ConsumerDescription{
		State: c.State(), Epoch: c.Epoch, TargetEpoch: c.TargetEpoch, Assignor: c.assignorName(),
	}
	for _, m := range c.sortedMembers() {
		description.Members = append(description.Members, group.ConsumerMemberDescription{
			Identity: m.Identity, Rack: m.rack, Epoch: m.Epoch, ClientID: m.clientID, ClientHost: m.clientHost,
			Topics: m.topics, Regex: m.regex, Classic: m.classic != nil,
			Assignment: catalog.Named(m.Held().Sorted()), Target: catalog.Named(m.Target),
		})
	}
	c.saveAndReply(ticket, description)
	return nil
}

// Describe refuses, as the answer has room only for a classic group.
func (c *membership) Describe() (group.Description, error) {
	err := refusal.New(kerr.GroupIDNotFound, "group %q is a consumer group, not a classic one", c.host.ID)
	return group.Description{}, err
}
