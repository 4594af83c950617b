package object

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Other programs read the tables in a directory, so only the objects that hold secrets are private.
const (
	sharedFile    fs.FileMode = 0o644
	privateFile   fs.FileMode = 0o600
	privateFolder fs.FileMode = 0o700
)

// NewDirWithSecrets is NewDir for a store in which the objects whose keys match a pattern of
// path.Match, and the folders that hold them, are for the owner alone.
func NewDirWithSecrets(root, pattern string) Store {
	return &dir{root: filepath.Clean(root), secrets: pattern, durableFolders: map[string]bool{}}
}

// HideSecrets makes private what a directory already holds of the objects that match a pattern.
func HideSecrets(root, pattern string) error {
	keys, err := fs.Glob(os.DirFS(root), pattern)
	for _, key := range keys {
		file := filepath.Join(root, filepath.FromSlash(key))
		closed := errors.Join(os.Chmod(filepath.Dir(file), privateFolder), ignoreMissing(os.Chmod(file, privateFile)))
		if err == nil {
			err = closed // The first failure stands for all, and the others are still tried.
		}
	}
	return err
}

// prepareFolder makes the folder of an object's file, and returns the permissions for that file.
func (d *dir) prepareFolder(key, file string) (fs.FileMode, error) {
	err := d.makeFolder(filepath.Dir(file))
	if secret, _ := path.Match(d.secrets, key); !secret || err != nil {
		return sharedFile, err
	}
	// The file is private even where this fails, as it does in a folder that another user owns.
	_ = os.Chmod(filepath.Dir(file), privateFolder)
	return privateFile, nil
}
