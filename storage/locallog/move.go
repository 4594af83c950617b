package locallog

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/storage/datadir"
)

// OpenFuture starts an empty copy of a replica in another log directory, to be filled with ResetTo
// and AppendReplicated and then promoted. It does not outlive a restart: List deletes it.
func OpenFuture(dir string, name Name, config Config, log zerolog.Logger) (*Log, error) {
	if err := RemoveFuture(dir, name); err != nil {
		return nil, err
	}
	return open(name.futureIn(dir), name, config, log)
}

// RemoveFuture deletes a closed future copy, if there is one.
func RemoveFuture(dir string, name Name) error { return os.RemoveAll(string(name.futureIn(dir))) }

// Promote makes a future copy that has caught up the real log, and closes and deletes current.
// After an error, current is still the real log, and the caller discards the future copy.
//
// The new copy gets its name before the old one loses it, so a crash can leave both. See Resolve.
func Promote(future, current *Log) error {
	dir := future.disk.folder.parent()
	target, err := future.name.folderIn(dir)
	if err = errors.Join(err, future.failed, current.failed); err != nil {
		return err
	}
	if future.name != current.name || future.disk.folder != future.name.futureIn(dir) {
		return fmt.Errorf("%s is not a future copy of %s", future.disk.folder, current.disk.folder)
	}
	if future.End() != current.End() {
		return fmt.Errorf("the copy of %s ends at offset %d, not yet at %d", current.name, future.End(), current.End())
	}

	// The current log may remember producers and epochs whose batches the copy never saw.
	future.producers, future.epochs = *current.producers.Clone(), slices.Clone(current.epochs)
	future.ending = slices.Clone(current.ending)
	future.moves = current.moves + 1
	future.raiseStart(max(future.start, current.start))
	future.SetHighWatermark(current.highWatermark)
	if err := future.syncNow(); err != nil {
		return err
	}
	if err := future.rename(target); err != nil {
		return err
	}

	current.abandon()
	if err := current.disk.folder.remove(); err != nil {
		future.logger.Warn().Err(err).Msg("The old copy of a moved replica stays until the next start")
	}
	return nil
}

func (l *Log) rename(target folder) error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	source := l.disk.folder
	if err := os.Rename(string(source), string(target)); err != nil {
		return err
	}
	// The file is opened again so that errors name its new path.
	h, err := openHandle(target.fileAt(l.active().Base, logSuffix), os.O_RDWR)
	if err = errors.Join(err, datadir.Sync(target.parent())); err != nil {
		h.release()
		return errors.Join(err, os.Rename(string(target), string(source)))
	}
	l.keepOpen(h)
	l.disk.folder = target
	return nil
}

// Resolve settles a replica that List found in several directories. It keeps the copy that was
// promoted last, deletes the others, and returns the directory to open. If none is newer than all
// the others, they do not come from a move: it returns an error and deletes nothing.
func Resolve(name Name, dirs ...string) (kept string, err error) {
	mostMoves, tied := int64(-1), true
	for _, dir := range dirs {
		f, err := name.folderIn(dir)
		if err != nil {
			return "", err
		}
		saved, err := f.readCheckpoint()
		if err != nil {
			return "", err
		}
		moves := int64(0)
		if saved != nil {
			moves = int64(saved.Moves)
		}
		if moves >= mostMoves {
			kept, mostMoves, tied = dir, moves, moves == mostMoves
		}
	}
	if tied {
		return "", fmt.Errorf("the directories %q each hold a copy of %s, and none is newer: remove all but one", dirs, name)
	}
	for _, dir := range dirs {
		if dir != kept {
			err = errors.Join(err, Remove(dir, name))
		}
	}
	return kept, err
}
