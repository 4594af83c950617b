package group

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Protocol is one way of assigning work that a member supports. The metadata is opaque.
type Protocol struct {
	Name     string
	Metadata []byte
}

// JoinRequest asks to be in a group's next generation. MemberID is empty the first time.
type JoinRequest struct {
	Group string
	Identity
	ClientID         string
	ClientHost       string
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	ProtocolType     string
	Protocols        []Protocol

	RequireMemberID   bool // The client understands MEMBER_ID_REQUIRED.
	CanSkipAssignment bool // The client understands JoinResult.SkipAssignment.
}

// JoinResult describes a generation to one of its members. Beside an error only MemberID is set.
type JoinResult struct {
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	LeaderID     string
	Members      []JoinedMember // For the leader only.
	// SkipAssignment tells a static leader that has restarted that its old assignment stands.
	SkipAssignment bool
}

// JoinedMember is what the leader needs to know about a member.
type JoinedMember struct {
	Identity
	Metadata []byte
}

// Join replies with a JoinResult, as a rule when the rebalance that it starts or joins has gathered
// all the members.
func (m *Machine) Join(now time.Time, ticket journal.Ticket, r JoinRequest) journal.Effects {
	m.now = now
	r.Protocols = withoutRepeats(r.Protocols)
	m.group(r.Group).Join(ticket, r)
	return m.takeEffects()
}

// Join serves a JoinRequest, with whatever kind the group is once it is not suspended.
func (g *Group) Join(ticket journal.Ticket, r JoinRequest) {
	g.Serve(ticket, func(g *Group) error {
		if err := g.join(ticket, r); err != nil {
			g.Reply(ticket, JoinResult{MemberID: r.MemberID}, err)
		}
		return nil
	})
}

func (g *Group) join(ticket journal.Ticket, r JoinRequest) error {
	if err := r.check(g.Config()); err != nil {
		return err
	}
	if r.MemberID == "" && !g.exists() {
		if !r.CanFound() {
			return kerr.InconsistentGroupProtocol
		}
		if err := g.Create(); err != nil {
			return err
		}
	}
	if err := g.checkLive(); err != nil {
		return err
	}
	return g.membership.Join(ticket, r)
}

// checkLive refuses a member's request to a group that cannot have members.
func (g *Group) checkLive() error {
	switch {
	case g.ID == "":
		return kerr.InvalidGroupID
	case !g.exists():
		return kerr.UnknownMemberID
	case g.dead:
		return kerr.CoordinatorNotAvailable
	}
	return nil
}

func (r JoinRequest) check(config *Config) error {
	switch {
	case r.Group == "" || len(r.Group) > MaxStringBytes:
		return kerr.InvalidGroupID
	case r.SessionTimeout < config.MinSessionTimeout || r.SessionTimeout > config.MaxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case len(r.ProtocolType) > MaxStringBytes, len(r.ClientID) > MaxStringBytes,
		r.InstanceID != nil && len(*r.InstanceID) > MaxStringBytes,
		slices.ContainsFunc(r.Protocols, func(p Protocol) bool { return len(p.Name) > MaxStringBytes }):
		return kerr.InvalidRequest
	default:
		return nil
	}
}

func withoutRepeats(protocols []Protocol) (distinct []Protocol) {
	seen := map[string]bool{}
	for _, p := range protocols {
		if !seen[p.Name] {
			seen[p.Name] = true
			distinct = append(distinct, p)
		}
	}
	return distinct
}

// CanFound reports whether the member can be a group's first.
func (r JoinRequest) CanFound() bool { return r.ProtocolType != "" && len(r.Protocols) > 0 }

// NewMemberID makes an id for a member that joins without one.
func (g *Group) NewMemberID(r JoinRequest) string {
	prefix, suffix := r.ClientID, "-"+g.Config().UniqueID()
	if r.InstanceID != nil {
		prefix = *r.InstanceID
	}
	return prefix[:min(len(prefix), MaxStringBytes-len(suffix))] + suffix
}

// SyncRequest asks for a member's assignment. The leader's brings everyone's.
type SyncRequest struct {
	Group string
	Identity
	Generation   int32
	ProtocolType *string           // Checked if present.
	Protocol     *string           // Checked if present.
	Assignments  map[string][]byte // By member id.
}

// SyncResult is a member's share of the work.
type SyncResult struct {
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

// Sync replies with a SyncResult once the generation's assignment is durable.
func (m *Machine) Sync(now time.Time, ticket journal.Ticket, r SyncRequest) journal.Effects {
	return m.Serve(now, ticket, r.Group, func(g *Group) error {
		if err := g.checkLive(); err != nil {
			return err
		}
		return g.membership.Sync(ticket, r)
	})
}

// Contradicts reports whether the request names another protocol, or type of protocol, than the group's.
func (r SyncRequest) Contradicts(protocolType, protocol string) bool {
	differs := func(claim *string, actual string) bool { return claim != nil && actual != "" && *claim != actual }
	return differs(r.ProtocolType, protocolType) || differs(r.Protocol, protocol)
}

// HeartbeatRequest keeps a member's session alive.
type HeartbeatRequest struct {
	Group string
	Identity
	Generation int32
}

// Heartbeat answers at once. It only ever puts a deadline off, so it has no effects.
func (m *Machine) Heartbeat(now time.Time, r HeartbeatRequest) error {
	m.now = now
	g := m.group(r.Group)
	if err := g.checkLive(); err != nil {
		return err
	}
	return g.membership.Heartbeat(r)
}

// LeaveRequest removes members. An administrator may name a static member by instance id alone.
type LeaveRequest struct {
	Group   string
	Members []Identity
}

// Leave replies with a []error, one for each member named.
func (m *Machine) Leave(now time.Time, ticket journal.Ticket, r LeaveRequest) journal.Effects {
	return m.Serve(now, ticket, r.Group, func(g *Group) error {
		switch err := g.checkLive(); {
		case errors.Is(err, kerr.UnknownMemberID):
			g.Reply(ticket, slices.Repeat([]error{err}, len(r.Members)), nil)
		case err != nil:
			return err
		default:
			g.membership.Leave(ticket, r.Members)
		}
		return nil
	})
}
