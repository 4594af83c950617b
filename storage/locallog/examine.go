package locallog

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"

	"github.com/tarnlog/tarn/storage/batch"
)

// Examination reads one segment from its beginning, to find the first flaw in it. It covers what the
// segment held when it began. Run and Sync may be called on another goroutine than the log's, and their
// results count only if the log still Holds the segment afterwards.
type Examination struct {
	segment *segment // Only compared. Nil if the log could not be opened.
	folder  folder
	derived derivedFiles
	gaps    gapIndex // The first Run reads it into the expectation.
	expectation

	sound, stopped mark // As the last call of verify left them.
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
		segment: s, folder: l.disk.folder, derived: l.derivedFilesOf(s), gaps: s.gapIndex(),
		expectation: expectation{bounds: s.summary, epochs: l.epochs.from(s.Base)}, sound: mark{floor: s.Base},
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
	e := &Examination{folder: f, expectation: expectation{bounds: bounds}, sound: mark{floor: base}}

	// No batch follows the last one to show that its offsets are wrong. Only the checkpoint can.
	if saved, _ := f.readCheckpoint(); saved != nil {
		for _, s := range saved.segments {
			if s.Summary.Base == base && s.Summary.SizeBytes == info.Size() {
				e.bounds, e.gaps = s.Summary, restoreSegment(s).gapIndex()
			}
		}
	}
	return e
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
	if e.indexed == nil {
		e.indexed = e.gaps.read(e.folder, e.bounds.Base)
	}
	c := e.scan(file, e.sound)
	defer c.close()
	e.sound, e.stopped, err = e.verify(&c, until, wholeBatches)
	if errors.Is(err, syscall.EIO) {
		return damage(e.path(), e.stopped.position, "the disk cannot read it")
	}
	return err
}

func (e *Examination) path() string { return e.folder.fileAt(e.bounds.Base, logSuffix) }

// Distrust makes every read of the examined segment verify what it returns, until Trust.
func (l *Log) Distrust(e *Examination) { e.segment.flawed = true }

// Trust undoes Distrust.
func (l *Log) Trust(e *Examination) { e.segment.flawed = false }
