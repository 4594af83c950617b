package locallog

import (
	"math"

	"github.com/tarnlog/tarn/storage/batch"
)

// ReadForConsumer is Read without most of the empty batches that cleaning keeps for followers. The
// section has no two of them in a row, and starts with one only if no record is left before upTo.
// Anything else makes kafka-go panic or lose its place.
func (l *Log) ReadForConsumer(from, upTo batch.Offset, maxBytes int, atLeastOne bool) (*Section, error) {
	from, err := l.skipEmpty(from, min(upTo, l.End()))
	if err != nil {
		return nil, err
	}
	section, err := l.Read(from, upTo, maxBytes, atLeastOne)
	if section == nil {
		return nil, err
	}
	s := l.segments[l.segmentAt(from)]
	if !s.HasEmpty {
		return section, nil
	}
	afterEmpty := false
	err = l.scanSegment(s, section.position, section.end(), func(c *scanner) bool {
		empty := c.header.Count() == 0
		if empty && afterEmpty {
			section.size, section.more = int(c.position-section.position), true
			return false
		}
		afterEmpty = empty
		return true
	})
	if err != nil {
		section.Release()
		return nil, err
	}
	return section, nil
}

// skipEmpty moves from past the empty batches that come next, except one that reaches upTo.
func (l *Log) skipEmpty(from, upTo batch.Offset) (batch.Offset, error) {
	for l.start <= from && from < upTo {
		s := l.segments[l.segmentAt(from)]
		if !s.HasEmpty {
			break
		}
		first, err := l.locate(s, from, math.MaxInt64)
		if err != nil {
			return from, err
		}
		err = l.scanSegment(s, first.from, s.SizeBytes, func(c *scanner) bool {
			skip := c.header.Count() == 0 && c.header.EndOffset() < upTo
			if skip {
				from = c.header.EndOffset()
			}
			return skip
		})
		if err != nil || from < s.End {
			return from, err
		}
	}
	return from, nil
}
