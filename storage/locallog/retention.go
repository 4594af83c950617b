package locallog

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
	"github.com/tarnlog/tarn/storage/retention"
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

// Expiry returns the end of the oldest segments that are trimmed, too old or beyond the size limit, as far
// as they are committed and the hold, which may be nil, lets them go. It returns 0 if there are none.
func (l *Log) Expiry(nowMs int64, hold *retention.Hold) (end batch.Offset) {
	committed := func(yield func(retention.Unit) bool) {
		bytesAfter := l.sizeBytes
		for _, s := range l.segments {
			bytesAfter -= s.SizeBytes
			switch {
			case s.SizeBytes == 0 || s.End > l.highWatermark:
				return
			case s.End <= l.start: // It is trimmed, so it goes whatever the limits and the hold say.
				end = s.End
			case !yield(retention.Unit{End: s.End, LatestMs: s.latestMs(), BytesAfter: bytesAfter}):
				return
			}
		}
	}
	limits := retention.Limits{Ms: l.config.RetentionMs, Bytes: l.config.RetentionBytes}
	floor := retention.Floor(committed, limits, hold, nowMs)
	return max(end, floor)
}

// DropSegmentsBefore drops the segments that end at or before an offset. Start moves at once, and the next
// sync deletes the files. It also frees what the log has cached, so that an idle log stays small.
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
