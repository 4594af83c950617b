package locallog

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/tarnlog/tarn/storage/datadir"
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
		if _, err := f.readCheckpoint(); !isDamage(err) {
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

// Relabel gives a replica that Unlabelled or Mislabelled returned the topic id in its name.
func Relabel(dir string, name Name) error {
	f, err := name.folderIn(dir)
	if err != nil {
		return err
	}
	return datadir.ReplaceFile(f.file(metadataFile), []byte(metadataPrefix+idText(name.TopicID)))
}

// mostFlippedBytes is how far a label may be from a topic's and still be taken for it. The labels of two
// topics differ in about 21 bytes, since their ids are random.
const mostFlippedBytes = 2

// Mislabelled returns, with their true topic ids, the replicas in a log directory that have no sound checkpoint
// and whose partition.metadata is damaged. That file has no checksum, and until a replica's first checkpoint
// nothing else in the folder names its topic. idOf gives the id of the topic that has a name now.
func Mislabelled(dir string, idOf func(topic string) (id [16]byte, exists bool)) (names []Name, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, isReplica := parseName(entry.Name())
		if !isReplica || entry.Type().IsRegular() {
			continue
		}
		id, exists := idOf(name.Topic)
		f := folder(filepath.Join(dir, entry.Name()))
		label, _ := os.ReadFile(f.file(metadataFile)) // List has reported any error.
		if !exists || !isDamagedCopy(label, metadataPrefix+idText(id)) {
			continue
		}
		if saved, _ := f.readCheckpoint(); saved == nil {
			name.TopicID = id
			names = append(names, name)
		}
	}
	return names, err
}

func isDamagedCopy(label []byte, sound string) bool {
	if len(label) != len(sound) {
		return false
	}
	flipped := 0
	for i := range label {
		if label[i] != sound[i] {
			flipped++
		}
	}
	return 0 < flipped && flipped <= mostFlippedBytes
}
