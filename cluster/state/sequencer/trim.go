package sequencer

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Trim moves a partition's start up to an offset, or with -1 to its end. Its result is the start,
// a batch.Offset. From format 2 on, what the topic's table has yet to read is only hidden.
type Trim struct {
	Partition metadata.PartitionID `cbor:"1,keyasint"`
	Start     batch.Offset         `cbor:"2,keyasint"`
	TimeMs    int64                `cbor:"3,keyasint,omitempty"`
	// StartTimestamp is the latest timestamp of the batch at Start, if known.
	StartTimestamp int64 `cbor:"4,keyasint,omitempty"`
}

func (t *Trim) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	p, err := s.livePartition(image, t.Partition)
	if err != nil {
		return nil, nil, err
	}
	start := t.Start
	if start == -1 {
		start = p.End
	}
	if start < 0 || start > p.End {
		return nil, nil, refusal.New(kerr.OffsetOutOfRange, "offset %d is not between 0 and the end, %d", start, p.End)
	}
	s.tell(t.TimeMs)
	s.deleteBefore(p, image, t.Partition, start, t.StartTimestamp)
	return max(p.Start, p.Hidden), []metadata.PartitionID{t.Partition}, nil
}

// deleteBefore takes the records before an offset from consumers, and out of the index unless a table has yet to read them.
func (s *Sequencer) deleteBefore(p *partition, image *metadata.Image, id metadata.PartitionID, start batch.Offset, startTimestamp int64) {
	topic := image.Topics.Get(id.Topic)
	owedFrom := image.Progress.Get(id.Topic).Cursor(id.Index)
	if image.Format() >= metadata.Format2 && topic != nil && topic.Table != "" && owedFrom < start {
		p.hide(start)
		s.cut(p, max(owedFrom, p.Start), 0)
	} else {
		s.cut(p, start, startTimestamp)
	}
}

// cut takes the records before an offset out of the index. In a classic partition that may lie past the body's end.
func (s *Sequencer) cut(p *partition, start batch.Offset, startTimestamp int64) {
	if start > p.End {
		s.emptyAt(p, start)
		return
	}
	if start >= p.Start {
		p.Start, p.StartTimestamp = start, startTimestamp
	}
	if dropped := p.Extents.Between(0, p.Start); len(dropped) > 0 {
		s.release(p, dropped)
		p.Extents = p.Extents.From(p.Start).detached()
	}
	p.Aborted, p.Epochs = p.abortedFrom(p.Start), p.Epochs.from(p.Start-1)
	p.Voided = p.Voided.from(p.Start)
	s.noteTrimmedHead(p)
}

// emptyAt has a body begin again at an offset, knowing nothing of the batches before it.
func (s *Sequencer) emptyAt(p *partition, start batch.Offset) {
	s.release(p, p.Extents.Between(0, p.End))
	p.Start, p.End, p.StartTimestamp = start, start, 0
	p.Extents, p.Aborted, p.Epochs, p.Voided = Extents{}, nil, nil, nil
	p.forgetProducers()
}

// Retain makes the trims that retention calls for. One that no longer applies fails no other.
type Retain struct {
	Trims []Trim `cbor:"1,keyasint"`
}

func (r *Retain) applyTo(s *Sequencer, image *metadata.Image) (_ any, moved []metadata.PartitionID, _ error) {
	for _, trim := range r.Trims {
		described := image.Partition(trim.Partition)
		if described == nil || !described.HasBody() {
			continue
		}
		if p := s.editOrNew(trim.Partition); 0 <= trim.Start && trim.Start <= max(p.End, p.Hidden) {
			s.tell(trim.TimeMs)
			s.cut(p, trim.Start, trim.StartTimestamp)
			moved = append(moved, trim.Partition)
		}
	}
	return nil, moved, nil
}
