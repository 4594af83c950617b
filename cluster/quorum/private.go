package quorum

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// privateMode lets only its owner into a folder. Snapshots hold users' keys, secret configs and the
// token key, and raft's library creates them readable by all, so the folder has to keep others out.
const privateMode = 0o700

// makePrivate creates a node's raft folder, or closes one that exists. It also closes the former
// ones that recoveries have left beside it, which hold the same secrets.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, privateMode); err != nil {
		return err
	}
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != name && !strings.HasPrefix(entry.Name(), name+".before-recovery-") {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		err := os.Chmod(path, privateMode)
		if err != nil && entry.Name() == name { // A former folder may be another user's, and is not needed.
			return fmt.Errorf("keep other users out of the metadata log: %w", err)
		}
	}
	return nil
}
