package catalog

import (
	"context"
	"io"
	"io/fs"
	"path"
	"time"
)

// rangedFile is a data file that is too large to hold in memory, as engines' compactions make them.
// Parquet's reader asks for its column chunks one by one. It is its own fs.FileInfo.
type rangedFile struct {
	*io.SectionReader
	name string
}

// openRanged returns nil for a file that is to be read whole.
func (w *Warehouse) openRanged(ctx context.Context, location string) (*rangedFile, error) {
	within, err := w.Path(location)
	if err != nil || path.Ext(within) != ".parquet" {
		return nil, err
	}
	size, err := w.sizeOf(ctx, within)
	if err != nil || size <= MaxFileBytes {
		return nil, err
	}
	return &rangedFile{io.NewSectionReader(ranges{ctx, w, within}, 0, size), path.Base(within)}, nil
}

// section returns a file of a known size, of which only the parts that are read are fetched.
func (w *Warehouse) section(ctx context.Context, location string, size int64) (*io.SectionReader, error) {
	within, err := w.Path(location)
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(ranges{ctx, w, within}, 0, size), nil
}

// ranges makes a request for each read.
type ranges struct {
	ctx       context.Context // An io.ReaderAt takes none.
	warehouse *Warehouse
	path      string
}

func (r ranges) ReadAt(into []byte, offset int64) (int, error) {
	ctx, cancel := r.warehouse.patient(r.ctx, int64(len(into)))
	defer cancel()
	if err := r.warehouse.store.Get(ctx, r.warehouse.prefix+r.path, offset, into); err != nil {
		return 0, err
	}
	return len(into), nil
}

func (f *rangedFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f *rangedFile) Name() string               { return f.name }
func (*rangedFile) Close() error                 { return nil }
func (*rangedFile) Mode() fs.FileMode            { return 0o444 }
func (*rangedFile) ModTime() time.Time           { return time.Time{} }
func (*rangedFile) IsDir() bool                  { return false }
func (*rangedFile) Sys() any                     { return nil }
