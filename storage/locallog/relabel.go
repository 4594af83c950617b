package locallog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// Unlabelled returns the replicas in a log directory whose topic id is in doubt: the checkpoint is damaged,
// and what is left of it does not bear partition.metadata out. Each has the id that List gives it, if any.
func Unlabelled(dir string) (names []Name, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, isReplica := parseName(entry.Name())
		if !isReplica || entry.Type().IsRegular() {
			continue
		}
		f := folder(filepath.Join(dir, entry.Name()))
		_, unreadable := f.readCheckpoint()
		if _, damaged := errors.AsType[*DamageError](unreadable); !damaged {
			continue
		}
		id, labelled, _ := f.readMetadata() // List has reported any error.
		remains, _ := os.ReadFile(f.file(checkpointFile))
		if !labelled || !bytes.Contains(remains, id[:]) {
			name.TopicID = id
			names = append(names, name)
		}
	}
	return names, err
}

// Relabel gives a replica that Unlabelled returned the topic id in its name.
func Relabel(dir string, name Name) error {
	f, err := name.folderIn(dir)
	if err != nil {
		return err
	}
	return f.writeMetadata(name.TopicID)
}
