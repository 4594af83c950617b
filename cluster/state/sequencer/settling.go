package sequencer

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// producerMemoryMs is how long a producer's settled commits are remembered after its last. A marker that comes later
// still is taken for a new commit, whose other partitions are then excused.
const producerMemoryMs = 24 * 60 * 60 * 1000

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
	return slices.Compact(moved)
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
	followsUnsettled := func(a Arrival) bool {
		p := s.partitions.Get(a.Partition)
		return p != nil && len(p.Unsettled) > 0 && p.Unsettled[0].Marker < a.First
	}
	return len(commit.Awaited) == 0 && !slices.ContainsFunc(commit.Arrived, followsUnsettled)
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

// forgetIdleCommitters goes by serials, which are the times of their commits.
func (s *Sequencer) forgetIdleCommitters() {
	if len(s.commits.Torn) > 0 {
		return
	}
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
