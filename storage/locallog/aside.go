package locallog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tarnlog/tarn/storage/datadir"
)

// MarkDamaged leaves a mark in the log's folder, by which a later run knows that it has to examine the
// log. The mark is durable once the function that MarkDamaged returns has run, on any goroutine.
func (l *Log) MarkDamaged() (sync func() error, err error) {
	f := l.disk.folder
	return func() error { return datadir.Sync(string(f)) }, os.WriteFile(f.file(damagedFile), nil, 0o644)
}

// MarkSound removes the mark. If a crash brings it back, the log is only examined once more.
func (l *Log) MarkSound() error { return ignoreMissing(os.Remove(l.disk.folder.file(damagedFile))) }

// MarkedDamaged reports whether the log has the mark.
func (l *Log) MarkedDamaged() bool { return exists(l.disk.folder.file(damagedFile)) }

// InCheckpoint reports whether the damaged file is a checkpoint.
func (e *DamageError) InCheckpoint() bool { return filepath.Base(e.File) == checkpointFile }

// DropCheckpoint lets a log whose checkpoint is damaged be opened by reading all its segments. It then
// starts at its first segment, and cannot tell whether it has lost its tail.
func DropCheckpoint(damaged *DamageError) error {
	return os.Rename(damaged.File, damaged.File+".damaged")
}

// SetAside moves the files of a closed replica out of the way, where Salvage still finds them, and leaves
// an empty replica in their place. If files have been set aside already, those stay, and the replica's
// present ones are deleted: they are only an unfinished copy of another replica.
func SetAside(dir string, name Name) (path string, err error) {
	f, err := name.folderIn(dir)
	if err != nil {
		return "", err
	}
	aside := string(name.asideIn(dir))
	if exists(aside) {
		err = f.remove()
	} else {
		err = ignoreMissing(os.Rename(string(f), aside))
	}
	if err == nil {
		err = os.Mkdir(string(f), 0o755)
	}
	if err != nil {
		return "", err
	}
	return aside, errors.Join(f.writeMetadata(name.TopicID), datadir.Sync(dir))
}

// HasAside reports whether dir has files that SetAside moved.
func HasAside(dir string, name Name) bool { return exists(string(name.asideIn(dir))) }

// RemoveAside deletes the files that SetAside moved, if there are any.
func RemoveAside(dir string, name Name) error { return name.asideIn(dir).remove() }

func (n Name) asideIn(dir string) folder {
	return folder(filepath.Join(dir, fmt.Sprintf("%x.%d%s", n.TopicID, n.Partition, asideSuffix)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
