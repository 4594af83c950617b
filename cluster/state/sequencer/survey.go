package sequencer

import (
	"iter"

	"github.com/tarnlog/tarn/cluster/persistent"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Survey is all that compaction plans from, as of one moment. It never changes.
type Survey struct {
	Counters
	Image   *metadata.Image
	Indexes Indexes // With the hidden records, and the partitions of Image.Deleted.
	Ledger  Ledger
	Dead    Ledger // The part of Ledger that no index points to.
	Jobs    []Job  // Those whose nodes are alive.
}

// Survey copies nothing: the sequencer copies what it next changes. So it must not run beside a change,
// or beside another survey or a Freeze.
func (s *Sequencer) Survey(image *metadata.Image) *Survey {
	return &Survey{
		Counters: s.Counters, Image: image, Jobs: s.liveJobs(image),
		Indexes: Indexes{s.sharePartitions()}, Ledger: s.ledger.Snapshot(), Dead: s.dead.Snapshot(),
	}
}

// Ledger has an entry for each committed object.
type Ledger = persistent.Map[Object, Entry, objectOrder]

type objectOrder struct{}

func (objectOrder) Rank(o Object) persistent.Rank {
	formatAndSize := uint64(o.Format)<<32 | uint64(o.Bytes)
	return persistent.Rank{Numbers: [4]uint64{o.Generation, uint64(o.Node), o.Sequence, formatAndSize}}
}

// Indexes has the index of each partition that has been written to.
type Indexes struct {
	partitions persistent.Map[metadata.PartitionID, *partition, partitionOrder]
}

// Get returns a partition's index, which is empty if it has not been written to.
func (x Indexes) Get(id metadata.PartitionID) Index {
	if p := x.partitions.Get(id); p != nil {
		return p.Index
	}
	return Index{}
}

// Keys yields the partitions in the order of ComparePartitions.
func (x Indexes) Keys() iter.Seq[metadata.PartitionID] { return x.partitions.Keys() }

// All yields the indexes in the order of ComparePartitions.
func (x Indexes) All() iter.Seq2[metadata.PartitionID, Index] {
	return func(yield func(metadata.PartitionID, Index) bool) {
		for id, p := range x.partitions.All() {
			if !yield(id, p.Index) {
				return
			}
		}
	}
}

type partitionOrder struct{}

func (partitionOrder) Rank(id metadata.PartitionID) persistent.Rank {
	rank := metadata.TopicOrder{}.Rank(id.Topic)
	rank.Numbers[2] = uint64(id.Index)
	return rank
}

// sharePartitions returns the partitions as they are now. From here on, edit copies each before it changes.
func (s *Sequencer) sharePartitions() persistent.Map[metadata.PartitionID, *partition, partitionOrder] {
	s.version++
	return s.partitions.Snapshot()
}

// edit returns a partition that may be changed, or nil if it has not been written to.
func (s *Sequencer) edit(id metadata.PartitionID) *partition {
	p := s.partitions.Get(id)
	if p == nil || p.version == s.version {
		return p
	}
	own := *p
	own.version = s.version
	own.frozen = p.frozen || p.version < s.frozenVersion
	s.partitions.Set(id, &own)
	return &own
}
