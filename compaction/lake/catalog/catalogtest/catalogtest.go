// Package catalogtest sets up a built-in catalog without a cluster.
package catalogtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/object"
)

// New returns a catalog whose pointers are in memory, and whose warehouse is a directory.
func New(dir string) (*catalog.Builtin, *catalog.Warehouse) { return over(object.NewDir(dir), dir) }

// NewUnsynced is New for tests that write thousands of files, and would spend their time waiting for the disk.
func NewUnsynced(dir string) (*catalog.Builtin, *catalog.Warehouse) {
	return over(unsynced{Store: object.NewDir(dir), dir: dir}, dir)
}

// unsynced is a directory store whose objects would not survive a power cut.
type unsynced struct {
	object.Store
	dir string
}

func (u unsynced) Put(ctx context.Context, key string, data []byte, _ ...object.CRC32C) error {
	file := filepath.Join(u.dir, filepath.FromSlash(key))
	if err := cmp.Or(ctx.Err(), os.MkdirAll(filepath.Dir(file), 0o755)); err != nil {
		return err
	}
	upload := filepath.Join(u.dir, "."+rand.Text()) // No listing shows it.
	if err := os.WriteFile(upload, data, 0o644); err != nil {
		return err
	}
	return os.Rename(upload, file)
}

func over(store object.Store, dir string) (*catalog.Builtin, *catalog.Warehouse) {
	warehouse := catalog.NewWarehouse(store, "", "file://"+dir, time.Minute)
	return In(warehouse), warehouse
}

// In returns a catalog whose pointers are in memory.
func In(warehouse *catalog.Warehouse) *catalog.Builtin {
	var mu sync.Mutex
	s, index := state.New(), uint64(0)
	return catalog.NewBuiltin(catalog.Raft{
		Image:   s.Image,
		Barrier: func(context.Context) error { return nil },
		Copy:    func(context.Context, uint64) error { return nil },
		Held:    func() bool { return false },
		Propose: func(_ context.Context, record state.Record) (any, error) {
			mu.Lock()
			defer mu.Unlock()
			index++
			outcome := s.Apply(index, state.Encode(record)).(state.Outcome)
			return outcome.Value, outcome.Err
		},
	}, warehouse, time.Minute)
}
