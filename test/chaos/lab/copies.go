package lab

import (
	"context"
	"math/rand/v2"
	"strings"

	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
)

// flippingStore damages half of the objects that are read from it.
type flippingStore struct {
	object.Store
	flipped []string
	// failed says that a read has failed, as it does when the cluster has just replaced the object.
	failed bool
}

func (f *flippingStore) Get(ctx context.Context, key string, offset int64, into []byte) error {
	err := f.Store.Get(ctx, key, offset, into)
	f.failed = f.failed || err != nil
	if err == nil && len(into) > 0 && rand.IntN(2) == 0 {
		FlipByte(into)
		f.flipped = append(f.flipped, key)
	}
	return err
}

// ReadDamagedCopies reads the bucket's copy of the metadata as a recovery would, with a byte flipped in some
// of its objects. No running cluster reads them. It returns the keys that it has damaged, and records an anomaly
// for each that is not reported as damaged.
func (l *Lab) ReadDamagedCopies(ctx context.Context) (flipped []string, err error) {
	ledger, err := l.Nodes[rand.IntN(len(l.Nodes))].ledger()
	if err != nil {
		return nil, err
	}
	sound, err := l.Store.bucket()
	if err != nil {
		return nil, err
	}

	store := &flippingStore{Store: sound}
	loaded, err := backup.Load(ctx, store, ledger.Cluster)
	var said string
	if err != nil {
		said = err.Error()
	} else {
		said = strings.Join(loaded.Damage, "; ")
	}
	for _, key := range store.flipped {
		if !store.failed && !strings.Contains(said, key+" is damaged") {
			l.History.Trouble("recovery", "damage-unseen", "%s is damaged, and its reader says %q", key, said)
		}
	}
	return store.flipped, nil
}
