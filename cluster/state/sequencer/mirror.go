package sequencer

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// ErrMisplaced refuses a mirror's batch whose partition does not end where the mirror thought, or has been promoted.
var ErrMisplaced = refusal.New(kerr.OffsetOutOfRange, "the partition does not end where its mirror goes on")

// Copied is the place that a mirror's batch has at its source, and must get here.
type Copied struct {
	// From is where the partition must end. The offsets from there to Base have no record.
	From batch.Offset `cbor:"1,keyasint,omitempty"`
	Base batch.Offset `cbor:"2,keyasint,omitempty"`
	End  batch.Offset `cbor:"3,keyasint,omitempty"`
	// Marker is set if the batch is one.
	Marker *Marker `cbor:"4,keyasint,omitempty"`
	// Inert says that the batch opens no transaction, although it is flagged as part of one.
	Inert bool `cbor:"5,keyasint,omitempty"`
}

// CopyOf describes a batch that has its offsets, and that is to follow an offset.
func CopyOf(b batch.Batch, from batch.Offset) *Copied {
	copied := &Copied{From: from, Base: b.BaseOffset(), End: b.EndOffset(), Inert: b.Control() || b.Count() == 0}
	if marker, ok := b.Marker(); ok {
		stored, _ := MarkerOf(marker)
		copied.Marker = &stored
	}
	return copied
}

// check does not look at the batch's producer, as the source has done that.
func (c *Copied) check(p *partition) error {
	if c.From != p.End || c.Base < c.From || c.End <= c.Base {
		return ErrMisplaced
	}
	return nil
}

// replay enters a mirror's batch among a partition's producers, as a classic replica does with its leader's.
func (c *Copied) replay(p *partition, b Batch, timeMs int64) producer.Written {
	written := producer.Written{Base: c.Base, Last: c.End - 1, Timestamp: b.MaxTimestamp}
	if c.Marker != nil {
		p.endTransaction(*c.Marker, c.Base, timeMs)
		return written
	}
	stamp := producer.Stamp(b.Producer)
	stamp.Transactional = stamp.Transactional && !c.Inert
	p.record(stamp, written, timeMs)
	return written
}

// isMirrored reports whether only a mirror may write to a partition.
func isMirrored(image *metadata.Image, id metadata.PartitionID) bool {
	topic := image.Topics.Get(id.Topic)
	return topic != nil && topic.Origin.IsMirrored()
}

// Promote makes a mirror's topics take writes. Its result is an error, or nil.
//
// In a diskless partition it aborts the source's open transactions, and forgets the source's producers, whose ids
// this cluster may have issued too. The leader of a classic partition does the same when it takes the new epoch.
type Promote struct {
	Mirror string                 `cbor:"1,keyasint"`
	Round  uint64                 `cbor:"2,keyasint"`
	TimeMs int64                  `cbor:"3,keyasint"`
	Ends   []metadata.MirroredEnd `cbor:"4,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*Promote) Needs() metadata.Format { return metadata.Format2 }

func (r *Promote) transit(s *Sequencer, image *metadata.Image, edit metadata.Edit) (_ any, moved []metadata.PartitionID) {
	ends := map[metadata.PartitionID]metadata.MirroredEnd{}
	for _, end := range r.Ends {
		if p := image.Partition(end.Partition); p != nil && p.Mode() == metadata.Diskless {
			end.End = s.StoredIndex(end.Partition).End // A flush from an earlier owner may have come since the report.
		}
		ends[end.Partition] = end
	}
	if err := edit.Promote(r.Mirror, r.Round, ends); err != nil {
		return err, nil
	}
	s.tell(r.TimeMs)
	for _, topic := range image.TopicsOfMirror(r.Mirror) {
		for id := range topic.InMode(metadata.Diskless) {
			s.promote(id, edit.Partition(id).LeaderEpoch, r.TimeMs)
			moved = append(moved, id)
		}
	}
	return nil, moved
}

func (s *Sequencer) promote(id metadata.PartitionID, epoch batch.LeaderEpoch, timeMs int64) {
	p := s.editOrNew(id)
	p.Epochs = p.Epochs.With(epoch, p.End)
	for _, abort := range p.producers.AbortsBefore(p.End) {
		stored, _ := MarkerOf(abort)
		s.mark(p, stored, timeMs)
		s.noteEvent(Event{TimeMs: timeMs, Marker: &stored, Partitions: []metadata.PartitionID{id}})
	}
	p.forgetProducers()
}

// disownSource forgets what a body knows of producers from before its topic was promoted, as its leader has.
func (p *partition) disownSource(image *metadata.Image, id metadata.PartitionID) {
	topic := image.Topics.Get(id.Topic)
	if topic == nil {
		return
	}
	if origin := topic.Origin.Of(id.Index); origin.OwnEpoch != 0 {
		_, epochStart := p.Epochs.EndOf(origin.OwnEpoch-1, p.End)
		p.editProducers().ForgetBefore(min(origin.OwnFrom, epochStart))
	}
}
