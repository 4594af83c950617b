package locallog

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// TrimTo raises Start, and the high watermark with it. The next sync makes that durable and deletes
// the segments that lie wholly below. An offset past End gets a refusal.
func (l *Log) TrimTo(start batch.Offset) error {
	switch {
	case l.failed != nil:
		return l.failed
	case start > l.End():
		return refusal.New(kerr.OffsetOutOfRange, "offset %d lies after the log's end at %d", start, l.End())
	case start > l.start:
		l.raiseStart(start)
	}
	return nil
}

// Hold keeps the segments that have offsets at or after From, unless they are past its own limits too.
type Hold struct {
	From                        batch.Offset
	RetentionMs, RetentionBytes int64 // -1: no limit.
	// ServedTo is the end of the offsets that have been held for as long as the hold allows. RetentionMs
	// lets only those go, since a record's timestamp may be far older than its stay in the log.
	ServedTo batch.Offset
	// Yield lets one more segment go.
	Yield bool
}

// Retain drops the oldest segments that are trimmed, too old or beyond the size limit, as far as
// they are committed. Start moves at once, and the next sync deletes the files. Retain also frees
// what the log has cached, so that an idle log stays small.
func (l *Log) Retain(nowMs int64) (deletedSegments int, err error) {
	return l.RetainHolding(nowMs, nil)
}

// RetainHolding is Retain with a hold, which may be nil.
func (l *Log) RetainHolding(nowMs int64, hold *Hold) (deletedSegments int, err error) {
	return l.DropSegmentsBefore(l.Expiry(nowMs, hold))
}

// Expiry returns the end of the segments that RetainHolding would drop, or 0.
func (l *Log) Expiry(nowMs int64, hold *Hold) (end batch.Offset) {
	remainingBytes, yield := l.sizeBytes, hold != nil && hold.Yield
	for _, s := range l.segments {
		remainingBytes -= s.SizeBytes
		if s.SizeBytes == 0 || s.End > l.highWatermark || !l.expendable(s, remainingBytes, nowMs) {
			break
		}
		if hold != nil && s.End > l.start && hold.keeps(s, remainingBytes, nowMs) {
			if !yield {
				break
			}
			yield = false
		}
		end = s.End
	}
	return end
}

func (h *Hold) keeps(s *segment, remainingBytes, nowMs int64) bool {
	retentionMs := h.RetentionMs
	if s.End > h.ServedTo {
		retentionMs = -1
	}
	return s.End > h.From && !s.past(retentionMs, h.RetentionBytes, remainingBytes, nowMs)
}

// DropSegmentsBefore is the part of Retain that changes the log. It drops the segments that end at or
// before an offset.
func (l *Log) DropSegmentsBefore(end batch.Offset) (deletedSegments int, err error) {
	if l.failed != nil {
		return 0, l.failed
	}
	l.recent = recentBatches{}
	for _, s := range l.segments {
		s.offsets.window, s.times.window, s.aborts.window = nil, nil, nil
	}

	for _, s := range l.segments {
		if s.SizeBytes == 0 || s.End > end {
			break
		}
		deletedSegments++
	}
	if deletedSegments == len(l.segments) {
		if err = l.roll(); err != nil {
			deletedSegments--
		}
	}
	if deletedSegments > 0 {
		l.raiseStart(max(l.start, l.segments[deletedSegments].Base))
	}
	return deletedSegments, err
}

// LastAppendMs returns when this broker appended the last batch, or 0 for an empty log.
func (l *Log) LastAppendMs() int64 {
	for _, s := range slices.Backward(l.segments) {
		if s.SizeBytes > 0 {
			return s.LastAppendMs
		}
	}
	return 0
}

func (l *Log) expendable(s *segment, remainingBytes, nowMs int64) bool {
	return s.End <= l.start || s.past(l.config.RetentionMs, l.config.RetentionBytes, remainingBytes, nowMs)
}

func (s *segment) past(retentionMs, retentionBytes, remainingBytes, nowMs int64) bool {
	return retentionBytes >= 0 && remainingBytes >= retentionBytes || retentionMs >= 0 && nowMs-s.latestMs() > retentionMs
}

func (l *Log) raiseStart(start batch.Offset) {
	below := l.segmentAt(start)
	for _, s := range l.segments[:below] {
		l.retired = append(l.retired, s.Base)
		l.sizeBytes -= s.SizeBytes
	}
	l.segments = slices.Delete(l.segments, 0, below)
	l.start, l.highWatermark = start, max(l.highWatermark, start)
	l.epochs.dropBefore(start)
	l.forgetEnded()
	l.changes.layoutChanged()
}
