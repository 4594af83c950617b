package sequencer

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Change is a record that alters the sequencer.
type Change interface {
	applyTo(s *Sequencer, image *metadata.Image) (result any, moved []metadata.PartitionID, err error)
}

// Apply makes the change at a raft index, and names the partitions whose start or end it moved.
func (s *Sequencer) Apply(index uint64, image *metadata.Image, change Change) (result any, moved []metadata.PartitionID, err error) {
	s.Applied = index
	return change.applyTo(s, image)
}

// Commit gives offsets to the batches of an uploaded object, in order. Its result is an []Outcome
// with an entry for each batch.
type Commit struct {
	Object  Object  `cbor:"1,keyasint"`
	TimeMs  int64   `cbor:"2,keyasint"`
	Batches []Batch `cbor:"3,keyasint"`

	// Omitted has the positions of the object's batches that are not among Batches.
	Omitted []uint32 `cbor:"4,keyasint,omitempty"`
	// Carried is the raft index up to which the object carries the journal.
	Carried uint64 `cbor:"5,keyasint,omitempty"`
}

// Needs is format 2 for the commit of an object that carries the journal, or a mirror's batch.
func (c *Commit) Needs() metadata.Format {
	if len(c.Omitted) > 0 || c.Carried != 0 || slices.ContainsFunc(c.Batches, func(b Batch) bool { return b.Copied != nil }) {
		return metadata.Format2
	}
	return metadata.Format1
}

// Batch describes a batch in the object.
type Batch struct {
	Partition    metadata.PartitionID `cbor:"1,keyasint"`
	Position     uint32               `cbor:"2,keyasint"`
	Length       uint32               `cbor:"3,keyasint"`
	Records      int32                `cbor:"4,keyasint"`
	MaxTimestamp int64                `cbor:"5,keyasint"`
	Producer     Producer             `cbor:"6,keyasint"`
	// KnownOnly refuses the batch if its producer is unknown, as an earlier batch may yet come.
	KnownOnly bool `cbor:"7,keyasint,omitempty"`
	// Guard is that of a transactional batch: see producer.Terms.
	Guard batch.Offset `cbor:"8,keyasint,omitempty"`
	// Copied is set for a batch from a mirror.
	Copied *Copied `cbor:"9,keyasint,omitempty"`
}

// Producer is the stored form of a producer.Stamp.
type Producer struct {
	ID            int64 `cbor:"1,keyasint,omitempty"`
	Epoch         int16 `cbor:"2,keyasint,omitempty"`
	FirstSequence int32 `cbor:"3,keyasint,omitempty"`
	LastSequence  int32 `cbor:"4,keyasint,omitempty"`
	Transactional bool  `cbor:"5,keyasint,omitempty"`
}

// Outcome is what became of one batch.
type Outcome struct {
	Written producer.Written // For a duplicate, where it was first written.
	Start   batch.Offset
	Err     error
}

// ErrUnknownProducer is the outcome of a KnownOnly batch whose producer is not known.
var ErrUnknownProducer = refusal.New(kerr.NotLeaderForPartition, "an earlier batch of this new producer may still be on its way")

func (c *Commit) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	if err := s.admit(c.Object, false, c.TimeMs); err != nil {
		return nil, nil, err
	}
	var added []Extent
	var moved []metadata.PartitionID
	outcomes, skipped := make([]Outcome, len(c.Batches)), slices.Clone(c.Omitted)
	for i, b := range c.Batches {
		p, err := s.livePartition(image, b.Partition)
		if err == nil && isMirrored(image, b.Partition) != (b.Copied != nil) {
			err = ErrMisplaced
		}
		if err != nil {
			outcomes[i].Err = err
			skipped = append(skipped, b.Position)
			continue
		}
		first, duplicate, err := s.check(p, b, c.Object)
		outcomes[i] = Outcome{Written: first, Start: max(p.Start, p.Hidden), Err: err}
		if duplicate || err != nil {
			skipped = append(skipped, b.Position)
			continue
		}
		outcomes[i].Written = s.append(p, c.Object, b, c.TimeMs)
		added, moved = append(added, p.Extents.last()), append(moved, b.Partition)
	}
	s.enter(c.Object, Entry{}, added)

	s.dropCarried(c.Carried)
	if len(added) > 0 {
		s.noteEvent(Event{TimeMs: c.TimeMs, Object: new(c.Object), Skipped: skipped, Appended: len(added)})
	}
	if len(c.Batches)+len(c.Omitted) > 0 { // An object without batches is no part of a flusher's run.
		s.settle(c.Object)
	}
	return outcomes, slices.Compact(moved), nil
}

