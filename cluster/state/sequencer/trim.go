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
	p, start, err := t.check(s, image)
	if err != nil {
		return nil, nil, err
	}
	s.tell(t.TimeMs)
	topic := image.Topics.Get(t.Partition.Topic)
	owedFrom := image.Progress.Get(t.Partition.Topic).Cursor(t.Partition.Index)
	if image.Format() >= metadata.Format2 && topic != nil && topic.Table != "" && owedFrom < start {
		p.hide(start)
		s.cut(p, max(owedFrom, p.Start), 0)
	} else {
		s.cut(p, start, t.StartTimestamp)
	}
	return max(p.Start, p.Hidden), []metadata.PartitionID{t.Partition}, nil
}

// check returns the trim's partition, and the start that it asks for.
func (t *Trim) check(s *Sequencer, image *metadata.Image) (*partition, batch.Offset, error) {
	p, err := s.livePartition(image, t.Partition)
	if err != nil {
		return nil, 0, err
	}
	start := t.Start
	if start == -1 {
		start = p.End
	}
	if start < 0 || start > p.End {
		return nil, 0, refusal.New(kerr.OffsetOutOfRange, "offset %d is not between 0 and the end, %d", start, p.End)
	}
	return p, start, nil
}

// cut takes the records before an offset out of the index.
func (s *Sequencer) cut(p *partition, start batch.Offset, startTimestamp int64) {
	if start >= p.Start {
		p.Start, p.StartTimestamp = start, startTimestamp
	}
	if dropped := p.Extents.Between(0, p.Start); len(dropped) > 0 {
		s.release(p, dropped)
		p.Extents = p.Extents.From(p.Start).detached()
	}
	p.Aborted = p.abortedFrom(p.Start)
	s.noteTrimmedHead(p)
}

// Retain makes the trims that retention calls for. One that no longer applies fails no other.
type Retain struct {
	Trims []Trim `cbor:"1,keyasint"`
}

func (r *Retain) applyTo(s *Sequencer, image *metadata.Image) (_ any, moved []metadata.PartitionID, _ error) {
	for _, trim := range r.Trims {
		if p, start, err := trim.check(s, image); err == nil {
			s.tell(trim.TimeMs)
			s.cut(p, start, trim.StartTimestamp)
			moved = append(moved, trim.Partition)
		}
	}
	return nil, moved, nil
}
