package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
)

// minJoinPhaseExtension stops a group whose rebalance timeout is tiny from spinning while it waits
// for absent static members.
const minJoinPhaseExtension = time.Second

// initialDelay holds an empty group's first rebalance open for as long as members keep arriving, so
// that a fleet that starts together rebalances once.
type initialDelay struct {
	sawArrival bool
	limit      time.Time
}

// rebalance reacts to a change of membership: it begins the join phase unless that is under way,
// and ends it if nobody is missing.
func (g *Membership) rebalance() {
	switch g.state {
	case group.Empty:
		g.initialDelay = &initialDelay{limit: g.host.Now().Add(g.rebalanceTimeout())}
		g.joinDeadline = g.host.After(g.host.Config().InitialRebalanceDelay)
	case group.CompletingRebalance:
		g.abandonAssignment(kerr.RebalanceInProgress)
		fallthrough
	case group.Stable:
		g.syncDeadline = time.Time{}
		g.joinDeadline = g.host.After(g.rebalanceTimeout())
	}
	g.state = group.PreparingRebalance
	g.endJoinPhaseIfReady()
}

func (g *Membership) endJoinPhaseIfReady() {
	if g.state != group.PreparingRebalance {
		return
	}
	if g.initialDelay != nil && len(g.members) > 0 {
		if g.host.Config().InitialRebalanceDelay == 0 {
			g.endJoinPhase()
		}
	} else if g.joined == len(g.members) && len(g.pendingIDs) == 0 {
		g.endJoinPhase()
	}
}

func (g *Membership) joinPhaseTimedOut() {
	if delay := g.initialDelay; delay != nil && delay.sawArrival && !g.host.Due(delay.limit) {
		delay.sawArrival = false
		g.joinDeadline = g.host.After(min(g.host.Config().InitialRebalanceDelay, delay.limit.Sub(g.host.Now())))
		return
	}
	g.endJoinPhase()
}

// endJoinPhase begins the next generation with the members that have joined. An absent static member
// keeps its place until its session expires.
func (g *Membership) endJoinPhase() {
	g.initialDelay, g.joinDeadline = nil, time.Time{}
	for _, member := range slices.Clone(g.members) {
		if member.joining == 0 && member.InstanceID == nil {
			g.evict(member)
		}
	}
	switch {
	case len(g.members) == 0:
		g.generation++
		g.state, g.protocol = group.Empty, ""
		g.emptySince, g.emptyUnsaved = g.host.Now(), true
	case g.joined == 0:
		g.joinDeadline = g.host.After(max(g.rebalanceTimeout(), minJoinPhaseExtension))
	default:
		g.beginSyncPhase()
	}
}

func (g *Membership) beginSyncPhase() {
	if g.leader.joining == 0 {
		g.leader = g.members[slices.IndexFunc(g.members, func(each *member) bool { return each.joining != 0 })]
	}
	g.generation++
	g.state, g.protocol, g.assigned = group.CompletingRebalance, g.electProtocol(), false
	g.syncDeadline = g.host.After(g.rebalanceTimeout())
	for _, member := range g.members {
		member.newcomer, member.owesSync = false, true
		g.renewSession(member)
		g.answerJoin(member, g.joinResult(member), nil)
	}
}

// syncPhaseTimedOut evicts the members that never asked for their assignment.
func (g *Membership) syncPhaseTimedOut() {
	g.syncDeadline = time.Time{}
	g.evictAll(func(member *member) bool { return member.owesSync })
}

// saveIfEmptied records that the last member has gone, which starts the retention of the group's
// offsets, and then calls done. A refused write is tried again when the group is next woken.
func (g *Membership) saveIfEmptied(done func(error)) {
	if g.state != group.Empty || !g.emptyUnsaved {
		done(nil)
		return
	}
	g.emptyUnsaved = false
	g.save(func(err error) {
		g.emptyUnsaved = g.emptyUnsaved || err != nil
		done(err)
	})
}
