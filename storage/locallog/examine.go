package locallog

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"syscall"

	"github.com/tarnlog/tarn/storage/batch"
)

// mark is the place between two batches of a segment.
type mark struct {
	position int64
	floor    batch.Offset // Where the batch before it ends.
}

// Examination reads one segment from its beginning, to find the first flaw in it. It covers what the
// segment held when it began. Run and Sync may be called on another goroutine than the log's, and their
// results count only if the log still Holds the segment afterwards.
type Examination struct {
	segment *segment // Only compared. Nil if the log could not be opened.
	folder  folder
	bounds  summary
	epochs  epochs
	derived derivedFiles

	// All before sound is intact. The scan stopped at stopped, which is one batch later if the batch
	// between them skips offsets: only the next one could have shown that its base offset is right.
	sound, stopped mark
	flaw           *DamageError
	done           bool
	needsRebuild   bool
}

// Examine begins with the first segment that starts at or after an offset. It returns nil if there
// is none.
func (l *Log) Examine(from batch.Offset) *Examination {
	i := l.segmentAt(from-1) + 1
	if i == len(l.segments) {
		return nil
	}
	s := l.segments[i]
	return &Examination{
		segment: s, folder: l.disk.folder, bounds: s.summary, epochs: slices.Clone(l.epochs),
		derived: l.derivedFilesOf(s), sound: mark{floor: s.Base},
	}
}

// ExamineAt begins with the segment that holds an offset, or else with the nearest one.
func (l *Log) ExamineAt(offset batch.Offset) *Examination {
	return l.Examine(l.segments[max(l.segmentAt(offset), 0)].Base)
}

// ExamineClosed begins with the segment that kept Open from opening a log. It returns nil if the damage
// is not inside a segment.
func ExamineClosed(damaged *DamageError) *Examination {
	f, base, isSegment := parseSegmentPath(damaged.File)
	info, err := os.Stat(damaged.File)
	if !isSegment || err != nil {
		return nil
	}
	bounds := summary{Base: base, End: math.MaxInt64, SizeBytes: info.Size()}
	return &Examination{folder: f, bounds: bounds, sound: mark{floor: base}}
}

// Holds reports whether the examined segment is still part of the log, and has not been cut or cleaned.
func (l *Log) Holds(e *Examination) bool {
	i := l.segmentAt(e.bounds.Base)
	return i >= 0 && l.segments[i] == e.segment
}

// Base is the offset at which the examined segment starts.
func (e *Examination) Base() batch.Offset { return e.bounds.Base }

// Flaw is the damage at which the last Run stopped, or nil.
func (e *Examination) Flaw() *DamageError { return e.flaw }

// Done reports that all the records are sound.
func (e *Examination) Done() bool { return e.done }

// NeedsRebuild reports that the records are sound, but that a file which is derived from them seems
// not to be. See Log.Rebuild.
func (e *Examination) NeedsRebuild() bool { return e.needsRebuild }

// Run goes on for about maxBytes, and returns how far it got. After a flaw it tries the same place again.
// An error says nothing about the segment.
func (e *Examination) Run(maxBytes int64) (readBytes int64, err error) {
	if e.done {
		return 0, nil
	}
	from := e.sound.position
	err = e.read(from + min(maxBytes, e.bounds.SizeBytes-from))
	readBytes = e.sound.position - from
	e.flaw, _ = errors.AsType[*DamageError](err)
	if e.flaw != nil {
		return readBytes, nil
	}
	if err == nil && e.sound.position == e.bounds.SizeBytes {
		e.done = true
		e.needsRebuild = e.segment != nil && len(e.derived.damaged(e.folder)) > 0
	}
	return readBytes, err
}

func (e *Examination) read(until int64) error {
	file, err := os.Open(e.path())
	if errors.Is(err, fs.ErrNotExist) {
		return damage(e.path(), 0, "the segment is missing")
	}
	if err != nil {
		return err
	}
	defer file.Close()
	e.sound, e.stopped, err = verifyBatches(file, &e.bounds, e.epochs, e.sound, until)
	if errors.Is(err, syscall.EIO) {
		return damage(e.path(), e.stopped.position, "the disk cannot read it")
	}
	return err
}

func (e *Examination) path() string { return e.folder.fileAt(e.bounds.Base, logSuffix) }

// verifyBatches checks the batches from a mark up to a position. Besides their checksums it checks the
// fields that those leave out: each base offset against its neighbours, and each leader epoch.
func verifyBatches(file *os.File, s *summary, known epochs, from mark, until int64) (sound, stopped mark, err error) {
	c := scan(file, &segment{summary: *s}, from.position, s.SizeBytes)
	defer c.close()
	c.floor = from.floor
	sound, stopped = from, from
	for c.next() {
		sound = stopped // This header follows on from the batch before it.
		if sound.position >= until {
			return sound, stopped, nil
		}
		b := c.whole()
		if b == nil {
			break
		}
		if epoch := known.at(b.BaseOffset()); epoch != noEpoch && epoch != b.LeaderEpoch() {
			c.damaged("a batch claims leader epoch %d, but was written in %d", b.LeaderEpoch(), epoch)
			break
		}
		skipsOffsets := b.BaseOffset() > stopped.floor
		stopped = mark{c.following, c.floor}
		if !skipsOffsets {
			sound = stopped
		}
	}
	if c.err == nil && s.End != math.MaxInt64 && c.floor != s.End {
		c.damaged("the segment ends at offset %d, not %d", c.floor, s.End)
	}
	if c.err == nil {
		return stopped, stopped, nil
	}
	if sound.position >= until && sound.position < s.SizeBytes {
		return sound, stopped, nil // The flaw lies beyond what was asked for.
	}
	return sound, stopped, c.err
}

// Distrust makes every read of the examined segment verify what it returns, until Trust.
func (l *Log) Distrust(e *Examination) { e.segment.flawed = true }

// Trust undoes Distrust.
func (l *Log) Trust(e *Examination) { e.segment.flawed = false }

// Verify shortens a section that has just been read to its intact batches. If there are none, it
// releases the section and returns the damage.
func (l *Log) Verify(section *Section) error {
	s := l.segments[l.segmentAt(section.offset)]
	end, err := l.verify(s, section.offset, section.position, section.position+int64(section.size))
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		s.flawed = true // The reader's next fetch begins at the flaw, and will seem to have moved on.
	}
	if end == section.position {
		section.Release()
		return err
	}
	section.more = section.more || err != nil
	section.size = int(end - section.position)
	return nil
}

// verify returns how far a range of a segment is intact and, if that is not to its end, why. The range
// begins with the batch that a read at offset has found.
func (l *Log) verify(s *segment, offset batch.Offset, from, to int64) (soundTo int64, err error) {
	h, err := l.acquire(s)
	if err != nil {
		return from, err
	}
	defer h.release()
	header := make(batch.Batch, batch.HeaderBytes)
	if n, err := h.file.ReadAt(header, from); err != nil {
		return from, readError(h.file, from+int64(n), err)
	}
	floor := max(min(offset, header.BaseOffset()), s.Base)
	sound, _, err := verifyBatches(h.file, &s.summary, l.epochs, mark{from, floor}, to)
	return min(sound.position, to), err
}
