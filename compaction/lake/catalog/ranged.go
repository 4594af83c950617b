package catalog

import (
	"bytes"
	"context"
	"io"
	"path"
)

// open reads a file whole, unless it is a data file that is too large to hold in memory, as engines'
// compactions make them. Parquet's reader then asks for its column chunks one by one.
func (w *Warehouse) open(ctx context.Context, location string) (*io.SectionReader, error) {
	within, err := w.Path(location)
	if err != nil {
		return nil, err
	}
	size, err := w.sizeOf(ctx, within)
	if err != nil {
		return nil, err
	}
	if size > MaxFileBytes && path.Ext(within) == ".parquet" {
		return w.section(ctx, location, size)
	}
	data, err := w.Read(ctx, location, size)
	return io.NewSectionReader(bytes.NewReader(data), 0, size), err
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
