package sequencer

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The commits that are unsettled at a recovery are inherited. What the bucket lacks of one may have survived on a disk, so it
// is voided only once a partition that it awaits has turned out to be lost. Those that build on it are voided with it.
//
// A voided commit's markers stay where they are, and are read as aborts. That is so in diskless partitions and in those that go on
// from the bucket. Replicas that have survived keep their logs as they are.

// errCommitsInDoubt puts off a Resume.
var errCommitsInDoubt = refusal.New(kerr.LeaderNotAvailable,
	"some of its last transactions also wrote to partitions that have had no leader since the recovery")

// InheritCommits is for the end of a recovery, when the bodies have all that the bucket holds.
func (s *Sequencer) InheritCommits(image *metadata.Image) {
	for _, queue := range s.commits.Unsettled {
		for _, commit := range queue {
			commit.Inherited, s.commits.Inherited = true, true
		}
	}
	var holding []metadata.PartitionID
	for id, p := range s.partitions.All() {
		if len(p.Unsettled) > 0 {
			holding = append(holding, id)
		}
	}
	for _, id := range holding {
		p := s.edit(id)
		p.Unsettled = slices.Clone(p.Unsettled)
		for i := range p.Unsettled {
			p.Unsettled[i].Inherited = true
		}
	}
	s.settleCommits(image)
}

// neverComes reports whether a partition that an inherited commit awaits has lost its marker for good.
func (s *Sequencer) neverComes(image *metadata.Image, producerID int64, id metadata.PartitionID) bool {
	described, p := image.Partition(id), s.partitions.Get(id)
	switch {
	case id.Topic == metadata.TopicID{}:
		return true
	case described == nil || p == nil: // It has been deleted or is no longer copied, and will be excused.
		return false
	case described.Mode() == metadata.Diskless: // While the transaction is open, its coordinator may yet commit it.
		return !p.awaitsMarker(producerID)
	}
	return p.Copying.Lost
}

// voidIncomplete voids the inherited commits that can no longer become whole or are abandoned, and those that build on them.
func (s *Sequencer) voidIncomplete(image *metadata.Image, abandoned map[CommitID]bool) {
	tornAt := tears{}
	for progress := s.commits.Inherited; progress; {
		progress, s.commits.Inherited = false, false
		for id, queue := range s.commits.Unsettled {
			isLost := func(awaited metadata.PartitionID) bool { return s.neverComes(image, id, awaited) }
			from := slices.IndexFunc(queue, func(c *UnsettledCommit) bool {
				return c.Inherited && (abandoned[CommitID{ProducerID: id, Serial: c.Serial}] ||
					slices.ContainsFunc(c.Awaited, isLost) || slices.ContainsFunc(c.Arrived, tornAt.precede))
			})
			if from >= 0 {
				queue, progress = s.voidFrom(id, queue, from, tornAt), true
				s.commits.setUnsettled(id, queue)
			}
			if slices.ContainsFunc(queue, func(c *UnsettledCommit) bool { return c.Inherited }) {
				s.commits.Inherited = true
			}
		}
	}
	for id := range tornAt {
		s.commits.Torn = withPartition(s.commits.Torn, id)
	}
}

// tears has the partitions with parts of the commits that are being voided, and in each the first such marker of each group.
type tears map[metadata.PartitionID]map[GroupHash]batch.Offset

func (t tears) add(a Arrival) {
	if a.First < 0 {
		return
	}
	if t[a.Partition] == nil {
		t[a.Partition] = map[GroupHash]batch.Offset{}
	}
	for _, group := range a.Groups {
		if marker, torn := t[a.Partition][group]; !torn || a.Marker < marker {
			t[a.Partition][group] = a.Marker
		}
	}
}

// precede reports whether some offsets go on from those of a voided commit.
func (t tears) precede(a Arrival) bool {
	return slices.ContainsFunc(a.Groups, func(group GroupHash) bool {
		marker, torn := t[a.Partition][group]
		return torn && marker < a.First
	})
}

// voidFrom voids a producer's commits from one on, up to the last that is inherited. It returns the others.
func (s *Sequencer) voidFrom(producerID int64, queue []*UnsettledCommit, from int, tornAt tears) []*UnsettledCommit {
	last := len(queue) - 1
	for !queue[last].Inherited {
		last--
	}
	known := s.commits.Producers[producerID]
	known.VoidedFrom, known.VoidedTo = queue[from].Serial, max(known.VoidedTo, queue[last].Serial)
	s.commits.Producers[producerID] = known
	for _, commit := range queue[from : last+1] {
		for _, a := range commit.Arrived {
			tornAt.add(a)
		}
	}
	return slices.Delete(queue, from, last+1)
}

// abortVoidedParts deals with the torn partitions of which it is known whether their replicas have survived, and returns those.
func (s *Sequencer) abortVoidedParts(image *metadata.Image) (moved []metadata.PartitionID) {
	var inDoubt []metadata.PartitionID
	for _, id := range s.commits.Torn {
		p := s.edit(id)
		switch {
		case p == nil:
		case p.Copying.InDoubt && image.Partition(id) != nil:
			inDoubt = append(inDoubt, id)
		default:
			survived := p.Copying.Begun && !p.Copying.Lost && !p.Copying.InDoubt
			s.dropVoidedParts(p, !survived)
			moved = append(moved, id)
		}
	}
	s.commits.Torn = inDoubt
	return moved
}

// dropVoidedParts builds new slices, as readers and snapshots share the old ones.
func (s *Sequencer) dropVoidedParts(p *partition, abort bool) {
	var kept []Part
	aborted, voided := slices.Clone(p.Aborted), slices.Clone(p.Voided)
	for _, part := range p.Unsettled {
		if !s.commits.isVoided(part.Commit) {
			kept = append(kept, part)
		} else if abort {
			aborted = append(aborted, Aborted{ProducerID: part.Commit.ProducerID, First: part.First, Last: part.Marker})
			voided = append(voided, part.Marker)
		}
	}
	slices.SortStableFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.Last, b.Last) })
	slices.Sort(voided)
	p.Unsettled, p.Aborted, p.Voided = kept, aborted, voided
	s.dropSettledParts(p)
}

// Voided has the offsets of the commit markers that a recovery has turned into aborts, in order.
type Voided []batch.Offset

// Has reports whether the marker at an offset is voided.
func (v Voided) Has(offset batch.Offset) bool {
	_, found := slices.BinarySearch(v, offset)
	return found
}

// AsRead returns the batch at an offset as readers are to see it. A replacement has the same size, and has yet to be rebased.
func (v Voided) AsRead(b batch.Batch, offset batch.Offset) batch.Batch {
	if !v.Has(offset) {
		return b
	}
	marker, isMarker := b.Marker()
	if !isMarker { // The cleaner has emptied it.
		return b
	}
	marker.Commit = false
	return marker.Batch(b.MaxTimestamp())
}

func (v Voided) from(offset batch.Offset) Voided {
	at, _ := slices.BinarySearch(v, offset)
	return v[at:]
}
