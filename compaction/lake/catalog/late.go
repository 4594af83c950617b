package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/parallel"
)

// An engine may write files before a widening and commit them after it: Iceberg's requirements do not
// tie a snapshot to a schema, and Spark answers a conflict by sending the same files again.

const parallelFooters = 16

// LateFile is a file that has a retired field's values, or that deletes rows by them.
type LateFile struct {
	Location string
	// Column is the name of the column that should have the values.
	Column string
	// Rewritable says that it is a Parquet data file in the warehouse.
	Rewritable bool
	// Mapped says that it has no field ids, and that the table's name mapping gives it the retired field's.
	Mapped bool
}

// lateSearch looks at the files of one table.
type lateSearch struct {
	warehouse *Warehouse
	table     ice.Metadata
	retired   []Retired
	// mapped is a retired field that the table's name mapping still gives to files without field ids, if any.
	mapped *Retired
}

// LateFiles returns the late files among those that a snapshot has gained after a sequence number. It reads
// only the manifests written since, and the schemas of the new files whose statistics leave a doubt.
func (w *Warehouse) LateFiles(
	ctx context.Context, table ice.Metadata, retired []Retired, snapshot *ice.Snapshot, since int64,
) (late []LateFile, err error) {
	search := &lateSearch{warehouse: w, table: table, retired: retired}
	search.mapped = search.inMapping(table.NameMapping())
	var mu sync.Mutex
	readers, reading := parallel.New(ctx, parallelFooters)
	isNew := func(manifest iceberg.ManifestFile) bool {
		return manifest.SequenceNum() > since || manifest.SnapshotID() == snapshot.SnapshotID
	}
	unlisted := w.EachFile(reading, table, snapshot, isNew, func(entry iceberg.ManifestEntry) error {
		// A compaction may keep its files' old data sequence number, so it is the file's own that counts.
		file, added := entry.DataFile(), entry.FileSequenceNum()
		if entry.Status() != iceberg.EntryStatusADDED && added != nil && *added <= since {
			return nil
		}
		readers.Go(func() error {
			field, mapped, err := search.retiredIn(reading, file)
			if field == nil || err != nil {
				return err
			}
			column, _ := table.CurrentSchema().FindColumnName(field.Into)
			found := LateFile{Location: file.FilePath(), Column: column, Mapped: mapped}
			found.Rewritable = hasFormat(file, iceberg.ParquetFile) && search.canRead(file)
			mu.Lock()
			defer mu.Unlock()
			late = append(late, found)
			return nil
		})
		return nil
	})
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	return late, unlisted
}

func (s *lateSearch) inMapping(mapping []iceberg.MappedField) *Retired {
	for _, field := range mapping {
		id := field.FieldID
		found := s.first(func(r Retired) bool { return id != nil && *id == r.Field.ID && s.isGone(r) })
		if found == nil {
			found = s.inMapping(field.Fields)
		}
		if found != nil {
			return found
		}
	}
	return nil
}

func (s *lateSearch) first(matches func(Retired) bool) *Retired {
	if at := slices.IndexFunc(s.retired, matches); at >= 0 {
		return &s.retired[at]
	}
	return nil
}

// isGone is false for a column such as price_double, which stays in the schema and is null in every file.
func (s *lateSearch) isGone(r Retired) bool {
	_, kept := s.table.CurrentSchema().FindFieldByID(r.Field.ID)
	return !kept
}

func (s *lateSearch) canRead(file iceberg.DataFile) bool {
	_, outside := s.warehouse.Path(file.FilePath())
	known := hasFormat(file, iceberg.ParquetFile) || hasFormat(file, iceberg.AvroFile)
	return file.ContentType() == iceberg.EntryContentData && known && outside == nil
}

func hasFormat(file iceberg.DataFile, format iceberg.FileFormat) bool {
	return strings.EqualFold(string(file.FileFormat()), string(format))
}

// retiredIn returns a retired field that makes a file late, or nil, and whether it is the name mapping's.
func (s *lateSearch) retiredIn(ctx context.Context, file iceberg.DataFile) (field *Retired, mapped bool, err error) {
	if file.ContentType() != iceberg.EntryContentData {
		deletesBy := func(r Retired) bool { return slices.Contains(file.EqualityFieldIDs(), r.Field.ID) }
		return s.first(deletesBy), false, nil
	}
	counts := file.ValueCounts()
	if found := s.first(func(r Retired) bool { return counts[leafID(r.Field)] > 0 && s.isGone(r) }); found != nil {
		return found, false, nil
	}
	isNewer := func(id int) bool { return id > s.retired[len(s.retired)-1].LastID }
	if s.mapped == nil && slices.ContainsFunc(slices.Collect(maps.Keys(counts)), isNewer) || !s.canRead(file) {
		return nil, false, nil
	}

	fieldIDs, hasNumbers := s.warehouse.FieldIDs, s.warehouse.hasNumbers
	if hasFormat(file, iceberg.AvroFile) {
		fieldIDs, hasNumbers = s.warehouse.avroFieldIDs, s.warehouse.avroHasNumbers
	}
	ids, err := fieldIDs(ctx, file.FilePath(), file.FileSizeBytes())
	if err != nil {
		return nil, false, fmt.Errorf("read the fields of %s: %w", file.FilePath(), err)
	}
	if ids == nil {
		return s.mapped, true, nil
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(ids)), isNewer) {
		return nil, false, nil
	}
	for _, r := range s.retired {
		late := ids[r.Field.ID]
		if late && !s.isGone(r) {
			late, err = hasNumbers(ctx, file.FilePath(), file.FileSizeBytes(), leafID(r.Field))
		}
		if late || err != nil {
			return &r, false, err
		}
	}
	return nil, false, nil
}
