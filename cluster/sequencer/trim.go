package sequencer

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Trim moves a partition's start up to an offset, or with -1 to its end. Its result is the start,
// a batch.Offset.
type Trim struct {
	Partition metadata.PartitionID `cbor:"1,keyasint"`
	Start     batch.Offset         `cbor:"2,keyasint"`
	TimeMs    int64                `cbor:"3,keyasint,omitempty"`
	// StartTimestamp is the latest timestamp of the batch at Start, if known.
	StartTimestamp int64 `cbor:"4,keyasint,omitempty"`
}

func (t *Trim) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	p, err := s.partition(image, t.Partition)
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
	if s.tell(t.TimeMs); start >= p.Start {
		p.Start, p.StartTimestamp = start, t.StartTimestamp
	}
	if dropped := p.Extents.Between(0, p.Start); len(dropped) > 0 {
		s.release(p, dropped)
		p.Extents = p.Extents.From(p.Start).detached()
	}
	p.Aborted = p.abortedFrom(p.Start)
	s.noteTrimmedHead(p)
	return p.Start, []metadata.PartitionID{t.Partition}, nil
}

// Retain makes the trims that retention calls for. One that no longer applies fails no other.
type Retain struct {
	Trims []Trim `cbor:"1,keyasint"`
}

func (r *Retain) applyTo(s *Sequencer, image *metadata.Image) (_ any, moved []metadata.PartitionID, _ error) {
	for _, trim := range r.Trims {
		if _, _, err := trim.applyTo(s, image); err == nil {
			moved = append(moved, trim.Partition)
		}
	}
	return nil, moved, nil
}
