package sequencer

import (
	"math"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Inheritance is the transactions that were open when the cluster was recovered. Their coordinators'
// logs may have survived, or not. So each coordinator claims those that it will end, and once all have
// been heard, the rest are aborted.
type Inheritance struct {
	Open []OpenTransaction `cbor:"1,keyasint,omitempty"`
	// Unheard lists the partitions of the transactions topic whose coordinators have yet to claim.
	Unheard []int32 `cbor:"2,keyasint,omitempty"`
}

// OpenTransaction is a transaction in one partition.
type OpenTransaction struct {
	_          struct{} `cbor:",toarray"`
	Partition  metadata.PartitionID
	ProducerID int64
	First      batch.Offset
}

// Inherit takes stock of the diskless partitions' open transactions at a recovery, and returns how many producers have one.
// With no coordinators to hear from, it aborts them at once.
func (s *Sequencer) Inherit(index uint64, coordinators int, timeMs int64) (producers int) {
	s.Applied = index
	s.inheritance = Inheritance{}
	ids := map[int64]bool{}
	for id, p := range s.partitions.All() {
		if p.Copying.Begun { // Its replicas may have survived. If not, Resume aborts what is open.
			continue
		}
		for _, described := range p.producers.Describe() {
			if described.TransactionStart >= 0 {
				open := OpenTransaction{Partition: id, ProducerID: described.ID, First: described.TransactionStart}
				s.inheritance.Open = append(s.inheritance.Open, open)
				ids[described.ID] = true
			}
		}
	}
	for partition := range int32(coordinators) {
		s.inheritance.Unheard = append(s.inheritance.Unheard, partition)
	}
	s.closeInheritance(timeMs)
	return len(ids)
}

// Inheritance returns what is left to claim. Later changes leave the result alone.
func (s *Sequencer) Inheritance() Inheritance { return s.inheritance }

// ClaimTransactions says which of the inherited transactions some coordinators have open.
type ClaimTransactions struct {
	// Coordinators are partitions of the transactions topic.
	Coordinators []int32 `cbor:"1,keyasint,omitempty"`
	ProducerIDs  []int64 `cbor:"2,keyasint,omitempty"`
	TimeMs       int64   `cbor:"3,keyasint"`
}

// Needs names the format that brought this record.
func (*ClaimTransactions) Needs() metadata.Format { return metadata.Format2 }

func (c *ClaimTransactions) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	claimed := map[int64]bool{}
	for _, id := range c.ProducerIDs {
		claimed[id] = true
	}
	isClaimed := func(t OpenTransaction) bool { return claimed[t.ProducerID] }
	isHeard := func(coordinator int32) bool { return slices.Contains(c.Coordinators, coordinator) }
	s.inheritance = Inheritance{
		Open:    slices.DeleteFunc(slices.Clone(s.inheritance.Open), isClaimed),
		Unheard: slices.DeleteFunc(slices.Clone(s.inheritance.Unheard), isHeard),
	}
	moved := s.closeInheritance(c.TimeMs)
	return nil, append(moved, s.settleCommits(image)...), nil
}

// closeInheritance aborts the transactions that nobody has claimed, once nobody is left who could.
func (s *Sequencer) closeInheritance(timeMs int64) (moved []metadata.PartitionID) {
	if len(s.inheritance.Unheard) > 0 && len(s.inheritance.Open) > 0 {
		return nil
	}
	for _, t := range s.inheritance.Open {
		p := s.edit(t.Partition)
		if p == nil {
			continue
		}
		described, known := p.producers.DescribeOne(t.ProducerID)
		if !known || described.TransactionStart != t.First {
			continue
		}
		marker := abortOf(described)
		s.mark(p, marker, timeMs)
		s.noteEvent(Event{TimeMs: timeMs, Marker: &marker, Partitions: []metadata.PartitionID{t.Partition}})
		moved = append(moved, t.Partition)
	}
	s.inheritance = Inheritance{}
	return slices.Compact(moved)
}

// abortOf returns the marker that aborts a producer's open transaction. The higher epoch tells a producer that is
// still running that its transaction is over.
func abortOf(described producer.Description) Marker {
	return Marker{
		ProducerID:       described.ID,
		ProducerEpoch:    min(described.Epoch, math.MaxInt16-1) + 1,
		CoordinatorEpoch: max(described.CoordinatorEpoch, 0),
	}
}
