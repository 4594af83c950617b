package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
)

// source is what a recovery starts from.
type source struct {
	// state is one that the lost cluster certainly had, at a raft index.
	state *state.State
	index uint64
	// log has the records after it on this node's disk.
	log []state.Entry
}

func (r *Recovered) readDisk(ctx context.Context, store object.Store, how Recovery) (from source, err error) {
	salvaged := state.NewSalvaged()
	remains, err := quorum.Salvage(r.RaftDir, salvaged)
	switch {
	case err != nil:
		return from, err
	case remains.Index == 0:
		return from, fmt.Errorf("%s holds no metadata log", r.RaftDir)
	case how.ClusterID != "" && how.ClusterID != remains.Cluster:
		return from, fmt.Errorf("%s belongs to cluster %s, not %s", r.RaftDir, remains.Cluster, how.ClusterID)
	}

	var copied *state.State
	if store != nil {
		// A copy from after an earlier recovery does not continue this log.
		loaded, err := backup.LoadUpTo(ctx, store, remains.Cluster, state.EraEnd(remains.Index))
		if err == nil {
			copied, r.Damage = loaded.State, append(r.Damage, loaded.Damage...)
		} else if !errors.Is(err, backup.ErrNoCopy) {
			return from, err
		}
	}
	from.state, from.index, from.log = salvaged.Split(copied)
	r.Source, r.ClusterID, r.Index = "disk", remains.Cluster, max(remains.Index, from.index)
	return from, backup.Halted(salvaged.State)
}

func (r *Recovered) readBucket(ctx context.Context, store object.Store, how Recovery, ownCluster string) (_ source, err error) {
	if store == nil {
		return source{}, errors.New("these settings name no bucket: add the brokers' ursa.storage.* keys, or use --from-disk")
	}
	if !how.Force {
		if remains, err := quorum.Salvage(r.RaftDir, nil); err != nil {
			return source{}, fmt.Errorf("%w; --force sets it aside", err)
		} else if remains.Index > 0 {
			return source{}, fmt.Errorf("%s holds the log of cluster %s up to index %d: --from-disk recovers from it, and --force sets it aside",
				r.RaftDir, remains.Cluster, remains.Index)
		}
	}
	r.ClusterID = cmp.Or(how.ClusterID, ownCluster)
	if r.ClusterID == "" {
		if r.ClusterID, err = onlyCluster(ctx, store); err != nil {
			return source{}, err
		}
	}
	loaded, err := backup.LoadUpTo(ctx, store, r.ClusterID, cmp.Or(how.UpToIndex, math.MaxUint64))
	if err != nil {
		return source{}, err
	}
	rival, err := backup.FindRival(ctx, store, r.ClusterID, loaded.State.Summary().Counters)
	if err != nil {
		return source{}, err
	}
	if rival != nil && how.UpToIndex == 0 {
		return source{}, fmt.Errorf("the bucket holds two histories of this cluster, as it was once recovered while it ran. For the one that "+
			"ran on until %s, give --up-to-index %d; for the recovered one, which ran until %s, --up-to-index %d",
			rival.Time.Format(time.RFC3339), rival.Index, loaded.Time.Format(time.RFC3339), loaded.Index)
	}
	r.Source, r.Index, r.CopyTime, r.Damage = "bucket", loaded.Index, loaded.Time, append(r.Damage, loaded.Damage...)
	return source{state: loaded.State, index: loaded.Index}, nil
}

func onlyCluster(ctx context.Context, store object.Store) (string, error) {
	clusters, err := backup.Clusters(ctx, store)
	switch {
	case err != nil:
		return "", err
	case len(clusters) == 0:
		return "", errors.New("the bucket holds no cluster's copy under ursa.storage.path")
	case len(clusters) == 1:
		return clusters[0].ID, nil
	}
	var lines string
	for _, c := range clusters {
		lines += "\n  " + c.ID
		if c.Index > 0 {
			lines += fmt.Sprintf("  copied at %s, index %d", c.Time.Format(time.RFC3339), c.Index)
		}
	}
	return "", fmt.Errorf("the bucket holds %d clusters; choose one with --cluster-id:%s", len(clusters), lines)
}
