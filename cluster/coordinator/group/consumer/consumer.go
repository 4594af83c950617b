// Package consumer is the kind of group whose partitions the coordinator assigns (KIP-848).
//
// Requests change a group at once and mark the records that are affected, as group.Savable describes.
// A group can turn from classic into this kind and back while it runs: migration.go does that, and
// migration_members.go serves the classic members that it has meanwhile.
package consumer

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Kind describes consumer groups to a group.Machine.
var Kind = group.Kind{
	RecordTypes: records.Types,
	Check:       check,
	Resume:      resume,
	Tombstones:  records.Tombstones,
}

// membershipOf returns a group's membership, or GROUP_ID_NOT_FOUND unless it is a live consumer group.
func membershipOf(host *group.Group) (*membership, error) {
	c, isConsumer := host.Membership().(*membership)
	if !isConsumer || host.Dead() {
		return nil, refusal.New(kerr.GroupIDNotFound, "there is no group %.200q of the consumer type", host.ID)
	}
	return c, nil
}

// Describe replies with a Description, once all that it says is durable. A classic group gets
// GROUP_ID_NOT_FOUND.
func Describe(m *group.Machine, now time.Time, ticket journal.Ticket, id string) journal.Effects {
	return m.Serve(now, ticket, id, func(host *group.Group) error { return describe(host, ticket) })
}

func describe(host *group.Group, ticket journal.Ticket) error {
	c, err := membershipOf(host)
	if err != nil {
		return err
	}
	catalog := host.Config().Catalog()
	description := Description{
		State: c.State(), Epoch: c.Epoch, TargetEpoch: c.TargetEpoch, Assignor: c.assignorName(),
	}
	for _, m := range c.sortedMembers() {
		description.Members = append(description.Members, MemberDescription{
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
