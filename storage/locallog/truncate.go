package locallog

import (
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/producer"
)

// TruncateTo durably drops every batch that has an offset at or after end, so End may come to lie
// lower still. Epochs, producers, the high watermark and, if need be, Start go back with it. If the
// disk fails midway, the log takes no more changes until it is opened again.
func (l *Log) TruncateTo(end batch.Offset) error {
	if l.failed != nil {
		return l.failed
	}
	if end >= l.End() {
		l.epochs.dropFrom(l.End())
		return nil
	}
	if err := l.FollowReplacement(); err != nil {
		return err
	}
	last := l.segmentAt(end)
	if last < 0 {
		return l.ResetTo(end)
	}
	// Recovery can make sense of a swap record only beside the segments that it was made for.
	if l.cleaning = nil; len(l.swapped) > 0 {
		if err := l.syncNow(); err != nil {
			return err
		}
	}
	dropped, err := l.locate(l.segments[last], end, math.MaxInt64)
	if err != nil {
		return err
	}
	short, err := l.shortened(l.segments[last], dropped.from)
	if err != nil {
		return err
	}
	kept := append(slices.Clone(l.segments[:last]), short)
	producers, err := l.replayProducers(kept)
	if err != nil {
		return err
	}
	h, err := openHandle(l.disk.folder.fileAt(short.Base, logSuffix), os.O_RDWR)
	if err != nil {
		return err
	}

	later := l.segments[last+1:]
	l.replaceSegments(kept, h)
	l.producers = producers
	l.start, l.highWatermark = min(l.start, short.End), min(l.highWatermark, short.End)
	l.epochs.dropFrom(short.End)
	l.cleaned.CleanedTo = min(l.cleaned.CleanedTo, short.End)
	if err := l.cutFiles(later); err != nil {
		l.fail(fmt.Errorf("truncate %s: %w", l.disk.folder, err))
	}
	return l.failed
}

func (l *Log) replaceSegments(segments []*segment, active *handle) {
	l.keepOpen(active)
	l.segments, l.recent, l.sizeBytes = segments, recentBatches{}, 0
	for _, s := range segments {
		l.sizeBytes += s.SizeBytes
	}
	l.forgetEnded()
	l.synced.end = min(l.synced.end, l.End())
	if l.lastSync != nil {
		l.lastSync.end.Store(int64(min(l.lastSync.End(), l.End())))
	}
	l.changes.layoutChanged()
}

// cutFiles moves the recovery point back first, and then cuts from the end. A crash at any step
// leaves a sound log that is merely longer than was asked for.
func (l *Log) cutFiles(later []*segment) error {
	if err := l.syncNow(); err != nil {
		return err
	}
	for _, s := range slices.Backward(later) {
		if err := l.disk.folder.removeSegment(s.Base); err != nil {
			return err
		}
		if err := datadir.Sync(string(l.disk.folder)); err != nil {
			return err
		}
	}
	s := l.active()
	latest := &cut{sizeBytes: s.SizeBytes}
	s.cuts.next.Store(latest)
	s.cuts = latest
	return l.cutActive()
}

// replayProducers rebuilds the producer table for a prefix of the log, from the latest state that was
// saved within it. The present table is no guide: a marker beyond the prefix may have ended the
// transaction of a producer that has since expired.
func (l *Log) replayProducers(kept []*segment) (producer.Table, error) {
	table, first, position := l.savedProducers(kept)
	for _, s := range kept[first:] {
		if err := l.readHeaders(s, position, s.SizeBytes, func(b batch.Batch) { table.Replay(b, s.LastAppendMs) }); err != nil {
			return table, err
		}
		position = 0
	}
	return table, nil
}

// savedProducers returns a table, and the segment and position at which it held.
func (l *Log) savedProducers(kept []*segment) (table producer.Table, segment int, position int64) {
	var synced summary
	saved, _ := l.disk.folder.readCheckpoint() // Without it the replay is only longer.
	if saved != nil && len(saved.segments) > 0 {
		synced = saved.segments[len(saved.segments)-1].Summary
	}
	for i, s := range slices.Backward(kept) {
		if synced.SizeBytes > 0 && synced.Base == s.Base && synced.End <= s.End {
			return saved.producers, i, synced.SizeBytes
		}
		if !s.HasSnapshot {
			return producer.Table{}, i, 0
		}
		err := s.flush(l.disk.folder)
		if err == nil {
			if table, err = l.disk.folder.readSnapshot(s.Base); err == nil {
				return table, i, 0
			}
		}
		l.logger.Warn().Err(err).Msg("Passing over a producer snapshot")
	}
	table = *l.producers.Clone()
	table.Truncate(kept[0].Base)
	return table, 0, 0
}

// ResetTo durably empties the log, with its epochs and producers, and has it begin again at start.
// If the disk fails midway, the log takes no more changes until it is opened again.
func (l *Log) ResetTo(start batch.Offset) error { return l.ResetWith(start, new(producer.Table)) }

// ResetWith is ResetTo for a log that goes on from records which lie elsewhere. It takes over the table of
// the producers as they stand at start.
func (l *Log) ResetWith(start batch.Offset, producers *producer.Table) error {
	if l.failed != nil {
		return l.failed
	}
	if start < 0 {
		return fmt.Errorf("reset %s: offset %d is negative", l.disk.folder, start)
	}
	if l.lastSync != nil {
		l.lastSync.end.Store(int64(min(l.lastSync.End(), start)))
	}
	l.cleaning, l.cleaned = nil, CleanProgress{}
	err := l.declareEmpty(start, producers)
	if err == nil {
		err = l.startAfresh(start, producers)
	}
	if err != nil {
		l.fail(fmt.Errorf("reset %s: %w", l.disk.folder, err))
	}
	return l.failed
}

// declareEmpty writes the checkpoint after which recovery would finish the reset.
func (l *Log) declareEmpty(start batch.Offset, producers *producer.Table) error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	if l.disk.failed != nil {
		return l.disk.failed
	}
	l.disk.covered = l.begun
	empty := checkpoint{checkpointHead: l.head(), producers: *producers}
	empty.Start, empty.HighWatermark = start, start
	return l.disk.writeCheckpoint(&empty, false)
}

func (l *Log) startAfresh(start batch.Offset, producers *producer.Table) error {
	first, err := segmentAfter(start, producers)
	if err != nil {
		return err
	}
	f := l.disk.folder
	files, err := f.offsets()
	if err != nil {
		return err
	}
	for _, base := range files[logSuffix] {
		if err := f.removeSegment(base); err != nil {
			return err
		}
	}
	if err := l.disk.removeFloors(); err != nil {
		return err
	}
	h, err := openHandle(f.fileAt(start, logSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	l.replaceSegments([]*segment{first}, h)
	l.start, l.highWatermark, l.epochs, l.producers, l.retired = start, start, nil, *producers, nil
	l.ending = nil
	return l.syncNow()
}
