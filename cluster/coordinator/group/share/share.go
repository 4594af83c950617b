// Package share is the kind of group whose members read the same partitions side by side (KIP-932).
//
// It has the members and their assignments. Since partitions are shared, a member takes a new assignment at once,
// and waits for nobody. Which records each member gets is for package delivery to decide, in coordinators of
// its own. The group only remembers in which topics those may have state for it.
package share

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Type is both the type of a share group and that of its protocol.
const Type = "share"

// Assignor is the name of the one assignor.
const Assignor = "simple"

// Kind describes share groups to a group.Machine.
var Kind = group.Kind{
	RecordTypes:  recordTypes,
	LastingTypes: []int16{groupType},
	EncodeKey:    encodeKey,
	Check:        check,
	Resume:       resume,
	Tombstones:   tombstones,
}

// Description is a share group as administrators see it.
type Description struct {
	State       group.State
	Epoch       int32
	TargetEpoch int32
	Members     []MemberDescription
}

// MemberDescription is one member in a Description.
type MemberDescription struct {
	ID         string
	Rack       *string
	Epoch      int32
	ClientID   string
	ClientHost string
	Topics     []string
	Assignment []group.TopicPartitions
}

// membershipOf returns a group's membership, or GROUP_ID_NOT_FOUND unless it is a live share group.
func membershipOf(host *group.Group) (*membership, error) {
	s, isShare := host.Membership().(*membership)
	if !isShare || host.Dead() {
		return nil, refusal.New(kerr.GroupIDNotFound, "there is no group %.200q of the share type", host.ID)
	}
	return s, nil
}

// foundOrFind is membershipOf, but makes a share group if the name is free. The caller must save it.
func foundOrFind(host *group.Group) (*membership, error) {
	if host.Dead() {
		return nil, kerr.CoordinatorNotAvailable
	}
	if !host.Exists() {
		if err := host.Create(); err != nil {
			return nil, err
		}
		s := newMembership(host)
		s.touchGroup()
		host.Become(s)
	}
	return membershipOf(host)
}

// Describe replies with a Description, once all that it says is durable.
func Describe(m *group.Machine, now time.Time, ticket journal.Ticket, id string) journal.Effects {
	return m.Serve(now, ticket, id, func(host *group.Group) error {
		s, err := membershipOf(host)
		if err != nil {
			return err
		}
		description := Description{State: s.State(), Epoch: s.Epoch, TargetEpoch: s.TargetEpoch}
		for _, member := range s.sortedMembers() {
			description.Members = append(description.Members, MemberDescription{
				ID: member.id, Rack: member.Rack, Epoch: member.Epoch, ClientID: member.ClientID, ClientHost: member.ClientHost,
				Topics: member.Topics, Assignment: host.Config().Catalog().Named(member.assigned),
			})
		}
		s.saveAndReply(ticket, description)
		return nil
	})
}

// The requests of other kinds of group are refused.

func (s *membership) Describe() (group.Description, error) {
	return group.Description{}, refusal.New(kerr.GroupIDNotFound, "group %q is a share group, not a classic one", s.host.ID)
}

func (s *membership) AdmitCommit(group.CommitRequest) error { return group.ErrOffsetless }

// AdmitReader lets anyone see that there are no committed offsets.
func (s *membership) AdmitReader(group.Reader) error { return nil }

func (s *membership) Join(journal.Ticket, group.JoinRequest) error {
	return kerr.InconsistentGroupProtocol
}

func (s *membership) Sync(journal.Ticket, group.SyncRequest) error { return kerr.UnknownMemberID }

func (s *membership) Heartbeat(group.HeartbeatRequest) error { return kerr.UnknownMemberID }

func (s *membership) Leave(ticket journal.Ticket, leavers []group.Identity) {
	s.host.Reply(ticket, slices.Repeat([]error{kerr.UnknownMemberID}, len(leavers)), nil)
}
