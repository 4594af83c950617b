package share

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The member epochs that have a meaning of their own.
const (
	JoinEpoch  = 0
	LeaveEpoch = -1
)

// maxMemberIDBytes is the length of a UUID with its hyphens.
const maxMemberIDBytes = 36

// HeartbeatRequest joins, stays in or leaves a share group, as its epoch says. A field that is nil has not changed
// since the member's last request.
type HeartbeatRequest struct {
	Group      string
	MemberID   string
	Epoch      int32
	ClientID   string
	ClientHost string
	Rack       *string
	Topics     []string
}

// HeartbeatResult tells a member where it stands.
type HeartbeatResult struct {
	Epoch    int32
	Interval time.Duration
	// Assignment is all that the member may read. It is nil if the member has been told already.
	Assignment *[]group.TopicPartitions
	// Unprepared lists topics whose state in the share coordinators the caller is to initialize. It tells Prepared of
	// those that it has.
	Unprepared []assignor.Topic
}

// CheckMemberID refuses an id that no share consumer can have.
func CheckMemberID(id string) error {
	if id == "" || len(id) > maxMemberIDBytes {
		return refusal.New(kerr.InvalidRequest, "a member id has from 1 to %d bytes", maxMemberIDBytes)
	}
	return nil
}

// Heartbeat replies with a HeartbeatResult, once all that it says is durable.
func Heartbeat(m *group.Machine, now time.Time, ticket journal.Ticket, r HeartbeatRequest) journal.Effects {
	return m.Serve(now, ticket, r.Group, func(host *group.Group) error {
		if err := cmp.Or(CheckMemberID(r.MemberID), r.check()); err != nil {
			return err
		}
		find := membershipOf
		if r.Epoch == JoinEpoch {
			find = foundOrFind
		}
		s, err := find(host)
		if err != nil {
			return err
		}
		return s.heartbeat(ticket, r)
	})
}

func (r HeartbeatRequest) check() error {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	var fault string
	switch {
	case blank(&r.Group), blank(&r.MemberID):
		fault = "the group id or the member id is empty"
	case len(r.Group) > group.MaxStringBytes:
		fault = "the group id is longer than 32767 bytes"
	case blank(r.Rack):
		fault = "the rack is empty, rather than null"
	case r.Epoch < LeaveEpoch:
		fault = "the member epoch is below -1"
	case r.Epoch == JoinEpoch && len(r.Topics) == 0:
		fault = "a member that joins must give its topics"
	default:
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "%s", fault)
}

func (s *membership) heartbeat(ticket journal.Ticket, r HeartbeatRequest) error {
	m := s.members[r.MemberID]
	switch maxSize := s.settings().MaxSize; {
	case m == nil && r.Epoch != JoinEpoch:
		return refusal.New(kerr.UnknownMemberID, "the group has no such member")
	case m == nil && s.beingEdited():
		return errBeingEdited
	case m == nil && len(s.members) >= maxSize:
		return refusal.New(kerr.GroupMaxSizeReached, "group.share.max.size allows %d members", maxSize)
	case m == nil:
		m = &member{id: r.MemberID}
		s.members[m.id] = m
		s.outdated = true
	case r.Epoch == LeaveEpoch:
		s.dismiss(m)
		s.refresh()
		s.saveAndReply(ticket, HeartbeatResult{Epoch: LeaveEpoch})
		return nil
	case r.Epoch != JoinEpoch && r.Epoch != m.Epoch && r.Epoch != m.PreviousEpoch:
		return refusal.New(kerr.FencedMemberEpoch, "the member is at epoch %d, not %d: it must rejoin", m.Epoch, r.Epoch)
	}
	s.saveAndReply(ticket, s.advance(m, r))
	return nil
}

// advance takes in what a member says, and moves it to its target.
func (s *membership) advance(m *member, r HeartbeatRequest) HeartbeatResult {
	if r.Topics != nil || r.Rack != nil {
		m.ClientID, m.ClientHost, m.Rack = r.ClientID, r.ClientHost, cmp.Or(r.Rack, m.Rack)
		s.touchMember(m.id)
	}
	if topics := slices.Compact(slices.Sorted(slices.Values(r.Topics))); r.Topics != nil && !slices.Equal(topics, m.Topics) {
		m.Topics = topics
		s.outdated = true
	}
	s.renewSession(m)
	s.refresh()
	s.retarget()

	// A member that has missed a reply is told again.
	tell := r.Topics != nil || r.Epoch != m.Epoch
	if m.Epoch != s.TargetEpoch {
		tell = tell || !slices.Equal(m.assigned, m.target)
		m.PreviousEpoch, m.Epoch, m.assigned = m.Epoch, s.TargetEpoch, m.target
		s.touchMember(m.id)
	}
	result := HeartbeatResult{Epoch: m.Epoch, Interval: s.settings().HeartbeatInterval, Unprepared: s.unprepared()}
	if tell {
		result.Assignment = new(group.ByTopic(m.assigned))
	}
	return result
}
