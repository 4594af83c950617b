package locallog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Open creates a replica in a log directory, without syncing anything, or recovers the one that is
// there. It cuts off a torn tail. For any other damage it returns a DamageError and changes no file.
func Open(dir string, name Name, config Config, log zerolog.Logger) (*Log, error) {
	f, err := name.folderIn(dir)
	if err != nil {
		return nil, err
	}
	return open(f, name, config, log)
}

func open(f folder, name Name, config Config, logger zerolog.Logger) (*Log, error) {
	l := &Log{name: name, config: config, logger: logger, descriptors: config.Descriptors, disk: &disk{folder: f}}
	err := os.Mkdir(string(f), 0o755)
	if errors.Is(err, fs.ErrExist) {
		err = l.recover()
	} else if err == nil {
		err = l.create()
	}
	if err != nil {
		l.abandon()
		return nil, err
	}
	return l, nil
}

func (l *Log) create() error {
	if err := l.disk.folder.writeMetadata(l.name.TopicID); err != nil {
		return err
	}
	l.segments = []*segment{newSegment(0)}
	h, err := openHandle(l.disk.folder.fileAt(0, logSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	l.keepOpen(h)
	return err
}

// recover first reads and judges, and only then repairs.
func (l *Log) recover() error {
	f := l.disk.folder
	saved, err := f.readCheckpoint()
	if err != nil {
		return err
	}
	labelled, err := l.checkOwner(saved)
	if err != nil {
		return err
	}
	files, err := f.offsets()
	if err != nil {
		return err
	}
	bases := files[logSuffix]
	l.disk.floors, l.swapped = files[floorSuffix], files[swapSuffix]
	if saved == nil && len(bases) == 0 && len(l.disk.floors) == 0 {
		return l.create()
	}
	if saved != nil {
		l.moves, l.synced.established = saved.Moves, labelled
	}

	var repair func() error
	if saved != nil && len(saved.segments) == 0 {
		l.synced.established = false
		repair = func() error { return l.startAfresh(saved.Start, &saved.producers) }
	} else {
		tail, err := l.load(saved, bases)
		if err != nil {
			return err
		}
		repair = func() error { return l.openActive(tail) }
	}
	if !labelled {
		l.logger.Warn().Str("file", f.file(metadataFile)).Msg("Writing a lost topic id again")
		if err := f.writeMetadata(l.name.TopicID); err != nil {
			return err
		}
		if saved != nil { // Otherwise a crash may have come before it was synced.
			l.noteRewritten(f.file(metadataFile), errWrongLabel)
		}
	}
	if err := f.removeAt(files[cleanedSuffix], cleanedSuffix); err != nil {
		return err
	}
	return repair()
}

// checkOwner refuses the folder of another topic, and reports whether its metadata file is intact.
func (l *Log) checkOwner(saved *checkpoint) (labelled bool, err error) {
	id, labelled, err := l.disk.folder.readMetadata()
	if err != nil {
		return false, err
	}
	switch {
	case saved != nil:
		labelled = labelled && id == saved.TopicID
		id = saved.TopicID
	case !labelled:
		id = l.name.TopicID
	}
	if id != l.name.TopicID {
		return false, fmt.Errorf("%s holds topic id %s, not %s", l.disk.folder, idText(id), idText(l.name.TopicID))
	}
	return labelled, nil
}

// load builds the log's state from the checkpoint and the batches after it. It writes nothing.
func (l *Log) load(saved *checkpoint, bases []batch.Offset) (tail tornTail, err error) {
	floor := batch.Offset(0) // Files below it are left over from a deletion.
	switch {
	case saved != nil:
		l.start, l.highWatermark, l.epochs, l.producers = saved.Start, saved.HighWatermark, saved.epochs, saved.producers
		if bases, err = l.applySwaps(saved, bases); err != nil {
			return tail, err
		}
		l.cleaned, floor = saved.Cleaned, saved.segments[0].Summary.Base
	case len(l.disk.floors) == 0 && bases[0] > 0:
		floor = bases[0]
		l.logger.Warn().Int64("start", int64(floor)).Msg("The log has no checkpoint, and is taken to start at its first segment")
	}
	floor = slices.Max(append([]batch.Offset{floor}, l.disk.floors...))
	kept, _ := slices.BinarySearch(bases, floor)
	l.retired, bases = append(l.retired, bases[:kept]...), bases[kept:]

	if saved != nil {
		for _, s := range saved.segments {
			if s.Summary.Base >= floor {
				l.segments = append(l.segments, restoreSegment(s))
				l.sizeBytes += s.Summary.SizeBytes
			}
		}
	}
	if len(l.segments) == 0 {
		// Producers saved before the floor would refuse their own next batch.
		l.producers = producer.Table{}
		if l.config.ProducersAt != nil && floor > 0 {
			l.producers = *l.config.ProducersAt(floor)
		}
		first, err := segmentAfter(floor, &l.producers)
		if err != nil {
			return tail, err
		}
		l.segments = []*segment{first}
	}
	l.synced.end, l.synced.activeBase = l.End(), l.active().Base
	later, err := l.checkSynced(bases)
	if err != nil {
		return tail, err
	}
	if tail, err = l.replay(later); err != nil {
		return tail, err
	}
	if floor > l.start || len(l.retired) > 0 || len(l.swapped) > 0 || len(l.disk.floors) > 0 {
		l.raiseStart(max(l.start, floor))
	}
	return tail, nil
}

func restoreSegment(saved savedSegment) *segment {
	s := newSegment(saved.Summary.Base)
	s.summary, s.inheritedBytes = saved.Summary, saved.Summary.SizeBytes
	s.mayHaveGaps = true
	s.offsets = index{indexSum: saved.Offsets, entryBytes: offsetEntryBytes}
	s.times = index{indexSum: saved.Times, entryBytes: timeEntryBytes}
	if saved.Aborts.Entries > 0 {
		s.aborts = index{indexSum: saved.Aborts, entryBytes: abortEntryBytes}
	}
	return s
}

// checkSynced compares the files with the checkpoint, by their sizes and by the last batches before
// the recovery point. It returns the segments that the checkpoint does not know.
func (l *Log) checkSynced(bases []batch.Offset) (later []batch.Offset, err error) {
	f := l.disk.folder
	for i, s := range l.segments {
		path := f.fileAt(s.Base, logSuffix)
		if i >= len(bases) || bases[i] > s.Base {
			return nil, damage(path, 0, "the segment is missing")
		}
		if bases[i] < s.Base {
			return nil, damage(f.fileAt(bases[i], logSuffix), 0, "the segment is not part of this log")
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if size := info.Size(); size < s.SizeBytes || size > s.SizeBytes && s != l.active() {
			return nil, damage(path, min(size, s.SizeBytes), "the segment holds %d bytes, but %d were synced", size, s.SizeBytes)
		}
		indexed := s.offsets.present(f.fileAt(s.Base, indexSuffix)) && s.times.present(f.fileAt(s.Base, timeIndexSuffix))
		if s.SizeBytes > 0 && !indexed {
			if err := l.reindex(s); err != nil {
				return nil, err
			}
		}
	}
	s := l.active()
	if s.SizeBytes > 0 {
		err = l.scanSegment(s, s.IndexedAt, s.SizeBytes, func(c *scanner) bool {
			s.lastBatchAt = c.position
			return c.whole() != nil
		})
	}
	return bases[len(l.segments):], err
}

// openActive opens the last sound segment for writing, and cuts off what follows its last batch.
func (l *Log) openActive(tail tornTail) error {
	f, s := l.disk.folder, l.active()
	h, err := openHandle(f.fileAt(s.Base, logSuffix), os.O_RDWR)
	if err != nil {
		return err
	}
	l.keepOpen(h)
	if tail.cause != nil {
		if err := l.cutTail(tail); err != nil {
			return err
		}
	}
	for _, s := range l.segments {
		if s.SizeBytes > 0 {
			_ = s.flush(f) // What cannot be written stays in memory, and the next sync says so.
		}
	}
	return nil
}
