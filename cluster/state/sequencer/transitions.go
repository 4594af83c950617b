package sequencer

import (
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Transition is a record that alters partitions' bodies and their metadata together.
type Transition interface {
	transit(s *Sequencer, image *metadata.Image, edit metadata.Edit) (result any, moved []metadata.PartitionID)
}

// Transit is Apply for a transition, and also returns the next image.
func (s *Sequencer) Transit(index uint64, image *metadata.Image, t Transition) (next *metadata.Image, result any, moved []metadata.PartitionID) {
	s.Applied = index
	edit := image.Edit(index)
	result, moved = t.transit(s, image, edit)
	return edit.Finish(), result, moved
}

// HandOver makes sealed partitions diskless, if their bodies have all their records. It passes over the others.
type HandOver struct {
	TimeMs     int64       `cbor:"1,keyasint"`
	Partitions []SealedLog `cbor:"2,keyasint"`
}

// SealedLog is what a leader says of a log that takes no more writes, and is wholly committed.
type SealedLog struct {
	Leader Leader `cbor:"1,keyasint"`
	// Version is the partition's, as the leader had it. If that has changed, the seal may have been lifted.
	Version int32        `cbor:"2,keyasint,omitempty"`
	Start   batch.Offset `cbor:"3,keyasint,omitempty"`
	End     batch.Offset `cbor:"4,keyasint,omitempty"`
	// Producers has those that the body does not know as the log does, as when their batches were deleted
	// before they could be uploaded. With More there are others, and the partition stays sealed for those.
	Producers *producer.Table `cbor:"5,keyasint,omitempty"`
	More      bool            `cbor:"6,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*HandOver) Needs() metadata.Format { return metadata.Format2 }

func (h *HandOver) transit(s *Sequencer, image *metadata.Image, edit metadata.Edit) (_ any, moved []metadata.PartitionID) {
	s.tell(h.TimeMs)
	var taken []SealedLog
	for _, log := range h.Partitions {
		id := log.Leader.Partition
		p, err := s.led(image, log.Leader)
		if described := edit.Partition(id); err != nil || !described.Sealed || described.Version != log.Version || p.End != log.End {
			continue
		}
		s.takeOver(p, image, edit, log)
		taken, moved = append(taken, log), append(moved, id)
	}
	if len(taken) > 0 {
		s.noteEvent(Event{TimeMs: h.TimeMs, HandedOver: taken})
	}
	return nil, moved
}

func (s *Sequencer) takeOver(p *partition, image *metadata.Image, edit metadata.Edit, log SealedLog) {
	p.mergeProducers(log.Producers)
	if log.More {
		return
	}
	p.disownSource(image, log.Leader.Partition)
	s.deleteBefore(p, image, log.Leader.Partition, log.Start, 0)
	epoch := log.Leader.Epoch + 1
	p.Epochs, p.Copying = p.Epochs.With(epoch, p.End), Copying{}
	edit.MakeDiskless(log.Leader.Partition, epoch)
}

// PlaceReplicas makes the diskless partitions of a topic classic, if the topic wants that.
type PlaceReplicas struct {
	Topic metadata.TopicID `cbor:"1,keyasint"`
	// Replicas has an entry for each of the topic's partitions. Those that are classic keep their own.
	Replicas []metadata.NodeSet `cbor:"2,keyasint"`
}

// Needs returns the format that added the record.
func (*PlaceReplicas) Needs() metadata.Format { return metadata.Format2 }

func (r *PlaceReplicas) transit(s *Sequencer, image *metadata.Image, edit metadata.Edit) (any, []metadata.PartitionID) {
	topic := image.Topics.Get(r.Topic)
	if topic == nil || topic.Diskless || len(s.inheritance.Open) > 0 { // Only the sequencer can end those transactions.
		return nil, nil
	}
	for id := range topic.InMode(metadata.Diskless) {
		if int(id.Index) < len(r.Replicas) && edit.MakeClassic(id, r.Replicas[id.Index]) {
			s.editOrNew(id).Copying = Copying{Begun: true, Awaits: s.Applied, Filled: true}
		}
	}
	return nil, nil
}

// Resume readies a body for a leader whose log does not continue it, and that will go on from the body's end. Its
// result is an error, or nil.
//
// After a recovery, the partition first passes over all the offsets that the lost cluster may have given out. An
// internal topic always gets a gap, if only of one offset, which tells its coordinator that records may be missing.
//
// It is refused while some of the body's commits may yet be voided. The attempt still shows that the replicas are lost.
type Resume struct {
	Leader Leader `cbor:"1,keyasint"`
	TimeMs int64  `cbor:"2,keyasint"`
}

// Needs returns the format that added the record.
func (*Resume) Needs() metadata.Format { return metadata.Format2 }

func (r *Resume) transit(s *Sequencer, image *metadata.Image, edit metadata.Edit) (any, []metadata.PartitionID) {
	id := r.Leader.Partition
	p, err := s.led(image, r.Leader)
	if err != nil {
		return err, nil
	}
	s.tell(r.TimeMs)
	var moved []metadata.PartitionID
	if p.Copying.GapEnd != 0 {
		p.Copying.InDoubt, p.Copying.Lost = false, true
		moved = s.settleCommits(image)
		if len(p.Unsettled) > 0 {
			return errCommitsInDoubt, moved
		}
	}
	if p.Hidden > p.End {
		s.cut(p, p.Hidden, 0)
	}
	internal := metadata.IsInternal(image.Topics.Get(id.Topic).Name)
	if !internal { // A coordinator must not need the bucket, so its replicas are filled again.
		edit.Offload(id)
	}
	if image.Topics.Get(id.Topic).Name == metadata.ShareStateTopic {
		s.SharesLostIndex, s.SharesLostMs = s.Applied, s.ClockMs
	}
	p.Copying.Begun, p.Copying.Awaits = true, s.Applied
	p.Copying.BackfillTo, p.Copying.BackfillBy = 0, 0
	needsGap := internal || p.Copying.GapEnd != 0
	if needsGap || p.Copying.UploadedMs != 0 { // Otherwise it has just ceased to be diskless, and has lost nothing.
		p.Epochs = p.Epochs.With(r.Leader.Epoch, p.End) // A replica may come back that has other records here.
		if needsGap || !isMirrored(image, id) {         // A mirror fetches what is lost again.
			s.abortAll(p, r.TimeMs)
		}
	}
	if needsGap {
		gap := metadata.Blank{From: p.End, To: p.End + 1}
		if !internal {
			gap.To = max(p.Copying.GapEnd, gap.To)
		}
		s.appendMarker(p, &HeldMarker{Marker: Marker{ProducerID: batch.NoProducer}, Added: s.Applied}, gap.To, r.TimeMs)
		edit.NoteGap(id, gap)
		p.Copying.GapEnd = 0
	}
	return nil, append(moved, id)
}

// abortAll aborts a partition's open transactions, since some of their records may be lost, or their markers.
func (s *Sequencer) abortAll(p *partition, timeMs int64) {
	for _, described := range p.producers.Describe() {
		if described.TransactionStart >= 0 {
			s.mark(p, abortOf(described), timeMs)
		}
	}
}
