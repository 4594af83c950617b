package locallog

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// summary is what the checkpoint says about a segment, so that opening a log need not read it.
type summary struct {
	Base, End      batch.Offset
	SizeBytes      int64
	IndexedAt      int64 // The position of the last batch in the offset index, or 0.
	FirstTimestamp int64 // The first batch's latest.
	MaxTimestamp   int64
	MaxAt          batch.Offset // The last offset of the first batch with MaxTimestamp.
	IndexedTime    int64        // The last timestamp in the time index.
	FirstAppendMs  int64
	LastAppendMs   int64
	HasSnapshot    bool // Producers were known at Base.
	HasEmpty       bool // It may hold a batch without records.
}

// earliestMs is the time from which the first batch counts as waiting.
func (s *summary) earliestMs() int64 {
	if s.FirstTimestamp < 0 {
		return s.FirstAppendMs
	}
	return min(s.FirstTimestamp, s.FirstAppendMs)
}

// latestMs is the time from which the segment's age is counted.
func (s *summary) latestMs() int64 {
	if s.MaxTimestamp < 0 {
		return s.LastAppendMs
	}
	return s.MaxTimestamp
}

// segment is one file of batches and its indexes. It holds no file open.
type segment struct {
	summary
	offsets, times index
	aborts         index   // The aborted transactions whose markers it holds.
	snapshot       []byte  // The producers at Base, until they are written.
	jitter         float64 // The share of Config.SegmentJitterMs by which it rolls early.
	cuts           *cut
	lastBatchAt    int64 // Of a closed segment from before this run, unknown.
	mayHaveGaps    bool  // False if each batch is known to begin where the one before it ends.

	// The checksums of batches from before this run are checked when they are first read.
	inheritedBytes         int64
	checkedFrom, checkedTo int64
	flawed                 bool // It is known to be damaged, so every read is verified.
}

func newSegment(base batch.Offset) *segment {
	s := &segment{jitter: rand.Float64(), cuts: new(cut), aborts: noAborts()}
	s.Base = base
	s.rewind()
	return s
}

func (s *segment) saved() savedSegment {
	return savedSegment{s.summary, s.offsets.indexSum, s.times.indexSum, s.aborts.indexSum}
}

// rewind forgets the segment's batches, but not its aborted transactions.
func (s *segment) rewind() {
	s.End, s.SizeBytes, s.IndexedAt = s.Base, 0, 0
	s.MaxTimestamp, s.MaxAt, s.IndexedTime = batch.NoTimestamp, s.Base, batch.NoTimestamp
	s.offsets, s.times = emptyIndex(offsetEntryBytes), emptyIndex(timeEntryBytes)
}

// add accounts for a batch at the end of the file. It needs only the header.
func (s *segment) add(b batch.Batch, indexIntervalBytes int) {
	if s.SizeBytes == 0 {
		s.FirstTimestamp = b.MaxTimestamp()
	}
	// The batches on both sides of a gap are indexed, as nothing else could show that their offsets are right.
	followsGap := b.BaseOffset() > s.End
	indexesGap := followsGap && s.canIndex(b.LastOffset()) && s.offsets.sizeBytes() < maxGapIndexBytes
	if indexesGap && s.SizeBytes > 0 && (s.offsets.Entries == 0 || s.IndexedAt < s.lastBatchAt) {
		s.indexBatch(s.End-1, s.lastBatchAt)
	}
	if b.MaxTimestamp() > s.MaxTimestamp {
		s.MaxTimestamp, s.MaxAt = b.MaxTimestamp(), b.LastOffset()
	}
	if indexesGap || s.SizeBytes-s.IndexedAt > int64(indexIntervalBytes) {
		s.indexBatch(b.LastOffset(), s.SizeBytes)
	}
	s.lastBatchAt = s.SizeBytes
	s.SizeBytes += int64(b.Size())
	s.End = b.EndOffset()
	s.HasEmpty = s.HasEmpty || b.Count() == 0
	s.mayHaveGaps = s.mayHaveGaps || followsGap
}

func (s *segment) indexBatch(last batch.Offset, position int64) {
	x, from := &s.offsets, len(s.offsets.pending)
	x.pending = binary.BigEndian.AppendUint32(x.pending, uint32(last-s.Base))
	x.pending = binary.BigEndian.AppendUint32(x.pending, uint32(position))
	x.added(from)
	s.IndexedAt = position
	s.indexTime()
}

// indexTime brings the time index up to date. Kafka does so with each offset entry and at a roll.
func (s *segment) indexTime() {
	if s.MaxTimestamp > s.IndexedTime && s.canIndex(s.MaxAt) {
		x, from := &s.times, len(s.times.pending)
		x.pending = binary.BigEndian.AppendUint64(x.pending, uint64(s.MaxTimestamp))
		x.pending = binary.BigEndian.AppendUint32(x.pending, uint32(s.MaxAt-s.Base))
		x.added(from)
		s.IndexedTime = s.MaxTimestamp
	}
}

func (s *segment) canIndex(offset batch.Offset) bool { return offset-s.Base <= math.MaxInt32 }

