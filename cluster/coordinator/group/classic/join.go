package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

const (
	// newcomerTimeout is how long a new member may wait for its first generation. Its client cannot
	// heartbeat yet, and may have given up long ago.
	newcomerTimeout = 5 * time.Minute
	// maxPendingIDs bounds the ids that a group has handed out and nobody has come back with.
	maxPendingIDs = 10_000
)

func (g *Membership) Join(ticket journal.Ticket, r group.JoinRequest) error {
	if !g.hasRoom(r.MemberID) {
		g.turnAway(ticket, r.MemberID)
		return nil
	}
	if !g.compatible(r) {
		return kerr.InconsistentGroupProtocol
	}
	if r.MemberID == "" {
		return g.joinWithoutID(ticket, r)
	}
	if _, pending := g.pendingIDs[r.MemberID]; pending && r.InstanceID == nil {
		delete(g.pendingIDs, r.MemberID)
		g.admit(ticket, r)
		return nil
	}
	member, err := g.identify(r.Identity)
	if err != nil {
		return err
	}
	g.rejoin(member, ticket, r)
	return nil
}

// hasRoom applies group.max.size. During a rebalance the places go to those who join first, which is
// how a group that is over the limit shrinks.
func (g *Membership) hasRoom(memberID string) bool {
	member := g.byID[memberID]
	if g.state == group.PreparingRebalance {
		return member != nil && member.joining != 0 || g.joined < g.host.Config().MaxGroupSize
	}
	return member != nil || len(g.members) < g.host.Config().MaxGroupSize
}

func (g *Membership) turnAway(ticket journal.Ticket, memberID string) {
	g.host.Reply(ticket, group.JoinResult{}, kerr.GroupMaxSizeReached)
	delete(g.pendingIDs, memberID)
	if member := g.byID[memberID]; member != nil {
		g.evict(member)
	}
	g.endJoinPhaseIfReady()
}

func (g *Membership) joinWithoutID(ticket journal.Ticket, r group.JoinRequest) error {
	r.MemberID = g.host.NewMemberID(r)
	switch {
	case r.InstanceID != nil && g.byInstance[*r.InstanceID] != nil:
		g.replaceStatic(g.byInstance[*r.InstanceID], ticket, r)
	case r.InstanceID != nil || !r.RequireMemberID:
		g.admit(ticket, r)
	case len(g.pendingIDs) >= maxPendingIDs:
		return kerr.CoordinatorNotAvailable
	default:
		g.pendingIDs[r.MemberID] = g.host.After(r.SessionTimeout)
		g.host.Reply(ticket, group.JoinResult{MemberID: r.MemberID}, kerr.MemberIDRequired)
	}
	return nil
}

// admit adds a member that the group has not seen before.
func (g *Membership) admit(ticket journal.Ticket, r group.JoinRequest) {
	member := &member{Member: Member{Identity: r.Identity}, newcomer: true, expiresAt: g.host.After(newcomerTimeout)}
	member.describeAs(r)
	g.protocolType = r.ProtocolType
	g.add(member, r.Protocols)
	if g.initialDelay != nil {
		g.initialDelay.sawArrival = true
	}
	g.holdJoin(member, ticket)
	g.rebalance()
}

func (m *member) describeAs(r group.JoinRequest) {
	m.ClientID, m.ClientHost = r.ClientID, r.ClientHost
	m.SessionTimeout, m.RebalanceTimeout = r.SessionTimeout, r.RebalanceTimeout
}

// rejoin handles a member that knows its id. One that asks for nothing new has only missed its
// reply, unless it leads a stable group: that is how a leader asks to assign again.
func (g *Membership) rejoin(member *member, ticket journal.Ticket, r group.JoinRequest) {
	member.describeAs(r)
	g.renewSession(member)
	missedReply := g.state == group.CompletingRebalance || g.state == group.Stable && member != g.leader
	if missedReply && member.hasProtocols(r.Protocols) {
		g.host.Reply(ticket, g.joinResult(member), nil)
		return
	}
	g.setProtocols(member, r.Protocols)
	g.holdJoin(member, ticket)
	g.rebalance()
}

// replaceStatic gives a static member's place to its next incarnation and fences the last one. A
// stable group whose protocol stays the same does not rebalance.
func (g *Membership) replaceStatic(member *member, ticket journal.Ticket, r group.JoinRequest) {
	formerLeaderID := g.leader.MemberID
	g.refuseHeld(member, kerr.FencedInstanceID)
	delete(g.byID, member.MemberID)
	member.MemberID = r.MemberID
	g.byID[member.MemberID] = member
	member.describeAs(r)
	g.setProtocols(member, r.Protocols)
	g.renewSession(member)
	g.holdJoin(member, ticket)

	if g.state != group.Stable || g.electProtocol() != g.protocol {
		g.rebalance()
		return
	}
	g.save(func(err error) {
		if g.state != group.Stable || member.joining != ticket {
			return // A rebalance or a later incarnation has taken over, and answers the ticket.
		}
		if err != nil {
			g.answerJoin(member, group.JoinResult{}, err)
			return
		}
		result := g.joinResult(member)
		if member == g.leader && r.CanSkipAssignment {
			result.SkipAssignment = true
		} else if member == g.leader {
			// An older client skips the assignment only if it believes that it does not lead.
			result.LeaderID, result.Members = formerLeaderID, nil
		}
		g.answerJoin(member, result, nil)
	})
}

func (g *Membership) joinResult(member *member) group.JoinResult {
	result := group.JoinResult{
		MemberID:     member.MemberID,
		Generation:   g.generation,
		ProtocolType: g.protocolType,
		Protocol:     g.protocol,
		LeaderID:     g.leader.MemberID,
	}
	if member == g.leader {
		for _, each := range g.members {
			joined := group.JoinedMember{Identity: each.Identity, Metadata: each.metadata(g.protocol)}
			result.Members = append(result.Members, joined)
		}
	}
	return result
}

// holdJoin keeps a member waiting for its reply. A request that this one repeats is sent away.
func (g *Membership) holdJoin(member *member, ticket journal.Ticket) {
	g.answerJoin(member, group.JoinResult{MemberID: member.MemberID}, kerr.RebalanceInProgress)
	member.joining = ticket
	g.joined++
}

// answerJoin answers the member's JoinGroup, if it has one waiting.
func (g *Membership) answerJoin(member *member, result group.JoinResult, err error) {
	if member.joining != 0 {
		g.host.Reply(member.joining, result, err)
		member.joining = 0
		g.joined--
	}
}
