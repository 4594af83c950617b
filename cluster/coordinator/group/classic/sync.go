package classic

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func (g *Membership) Sync(ticket journal.Ticket, r group.SyncRequest) error {
	member, err := g.identifyIn(r.Generation, r.Identity)
	switch {
	case err != nil:
		return err
	case r.Contradicts(g.protocolType, g.protocol):
		return kerr.InconsistentGroupProtocol
	case g.state == group.PreparingRebalance:
		return kerr.RebalanceInProgress
	}

	g.answerSync(member, kerr.RebalanceInProgress) // A request that this one repeats.
	member.syncing, member.owesSync = ticket, false
	switch {
	case g.state == group.Stable:
		g.answerSync(member, nil)
	case member == g.leader && !g.assigned:
		g.assign(r.Assignments)
	}
	return nil
}

// assign stores the leader's assignment and then hands it out. A generation gets one try.
func (g *Membership) assign(assignments map[string][]byte) {
	g.assigned = true
	for _, member := range g.members {
		member.Assignment = assignments[member.MemberID]
	}
	generation := g.generation
	g.save(func(err error) {
		if g.state != group.CompletingRebalance || g.generation != generation {
			return
		}
		if err != nil {
			g.abandonAssignment(err)
			g.rebalance()
			return
		}
		g.state = group.Stable
		for _, member := range g.members {
			g.answerSync(member, nil)
		}
	})
}

// abandonAssignment fails the members that wait for an assignment that will not be handed out.
func (g *Membership) abandonAssignment(err error) {
	for _, member := range g.members {
		member.Assignment = nil
		g.answerSync(member, err)
	}
}

// answerSync answers the member's SyncGroup, if it has one waiting: with err, or else its assignment.
func (g *Membership) answerSync(member *member, err error) {
	if member.syncing == 0 {
		return
	}
	if err != nil {
		g.host.Reply(member.syncing, nil, err)
	} else {
		result := group.SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: member.Assignment}
		g.host.Reply(member.syncing, result, nil)
	}
	member.syncing = 0
	g.renewSession(member)
}
