package locallog

import (
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// In this file a record is one that a read_committed consumer gets, or may yet: not a marker, and not
// one that was aborted.

// maxSkippedOffsets bounds the reading that NextRecord does.
const maxSkippedOffsets = 10_000

// RecordsEndBefore returns the offset after the last record below limit, or Start if there is none.
func (l *Log) RecordsEndBefore(limit batch.Offset) (batch.Offset, error) {
	// A segment can only be read forwards, so look at ever longer stretches before the limit.
	for to, length := limit, batch.Offset(4); to > l.start; length *= 4 {
		from := max(to-length, l.start)
		end := from
		var undecodable error
		err := l.scanRecords(from, to, func(c *scanner) bool {
			if c.header.HasGaps() && c.whole() == nil {
				return false
			}
			var batchEnd batch.Offset
			batchEnd, undecodable = c.header.RecordsEndBefore(to)
			if batchEnd > c.header.BaseOffset() {
				end = max(end, batchEnd)
			}
			return undecodable == nil
		})
		if err != nil {
			return limit, err
		}
		if undecodable != nil {
			return limit, undecodable
		}
		if end > from {
			return end, nil
		}
		to = from
	}
	return l.start, nil
}

// NextRecord returns where the first batch with a record begins, from an offset on. If it finds none
// nearby, it returns how far it has looked.
func (l *Log) NextRecord(from batch.Offset) (batch.Offset, error) {
	next := max(min(from+maxSkippedOffsets, l.highWatermark), from)
	err := l.scanRecords(max(from, l.start), next, func(c *scanner) bool {
		next = max(c.header.BaseOffset(), from)
		return false
	})
	return next, err
}

// scanRecords stops at each batch with records that overlaps [from, to), until visit returns false.
// From must not lie below Start.
func (l *Log) scanRecords(from, to batch.Offset, visit func(*scanner) bool) error {
	if from >= to {
		return nil
	}
	aborted, err := l.Aborted(from, to)
	if err != nil {
		return err
	}
	aborts := producer.Aborts{}
	aborts.Add(aborted...)

	more := true
	for _, s := range l.segments[max(l.segmentAt(from), 0):] {
		if !more || s.Base >= to {
			break
		}
		err := l.scanBetween(s, from, to, func(c *scanner) bool {
			switch b := c.header; {
			case b.EndOffset() <= from, b.Control(), b.Count() == 0, b.Transactional() && aborts.Has(b):
			default:
				more = visit(c)
			}
			return more
		})
		if err != nil {
			return err
		}
	}
	return nil
}
