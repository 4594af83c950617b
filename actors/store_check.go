package actors

import (
	"context"
	"errors"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/storemark"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	storeCheckInterval = time.Second
	// firstStoreCheckTimeout is how long start-up waits for the store. Classic topics do not need it.
	firstStoreCheckTimeout = 2 * time.Second
)

// checkedStore returns the node's store, which takes no write until it has proved to be the cluster's.
// The node stops if it proves not to be.
func (s *System) checkedStore(ctx context.Context) object.Store {
	checker := storemark.New(storemark.Config{
		Node: s.ID, ClusterID: s.ClusterID(), Store: s.config.Store, Location: s.config.Settings.StoreLocation(),
		State: s.State, Propose: s.Propose, Barrier: s.Barrier,
	})
	stopIfOther := func(err error) error {
		if errors.Is(err, storemark.ErrOtherStore) {
			s.fail(err)
		}
		return err
	}
	checkWithin := func(ctx context.Context, timeout time.Duration) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_ = stopIfOther(checker.Check(ctx)) // An outage is reported by those that need the store.
	}

	checkWithin(ctx, firstStoreCheckTimeout)
	s.run("store_check", func(ctx context.Context) { // A node that only reads must not take the cluster's objects for lost.
		for !checker.Proven() && pause.For(ctx, storeCheckInterval) {
			checkWithin(ctx, settings.TarnObjectTimeout.Of(s.config.Settings))
		}
	})
	return object.Guarded(s.config.Store, func(ctx context.Context) error { return stopIfOther(checker.Claim(ctx)) })
}
