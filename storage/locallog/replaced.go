package locallog

import (
	"errors"
	"io"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/refusal"
)

// FollowReplacement moves the log on to a file that was renamed over its active segment, as when an operator
// restores a backup. Until then the log writes to the old file, which has no name any more. So the new one is
// given the batches that it lacks. If that fails, the log keeps the old one, and tries again.
func (l *Log) FollowReplacement() error {
	old := l.file.share()
	defer old.release()
	path := l.disk.folder.fileAt(l.active().Base, logSuffix)
	if old == nil || l.failed != nil || old.file.Name() != path {
		return nil
	}
	held, heldErr := old.file.Stat()
	named, namedErr := os.Stat(path)
	if heldErr != nil || namedErr != nil || os.SameFile(held, named) { // An examination reports a file that is gone.
		return nil
	}

	replacement, err := openHandle(path, os.O_RDWR)
	if err == nil {
		err = fillUp(replacement.file, old.file, named.Size(), l.active().SizeBytes)
	}
	if err == nil {
		err = datadir.Sync(string(l.disk.folder))
	}
	if err != nil {
		replacement.release()
		// Any other error would have the log closed, and the old file with it.
		return refusal.New(kerr.KafkaStorageError, "cannot use the file that has replaced %s: %v", path, err)
	}
	l.logger.Warn().Str("file", path).Msg("Going on with a file that has replaced the active segment")
	l.keepOpen(replacement)
	return nil
}

// fillUp durably brings a file that has some bytes to the wanted size, with the rest from a source.
func fillUp(file, source *os.File, has, wanted int64) error {
	_, err := io.Copy(io.NewOffsetWriter(file, has), io.NewSectionReader(source, has, max(wanted-has, 0)))
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(wanted), file.Sync())
}
