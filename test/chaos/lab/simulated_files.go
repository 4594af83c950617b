package lab

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// copyFiles copies a simulated node's folder, and dates the segments by the virtual clock. A node that
// recovers a segment takes its date for the time of the last write, and the kernel's dates lie decades ahead.
func copyFiles(to, from string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".log" {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		written := info.ModTime()
		if written.After(time.Now()) { // It has been written to since it was last dated.
			written = time.Now()
		}
		return os.Chtimes(filepath.Join(to, name), written, written)
	})
}
