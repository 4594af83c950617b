package locallog

import (
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Append gives an admitted batch the next offsets, in place, and stores it. The caller has checked
// it against Producers. A failed write is undone, and the log stays usable.
func (l *Log) Append(b batch.Batch, epoch batch.LeaderEpoch, nowMs int64) (base batch.Offset, err error) {
	base = l.End()
	b.Rebase(base, epoch)
	if err := l.store(b, nowMs); err != nil {
		return -1, err
	}
	return base, nil
}

// AppendReplicated stores batches from the leader as they are, and ignores a partial one at the
// end. Offsets may skip but not go back. Bad input gets a refusal and stores nothing; after any
// other error, End tells how far the log got.
func (l *Log) AppendReplicated(batches []byte, nowMs int64) error {
	// The leader's log may start inside a batch, which an empty follower then takes whole.
	start, floor := l.start, l.End()
	if first, _, err := batch.Next(batches); err == nil && start == floor && first.EndOffset() > start {
		floor = min(floor, max(first.BaseOffset(), 0))
	}
	batches, err := soundBatches(batches, floor)
	if err != nil || len(batches) == 0 {
		return err
	}
	if floor == l.End() {
		return l.store(batches, nowMs)
	}
	if err := l.ResetWith(floor, l.producers.Clone()); err != nil {
		return err
	}
	if err := l.store(batches, nowMs); err != nil {
		return err
	}
	return l.TrimTo(start)
}

// soundBatches returns the whole batches in buf, if all are intact and in order from floor on.
func soundBatches(buf []byte, floor batch.Offset) ([]byte, error) {
	for rest := buf; ; {
		b, after, err := batch.Next(rest)
		if errors.Is(err, batch.ErrPartial) {
			return buf[:len(buf)-len(rest)], nil
		}
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return nil, refusal.New(kerr.CorruptMessage, "replicating offset %d: %v", floor, err)
		}
		if b.BaseOffset() < floor || b.EndOffset() <= b.BaseOffset() {
			return nil, refusal.New(kerr.OffsetOutOfRange,
				"a replicated batch holds offsets %d to %d, where %d comes next", b.BaseOffset(), b.LastOffset(), floor)
		}
		floor, rest = b.EndOffset(), after
	}
}

// store appends whole batches, with one write for each segment that they reach.
func (l *Log) store(batches []byte, nowMs int64) error {
	if l.failed != nil {
		return l.failed
	}
	for len(batches) > 0 {
		first := batch.Batch(batches)
		if l.dueToRoll(first, nowMs) {
			if err := l.roll(); err != nil {
				return err
			}
		}
		runBytes := first.Size()
		for runBytes < len(batches) && l.fits(batches[runBytes:], runBytes) {
			runBytes += batch.Batch(batches[runBytes:]).Size()
		}
		if err := l.write(batches[:runBytes], nowMs); err != nil {
			return err
		}
		batches = batches[runBytes:]
	}
	return nil
}

func (l *Log) write(run []byte, nowMs int64) error {
	s := l.active()
	h, err := l.openForWriting()
	if err != nil {
		return fmt.Errorf("append: %w", err)
	}
	defer h.release()
	if _, err := h.file.WriteAt(run, s.SizeBytes); err != nil {
		if undo := h.file.Truncate(s.SizeBytes); undo != nil {
			l.fail(fmt.Errorf("undo a failed append: %w", undo))
		}
		return fmt.Errorf("append: %w", err)
	}
	followsGap := false
	for len(run) > 0 {
		b := batch.Batch(run)
		followsGap = b.BaseOffset() > s.End
		l.recent.add(s, b)
		l.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
		l.absorb(b, nowMs)
		run = run[b.Size():]
	}
	if followsGap {
		// After a crash, only the index file can tell this gap from a changed base offset. What cannot be
		// written stays in memory, and the next sync says so.
		_ = s.offsets.flush(l.disk.folder.fileAt(s.Base, indexSuffix))
	}
	return nil
}

// absorb accounts for a batch at the end of the active segment, when appending or recovering.
func (l *Log) absorb(b batch.Batch, nowMs int64) {
	s := l.active()
	if s.SizeBytes == 0 {
		s.FirstAppendMs = nowMs
	}
	s.LastAppendMs = nowMs
	s.add(b, l.config.IndexIntervalBytes)
	l.sizeBytes += int64(b.Size())
	if t, ended, aborted := l.producers.Replay(b, nowMs); ended {
		if l.ending = append(l.ending, t); aborted {
			addAbort(&s.aborts, t)
		}
	}
	l.changes.any++
}

// fits reports whether the active segment has room for b after aheadBytes more.
func (l *Log) fits(b batch.Batch, aheadBytes int) bool {
	s := l.active()
	return s.SizeBytes+int64(aheadBytes+b.Size()) <= l.config.segmentLimitBytes() && s.canIndex(b.LastOffset())
}

// dueToRoll reports whether b must start a new segment. An empty segment takes any batch. As in
// Kafka, a segment's age is measured in its records' time, if they have one.
func (l *Log) dueToRoll(b batch.Batch, nowMs int64) bool {
	s, config := l.active(), &l.config
	if s.SizeBytes == 0 {
		return false
	}
	ageMs := nowMs - s.FirstAppendMs
	if s.FirstTimestamp >= 0 {
		ageMs = max(b.MaxTimestamp(), 0) - s.FirstTimestamp
	}
	jitterMs := int64(s.jitter * float64(min(config.SegmentJitterMs, config.SegmentMs)))
	indexBytes := max(s.offsets.sizeBytes()+offsetEntryBytes, s.times.sizeBytes()+2*timeEntryBytes)
	return !l.fits(b, 0) ||
		config.SegmentMs > 0 && ageMs > config.SegmentMs-jitterMs ||
		config.IndexMaxBytes > 0 && indexBytes > int64(config.IndexMaxBytes)
}

// roll starts a new active segment at End. The old one becomes durable with the next sync.
func (l *Log) roll() error {
	if err := l.FollowReplacement(); err != nil {
		return err
	}
	h, err := openHandle(l.disk.folder.fileAt(l.End(), logSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return fmt.Errorf("start a segment: %w", err)
	}
	if err := l.addSegment(); err != nil {
		h.release()
		return err
	}
	l.keepOpen(h)
	l.recent = recentBatches{}
	return nil
}

// addSegment is the part of a roll that happens in memory.
func (l *Log) addSegment() error {
	s, err := segmentAfter(l.End(), &l.producers)
	if err != nil {
		return err
	}
	l.active().indexTime()
	l.segments = append(l.segments, s)
	l.changes.layoutChanged()
	return nil
}

// segmentAfter returns an empty segment, with a snapshot of the producers at its base if there are any.
func segmentAfter(base batch.Offset, producers *producer.Table) (s *segment, err error) {
	s = newSegment(base)
	s.HasSnapshot = producers.Len() > 0
	if s.HasSnapshot {
		s.snapshot, err = encodeSnapshot(base, producers)
	}
	return s, err
}
