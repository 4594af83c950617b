package locallog

import (
	"fmt"
	"io/fs"

	"github.com/tarnlog/tarn/storage/datadir"
)

// Establish makes a replica's folder and its topic id durable, so that List finds the replica after
// any crash, once the caller has synced dir as well. The log may be open. The error is
// fs.ErrNotExist if the replica has not been created yet.
func Establish(dir string, name Name) error {
	f, err := name.folderIn(dir)
	if err != nil {
		return err
	}
	id, labelled, err := f.readMetadata()
	if err != nil {
		return err
	}
	if !labelled || id != name.TopicID {
		return fmt.Errorf("the replica %s: %w", f, fs.ErrNotExist)
	}
	if err := datadir.Sync(f.file(metadataFile)); err != nil {
		return err
	}
	return datadir.Sync(string(f))
}

// Exists reports whether dir holds the replica, as List would.
func Exists(dir string, name Name) (bool, error) {
	f, err := name.folderIn(dir)
	if err != nil {
		return false, err
	}
	id, known, err := f.topicID()
	return known && id == name.TopicID, err
}
