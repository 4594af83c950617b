// Package sequencer gives diskless batches their offsets, keeps the index of each partition's body in the
// bucket, and keeps the ledger of the bucket's objects.
//
// It is part of the raft state, so it is deterministic and does no I/O. It is not safe for
// concurrent use, but an Index or a Survey that it has handed out never changes.
package sequencer

import (
	"github.com/tarnlog/tarn/cluster/persistent"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/wal"
)

// Object is a WAL object or a compacted one.
type Object struct {
	_          struct{} `cbor:",toarray"`
	Generation uint64
	Sequence   uint64
	Node       int32
	Bytes      uint32
	// Format is 0 for a WAL object, and else the version of package packed that wrote it.
	Format uint8
}

// Packed reports whether the object is a compacted one.
func (o Object) Packed() bool { return o.Format != 0 }

// ID returns the object's name.
func (o Object) ID() wal.ID {
	return wal.ID{Generation: o.Generation, Node: o.Node, Sequence: o.Sequence}
}

// Key returns the object's key in the store.
func (o Object) Key(clusterID string) string {
	if o.Packed() {
		return packed.Key(clusterID, o.ID())
	}
	return o.ID().Key(clusterID)
}

// Extent is one batch in a WAL object, one row group in a compacted one, or a marker. Its last batch
// ends at End, even if the key cleaner has left nothing in it. Its first may begin after Base.
type Extent struct {
	_                struct{} `cbor:",toarray"`
	Object           Object
	Position, Length uint32
	Base, End        batch.Offset
	// FirstTimestamp is the latest timestamp of the first batch, and MaxTimestamp that of any.
	FirstTimestamp, MaxTimestamp int64
	Checksum                     uint32 // Of a row group.
	// Marker is set, and Object is not, for a marker that compaction has yet to move into an object.
	Marker *HeldMarker
}

// Index is a partition's map from offsets to objects. The first extent may begin before Start.
type Index struct {
	Start, End batch.Offset
	Extents    Extents
	// Hidden is where a user's deletion has put the start for consumers. If it is past Start, the records
	// in between are kept for the topic's table.
	Hidden batch.Offset
	// StartTimestamp is the latest timestamp of the batch at Start, if retention has read it, or 0.
	StartTimestamp int64
	Cleaned        Cleaned
	// Aborted has, in the order of their markers, the aborted transactions that do not lie within one
	// row group. That shows the others by itself.
	Aborted []Aborted
	// Unsettled has, in the order of their markers, the parts of commits that are unsettled, or voided and not yet aborted.
	Unsettled []Part
	// Pending is as in the last Uploaded.
	Pending []PendingOffsets
	Voided  Voided
	Epochs  Epochs
	// Copying is zero unless the partition is classic.
	Copying Copying

	firstOpen batch.Offset // Where the oldest open transaction begins.
	hasOpen   bool

	Bytes      int64 // Of all extents.
	WALExtents int   // How many of them lie in the WAL, or are markers.
}

// Cleaned is how far the key cleaner has got.
type Cleaned struct {
	To              batch.Offset `cbor:"1,keyasint,omitempty"`
	TombstonesDueMs int64        `cbor:"2,keyasint,omitempty"`
}

// liesIn reports whether the extent has offsets and bytes, and those are within an object.
func (e Extent) liesIn(object Object) bool {
	return e.Base < e.End && e.Length > 0 && uint64(e.Position)+uint64(e.Length) <= uint64(object.Bytes)
}

// BytesFrom estimates how much of an extent lies at or after offset.
func (e Extent) BytesFrom(offset batch.Offset) int64 {
	if offset <= e.Base {
		return int64(e.Length)
	}
	return int64(float64(e.Length)*float64(e.End-offset)/float64(e.End-e.Base)) + 1
}

type partition struct {
	Index
	producers *producer.Table
	// version is the sequencer's when this copy was made. If it is older, a survey or a snapshot may be reading it.
	version uint64
	// frozen says that a snapshot shares producers, which must be copied before it is changed.
	frozen bool
	// hiddenBytes is the size of the extents that end no later than Hidden.
	hiddenBytes int64
}

func (p *partition) editProducers() *producer.Table {
	if p.frozen {
		p.producers, p.frozen = p.producers.Clone(), false
	}
	return p.producers
}

