package locallog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/producer"
)

// swap amends the checkpoint from when a cleaned segment is renamed into place until the next sync.
// It counts only if the file has its checksum, so one that is early or left over does no harm.
type swap struct {
	Segment  savedSegment
	Checksum uint32 // Of the whole file.
}

// Install puts a cleaned segment in the place of its sources, without waiting for the disk. The
// next sync deletes their files. Sections of them stay valid. After an error, the log is as it was.
func (l *Log) Install(r *Replacement) error {
	s := r.segment
	first := l.segmentAt(s.Base)
	if l.cleaning != r.cleaning || l.failed != nil || first < 0 {
		return ErrInterrupted
	}
	if err := os.Rename(r.path(cleanedSuffix), r.path(logSuffix)); err != nil {
		return fmt.Errorf("install a cleaned segment: %w", err)
	}
	r.installed = true
	for _, merged := range r.sources[1:] {
		l.retired = append(l.retired, merged.Base)
	}
	s.snapshot = l.segments[first].snapshot
	s.aborts.tidy = l.segments[first].aborts.tidy && l.segments[first].aborts.Entries == 0
	l.segments = slices.Replace(l.segments, first, first+len(r.sources), s)
	l.sizeBytes -= r.SavedBytes()
	l.swapped = append(l.swapped, s.Base)
	l.changes.layoutChanged()
	return nil
}

func (f folder) writeSwap(s swap) error {
	data, err := frame(swapMagic, new(producer.Table), s)
	if err != nil {
		return err
	}
	path := f.fileAt(s.Segment.Summary.Base, swapSuffix)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	return datadir.Sync(path)
}

// readSwap reports whether the swap record at base describes the segment that is there.
func (f folder) readSwap(base batch.Offset) (s swap, happened bool, err error) {
	body, err := readFrame(f.fileAt(base, swapSuffix), swapMagic)
	if isDamage(err) {
		return s, false, nil // The rename comes only after the record is durable.
	}
	if err != nil {
		return s, false, err
	}
	if err := binary.Read(body, binary.BigEndian, &s); err != nil {
		return s, false, fmt.Errorf("read %s: %w", f.fileAt(base, swapSuffix), err)
	}
	file, err := os.Open(f.fileAt(base, logSuffix))
	if err != nil {
		return s, false, ignoreMissing(err)
	}
	defer file.Close()
	checksum := crc32.New(castagnoli)
	sizeBytes, err := io.Copy(checksum, file)
	return s, sizeBytes == s.Segment.Summary.SizeBytes && checksum.Sum32() == s.Checksum, err
}

// applySwaps brings a checkpoint up to date with the cleaned segments that were installed after it.
// It retires the files that were merged into them, and returns the other bases.
func (l *Log) applySwaps(saved *checkpoint, bases []batch.Offset) ([]batch.Offset, error) {
	startingAt := func(offset batch.Offset) int {
		return slices.IndexFunc(saved.segments, func(s savedSegment) bool { return s.Summary.Base == offset })
	}
	for _, base := range l.swapped {
		s, happened, err := l.disk.folder.readSwap(base)
		if err != nil {
			return nil, err
		}
		end := s.Segment.Summary.End
		first, next := startingAt(base), startingAt(end)
		if !happened || first < 0 || next <= first {
			continue
		}
		saved.segments = slices.Replace(saved.segments, first, next, s.Segment)
		bases = slices.DeleteFunc(bases, func(other batch.Offset) bool {
			merged := base < other && other < end
			if merged {
				l.retired = append(l.retired, other)
			}
			return merged
		})
	}
	return bases, nil
}

// deleteSwaps follows the checkpoint and the deletion of the merged segments. That must be durable
// first, since only the swap records explain those files.
func (s *Sync) deleteSwaps() error {
	if len(s.swapped) == 0 {
		return nil
	}
	if err := s.disk.fsync(string(s.disk.folder)); err != nil {
		return err
	}
	return s.disk.folder.removeAt(s.swapped, swapSuffix)
}
