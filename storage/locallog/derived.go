package locallog

import (
	"errors"
	"io/fs"
	"slices"
)

var errWrongLabel = errors.New("it does not hold the topic's id")

// derivedFiles is what it takes to check the files that a log can write again by itself: a segment's
// indexes and producer snapshot, and with some segments the checkpoint and the topic id.
type derivedFiles struct {
	summary
	offsets, times, aborts index
	snapshotWritten        bool
	// withLabel adds the topic id. It goes with the first segment as well as the active one, which the scrub of a growing
	// log may never get to. Such a log writes its checkpoint again anyway.
	withLabel, withCheckpoint bool
	// checkpointWritten says that a missing checkpoint is damage. A log that has never changed has none.
	checkpointWritten bool
	topicID           [16]byte
}

func (l *Log) derivedFilesOf(s *segment) derivedFiles {
	return derivedFiles{
		summary: s.summary, offsets: s.offsets, times: s.times, aborts: s.aborts,
		snapshotWritten: s.HasSnapshot && s.snapshot == nil,
		withLabel:       s == l.segments[0] || s == l.active(), withCheckpoint: s == l.active(),
		topicID: l.name.TopicID, checkpointWritten: l.synced.established,
	}
}

// damaged reads the files, and returns what is wrong with each that is damaged or missing, by path.
func (d *derivedFiles) damaged(f folder) map[string]error {
	found := map[string]error{}
	indexes := map[string]index{indexSuffix: d.offsets, timeIndexSuffix: d.times, abortIndexSuffix: d.aborts}
	for suffix, x := range indexes {
		path := f.fileAt(d.Base, suffix)
		if _, err := x.load(path); errors.Is(err, errBadIndex) {
			found[path] = err
		}
	}
	if d.snapshotWritten {
		if _, err := f.readSnapshot(d.Base); isDamagedOrMissing(err) {
			found[f.fileAt(d.Base, snapshotSuffix)] = err
		}
	}
	if d.withLabel {
		if id, valid, err := f.readMetadata(); err == nil && (!valid || id != d.topicID) {
			found[f.file(metadataFile)] = errWrongLabel
		}
	}
	if !d.withCheckpoint {
		return found
	}
	_, err := readFrame(f.file(checkpointFile), checkpointMagic)
	if isDamage(err) || d.checkpointWritten && errors.Is(err, fs.ErrNotExist) {
		found[f.file(checkpointFile)] = err
	}
	return found
}

func isDamagedOrMissing(err error) bool {
	return isDamage(err) || errors.Is(err, fs.ErrNotExist)
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*DamageError](err)
	return damaged
}

// Rebuild makes the damaged files again that are derived from a segment which the log Holds, and which
// an Examination has found sound. The next sync writes them.
func (l *Log) Rebuild(e *Examination) error {
	if l.failed != nil {
		return l.failed
	}
	s, f := e.segment, l.disk.folder
	files := l.derivedFilesOf(s)
	damaged := files.damaged(f)
	steps := []struct {
		path    string
		rebuild func(*segment) error
	}{
		{f.file(metadataFile), func(*segment) error { return f.writeMetadata(l.name.TopicID) }},
		{f.file(checkpointFile), func(*segment) error { return nil }}, // Every sync writes it from memory.
		{f.fileAt(s.Base, snapshotSuffix), l.resnapshot},
		{f.fileAt(s.Base, indexSuffix), l.reindex},
		{f.fileAt(s.Base, timeIndexSuffix), l.reindex},
		{f.fileAt(s.Base, abortIndexSuffix), l.reindexAborts},
	}
	for _, step := range steps {
		cause := damaged[step.path]
		if cause == nil {
			continue
		}
		if err := step.rebuild(s); err != nil {
			return err
		}
		l.changes.layoutChanged()
		l.noteRewritten(step.path, cause)
	}
	return nil
}

// resnapshot works out the producers at a segment's base from what comes before it.
func (l *Log) resnapshot(s *segment) error {
	table, err := l.replayProducers(l.upToBaseOf(s))
	if err != nil {
		return err
	}
	s.snapshot, err = encodeSnapshot(s.Base, &table)
	return err
}

// upToBaseOf returns the log's segments as they were when s was new and empty.
func (l *Log) upToBaseOf(s *segment) []*segment {
	atBase := *s
	atBase.End, atBase.SizeBytes = s.Base, 0
	return append(slices.Clone(l.segments[:l.segmentAt(s.Base)]), &atBase)
}

func (l *Log) noteRewritten(path string, cause error) {
	l.logger.Warn().Str("file", path).AnErr("cause", cause).Msg("Writing a damaged file again")
	if l.config.Findings != nil {
		l.config.Findings.Rewritten(path, cause)
	}
}
