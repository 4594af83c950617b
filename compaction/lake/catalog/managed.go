package catalog

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

const parallelLookups = 16

// ManagedFiles is the files of tables whose catalog does its own housekeeping, as S3 Tables does. Others may only
// write and read them. A key starts with the name of a table's bucket.
type ManagedFiles interface {
	Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error
	Get(ctx context.Context, key string, offset int64, into []byte) error
	Size(ctx context.Context, key string) (int64, error)
}

// NewManagedWarehouse returns the warehouse of S3 Tables. Its folders look empty, and deleting is left to the catalog.
func NewManagedWarehouse(files ManagedFiles, timeout time.Duration) *Warehouse {
	w := NewWarehouse(unlisted{files}, "", "", timeout)
	w.url, w.managed = "s3://", files
	return w
}

// unlisted makes an object.Store of managed files.
type unlisted struct{ ManagedFiles }

func (unlisted) Delete(context.Context, string) error { return nil }

func (unlisted) List(context.Context, string, func(object.Info) error) error { return nil }

func (unlisted) Folders(context.Context) ([]string, error) { return nil, nil }

// IsManaged reports whether the catalog owns the files, so that none can be listed.
func (w *Warehouse) IsManaged() bool { return w.managed != nil }

// holds reports whether a path under the warehouse's URL is its own.
func (w *Warehouse) holds(path string) bool {
	bucket, _, _ := strings.Cut(path, "/")
	return w.managed == nil || s3.IsTableBucket(bucket)
}

// Missing returns those of some locations in a folder at which there is no file.
func (w *Warehouse) Missing(ctx context.Context, folder string, locations []string) (missing []string, err error) {
	if w.managed != nil {
		return w.missingOfManaged(ctx, locations)
	}
	present := map[string]bool{}
	err = w.List(ctx, folder, func(file object.Info) error {
		present[file.Key] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, location := range locations {
		path, err := w.Path(location)
		if err != nil {
			return nil, err
		}
		if !present[w.url+path] {
			missing = append(missing, location)
		}
	}
	return missing, nil
}

func (w *Warehouse) missingOfManaged(ctx context.Context, locations []string) (missing []string, err error) {
	gone := make([]bool, len(locations))
	lookups, ctx := parallel.New(ctx, parallelLookups)
	for i, location := range locations {
		lookups.Go(func() error {
			path, err := w.Path(location)
			if err == nil {
				_, err = w.managedSize(ctx, path)
			}
			if gone[i] = errors.Is(err, object.ErrNotFound); gone[i] {
				return nil
			}
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	for i, location := range locations {
		if gone[i] {
			missing = append(missing, location)
		}
	}
	return missing, nil
}

func (w *Warehouse) managedSize(ctx context.Context, path string) (int64, error) {
	ctx, cancel := w.patient(ctx, 0)
	defer cancel()
	size, err := w.managed.Size(ctx, path)
	if err == nil {
		w.sizes.Add(path, size)
	}
	return size, err
}
