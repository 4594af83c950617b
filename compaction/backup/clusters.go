package backup

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

var clusterIDForm = regexp.MustCompile(`^[A-Za-z0-9_-]{22}$`)

// Cluster is a cluster that has records or a copy in the bucket.
type Cluster struct {
	ID string
	// Index and Time are those of its newest piece, which may not be whole. They are zero if it has none.
	Index uint64
	Time  time.Time
}

// Clusters lists the clusters that have records or a copy in the bucket, by id.
func Clusters(ctx context.Context, store object.Store) (clusters []Cluster, err error) {
	folders, err := store.Folders(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(folders)
	for _, id := range slices.Compact(folders) {
		if !clusterIDForm.MatchString(id) {
			continue
		}
		pieces, err := listPieces(ctx, store, id)
		if err != nil {
			return nil, err
		}
		if len(pieces) > 0 {
			last := pieces[len(pieces)-1]
			clusters = append(clusters, Cluster{ID: id, Index: last.through, Time: time.UnixMilli(last.timeMs).UTC()})
			continue
		}
		if found, err := hasRecords(ctx, store, id); err != nil {
			return nil, err
		} else if found {
			clusters = append(clusters, Cluster{ID: id})
		}
	}
	return clusters, nil
}

func hasRecords(ctx context.Context, store object.Store, clusterID string) (bool, error) {
	found, err := object.Exists(ctx, store, wal.Prefix(clusterID))
	if found || err != nil {
		return found, err
	}
	return object.Exists(ctx, store, packed.Prefix(clusterID))
}
