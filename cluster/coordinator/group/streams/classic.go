package streams

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/classic"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// A group can change between the classic kind and this one while it is empty, and keeps its offsets.
// Members of the two protocols are never in it together.

// adopt returns the streams group that a member is about to join. If the group is new, or classic and empty,
// it becomes one with this topology. The caller must then save it.
func adopt(host *group.Group, t *topology.Topology) (*membership, error) {
	if s, isStreams := host.Membership().(*membership); isStreams {
		return s, nil
	}
	old, isClassic := host.Membership().(*classic.Membership)
	switch status := host.Membership().Status(); {
	case !isClassic:
		return nil, refusal.New(kerr.GroupIDNotFound, "group %.200q is a %s group, not a streams group", host.ID, status.Type)
	case !status.Empty:
		return nil, refusal.New(kerr.GroupIDNotFound,
			"group %.200q has members of the classic protocol: stop them all, and wait until the group is empty", host.ID)
	}
	if err := host.Create(); err != nil {
		return nil, err
	}
	s := newMembership(host)
	s.topology = t
	s.dirty.Touch("", topologyType)
	old.Abandon()
	host.Become(s)
	return s, nil
}

// Join makes an empty group a classic one, and then serves the request as that of its first member.
func (s *membership) Join(ticket journal.Ticket, r group.JoinRequest) error {
	switch {
	case len(s.members) > 0:
		return refusal.New(kerr.InconsistentGroupProtocol, "the group has members of the streams protocol")
	case r.MemberID != "":
		return kerr.UnknownMemberID
	case !r.CanFound():
		return kerr.InconsistentGroupProtocol
	}
	s.host.Suspend()
	s.host.Join(ticket, r)
	if !s.host.Saving() {
		s.becomeClassic()
	}
	return nil
}

// Saved implements group.Savable. A change of kind waits for this moment, when no write is in flight.
func (s *membership) Saved() {
	if s.host.Suspended() {
		s.becomeClassic()
	}
}

func (s *membership) becomeClassic() {
	empty := classic.Generation{ProtocolType: group.ConsumerProtocolType, Since: s.host.Now()}
	s.host.Replace(append([]journal.Record{empty.Record(s.host.ID)}, records.Tombstones(s.host)...))
}

// Sync, Heartbeat and Leave come from members of the classic protocol, of which the group has none.

func (s *membership) Sync(journal.Ticket, group.SyncRequest) error { return kerr.UnknownMemberID }

func (s *membership) Heartbeat(group.HeartbeatRequest) error { return kerr.UnknownMemberID }

func (s *membership) Leave(ticket journal.Ticket, leavers []group.Identity) {
	s.host.Reply(ticket, slices.Repeat([]error{kerr.UnknownMemberID}, len(leavers)), nil)
}

// Describe refuses, as the answer has room only for a classic group.
func (s *membership) Describe() (group.Description, error) {
	err := refusal.New(kerr.GroupIDNotFound, "group %q is a streams group, not a classic one", s.host.ID)
	return group.Description{}, err
}
