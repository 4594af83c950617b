package sequencer

import (
	"iter"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// producerMemoryMs is how long a producer's settled commits are remembered after its last. A marker that comes later
// still is taken for a new commit, whose other partitions are then excused.
const producerMemoryMs = 24 * 60 * 60 * 1000

// sweepIntervalMs is the least time between two searches for the producers to forget.
const sweepIntervalMs = 60 * 60 * 1000

// settleCommits settles or voids all the commits that it can. It returns the partitions in which more may now be read.
func (s *Sequencer) settleCommits(image *metadata.Image) (moved []metadata.PartitionID) {
	s.voidIncomplete(image, nil)
	moved = s.abortVoidedParts(image)
	for progress := true; progress; { // The outcome does not depend on the order.
		progress = false
		for id, queue := range s.commits.Unsettled {
			for len(queue) > 0 && s.maySettle(queue[0]) {
				s.commits.setUnsettled(id, queue[1:])
				moved = append(moved, s.settleCommit(id, queue[0])...)
				queue, progress = queue[1:], true
			}
		}
	}
	slices.SortFunc(moved, ComparePartitions)
	moved = slices.Compact(moved)
	for _, id := range moved {
		s.dropOvertakingParts(s.edit(id))
	}
	return moved
}

func (c Commits) setUnsettled(producerID int64, queue []*UnsettledCommit) {
	if len(queue) == 0 {
		delete(c.Unsettled, producerID)
	} else {
		c.Unsettled[producerID] = queue
	}
}

// maySettle is for the first of a producer's unsettled commits.
func (s *Sequencer) maySettle(commit *UnsettledCommit) bool {
	if len(commit.Awaited) > 0 {
		return false
	}
	for earlier := range s.earlierInGroups(commit) {
		if s.commits.holdsBack(earlier) {
			return false
		}
	}
	return true
}

// earlierInGroups yields the commits, of those that partitions still list, that had stored offsets of one of a commit's groups
// before it did.
func (s *Sequencer) earlierInGroups(commit *UnsettledCommit) iter.Seq[CommitID] {
	return func(yield func(CommitID) bool) {
		for _, a := range commit.Arrived {
			p := s.partitions.Get(a.Partition)
			if p == nil || len(a.Groups) == 0 {
				continue
			}
			for _, part := range p.Unsettled {
				if part.Marker >= a.First {
					break
				}
				if a.sharesGroup(part.Groups) && !yield(part.Commit) {
					return
				}
			}
		}
	}
}

func (a Arrival) sharesGroup(groups []GroupHash) bool {
	return slices.ContainsFunc(groups, func(group GroupHash) bool { return slices.Contains(a.Groups, group) })
}

func (s *Sequencer) settleCommit(producerID int64, commit *UnsettledCommit) (moved []metadata.PartitionID) {
	known := s.commits.Producers[producerID]
	known.Settled = commit.Serial
	s.commits.Producers[producerID] = known
	for _, arrival := range commit.Arrived {
		if arrival.First < 0 {
			continue
		}
		if p := s.edit(arrival.Partition); p != nil {
			s.dropSettledParts(p)
			moved = append(moved, arrival.Partition)
		}
	}
	return moved
}

// holdsBack reports whether a commit's parts must stay listed: it is unsettled, or they have yet to be aborted.
func (c Commits) holdsBack(id CommitID) bool {
	_, unsettled := findSerial(c.Unsettled[id.ProducerID], id.Serial)
	return unsettled || c.isVoided(id)
}

func (s *Sequencer) dropSettledParts(p *partition) {
	for len(p.Unsettled) > 0 && !s.commits.holdsBack(p.Unsettled[0].Commit) {
		p.Unsettled = p.Unsettled[1:]
	}
	if len(p.Unsettled) == 0 {
		p.Unsettled = nil
	}
}

// dropOvertakingParts drops the settled parts that follow an unsettled one. It builds a new slice, as readers and snapshots
// share the old one.
func (s *Sequencer) dropOvertakingParts(p *partition) {
	isSettled := func(part Part) bool { return !s.commits.holdsBack(part.Commit) }
	if slices.ContainsFunc(p.Unsettled, isSettled) {
		p.Unsettled = slices.DeleteFunc(slices.Clone(p.Unsettled), isSettled)
	}
}

// forgetIdleCommitters goes by serials, which are the times of their commits.
func (s *Sequencer) forgetIdleCommitters() {
	sinceSweepMs := s.ClockMs - s.commits.SweptMs // It is negative after a node's clock has been ahead.
	if len(s.commits.Torn) > 0 || max(sinceSweepMs, -sinceSweepMs) < sweepIntervalMs {
		return
	}
	s.commits.SweptMs = s.ClockMs
	maps.DeleteFunc(s.commits.Producers, func(id int64, known ProducerCommits) bool {
		return s.commits.Unsettled[id] == nil && max(known.Settled, known.VoidedTo) < s.ClockMs-producerMemoryMs
	})
}

// Settled returns the index for a reader that must not act on what a recovery could undo. The records of an unsettled commit
// count as those of an open transaction.
func (x Index) Settled() Index {
	for _, part := range x.Unsettled {
		if !x.hasOpen || part.First < x.firstOpen {
			x.firstOpen, x.hasOpen = part.First, true
		}
	}
	x.Unsettled = nil
	return x
}
