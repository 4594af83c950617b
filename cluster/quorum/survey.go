package quorum

import (
	"cmp"
	"maps"
	"slices"
)

// standing is a node's account of itself, given to a node that has no leader.
type standing struct {
	Cluster    string
	Disk       uint64
	Controller bool
	Complete   bool
	Address    string
	Charter    *charter
	// Electorate is whom the node's settings name as the first voters; nil until it knows them all.
	Electorate []NodeID

	Term   uint64
	End    position
	Voters map[NodeID]string // in its log's latest configuration

	Leading    bool
	Leaderless bool // it may vote, has no leader, and knows of no election under way
	KnowsAsker bool // the asker is in its log's latest configuration

	NowMs int64 // by its wall clock; 0 from the first release
}

func (s standing) empty() bool { return s.Cluster == "" && s.End.Index == 0 }

// survey holds the standings of the nodes that answered, and the asker's own. Its methods are the
// decisions of a node that has no leader.
type survey map[NodeID]standing

func (s survey) allEmpty() bool {
	for _, other := range s {
		if !other.empty() {
			return false
		}
	}
	return true
}

// electorateIsEmpty reports whether all whom self takes for the first voters have answered, and are empty.
func (s survey) electorateIsEmpty(self NodeID) bool {
	electorate := s[self].Electorate
	return len(electorate) > 0 && !slices.ContainsFunc(electorate, func(id NodeID) bool {
		member, answered := s[id]
		return !answered || !member.empty()
	})
}

// found returns a charter if self should found a cluster: it is the first of the electorate, and
// every member is an empty controller that names the same electorate.
func (s survey) found(self NodeID, cluster string) *charter {
	electorate := s[self].Electorate
	if len(electorate) == 0 || electorate[0] != self {
		return nil
	}
	founded := &charter{Cluster: cluster, Founders: map[NodeID]founder{}}
	for _, id := range electorate {
		member, answered := s[id]
		if !answered || !member.empty() || !member.Controller || !slices.Equal(member.Electorate, electorate) {
			return nil
		}
		founded.Founders[id] = founder{Disk: member.Disk, Address: member.Address}
	}
	return founded
}

// charterOf returns the charter that lists self with the disk it has now. Such a node has forgotten
// nothing, however late it hears of the founding.
func (s survey) charterOf(self NodeID) *charter {
	for _, other := range s {
		if other.Charter == nil {
			continue
		}
		if listed, ok := other.Charter.Founders[self]; ok && listed.Disk == s[self].Disk {
			return other.Charter
		}
	}
	return nil
}

// leader returns the node that claims to lead in the highest term.
func (s survey) leader() (id NodeID, found bool) {
	for other, claim := range s {
		if claim.Leading && (!found || claim.Term > s[id].Term) {
			id, found = other, true
		}
	}
	return id, found
}

// termFloor returns the lowest term whose leader an empty node may follow, or 0 if too few voters
// have answered to tell.
//
// Before it was wiped the node may have helped elect a leader. If it now followed an older one, the
// two could overwrite committed entries. So it needs the term of one other member of each majority
// that it can have been part of.
func (s survey) termFloor(self, leader NodeID) uint64 {
	voters := s[leader].Voters
	floor, witnesses := s[leader].Term, 0
	if _, votes := voters[self]; !votes {
		return floor
	}
	for id := range voters {
		if witness := s[id]; id != self && witness.Complete {
			floor = max(floor, witness.Term)
			witnesses++
		}
	}
	if witnesses <= len(voters)-majority(len(voters)) {
		return 0
	}
	return floor
}

// shouldStand reports whether self should start an election now: nobody claims to lead, a majority
// is leaderless, and of those self has the best log. Ties go to the lowest id, so votes do not split.
func (s survey) shouldStand(self NodeID) bool {
	if _, claimed := s.leader(); claimed {
		return false
	}
	voters := s[self].Voters
	leaderless := slices.DeleteFunc(slices.Collect(maps.Keys(voters)), func(id NodeID) bool { return !s[id].Leaderless })
	if len(leaderless) < majority(len(voters)) {
		return false
	}
	if _, votes := voters[self]; !votes {
		return s[self].Leaderless && s.aloneKnowsOfRemoval(self, leaderless)
	}
	return self == slices.MaxFunc(leaderless, func(a, b NodeID) int {
		return cmp.Or(s[a].End.compare(s[b].End), cmp.Compare(b, a))
	})
}

// aloneKnowsOfRemoval reports whether others still take self for a voter, because its removal has not reached
// them. They may need its vote, which their shorter logs cannot get. So it must lead until the removal is
// committed, and raft then makes it step down.
func (s survey) aloneKnowsOfRemoval(self NodeID, others []NodeID) bool {
	return !slices.ContainsFunc(others, func(id NodeID) bool {
		_, listed := s[id].Voters[self]
		return !listed || s[id].End.compare(s[self].End) >= 0
	})
}

// newestVoters returns the voters according to the best log.
func (s survey) newestVoters() map[NodeID]string {
	return slices.MaxFunc(slices.Collect(maps.Values(s)), func(a, b standing) int { return a.End.compare(b.End) }).Voters
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

func majority(voters int) int { return voters/2 + 1 }
