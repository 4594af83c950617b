package classic

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func (g *Membership) Heartbeat(r group.HeartbeatRequest) error {
	member, err := g.identifyIn(r.Generation, r.Identity)
	if err != nil {
		return err
	}
	g.renewSession(member)
	if g.state == group.PreparingRebalance {
		return kerr.RebalanceInProgress
	}
	return nil
}

// AdmitCommit counts a member's commit as a heartbeat.
func (g *Membership) AdmitCommit(r group.CommitRequest) error {
	member, err := g.identifyIn(r.Generation, r.Identity)
	if err != nil {
		return err
	}
	if g.state == group.CompletingRebalance {
		return kerr.RebalanceInProgress
	}
	g.renewSession(member)
	return nil
}

// AdmitReader lets anyone read a classic group's offsets.
func (g *Membership) AdmitReader(group.Reader) error { return nil }

func (g *Membership) Leave(ticket journal.Ticket, leavers []group.Identity) {
	results := make([]error, len(leavers))
	for i, who := range leavers {
		results[i] = g.dismiss(who)
	}
	if g.state != group.Empty && slices.Contains(results, nil) {
		g.rebalance()
	}
	g.saveIfEmptied(func(err error) { g.host.Reply(ticket, results, err) })
}

func (g *Membership) dismiss(who group.Identity) error {
	if _, pending := g.pendingIDs[who.MemberID]; pending {
		delete(g.pendingIDs, who.MemberID)
		return nil
	}
	if who.MemberID == "" && who.InstanceID != nil && g.byInstance[*who.InstanceID] != nil {
		who = g.byInstance[*who.InstanceID].Identity
	}
	member, err := g.identify(who)
	if err == nil {
		g.evict(member)
	}
	return err
}

func (g *Membership) renewSession(member *member) {
	if !member.newcomer {
		member.expiresAt = g.host.After(member.SessionTimeout)
	}
}

func (g *Membership) Deadlines() []time.Time {
	deadlines := slices.AppendSeq([]time.Time{g.joinDeadline, g.syncDeadline}, maps.Values(g.pendingIDs))
	for _, member := range g.members {
		deadlines = append(deadlines, member.expiresAt)
	}
	return deadlines
}

// Wake ends the sessions and the phases of a rebalance whose time is up.
func (g *Membership) Wake() {
	maps.DeleteFunc(g.pendingIDs, func(_ string, expiry time.Time) bool { return g.host.Due(expiry) })
	g.expireSessions()
	g.endJoinPhaseIfReady()
	if g.host.Due(g.joinDeadline) {
		g.joinPhaseTimedOut()
	}
	if g.host.Due(g.syncDeadline) {
		g.syncPhaseTimedOut()
	}
	g.saveIfEmptied(func(error) {})
}

// expireSessions evicts the members that have gone silent. One that is waiting for a reply cannot
// send heartbeats, and is excused.
func (g *Membership) expireSessions() {
	for _, member := range g.members {
		if g.host.Due(member.expiresAt) && (member.joining != 0 || member.syncing != 0) {
			g.renewSession(member)
		}
	}
	g.evictAll(func(member *member) bool { return g.host.Due(member.expiresAt) })
}

// evictAll removes the members that match, and rebalances if there were any.
func (g *Membership) evictAll(match func(*member) bool) {
	if !slices.ContainsFunc(g.members, match) {
		return
	}
	for _, member := range slices.Clone(g.members) {
		if match(member) {
			g.evict(member)
		}
	}
	g.rebalance()
}

func (g *Membership) evict(member *member) {
	g.refuseHeld(member, kerr.UnknownMemberID)
	g.remove(member)
}

// refuseHeld fails whatever requests the member has waiting.
func (g *Membership) refuseHeld(member *member, err error) {
	g.answerJoin(member, group.JoinResult{MemberID: member.MemberID}, err)
	g.answerSync(member, err)
}

func (g *Membership) StopExpecting() { clear(g.pendingIDs) }

// Abandon ends the membership, for one of another kind to take its place. Members that wait are told to
// rejoin, and the writes still in flight find an empty group when they end.
func (g *Membership) Abandon() {
	for _, member := range g.members {
		g.refuseHeld(member, kerr.RebalanceInProgress)
	}
	*g = *newMembership(g.host)
}
