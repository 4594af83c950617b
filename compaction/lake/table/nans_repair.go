package table

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// Tarn's first release wrote data files without NaN counts, and so do PyIceberg and DuckDB. Each such
// file is read once, and if it has a NaN, a merge writes it anew.

const (
	// nansCheckedKey is the table property with the sequence number up to which that has been done.
	nansCheckedKey = "tarn.nans-checked"
	// nanSearchTime is how long one merge reads files before it leaves the rest to the next.
	nanSearchTime = time.Minute
	// maxCandidates bounds the files that a search keeps in memory, and the small and the expired ones that a merge does.
	maxCandidates = 50_000
)

// uncounted is a data file that has a floating-point column without a NaN count.
type uncounted struct {
	location string
	bytes    int64
	sequence int64 // Of the snapshot that added it.
}

// nanSearch is what one merge has learnt of a table's uncounted files.
type nanSearch struct {
	// through is the next value of nansCheckedKey, once the files in found are replaced. It is 0 if
	// there is nothing to note.
	through int64
	found   []string
	// read says that files were read, which is worth a commit even if none is merged.
	read bool
}

// searchForNaNs reads uncounted files, oldest first. What it returns holds even with an error.
func (l Lake) searchForNaNs(ctx context.Context, table *catalog.Table) (search nanSearch, err error) {
	files, through, err := l.listUncounted(ctx, table)
	if err != nil {
		return search, err
	}
	var foundBytes int64
	began := time.Now()
	for i, file := range files {
		if i > 0 && file.sequence > files[i-1].sequence { // Every file of the commit before has been read.
			search.through, search.read = file.sequence-1, true
			if foundBytes >= mergeBytes || len(search.found) >= mergeFiles || time.Since(began) > nanSearchTime {
				return search, nil
			}
		}
		measures, err := l.Warehouse.Measure(ctx, file.location, file.bytes)
		if err != nil {
			return search, err
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(measures.NaNs)), func(count int64) bool { return count > 0 }) {
			search.found = append(search.found, file.location)
			foundBytes += file.bytes
		}
	}
	search.through, search.read = through, len(files) > 0
	return search, nil
}

// listUncounted returns, oldest first, all the uncounted files that are new since the last search and
// no newer than the sequence number through. That is the table's latest, unless there are very many.
func (l Lake) listUncounted(ctx context.Context, table *catalog.Table) (files []uncounted, through int64, err error) {
	floats, err := floatColumns(table.CurrentSchema())
	if err != nil || len(floats) == 0 {
		return nil, 0, err
	}
	var checked int64
	if _, err := property(table, nansCheckedKey, &checked); err != nil {
		return nil, 0, err
	}
	storage := l.Warehouse.Files(ctx, table.Location())
	manifests, err := table.CurrentSnapshot().Manifests(storage)
	if err != nil {
		return nil, 0, err
	}
	through = table.CurrentSnapshot().SequenceNumber
	oldestFirst := func(a, b uncounted) int { return cmp.Compare(a.sequence, b.sequence) }
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentData || manifest.SequenceNum() <= checked {
			continue
		}
		for entry, err := range manifest.Entries(storage, true) {
			if err != nil {
				return nil, 0, err
			}
			file, sequence := entry.DataFile(), *cmp.Or(entry.FileSequenceNum(), new(manifest.SequenceNum()))
			if checked < sequence && sequence <= through && l.canRead(file) && lacksNaNCount(file, floats) {
				files = append(files, uncounted{location: file.FilePath(), bytes: file.FileSizeBytes(), sequence: sequence})
			}
		}
		slices.SortFunc(files, oldestFirst)
		if len(files) > maxCandidates {
			through = files[maxCandidates].sequence
			files = slices.DeleteFunc(files, func(file uncounted) bool { return file.sequence > through })
		}
	}
	return files, through, nil
}

// floatColumns returns the ids of a schema's float and double columns, at any depth.
func floatColumns(schema *iceberg.Schema) (ids []int, err error) {
	fields, err := iceberg.IndexByID(schema)
	for id, field := range fields {
		switch field.Type.(type) {
		case iceberg.Float32Type, iceberg.Float64Type:
			ids = append(ids, id)
		}
	}
	return ids, err
}

// canRead is false for some of the files that other engines may add.
func (l Lake) canRead(file iceberg.DataFile) bool {
	_, outside := l.Warehouse.Path(file.FilePath())
	return outside == nil && isParquet(file) && file.FileSizeBytes() <= catalog.MaxFileBytes
}

func lacksNaNCount(file iceberg.DataFile, floats []int) bool {
	values, nans := file.ValueCounts(), file.NaNValueCounts()
	return slices.ContainsFunc(floats, func(id int) bool {
		_, counted := nans[id]
		return values[id] > 0 && !counted
	})
}
