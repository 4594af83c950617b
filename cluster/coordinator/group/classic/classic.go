// Package classic is the kind of group that rebalances with JoinGroup and SyncGroup. All its members
// rejoin at every change, and one of them, the leader, assigns the work.
package classic

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Kind describes classic groups to a group.Machine.
var Kind = group.Kind{
	RecordTypes: []int16{group.ClassicRecordType},
	Check:       check,
	Resume:      resume,
	Tombstones:  func(g *group.Group) []journal.Record { return []journal.Record{group.ClassicTombstone(g.ID)} },
}

// Membership is the group.Membership of a classic group.
type Membership struct {
	host *group.Group

	state        group.State
	emptySince   time.Time // Zero if unknown.
	emptyUnsaved bool      // The group has emptied, and the log is yet to be told.
	generation   int32
	protocolType string // Empty in a group that only stores offsets.
	protocol     string
	leader       *member

	members    []*member // In order of arrival.
	byID       map[string]*member
	byInstance map[string]*member
	supporters group.Counts[string] // How many members support each protocol.
	joined     int                  // How many members wait for a JoinGroup reply.
	pendingIDs map[string]time.Time // Ids handed out and not used yet, with their expiry.

	joinDeadline time.Time
	initialDelay *initialDelay // Set while the first rebalance of an empty group is held open.
	syncDeadline time.Time
	assigned     bool // The leader has sent this generation's assignment.
}

// Member is what a member has said of itself, and what it has been assigned.
type Member struct {
	group.Identity
	ClientID         string
	ClientHost       string
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	Protocols        []group.Protocol // Most preferred first; no name twice.
	Assignment       []byte
}

type member struct {
	Member
	expiresAt time.Time
	newcomer  bool // Has not been part of a generation yet.
	owesSync  bool
	joining   journal.Ticket
	syncing   journal.Ticket
}

func newMembership(host *group.Group) *Membership {
	return &Membership{
		host:       host,
		state:      group.Empty,
		byID:       map[string]*member{},
		byInstance: map[string]*member{},
		supporters: group.Counts[string]{},
		pendingIDs: map[string]time.Time{},
	}
}

func (g *Membership) State() group.State { return g.state }

func (g *Membership) Status() group.Status {
	return group.Status{
		Type:         group.ClassicType,
		ProtocolType: g.protocolType,
		Empty:        g.state == group.Empty,
		EmptySince:   g.emptySince,
		Expecting:    len(g.pendingIDs) > 0,
		Rebalancing:  g.state != group.Empty && g.state != group.Stable,
	}
}

func (g *Membership) Describe() (group.Description, error) {
	description := group.Description{State: g.state, ProtocolType: g.protocolType}
	if g.state == group.Stable {
		description.Protocol = g.protocol
	}
	for _, m := range g.members {
		described := group.MemberDescription{Identity: m.Identity, ClientID: m.ClientID, ClientHost: m.ClientHost}
		if g.state == group.Stable {
			described.Metadata = m.metadata(g.protocol)
		}
		if awaitsLog := g.state == group.CompletingRebalance && g.assigned; !awaitsLog {
			described.Assignment = m.Assignment
		}
		description.Members = append(description.Members, described)
	}
	return description, nil
}

// Subscription assumes that members whose metadata cannot be understood may be reading any topic.
func (g *Membership) Subscription() func(topic string) bool {
	topics := map[string]bool{}
	for _, member := range g.members {
		for _, protocol := range member.Protocols {
			if g.protocolType != group.ConsumerProtocolType || !addSubscribedTopics(topics, protocol.Metadata) {
				return func(string) bool { return true }
			}
		}
	}
	return func(topic string) bool { return topics[topic] }
}

// addSubscribedTopics reads the start of a consumer's metadata, which is the same in every version.
func addSubscribedTopics(topics map[string]bool, metadata []byte) (ok bool) {
	reader := kbin.Reader{Src: metadata}
	reader.Int16() // The version.
	for range reader.ArrayLen() {
		topics[reader.String()] = true
	}
	return reader.Ok()
}

// identify finds the member that a request comes from.
func (g *Membership) identify(who group.Identity) (*member, error) {
	if who.InstanceID != nil {
		holder := g.byInstance[*who.InstanceID]
		if holder == nil {
			return nil, kerr.UnknownMemberID
		}
		if holder.MemberID != who.MemberID {
			return nil, kerr.FencedInstanceID
		}
	}
	if member := g.byID[who.MemberID]; member != nil {
		return member, nil
	}
	return nil, kerr.UnknownMemberID
}

// identifyIn is identify for a request that is valid in one generation only.
func (g *Membership) identifyIn(generation int32, who group.Identity) (*member, error) {
	member, err := g.identify(who)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return member, err
}

func (g *Membership) add(member *member, protocols []group.Protocol) {
	g.members = append(g.members, member)
	g.byID[member.MemberID] = member
	if member.InstanceID != nil {
		g.byInstance[*member.InstanceID] = member
	}
	g.setProtocols(member, protocols)
	if g.leader == nil {
		g.leader = member
	}
}

func (g *Membership) remove(gone *member) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool { return m == gone })
	delete(g.byID, gone.MemberID)
	if gone.InstanceID != nil {
		delete(g.byInstance, *gone.InstanceID)
	}
	g.setProtocols(gone, nil)
	if g.leader == gone {
		g.leader = nil
		if len(g.members) > 0 {
			g.leader = g.members[0]
		}
	}
}

func (g *Membership) setProtocols(member *member, protocols []group.Protocol) {
	for _, p := range member.Protocols {
		g.supporters.Add(p.Name, -1)
	}
	member.Protocols = protocols
	for _, p := range protocols {
		g.supporters.Add(p.Name, +1)
	}
}

func (g *Membership) supportedByAll(p group.Protocol) bool {
	return g.supporters[p.Name] == len(g.members)
}

// compatible reports whether a member that joins leaves the group a protocol in common.
func (g *Membership) compatible(r group.JoinRequest) bool {
	if g.state == group.Empty {
		return r.CanFound()
	}
	return r.ProtocolType == g.protocolType && slices.ContainsFunc(r.Protocols, g.supportedByAll)
}

// electProtocol gives each member one vote, for its favourite among the protocols that all support.
// The leader's preference breaks a tie.
func (g *Membership) electProtocol() string {
	votes := map[string]int{}
	for _, member := range g.members {
		votes[member.Protocols[slices.IndexFunc(member.Protocols, g.supportedByAll)].Name]++
	}
	byVotes := func(a, b group.Protocol) int { return votes[a.Name] - votes[b.Name] }
	return slices.MaxFunc(g.leader.Protocols, byVotes).Name
}

// rebalanceTimeout is the longest that any member may take to rejoin.
func (g *Membership) rebalanceTimeout() (longest time.Duration) {
	for _, member := range g.members {
		longest = max(longest, member.RebalanceTimeout)
	}
	return longest
}

func (m *Member) metadata(protocol string) []byte {
	for _, p := range m.Protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

func (m *member) hasProtocols(protocols []group.Protocol) bool {
	return slices.EqualFunc(m.Protocols, protocols, func(a, b group.Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}
