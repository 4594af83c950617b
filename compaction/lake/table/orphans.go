package table

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/object"
)

// The functions in this file find what to delete by listing a table's folder. An outside catalog may
// have put another table there too: some give a new table the folder of one that was renamed.

// maxUnzippedBytes bounds how much of a compressed metadata file is searched for its table's UUID.
const maxUnzippedBytes = 256 << 20

// deleteOldMetadata deletes the earlier versions that have dropped out of the table's log. One that
// is being committed has a higher number. It also deletes the lists of deleted keys that are forgotten.
func (l Lake) deleteOldMetadata(ctx context.Context, table *catalog.Table) error {
	current, numbered := catalog.MetadataVersion(table.File)
	if !numbered {
		return nil
	}
	logged := l.newPathSet()
	for entry := range table.PreviousFiles() {
		logged.add(entry.MetadataFile)
	}
	files, err := l.unlisted(ctx, table, logged, "metadata")
	if err != nil {
		return err
	}
	var old []string
	for _, file := range files {
		if isForgottenList(table, file.Key) {
			old = append(old, file.Key)
		}
		if version, numbered := catalog.MetadataVersion(file.Key); !numbered || version >= current {
			continue
		}
		if foreign, err := l.isAnothersMetadata(ctx, table, file); err != nil {
			return err
		} else if !foreign {
			old = append(old, file.Key)
		}
	}
	return l.Warehouse.Delete(ctx, table.Location(), old...)
}

// deleteOrphans deletes the old files that no snapshot reaches. None is deleted if any manifest cannot
// be read, if the folder is shared, or while a widening has files that it has yet to commit.
func (l Lake) deleteOrphans(ctx context.Context, table *catalog.Table, format string, how Tidying) error {
	began := time.Now()
	table, err := l.open(ctx, table.Name.String(), format)
	if err != nil || needsWidening(table) {
		return err
	}
	reached, err := l.reachable(ctx, table)
	if err == nil {
		err = how.Settle(ctx)
	}
	if err != nil {
		return err
	}
	files, err := l.unlisted(ctx, table, reached, "data", "metadata")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(files, func(file object.Info) bool { return !file.Modified.IsZero() }) {
		return nil
	}
	// The store dates the files. By a node's clock that is days ahead, those of a commit under way are old too.
	now, err := l.Warehouse.Now(ctx, table.Location())
	if err != nil {
		return err
	}
	cutoff := now.Add(-time.Since(began) - how.OrphanAge)
	var orphans []string
	for _, file := range files {
		if foreign, err := l.isAnothersMetadata(ctx, table, file); err != nil || foreign {
			return err
		}
		if !file.Modified.IsZero() && file.Modified.Before(cutoff) {
			orphans = append(orphans, file.Key)
		}
	}
	return l.Warehouse.Delete(ctx, table.Location(), orphans...)
}

// unlisted returns the files in some of a table's folders that are not in a set.
func (l Lake) unlisted(ctx context.Context, table *catalog.Table, set pathSet, folders ...string) (files []object.Info, err error) {
	for _, folder := range folders {
		err := l.Warehouse.List(ctx, strings.TrimSuffix(table.Location(), "/")+"/"+folder, func(file object.Info) error {
			if !set.has(file.Key) {
				files = append(files, file)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// isAnothersMetadata reports whether a file is the metadata of a table with another UUID.
func (l Lake) isAnothersMetadata(ctx context.Context, table *catalog.Table, file object.Info) (bool, error) {
	if !strings.HasSuffix(strings.TrimSuffix(file.Key, ".gz"), ".metadata.json") {
		return false, nil
	}
	data, err := l.Warehouse.Read(ctx, file.Key, file.Size)
	if errors.Is(err, object.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var text io.Reader = bytes.NewReader(data)
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		text = io.LimitReader(unzipped, maxUnzippedBytes)
	}
	owner, found := tableUUIDIn(text) // A writer's crash may have left half a file.
	return found && owner != table.TableUUID(), nil
}

// tableUUIDIn reads a metadata file only as far as its UUID, which writers put before the snapshots.
func tableUUIDIn(text io.Reader) (id uuid.UUID, found bool) {
	decoder := json.NewDecoder(text)
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return id, false
	}
	for decoder.More() {
		member, err := decoder.Token()
		if err != nil {
			return id, false
		}
		if member == "table-uuid" {
			err = decoder.Decode(&id)
			return id, err == nil
		}
		if decoder.Decode(new(json.RawMessage)) != nil {
			return id, false
		}
	}
	return id, true // In format version 1, a table need not have one.
}

func (l Lake) reachable(ctx context.Context, table *catalog.Table) (pathSet, error) {
	reached := l.newPathSet()
	reached.add(table.File)
	for entry := range table.PreviousFiles() {
		reached.add(entry.MetadataFile)
	}
	for statistics := range table.Statistics() {
		reached.add(statistics.StatisticsPath)
	}
	for statistics := range table.PartitionStatistics() {
		reached.add(statistics.StatisticsPath)
	}
	reachFirstTime := func(manifest iceberg.ManifestFile) bool {
		known := reached.has(manifest.FilePath())
		reached.add(manifest.FilePath())
		return !known
	}
	for _, snapshot := range table.Snapshots() {
		reached.add(snapshot.ManifestList)
		err := l.Warehouse.EachFile(ctx, table, &snapshot, reachFirstTime, func(entry iceberg.ManifestEntry) error {
			reached.add(entry.DataFile().FilePath())
			return nil
		})
		if err != nil {
			return reached, err
		}
	}
	return reached, nil
}

// pathSet holds locations in the warehouse, however engines spell them. Of one that is spelled beyond
// recognition, it holds every file with the same name.
type pathSet struct {
	warehouse    *catalog.Warehouse
	paths, names map[string]bool
}

func (l Lake) newPathSet() pathSet {
	return pathSet{warehouse: l.Warehouse, paths: map[string]bool{}, names: map[string]bool{}}
}

func (s pathSet) add(location string) {
	if within, err := s.warehouse.Path(location); err == nil {
		s.paths[within] = true
	} else {
		s.names[path.Base(location)] = true
	}
}

func (s pathSet) has(location string) bool {
	within, err := s.warehouse.Path(location)
	return err == nil && (s.paths[within] || s.names[path.Base(within)])
}
