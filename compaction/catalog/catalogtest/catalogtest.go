// Package catalogtest sets up a built-in catalog without a cluster.
package catalogtest

import (
	"context"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/catalog"
	"github.com/tarnlog/tarn/storage/object"
)

// New returns a catalog whose pointers are in memory, and whose warehouse is a directory.
func New(dir string) (*catalog.Builtin, *catalog.Warehouse) {
	var mu sync.Mutex
	s, index := state.New(), uint64(0)
	warehouse := catalog.NewWarehouse(object.NewDir(dir), "", "file://"+dir, time.Minute)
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
	}, warehouse, time.Minute), warehouse
}
