package locallog

import (
	"iter"

	"github.com/tarnlog/tarn/storage/batch"
)

// Segment is what retention knows of a segment.
type Segment struct {
	Base, End batch.Offset
	Bytes     int64
	// FirstMs is the time of its first batch, and LatestMs that from which its age is counted.
	FirstMs, LatestMs int64
}

// Segments yields those that are not empty, in order. It reads no file.
func (l *Log) Segments() iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		for _, s := range l.segments {
			first := s.FirstTimestamp
			if first < 0 {
				first = s.FirstAppendMs
			}
			if s.SizeBytes > 0 && !yield(Segment{Base: s.Base, End: s.End, Bytes: s.SizeBytes, FirstMs: first, LatestMs: s.latestMs()}) {
				return
			}
		}
	}
}

// HeaderAt shows visit the header of the first batch that ends after an offset, if the log holds
// that offset. The header is valid only during the visit.
func (l *Log) HeaderAt(offset batch.Offset, visit func(header batch.Batch)) error {
	if offset < l.start || offset >= l.End() {
		return nil
	}
	return l.scanBetween(l.segments[l.segmentAt(offset)], offset, l.End(), func(c *scanner) bool {
		if c.header.EndOffset() <= offset {
			return true
		}
		visit(c.header)
		return false
	})
}
