package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/storage/object"
)

const (
	// MaxFileBytes bounds a file that is read, as each is read whole. No larger one is merged.
	MaxFileBytes = 256 << 20
	knownSizes   = 16384
	// slowestBytesPerSecond stretches the timeout of a large transfer.
	slowestBytesPerSecond = 2 << 20
	parallelDeletes       = 8
)

// ErrOutside refuses a location that is not in the warehouse.
var ErrOutside = errors.New("outside the warehouse")

// Warehouse is the part of an object store that holds tables. Every location that is read, written
// or deleted passes through it, and it refuses any other. Locations are taken literally, as engines
// do: nothing in them is unescaped.
type Warehouse struct {
	store   object.Store
	managed ManagedFiles // Nil unless the catalog owns the files.
	prefix  string       // Of the keys in store.
	url     string       // Ends in a slash.
	timeout time.Duration
	sizes   *lru.Cache[string, int64] // By path. A table's files never change.
	// measures has, by location, those of Parquet files from their writing until Measure is asked.
	measures *lru.Cache[string, Measures]
}

// NewWarehouse returns the warehouse whose keys in store start with prefix, which engines know as url.
func NewWarehouse(store object.Store, prefix, url string, timeout time.Duration) *Warehouse {
	sizes, _ := lru.New[string, int64](knownSizes) // It fails only on a size below 1.
	measures, _ := lru.New[string, Measures](measuredFiles)
	url = strings.TrimRight(url, "/") + "/"
	return &Warehouse{store: store, prefix: prefix, url: url, timeout: timeout, sizes: sizes, measures: measures}
}

// URL returns the warehouse's own location.
func (w *Warehouse) URL() string {
	if w.managed != nil {
		return w.url
	}
	return strings.TrimSuffix(w.url, "/")
}

// Usable refuses a warehouse in which no table could be read.
func (w *Warehouse) Usable() error {
	if w.managed != nil {
		return nil
	}
	return CheckWarehouseURL(w.URL())
}

// CheckWarehouseURL refuses a location that iceberg-go would escape, and engines would then not find.
func CheckWarehouseURL(location string) error {
	if u, err := url.Parse(location); err != nil || u.String() != location || strings.ContainsAny(location, "%?#") {
		return fmt.Errorf("the warehouse %q has characters that a URL must escape, such as spaces: choose another with tarn.iceberg.warehouse", location)
	}
	return nil
}

// Path returns where a location lies within the warehouse.
func (w *Warehouse) Path(location string) (string, error) {
	spelled := location
	if scheme, rest, _ := strings.Cut(location, ":"); scheme == "s3a" || scheme == "s3n" {
		spelled = "s3:" + rest
	} else if scheme == "abfs" {
		spelled = "abfss:" + rest
	} else if scheme == "file" {
		spelled = "file:///" + strings.TrimLeft(rest, "/")
	} else if strings.HasPrefix(location, "/") {
		spelled = "file://" + location
	}
	path, inside := strings.CutPrefix(strings.TrimSuffix(spelled, "/"), w.url)
	if !inside || !w.holds(path) || !fs.ValidPath(path) || strings.Contains("/"+path, "/.") {
		return "", fmt.Errorf("%.500q is %w, %s", location, ErrOutside, w.URL())
	}
	return path, nil
}

// makeFolders prepares a new table's location in a directory. DuckDB writes the files of a staged table
// before any metadata is there, and makes no parent folders. A bucket has no folders to make.
func (w *Warehouse) makeFolders(table string) error {
	root, local := strings.CutPrefix(w.url, "file://")
	path, err := w.Path(table)
	if err != nil || !local {
		return err
	}
	return os.MkdirAll(filepath.Join(root, path, "metadata"), 0o755)
}

func (w *Warehouse) patient(ctx context.Context, bytes int64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, w.timeout+time.Duration(bytes)*time.Second/slowestBytesPerSecond)
}

// Write stores a file.
func (w *Warehouse) Write(ctx context.Context, location string, data []byte) error {
	path, err := w.Path(location)
	if err != nil {
		return err
	}
	if strings.HasSuffix(path, ".avro") {
		data = sealAvro(data)
	}
	ctx, cancel := w.patient(ctx, int64(len(data)))
	defer cancel()
	if err := w.store.Put(ctx, w.prefix+path, data); err != nil {
		return err
	}
	w.sizes.Add(path, int64(len(data)))
	return nil
}

// Read returns a file, unless its seal shows it to be damaged. Its size may be given, or be 0.
func (w *Warehouse) Read(ctx context.Context, location string, size int64) ([]byte, error) {
	path, err := w.Path(location)
	if err == nil && size == 0 {
		size, err = w.sizeOf(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	if size > MaxFileBytes {
		return nil, fmt.Errorf("%s has %d bytes, and at most %d are read", location, size, MaxFileBytes)
	}
	ctx, cancel := w.patient(ctx, size)
	defer cancel()
	data := make([]byte, size)
	if err := w.store.Get(ctx, w.prefix+path, 0, data); err != nil {
		return nil, err
	}
	return data, checkSeal(location, data)
}

func (w *Warehouse) sizeOf(ctx context.Context, path string) (int64, error) {
	if size, known := w.sizes.Get(path); known {
		return size, nil
	}
	if w.managed != nil {
		return w.managedSize(ctx, path)
	}
	ctx, cancel := w.patient(ctx, 0)
	defer cancel()
	size := int64(-1)
	err := w.store.List(ctx, w.prefix+path, func(info object.Info) error {
		if info.Key == w.prefix+path {
			size = info.Size
		}
		return nil
	})
	if err != nil {
		return 0, err
	} else if size < 0 {
		return 0, fmt.Errorf("%s%s: %w", w.url, path, object.ErrNotFound)
	}
	w.sizes.Add(path, size)
	return size, nil
}

// List visits the files under a location. Each Key is a location in the warehouse's own spelling.
func (w *Warehouse) List(ctx context.Context, folder string, visit func(object.Info) error) error {
	path, err := w.Path(folder)
	if err != nil {
		return err
	}
	return w.store.List(ctx, w.prefix+path+"/", func(info object.Info) error {
		path := strings.TrimPrefix(info.Key, w.prefix)
		w.sizes.Add(path, info.Size)
		info.Key = w.url + path
		return visit(info)
	})
}

// Delete removes those of the files that lie under a table's location. Others may be another's.
func (w *Warehouse) Delete(ctx context.Context, table string, locations ...string) error {
	folder, err := w.Path(table)
	if err != nil {
		return err
	}
	deletes, ctx := parallel.New(ctx, parallelDeletes)
	for _, location := range locations {
		if path, err := w.Path(location); err == nil && strings.HasPrefix(path, folder+"/") {
			deletes.Go(func() error {
				ctx, cancel := w.patient(ctx, 0)
				defer cancel()
				w.sizes.Remove(path)
				return w.store.Delete(ctx, w.prefix+path)
			})
		}
	}
	return deletes.Wait()
}
