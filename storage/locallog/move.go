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
