package sequencer

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/persistent"
	"github.com/tarnlog/tarn/cluster/state/metadata"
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
	Epochs         Epochs               `cbor:"56,keyasint,omitempty"`
	Copying        Copying              `cbor:"57,keyasint,omitzero"`
	Unsettled      []Part               `cbor:"58,keyasint,omitempty"`
	Voided         Voided               `cbor:"59,keyasint,omitempty"`
	Pending        []PendingOffsets     `cbor:"60,keyasint,omitempty"`
}

// StoredLedger is the rest of the sequencer, as a snapshot holds it.
type StoredLedger struct {
	Counters Counters       `cbor:"1,keyasint"`
	Objects  []StoredObject `cbor:"2,keyasint,omitempty"`
	Jobs     []Job          `cbor:"3,keyasint,omitempty"`

	Journal     Journal          `cbor:"4,keyasint,omitempty"`
	Settled     map[int32]Object `cbor:"5,keyasint,omitempty"`
	Inheritance Inheritance      `cbor:"6,keyasint,omitempty"`
	Commits     Commits          `cbor:"7,keyasint,omitempty"`
}

// StoredObject is a line of the ledger.
type StoredObject struct {
	_      struct{} `cbor:",toarray"`
	Object Object
	Entry  Entry
}

// Frozen is the sequencer as it was at a moment.
type Frozen struct {
	partitions persistent.Map[metadata.PartitionID, *partition, partitionOrder]
	ledger     Ledger
	rest       StoredLedger // Without Objects.
}

// Freeze captures the sequencer for a snapshot. It copies no index, and must not run beside a change.
func (s *Sequencer) Freeze() Frozen {
	frozen := Frozen{
		partitions: s.sharePartitions(), ledger: s.ledger.Snapshot(),
		rest: StoredLedger{
			Counters: s.Counters, Jobs: s.jobs, Journal: s.journal, Settled: s.Settled(), Inheritance: s.inheritance,
			Commits: s.commits.clone(),
		},
	}
	s.frozenVersion = s.version
	return frozen
}

// PartitionCount returns how many partitions have been written to.
func (f Frozen) PartitionCount() int { return f.partitions.Len() }

// Partitions yields those, in order. It copies each one's extents into one slice.
func (f Frozen) Partitions() iter.Seq[Stored] {
	return func(yield func(Stored) bool) {
		for id, p := range f.partitions.All() {
			stored := Stored{
				ID: id, Start: p.Start, End: p.End, Hidden: p.Hidden, StartTimestamp: p.StartTimestamp,
				Extents:   slices.AppendSeq(make([]Extent, 0, p.Extents.Len()), p.Extents.All()),
				Producers: p.producers, Cleaned: p.Cleaned, Aborted: p.Aborted, Epochs: p.Epochs, Copying: p.Copying,
				Unsettled: p.Unsettled, Voided: p.Voided, Pending: p.Pending,
			}
			if !yield(stored) {
				return
			}
		}
	}
}

// Ledger returns the rest, with the objects in the order of their commits.
func (f Frozen) Ledger() StoredLedger {
	stored := f.rest
	stored.Objects = make([]StoredObject, 0, f.ledger.Len())
	for object, entry := range f.ledger.All() {
		stored.Objects = append(stored.Objects, StoredObject{Object: object, Entry: entry})
	}
	slices.SortFunc(stored.Objects, func(a, b StoredObject) int { return cmp.Compare(a.Entry.Added, b.Entry.Added) })
	return stored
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
	s.commits = ledger.Commits.clone()
	maps.Copy(s.settled, ledger.Settled)
	for _, line := range ledger.Objects {
		s.store(line.Object, line.Entry)
	}
	for _, stored := range partitions {
		p := &partition{producers: stored.Producers, Index: Index{
			Start: stored.Start, End: stored.End, Hidden: stored.Hidden,
			StartTimestamp: stored.StartTimestamp, Cleaned: stored.Cleaned, Aborted: stored.Aborted,
			Epochs: stored.Epochs, Copying: stored.Copying, Unsettled: stored.Unsettled, Voided: stored.Voided, Pending: stored.Pending,
		}}
		p.firstOpen, p.hasOpen = p.producers.FirstOpen()
		s.partitions.Set(stored.ID, p)
		for _, extent := range stored.Extents {
			p.Extents = p.Extents.Append(extent)
			s.count(p, extent, +1)
		}
	}
	return s
}