// check decides about a batch and changes nothing. For a duplicate it returns where the first copy went.
func (s *Sequencer) check(p *partition, b Batch, object Object) (first producer.Written, duplicate bool, err error) {
	if b.Records < 1 && b.Copied == nil || b.Length == 0 || uint64(b.Position)+uint64(b.Length) > uint64(object.Bytes) {
		return first, false, refusal.New(kerr.InvalidRecord, "the batch is empty or lies outside its object")
	}
	if b.Copied != nil {
		return first, false, b.Copied.check(p)
	}
	stamp := producer.Stamp(b.Producer)
	if stamp.ID < 0 {
		return first, false, nil
	}
	if b.KnownOnly && !p.producers.Knows(stamp.ID) {
		return first, false, ErrUnknownProducer
	}
	first, duplicate, err = p.producers.Check(stamp)
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) && s.mayFollowLoss(p, stamp) {
		err = nil
	}
	if duplicate || err != nil {
		return first, duplicate, err
	}
	return first, false, p.producers.CheckGuard(stamp, b.Guard)
}

// append gives a batch the partition's next offsets, or those that it has at a mirror's source.
func (s *Sequencer) append(p *partition, object Object, b Batch, timeMs int64) (written producer.Written) {
	if b.Copied != nil {
		written = b.Copied.replay(p, b, timeMs)
	} else {
		written = producer.Written{Base: p.End, Last: p.End + batch.Offset(b.Records) - 1, Timestamp: b.MaxTimestamp}
		p.record(producer.Stamp(b.Producer), written, timeMs)
	}
	extent := Extent{
		Object: object, Position: b.Position, Length: b.Length,
		Base: p.End, End: written.Last + 1, FirstTimestamp: b.MaxTimestamp, MaxTimestamp: b.MaxTimestamp,
	}
	p.End, p.Extents = extent.End, p.Extents.Append(extent)
	s.count(p, extent, +1)
	return written
}

// record notes a batch under its producer, if it has one.
func (p *partition) record(stamp producer.Stamp, written producer.Written, timeMs int64) {
	if stamp.ID < 0 {
		return
	}
	p.editProducers().Record(stamp, written, timeMs)
	if stamp.Transactional && !p.hasOpen {
		p.firstOpen, p.hasOpen = p.producers.FirstOpen()
	}
}

// ExpireProducers forgets the producers that have written nothing since BeforeMs.
type ExpireProducers struct {
	BeforeMs int64 `cbor:"1,keyasint"`
}

func (e *ExpireProducers) applyTo(s *Sequencer, _ *metadata.Image) (any, []metadata.PartitionID, error) {
	var expiring []metadata.PartitionID
	for id, p := range s.partitions.All() {
		if p.producers.HasExpired(e.BeforeMs) {
			expiring = append(expiring, id)
		}
	}
	for _, id := range expiring {
		s.edit(id).editProducers().Expire(e.BeforeMs)
	}
	return nil, nil, nil
}

// livePartition is partition for what clients do, to whom a deleted topic does not exist.
func (s *Sequencer) livePartition(image *metadata.Image, id metadata.PartitionID) (*partition, error) {
	if image.Deleted.Get(id.Topic) != nil {
		return nil, refusal.New(kerr.UnknownTopicOrPartition, "diskless topic %s was deleted", id.Topic)
	}
	return s.partition(image, id)
}

// ErrClassic is the outcome of a diskless write to a partition that has become classic.
var ErrClassic = refusal.New(kerr.NotLeaderForPartition, "the partition is no longer diskless")

// partition returns a body for which the sequencer gives out the offsets.
func (s *Sequencer) partition(image *metadata.Image, id metadata.PartitionID) (*partition, error) {
	topic := image.StoredTopic(id.Topic)
	switch {
	case topic == nil || !topic.Has(id.Index):
		return nil, refusal.New(kerr.UnknownTopicOrPartition, "diskless topic %s has no partition %d", id.Topic, id.Index)
	case topic.Partitions[id.Index].Mode() == metadata.Classic && image.Deleted.Get(id.Topic) == nil:
		return nil, ErrClassic
	}
	return s.editOrNew(id), nil
}

func (s *Sequencer) editOrNew(id metadata.PartitionID) *partition {
	p := s.edit(id)
	if p == nil {
		p = &partition{producers: &producer.Table{}, version: s.version}
		s.partitions.Set(id, p)
	}
	return p
}
