package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
)

// Nodes that have all lost their disks look just like those of a new cluster. Only the bucket tells
// them apart. A new cluster in its place would be ready, and empty, and would create the old topics anew.

const (
	maxNamedClusters = 5
	storeRetryPause  = time.Second
)

// checkForgotten refuses, with quorum.ErrMustNotForm, a new cluster whose store holds another's data.
// Any other error means that the store did not answer.
func (n *Node) checkForgotten(ctx context.Context, store object.Store) error {
	if store == nil || settings.TarnStoreShared.Of(n.values) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settings.TarnObjectTimeout.Of(n.values))
	defer cancel()
	clusters, err := backup.Clusters(ctx, store)
	if err != nil {
		return fmt.Errorf("the object store, to see that it holds no other cluster's data: %w", err)
	}
	if len(clusters) == 0 {
		return nil
	}
	var ids []string
	for _, cluster := range clusters[:min(len(clusters), maxNamedClusters)] {
		ids = append(ids, cluster.ID)
	}
	return fmt.Errorf("%w: this node's directories are empty, and %s holds the data of cluster %s. "+
		"To get that cluster back, stop all nodes, empty the controllers' directories and run `tarn recover`. "+
		"To form a new cluster beside it, set tarn.store.shared=true", quorum.ErrMustNotForm, n.values.StoreLocation(), strings.Join(ids, ", "))
}

// awaitNotForgotten is checkForgotten for the first node with a store to join a cluster that controllers
// without one have formed. It waits for the store to answer.
func (n *Node) awaitNotForgotten(ctx context.Context, store object.Store, image *metadata.Image) error {
	if n.disks.clusterID() != "" || image.Topics.Len() > 0 {
		return nil
	}
	for _, node := range image.Nodes {
		if node.HasStore {
			return nil
		}
	}
	for warned := false; ; warned = true {
		err := n.checkForgotten(ctx, store)
		if err == nil || errors.Is(err, quorum.ErrMustNotForm) {
			return err
		}
		if !warned {
			n.options.Log.Warn().Msgf("waiting for %v", err)
		}
		if !pause.For(ctx, storeRetryPause) {
			return ctx.Err()
		}
	}
}

// forgetIfRefused deletes the little that a closed node has copied from a new cluster which it then
// refused. Or else it would take itself for a member of that one, and refuse the recovered cluster.
func (n *Node) forgetIfRefused(cause error) error {
	if !errors.Is(cause, quorum.ErrMustNotForm) {
		return nil
	}
	return os.RemoveAll(filepath.Join(n.disks.metadata.Path, raftFolder))
}