func (s *segment) offsetEntry(entry []byte) (last batch.Offset, position int64) {
	return s.Base + batch.Offset(binary.BigEndian.Uint32(entry)), int64(binary.BigEndian.Uint32(entry[4:]))
}

func (s *segment) timeEntry(entry []byte) (timestamp int64, last batch.Offset) {
	return int64(binary.BigEndian.Uint64(entry)), s.Base + batch.Offset(binary.BigEndian.Uint32(entry[8:]))
}

// flush writes what the segment keeps in memory and could rebuild.
func (s *segment) flush(f folder) error {
	if s.snapshot != nil {
		if err := os.WriteFile(f.fileAt(s.Base, snapshotSuffix), s.snapshot, 0o644); err != nil {
			return err
		}
		s.snapshot = nil
	}
	if s.offsets.flushed() && s.times.flushed() && s.aborts.flushed() {
		return nil
	}
	return errors.Join(s.offsets.flush(f.fileAt(s.Base, indexSuffix)), s.times.flush(f.fileAt(s.Base, timeIndexSuffix)),
		s.aborts.flush(f.fileAt(s.Base, abortIndexSuffix)))
}

// searchIndex is index.search on one of a segment's indexes, which it rebuilds if need be.
func (l *Log) searchIndex(s *segment, suffix string, before func(entry []byte) bool) (last, next []byte, err error) {
	x, path, rebuild := &s.offsets, l.disk.folder.fileAt(s.Base, suffix), l.reindex
	switch suffix {
	case timeIndexSuffix:
		x = &s.times
	case abortIndexSuffix:
		x, rebuild = &s.aborts, l.reindexAborts
	}
	if last, next, err = x.search(path, before); !errors.Is(err, errBadIndex) {
		return last, next, err
	}
	if err := rebuild(s); err != nil {
		return nil, nil, err
	}
	l.noteRewritten(path, errBadIndex)
	return x.search(path, before)
}

// indexedAround returns the position of a batch before which every batch ends at or before both offset and
// limit, with the index entries of that batch and of the next indexed one.
func (l *Log) indexedAround(s *segment, offset batch.Offset, limit int64) (int64, indexedBatches, error) {
	entry, next, err := l.searchIndex(s, indexSuffix, func(entry []byte) bool {
		last, position := s.offsetEntry(entry)
		return last <= offset && position <= limit
	})
	var position int64
	if entry != nil {
		_, position = s.offsetEntry(entry)
	}
	return position, slices.Concat(entry, next), err
}

// reindex rebuilds a segment's indexes in memory. The next sync writes them.
func (l *Log) reindex(s *segment) error {
	l.logger.Warn().Str("file", l.disk.folder.fileAt(s.Base, logSuffix)).Msg("Rebuilding the indexes of a segment")
	rebuilt := segment{summary: s.summary}
	rebuilt.rewind()
	if err := l.readHeaders(s, 0, s.SizeBytes, func(b batch.Batch) { rebuilt.add(b, l.config.IndexIntervalBytes) }); err != nil {
		return err
	}
	if s != l.active() {
		rebuilt.indexTime()
	}
	s.summary, s.offsets, s.times = rebuilt.summary, rebuilt.offsets, rebuilt.times
	l.changes.layoutChanged()
	return nil
}

// shortened returns the segment as it was when it held sizeBytes. No file changes.
func (l *Log) shortened(s *segment, sizeBytes int64) (*segment, error) {
	short := *s
	err := short.rewindToIndexed(l.disk.folder, sizeBytes)
	if errors.Is(err, errBadIndex) {
		short.rewind()
	} else if err != nil {
		return nil, err
	}
	short.inheritedBytes = min(s.inheritedBytes, sizeBytes)
	err = l.readHeaders(s, short.SizeBytes, sizeBytes, func(b batch.Batch) { short.add(b, l.config.IndexIntervalBytes) })
	if err == nil {
		short.aborts, err = l.abortsBefore(s, short.End)
	}
	return &short, err
}

// rewindToIndexed goes back to the start of the last indexed batch that lies before sizeBytes. Its
// index entries stay, and adding the batch again makes no new ones.
func (s *segment) rewindToIndexed(f folder, sizeBytes int64) error {
	entry, err := s.offsets.keep(f.fileAt(s.Base, indexSuffix), func(entry []byte) bool {
		_, position := s.offsetEntry(entry)
		return position < sizeBytes
	})
	if err != nil || entry == nil {
		s.rewind()
		return err
	}
	indexed, position := s.offsetEntry(entry)
	s.SizeBytes, s.IndexedAt = position, position

	entry, err = s.times.keep(f.fileAt(s.Base, timeIndexSuffix), func(entry []byte) bool {
		_, last := s.timeEntry(entry)
		return last <= indexed
	})
	s.MaxTimestamp, s.MaxAt = batch.NoTimestamp, s.Base
	if entry != nil {
		s.MaxTimestamp, s.MaxAt = s.timeEntry(entry)
	}
	s.IndexedTime = s.MaxTimestamp
	return err
}