// Counters is the sequencer's stored state that belongs to no partition or object.
type Counters struct {
	// Applied is the raft index of the last change.
	Applied uint64 `cbor:"1,keyasint,omitempty"`
	// ClockMs is the time in the last record that had one.
	ClockMs int64 `cbor:"2,keyasint,omitempty"`
	// Generation is the least that new uploads should use. Those below Floor are refused.
	Generation uint64 `cbor:"3,keyasint,omitempty"`
	Floor      uint64 `cbor:"4,keyasint,omitempty"`
	FencedMs   int64  `cbor:"5,keyasint,omitempty"`
	// Consolidations counts the jobs that have read the WAL, and the rounds of uploads. It is the clock of merging.
	Consolidations uint64 `cbor:"6,keyasint,omitempty"`
	// Held forbids deleting any object.
	Held bool `cbor:"7,keyasint,omitempty"`
	// RecoveredFrom is the highest raft index that the lost cluster had reached at the last recovery, as
	// far as that could tell.
	RecoveredFrom uint64 `cbor:"8,keyasint,omitempty"`
	// LostMs is the time of the last recovery that may have lost acknowledged batches.
	LostMs int64 `cbor:"9,keyasint,omitempty"`
	// AbortedMs is that of the last one that aborted the open transactions without asking their coordinators.
	AbortedMs int64 `cbor:"10,keyasint,omitempty"`
	// SharesLostIndex and SharesLostMs say when share groups may last have lost their newest progress: at a recovery,
	// or when a partition of their topic went on from the bucket.
	SharesLostIndex uint64 `cbor:"11,keyasint,omitempty"`
	SharesLostMs    int64  `cbor:"12,keyasint,omitempty"`
}

// Summary is the counters, and the totals that follow from the indexes and the ledger.
type Summary struct {
	Counters
	WALExtents, PackedExtents int
	Objects, DeadObjects      int
	Jobs                      []Job // Lapsed ones too.
}

// Sequencer holds the index and the producers of every partition's body, and the ledger of objects.
type Sequencer struct {
	Counters
	// partitions has only those that were written to. Change one only through edit.
	partitions persistent.Editor[metadata.PartitionID, *partition, partitionOrder]
	// version rises with each survey and snapshot, and frozenVersion is its value after the last snapshot.
	// The two are kept apart because only a snapshot reads producers, which cost much to copy.
	version, frozenVersion uint64

	ledger, dead persistent.Editor[Object, Entry, objectOrder]
	jobs         []Job

	journal     Journal
	settled     map[int32]Object // By node: see Settled.
	inheritance Inheritance
	commits     Commits

	walExtents, packedExtents int
}

// New returns an empty sequencer.
func New() *Sequencer {
	return &Sequencer{settled: map[int32]Object{}, commits: Commits{}.clone()}
}

// Indexed reports whether any index points to an object.
func (s *Sequencer) Indexed(object Object) bool { return !s.ledger.Get(object).Dead() }

// Summary returns the counters and totals.
func (s *Sequencer) Summary() Summary {
	return Summary{
		Counters: s.Counters, WALExtents: s.walExtents, PackedExtents: s.packedExtents,
		Objects: s.ledger.Len(), DeadObjects: s.dead.Len(), Jobs: s.jobs,
	}
}

// Forget drops a topic that was deleted at a raft index.
func (s *Sequencer) Forget(index uint64, topic *metadata.Topic) {
	for i := range topic.Partitions {
		s.ForgetPartition(index, topic.PartitionID(int32(i)))
	}
}

// ForgetPartition drops a partition's body, if it has one.
func (s *Sequencer) ForgetPartition(index uint64, id metadata.PartitionID) {
	if p := s.edit(id); p != nil {
		s.Applied = index
		s.release(p, p.Extents.Between(0, p.End))
		s.partitions.Delete(id)
	}
}

// HasIdleProducers reports whether ExpireProducers would have anything to do.
func (s *Sequencer) HasIdleProducers(beforeMs int64) bool {
	for p := range s.partitions.Values() {
		if p.producers.HasExpired(beforeMs) {
			return true
		}
	}
	return false
}
