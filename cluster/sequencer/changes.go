package sequencer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/metadata"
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
	outcomes := make([]Outcome, len(c.Batches))
	var moved []metadata.PartitionID
	for i, b := range c.Batches {
		p, err := s.partition(image, b.Partition)
		if err != nil {
			outcomes[i].Err = err
			continue
		}
		end := p.End
		outcomes[i].Written, outcomes[i].Err = c.append(p, b)
		outcomes[i].Start = p.Start
		if p.End != end {
			extent := p.Extents.last()
			s.count(p, extent, +1)
			added, moved = append(added, extent), append(moved, b.Partition)
		}
	}
	s.enter(c.Object, Entry{}, added)
	return outcomes, slices.Compact(moved), nil
}

func (c *Commit) append(p *partition, b Batch) (producer.Written, error) {
	if b.Records < 1 || b.Length == 0 || uint64(b.Position)+uint64(b.Length) > uint64(c.Object.Bytes) {
		return producer.Written{}, refusal.New(kerr.InvalidRecord, "the batch is empty or lies outside its object")
	}
	written := producer.Written{Base: p.End, Last: p.End + batch.Offset(b.Records) - 1, Timestamp: b.MaxTimestamp}
	if stamp := producer.Stamp(b.Producer); stamp.ID >= 0 {
		if b.KnownOnly && !p.producers.Knows(stamp.ID) {
			return producer.Written{}, ErrUnknownProducer
		}
		if first, duplicate, err := p.producers.Check(stamp); duplicate || err != nil {
			return first, err
		}
		if err := p.producers.CheckGuard(stamp, b.Guard); err != nil {
			return producer.Written{}, err
		}
		p.editProducers().Record(stamp, written, c.TimeMs)
		if stamp.Transactional && !p.hasOpen {
			p.firstOpen, p.hasOpen = p.producers.FirstOpen()
		}
	}
	p.End = written.Last + 1
	p.Extents = p.Extents.Append(Extent{
		Object: c.Object, Position: b.Position, Length: b.Length,
		Base: written.Base, End: p.End, FirstTimestamp: b.MaxTimestamp, MaxTimestamp: b.MaxTimestamp,
	})
	return written, nil
}

// ExpireProducers forgets the producers that have written nothing since BeforeMs.
type ExpireProducers struct {
	BeforeMs int64 `cbor:"1,keyasint"`
}

func (e *ExpireProducers) applyTo(s *Sequencer, _ *metadata.Image) (any, []metadata.PartitionID, error) {
	for _, p := range s.partitions {
		if p.producers.HasExpired(e.BeforeMs) {
			p.editProducers().Expire(e.BeforeMs)
		}
	}
	return nil, nil, nil
}

func (s *Sequencer) partition(image *metadata.Image, id metadata.PartitionID) (*partition, error) {
	if p := s.partitions[id]; p != nil {
		return p, nil
	}
	if image.Partition(id) == nil || !image.Topics[id.Topic].Diskless {
		return nil, refusal.New(kerr.UnknownTopicOrPartition, "diskless topic %s has no partition %d", id.Topic, id.Index)
	}
	p := &partition{producers: &producer.Table{}}
	s.partitions[id] = p
	return p, nil
}
