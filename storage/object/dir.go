package object

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tarnlog/tarn/storage/datadir"
)

const (
	// uploadsFolder holds objects while they are written. No key can name it.
	uploadsFolder = ".uploads"
	// abandonedAfter is the age at which an upload must be a crash's leftover, and not the work of
	// another broker that shares the directory.
	abandonedAfter = time.Hour
	// maxDurableFolders bounds dir.durableFolders. Forgetting a folder only costs a few syncs.
	maxDurableFolders = 1024
)

type dir struct {
	root      string
	secrets   string // Matches the keys of private objects. It may be empty.
	sweepOnce sync.Once

	mu             sync.Mutex
	durableFolders map[string]bool
}

// NewDir returns a store that keeps each object as a file under root, which the first Put creates.
// A context is checked between system calls, as it cannot interrupt one.
func NewDir(root string) Store {
	return NewDirWithSecrets(root, "")
}

func (d *dir) Put(ctx context.Context, key string, data []byte, known ...CRC32C) error {
	inPlace := false
	err := d.do(ctx, "put", key, func(file string) error {
		if len(known) > 0 && CRC32C(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))) != known[0] {
			return errors.New("the bytes do not match their checksum")
		}
		uploads := filepath.Join(d.root, uploadsFolder)
		mode, err := d.prepareFolder(key, file)
		if err := cmp.Or(err, os.MkdirAll(uploads, 0o755)); err != nil {
			return err
		}
		d.sweepOnce.Do(func() { removeAbandoned(uploads) })

		upload := filepath.Join(uploads, rand.Text())
		err = cmp.Or(writeSynced(upload, data, mode), ctx.Err())
		if err == nil {
			err = os.Rename(upload, file)
		}
		if err != nil {
			_ = os.Remove(upload) // If this fails too, removeAbandoned gets it.
			return err
		}
		inPlace = true
		return datadir.Sync(filepath.Dir(file))
	})
	if !inPlace {
		return Unstored(err)
	}
	return err
}

func (d *dir) Get(ctx context.Context, key string, offset int64, into []byte) error {
	return d.do(ctx, "get", key, func(file string) error {
		f, err := os.Open(file)
		if errors.Is(err, fs.ErrNotExist) {
			return ErrNotFound
		} else if err != nil {
			return err
		}
		defer f.Close()
		if _, err = f.ReadAt(into, offset); errors.Is(err, io.EOF) {
			return EndsBefore(offset, len(into))
		}
		return err
	})
}

func (d *dir) Delete(ctx context.Context, key string) error {
	return d.do(ctx, "delete", key, func(file string) error { return ignoreMissing(os.Remove(file)) })
}

func (d *dir) List(ctx context.Context, prefix string, visit func(Info) error) error {
	if err := cmp.Or(CheckPrefix(prefix), ctx.Err()); err != nil {
		return err
	}
	removeAbandoned(filepath.Join(d.root, uploadsFolder)) // Whoever lists for orphans cannot see these.
	folder, _ := path.Split(prefix)
	// What goes missing during the walk has been deleted, and is rightly left out.
	return fs.WalkDir(os.DirFS(d.root), path.Clean(folder), func(key string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(ctx.Err(), ignoreMissing(err)); err != nil {
			return fmt.Errorf("list %s in %s: %w", prefix, d.root, err)
		}
		if err != nil || key == "." || key+"/" == folder {
			return nil
		}
		if !strings.HasPrefix(key, prefix) || CheckKey(key) != nil {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if entry.IsDir() {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return ignoreMissing(fmt.Errorf("list %s in %s: %w", prefix, d.root, err))
		}
		return visit(Info{Key: key, Size: info.Size(), Modified: info.ModTime()})
	})
}

func (d *dir) Folders(ctx context.Context) (names []string, err error) {
	entries, err := os.ReadDir(d.root)
	if err := cmp.Or(ctx.Err(), ignoreMissing(err)); err != nil {
		return nil, fmt.Errorf("list the folders in %s: %w", d.root, err)
	}
	for _, entry := range entries {
		if entry.IsDir() && CheckKey(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// do runs an operation on a key's file, and names both in its error.
func (d *dir) do(ctx context.Context, operation, key string, run func(file string) error) error {
	err := cmp.Or(CheckKey(key), ctx.Err())
	if err == nil {
		err = run(filepath.Join(d.root, filepath.FromSlash(key)))
	}
	if err != nil {
		return fmt.Errorf("%s %s in %s: %w", operation, key, d.root, err)
	}
	return nil
}

// makeFolder returns once the folder would survive a power cut. That it exists is not enough: a
// concurrent Put, or another process, may have made it and not yet synced its parents.
func (d *dir) makeFolder(folder string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := os.Stat(folder); err == nil && d.durableFolders[folder] {
		return nil
	}
	delete(d.durableFolders, folder)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for child := folder; child != filepath.Dir(child); child = filepath.Dir(child) {
		// The folders above the root may be closed to us, or on a file system that cannot sync.
		if err := datadir.Sync(filepath.Dir(child)); err != nil && len(child) > len(d.root) {
			return err
		}
	}
	if len(d.durableFolders) == maxDurableFolders {
		clear(d.durableFolders)
	}
	d.durableFolders[folder] = true
	return nil
}

func writeSynced(file string, data []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return cmp.Or(err, f.Close())
}

// removeAbandoned does what it can: a leftover only wastes space, and must not fail a Put.
func removeAbandoned(uploads string) {
	entries, _ := os.ReadDir(uploads)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(uploads, entry.Name()))
		}
	}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
