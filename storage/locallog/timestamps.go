package locallog

import (
	"math"

	"github.com/tarnlog/tarn/storage/batch"
)

// Found is the record that a lookup by time arrived at.
type Found struct {
	Offset    batch.Offset
	Timestamp int64
	Epoch     batch.LeaderEpoch
}

// Stretch is a log's records from some offset on, for lookups by time. It is valid until the log changes.
type Stretch struct {
	*Log
	from batch.Offset
}

// From returns the records from an offset on, or from Start if that is later.
func (l *Log) From(offset batch.Offset) Stretch { return Stretch{Log: l, from: max(offset, l.start)} }

// FindTime returns the first record of the stretch up to upTo whose timestamp is at least the given one.
func (l Stretch) FindTime(timestamp int64, upTo batch.Offset) (Found, bool, error) {
	for _, s := range l.segmentsBelow(upTo) {
		if s.MaxTimestamp < timestamp {
			continue
		}
		found, ok, err := l.findIn(s, timestamp, upTo)
		if ok || err != nil {
			return found, ok, err
		}
	}
	return Found{}, false, nil
}

// MaxTimestamp returns the first of the latest records of the stretch up to upTo.
func (l Stretch) MaxTimestamp(upTo batch.Offset) (Found, bool, error) {
	latest := int64(batch.NoTimestamp)
	for _, s := range l.segmentsBelow(upTo) {
		if s.MaxTimestamp <= latest {
			continue
		}
		timestamp, err := l.latestIn(s, upTo)
		if err != nil {
			return Found{}, false, err
		}
		latest = max(latest, timestamp)
	}
	if latest == batch.NoTimestamp {
		return Found{}, false, nil
	}
	return l.FindTime(latest, upTo)
}

// segmentsBelow returns the segments that hold offsets of the stretch up to upTo.
func (l Stretch) segmentsBelow(upTo batch.Offset) []*segment {
	if upTo = min(upTo, l.End()); upTo <= l.from {
		return nil
	}
	return l.segments[l.segmentAt(l.from) : l.segmentAt(upTo-1)+1]
}

func (l Stretch) findIn(s *segment, timestamp int64, upTo batch.Offset) (found Found, ok bool, err error) {
	// The first time entry that is late enough was made at the offset entry after its batch. At the
	// offset entry before, no record was that late yet.
	_, entry, err := l.searchIndex(s, timeIndexSuffix, func(entry []byte) bool {
		indexed, _ := s.timeEntry(entry)
		return indexed < timestamp
	})
	if err != nil {
		return found, false, err
	}
	reached := s.End
	if timestamp < 0 {
		reached = s.Base // The index leaves out records without a time.
	} else if entry != nil {
		_, reached = s.timeEntry(entry)
	}
	err = l.scanBetween(s, max(reached-1, l.from), upTo, func(c *scanner) bool {
		if c.header.MaxTimestamp() < timestamp || c.whole() == nil {
			return c.err == nil
		}
		var err error
		found.Epoch = c.header.LeaderEpoch()
		if found.Offset, found.Timestamp, ok, err = c.header.FindTime(timestamp, l.from); err != nil {
			return c.damaged("%v", err)
		}
		return !ok
	})
	if !ok || found.Offset >= upTo {
		return Found{}, false, err
	}
	return found, true, nil
}

// latestIn returns the latest timestamp among a segment's records of the stretch up to upTo.
func (l Stretch) latestIn(s *segment, upTo batch.Offset) (latest int64, err error) {
	latest = s.MaxTimestamp
	if s.MaxAt >= upTo {
		entry, _, err := l.searchIndex(s, timeIndexSuffix, func(entry []byte) bool {
			_, last := s.timeEntry(entry)
			return last < upTo
		})
		if err != nil {
			return 0, err
		}
		if latest = batch.NoTimestamp; entry != nil {
			latest, _ = s.timeEntry(entry)
		}
		if latest, err = l.latestFrom(s, upTo-1, upTo, latest); err != nil {
			return 0, err
		}
	}
	if s.Base >= l.from {
		return latest, nil
	}
	// The index still counts trimmed records. If the latest was one of them, only a scan can tell.
	if _, held, err := l.findIn(s, latest, upTo); held || err != nil {
		return latest, err
	}
	return l.latestFrom(s, l.from, upTo, batch.NoTimestamp)
}

// latestFrom raises latest by the records that scanBetween passes.
func (l Stretch) latestFrom(s *segment, from, upTo batch.Offset, latest int64) (int64, error) {
	err := l.scanBetween(s, from, upTo, func(c *scanner) bool {
		if c.header.BaseOffset() >= l.from && c.header.EndOffset() <= upTo {
			latest = max(latest, c.header.MaxTimestamp())
			return true
		}
		if c.whole() == nil {
			return false
		}
		err := c.header.EachTime(func(r batch.Record) bool {
			if l.from <= r.Offset && r.Offset < upTo {
				latest = max(latest, r.Timestamp)
			}
			return true
		})
		return err == nil || c.damaged("%v", err)
	})
	return latest, err
}

// scanBetween visits the batches with offsets from Start up to upTo, beginning at the last one in
// the offset index that does not reach past from.
func (l *Log) scanBetween(s *segment, from, upTo batch.Offset, visit func(*scanner) bool) error {
	position, _, err := l.indexedAround(s, from, math.MaxInt64)
	if err != nil {
		return err
	}
	return l.scanSegment(s, position, s.SizeBytes, func(c *scanner) bool {
		return c.header.BaseOffset() < upTo && (c.header.EndOffset() <= l.start || visit(c))
	})
}
