package sequencer

import (
	"cmp"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// Hurry has the leaders upload at once whatever a commit awaits, and those that it builds on. A coordinator proposes it for
// a commit that must be settled before it is answered.
type Hurry struct {
	Decision Decision `cbor:"1,keyasint"`
	// Coordinator is as in batch.Marker.
	Coordinator int32 `cbor:"2,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*Hurry) Needs() metadata.Format { return metadata.Format2 }

func (h *Hurry) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	if s.noteDecision(coordinatorAt(image, h.Coordinator), h.Decision) == nil {
		return nil, nil, nil
	}
	s.commits.hurry(h.Decision.Commit)
	// What the producer's earlier offsets build on in the same groups, its latest do too.
	hasOffsets := func(a Arrival) bool { return len(a.Groups) > 0 }
	for _, commit := range slices.Backward(s.commits.Unsettled[h.Decision.Commit.ProducerID]) {
		if slices.ContainsFunc(commit.Arrived, hasOffsets) {
			for earlier := range s.earlierInGroups(commit) {
				s.commits.hurry(earlier)
			}
			break
		}
	}
	return nil, nil, nil
}

// hurry covers the producer's earlier commits too.
func (c Commits) hurry(id CommitID) {
	known := c.Producers[id.ProducerID]
	known.Hurried = max(known.Hurried, id.Serial)
	c.Producers[id.ProducerID] = known
}

// Lack is a partition that a commit awaits. One with no commit is a torn partition, of which it is not known whether its
// replicas have survived.
type Lack struct {
	_         struct{} `cbor:",toarray"`
	Commit    CommitID
	Partition metadata.PartitionID
}

// Awaited is a lack, with what it takes to tell whether it can be made good.
type Awaited struct {
	Lack
	// Written says that the partition has been given what is awaited of it, or never will be.
	Written bool
	// Added is as in UnsettledCommit, and 0 if there is no commit.
	Added uint64
	// Hurried says that a client is waiting for it.
	Hurried bool
}

// Awaited lists what the bucket lacks of the unsettled commits, in order.
func (s *Sequencer) Awaited(image *metadata.Image) (all []Awaited) {
	for _, id := range s.commits.Torn {
		all = append(all, Awaited{Lack: Lack{Partition: id}, Written: true})
	}
	for producerID, queue := range s.commits.Unsettled {
		for _, commit := range queue {
			for _, id := range commit.Awaited {
				written := id == commit.Coordinator || commit.Serial <= s.commits.Producers[producerID].Delivered
				if commit.Inherited { // In a diskless partition it is still open, and is about to be ended.
					described := image.Partition(id)
					written = described == nil || described.Mode() == metadata.Classic
				}
				lack := Lack{Commit: CommitID{ProducerID: producerID, Serial: commit.Serial}, Partition: id}
				hurried := commit.Serial <= s.commits.Producers[producerID].Hurried
				all = append(all, Awaited{Lack: lack, Written: written, Added: commit.Added, Hurried: hurried})
			}
		}
	}
	slices.SortFunc(all, func(a, b Awaited) int {
		return cmp.Or(cmp.Compare(a.Commit.ProducerID, b.Commit.ProducerID), cmp.Compare(a.Commit.Serial, b.Commit.Serial),
			ComparePartitions(a.Partition, b.Partition))
	})
	return all
}

// Excuse lets commits be settled without markers that are not going to be uploaded, as when they have been deleted.
type Excuse struct {
	Lacks []Excused `cbor:"1,keyasint"`
}

// Excused is one lack that is no longer waited for.
type Excused struct {
	_    struct{} `cbor:",toarray"`
	Lack Lack
	// Epoch is that of the leader who has found the lack in its log, or -1 if the excuse does not rest on a log.
	Epoch batch.LeaderEpoch
}

// Needs returns the format that added the record.
func (*Excuse) Needs() metadata.Format { return metadata.Format2 }

func (e *Excuse) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	var taken []Lack
	abandoned := map[CommitID]bool{}
	for _, each := range e.Lacks {
		id := each.Lack.Partition
		if each.Epoch >= 0 {
			p, err := s.led(image, Leader{Partition: id, Epoch: each.Epoch})
			if err != nil {
				continue
			}
			p.Copying.InDoubt = false // It leads with a log that continues the body.
		}
		commit := s.awaiting(each.Lack)
		switch {
		case commit == nil:
		case commit.Inherited && s.mayEndInAbort(image, each.Lack):
			abandoned[each.Lack.Commit] = true
		default:
			commit.arrive(Arrival{Partition: id, First: -1})
			taken = append(taken, each.Lack)
		}
	}
	if len(taken) > 0 {
		s.noteEvent(Event{Excused: taken})
	}
	s.voidIncomplete(image, abandoned)
	return nil, s.settleCommits(image), nil
}

// mayEndInAbort reports whether an inherited commit's records may yet be aborted in a partition that it lacks. That is so if the
// partition has had no leader since the recovery, or is diskless and still has the transaction open.
func (s *Sequencer) mayEndInAbort(image *metadata.Image, lack Lack) bool {
	described, p := image.Partition(lack.Partition), s.partitions.Get(lack.Partition)
	if described == nil || p == nil {
		return false
	}
	return p.Copying.InDoubt || described.Mode() == metadata.Diskless && p.awaitsMarker(lack.Commit.ProducerID)
}

// awaiting returns the commit that has a lack, or nil.
func (s *Sequencer) awaiting(lack Lack) *UnsettledCommit {
	queue := s.commits.Unsettled[lack.Commit.ProducerID]
	at, found := findSerial(queue, lack.Commit.Serial)
	if !found || !slices.Contains(queue[at].Awaited, lack.Partition) {
		return nil
	}
	return queue[at]
}

// RedoExcuses repeats the excuses in the lost cluster's journal, once the uploads that told of their commits have been redone.
func (s *Sequencer) RedoExcuses(image *metadata.Image, lacks []Lack) {
	for _, lack := range lacks {
		queue := s.commits.Unsettled[lack.Commit.ProducerID]
		if at, found := findSerial(queue, lack.Commit.Serial); found {
			queue[at].arrive(Arrival{Partition: lack.Partition, First: -1})
		}
	}
	s.settleCommits(image)
}
