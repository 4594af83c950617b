package catalog

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	ice "github.com/apache/iceberg-go/table"
)

// Files returns the warehouse as iceberg-go's file system, for the table at a location.
func (w *Warehouse) Files(ctx context.Context, table string) iceio.WriteFileIO {
	return &files{ctx: ctx, warehouse: w, table: table}
}

// EachFile visits the data and delete files of a snapshot, until visit fails. It reads only the wanted
// manifests, or with nil all.
func (w *Warehouse) EachFile(
	ctx context.Context, table ice.Metadata, snapshot *ice.Snapshot,
	wanted func(iceberg.ManifestFile) bool, visit func(iceberg.ManifestEntry) error,
) error {
	files := w.Files(ctx, table.Location())
	manifests, err := snapshot.Manifests(files)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if wanted != nil && !wanted(manifest) {
			continue
		}
		for entry, err := range manifest.Entries(files, true) {
			if err == nil {
				err = visit(entry)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

type files struct {
	ctx       context.Context // iceberg-go's file operations take none.
	warehouse *Warehouse
	table     string
}

func (f *files) Open(location string) (iceio.File, error) {
	content, err := f.warehouse.open(f.ctx, location)
	if err != nil {
		return nil, err
	}
	return openFile{SectionReader: content, name: path.Base(location)}, nil
}

func (f *files) Create(location string) (iceio.FileWriter, error) {
	if _, err := f.warehouse.Path(location); err != nil {
		return nil, err
	}
	return &newFile{files: f, location: location}, nil
}

func (f *files) WriteFile(location string, data []byte) error {
	return f.warehouse.Write(f.ctx, location, data)
}

func (f *files) Remove(location string) error { return f.warehouse.Delete(f.ctx, f.table, location) }

func (f *files) DeleteFiles(ctx context.Context, locations []string) ([]string, error) {
	if err := f.warehouse.Delete(ctx, f.table, locations...); err != nil {
		return nil, err
	}
	return locations, nil
}

// newFile is stored when it is first closed. Every Close reports how that went.
type newFile struct {
	bytes.Buffer
	files    *files
	location string
	closed   bool
	err      error
}

func (n *newFile) Close() error {
	if !n.closed {
		n.closed = true
		n.err = n.store()
		n.Buffer = bytes.Buffer{}
	}
	return n.err
}

func (n *newFile) store() error {
	if path.Ext(n.location) == ".parquet" && isWholeParquet(n.Bytes()) {
		measures, err := measure(n.Bytes())
		if err == nil {
			err = finishParquet(n.Bytes(), measures.NaNs)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", n.location, err)
		}
		n.files.warehouse.measures.Add(n.location, measures)
	}
	return n.files.WriteFile(n.location, n.Bytes())
}

// openFile is a file that is being read, and its own fs.FileInfo.
type openFile struct {
	*io.SectionReader
	name string
}

func (o openFile) Stat() (fs.FileInfo, error) { return o, nil }
func (o openFile) Name() string               { return o.name }
func (openFile) Close() error                 { return nil }
func (openFile) Mode() fs.FileMode            { return 0o444 }
func (openFile) ModTime() time.Time           { return time.Time{} }
func (openFile) IsDir() bool                  { return false }
func (openFile) Sys() any                     { return nil }
