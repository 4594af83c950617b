package sequencer

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Stored is one partition as a snapshot holds it.
type Stored struct {
	ID             metadata.PartitionID `cbor:"1,keyasint"`
	Start          batch.Offset         `cbor:"2,keyasint,omitempty"`
	End            batch.Offset         `cbor:"3,keyasint,omitempty"`
	Extents        []Extent             `cbor:"4,keyasint,omitempty"`
	Producers      *producer.Table      `cbor:"5,keyasint"`
	StartTimestamp int64                `cbor:"6,keyasint,omitempty"`
	Cleaned        Cleaned              `cbor:"7,keyasint,omitempty"`
	Aborted        []Aborted            `cbor:"8,keyasint,omitempty"`
	Hidden         batch.Offset         `cbor:"55,keyasint,omitempty"`
}

// StoredLedger is the rest of the sequencer, as a snapshot holds it.
type StoredLedger struct {
	Counters Counters       `cbor:"1,keyasint"`
	Objects  []StoredObject `cbor:"2,keyasint,omitempty"`
	Jobs     []Job          `cbor:"3,keyasint,omitempty"`

	Journal     Journal          `cbor:"4,keyasint,omitempty"`
	Settled     map[int32]Object `cbor:"5,keyasint,omitempty"`
	Inheritance Inheritance      `cbor:"6,keyasint,omitempty"`
}

// StoredObject is a line of the ledger.
type StoredObject struct {
	_      struct{} `cbor:",toarray"`
	Object Object
	Entry  Entry
}

// Frozen is a partition as it was at a moment.
type Frozen struct {
	id metadata.PartitionID
	partition
}

// Stored copies the partition's extents into one slice.
func (f Frozen) Stored() Stored {
	return Stored{
		ID: f.id, Start: f.Start, End: f.End, Extents: slices.AppendSeq(make([]Extent, 0, f.Extents.Len()), f.Extents.All()),
		Producers: f.producers, StartTimestamp: f.StartTimestamp, Cleaned: f.Cleaned, Aborted: f.Aborted, Hidden: f.Hidden,
	}
}

// Freeze returns every partition, in order, for a snapshot, and a function that puts the ledger in
// order. It copies no index and no producer, and later changes leave the results alone.
func (s *Sequencer) Freeze() ([]Frozen, func() StoredLedger) {
	frozen := make([]Frozen, 0, len(s.partitions))
	for id, p := range s.partitions {
		p.frozen = true
		frozen = append(frozen, Frozen{id, *p})
	}
	slices.SortFunc(frozen, func(a, b Frozen) int { return ComparePartitions(a.id, b.id) })

	ledger := maps.Clone(s.ledger)
	stored := StoredLedger{Counters: s.Counters, Jobs: s.jobs, Journal: s.journal, Settled: s.Settled(), Inheritance: s.inheritance}
	return frozen, func() StoredLedger {
		objects := make([]StoredObject, 0, len(ledger))
		for object, entry := range ledger {
			objects = append(objects, StoredObject{Object: object, Entry: entry})
		}
		slices.SortFunc(objects, func(a, b StoredObject) int { return cmp.Compare(a.Entry.Added, b.Entry.Added) })
		stored.Objects = objects
		return stored
	}
}

// ComparePartitions is the order of partitions in snapshots and compacted objects.
func ComparePartitions(a, b metadata.PartitionID) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// Thaw rebuilds a sequencer from what a snapshot holds.
func Thaw(partitions []Stored, ledger StoredLedger) *Sequencer {
	s := New()
	s.Counters, s.jobs = ledger.Counters, ledger.Jobs
	s.journal, s.inheritance = ledger.Journal, ledger.Inheritance
	maps.Copy(s.settled, ledger.Settled)
	for _, line := range ledger.Objects {
		if s.ledger[line.Object] = line.Entry; line.Entry.Dead() {
			s.deadObjects++
		}
	}
	for _, stored := range partitions {
		p := &partition{producers: stored.Producers, Index: Index{
			Start: stored.Start, End: stored.End, Hidden: stored.Hidden,
			StartTimestamp: stored.StartTimestamp, Cleaned: stored.Cleaned, Aborted: stored.Aborted,
		}}
		p.firstOpen, p.hasOpen = p.producers.FirstOpen()
		s.partitions[stored.ID] = p
		for _, extent := range stored.Extents {
			p.Extents = p.Extents.Append(extent)
			s.count(p, extent, +1)
		}
	}
	return s
}
