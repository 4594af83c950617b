package table

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// layout is the files of one snapshot, and the rows that are deleted from each. Nothing in it changes once it is made,
// so a later layout shares what the two have in common.
type layout struct {
	manifests []listedManifest
	data      map[string]*liveFile // By location.
	deletes   []*liveFile
	// positions has the contents of each position delete file, and deleted their sum.
	positions map[string]rowSets
	deleted   rowSets
	// equalitySequence has the latest equality delete file of each partition, or under "" that of the whole table.
	equalitySequence map[string]int64
}

type listedManifest struct {
	iceberg.ManifestFile
	files []*liveFile
}

// liveFile is a data or delete file. Its statistics are left behind, as they are most of its size in memory.
type liveFile struct {
	location    string
	content     iceberg.ManifestEntryContent
	isParquet   bool
	spec        int
	values      map[int]any // Of its partition.
	partition   string      // Names the spec and the values.
	rows, bytes int64
	sequence    int64
	snapshot    int64 // The one that added it.
	times       timeBounds
}

// timeBounds is what a file's statistics say of its _timestamp.
type timeBounds struct {
	known              bool
	oldestUs, newestUs int64
	mayHaveNulls       bool
}

// layoutOf lists a table's current snapshot. It reads nothing again that an earlier layout, which may be nil, has.
func (l Lake) layoutOf(ctx context.Context, table *catalog.Table, earlier *layout) (*layout, error) {
	if earlier == nil {
		earlier = new(layout)
	}
	lay := &layout{
		data: map[string]*liveFile{}, positions: map[string]rowSets{}, deleted: rowSets{}, equalitySequence: map[string]int64{},
	}
	if err := l.listManifests(ctx, table, earlier, lay); err != nil {
		return nil, fmt.Errorf("list the files of %s: %w", table.Name, err)
	}
	for _, file := range lay.deletes {
		if file.content == iceberg.EntryContentEqDeletes {
			lay.equalitySequence[file.scope()] = max(lay.equalitySequence[file.scope()], file.sequence)
			continue
		}
		positions, known := earlier.positions[file.location]
		if !known {
			var err error
			if positions, err = l.readPositions(ctx, file); err != nil {
				return nil, fmt.Errorf("read the deletes in %s: %w", file.location, err)
			}
		}
		lay.positions[file.location] = positions
		for location, rows := range lay.applying(file) {
			lay.deleted.of(location).Or(rows)
		}
	}
	return lay, nil
}

func (l Lake) listManifests(ctx context.Context, table *catalog.Table, earlier, into *layout) error {
	if table.CurrentSnapshot() == nil {
		return nil
	}
	storage := l.Warehouse.Files(ctx, table.Location())
	manifests, err := table.CurrentSnapshot().Manifests(storage)
	if err != nil {
		return err
	}
	known := map[string][]*liveFile{}
	for _, m := range earlier.manifests {
		known[m.FilePath()] = m.files
	}
	timestamp, _ := table.CurrentSchema().FindFieldByName(timestampColumn)
	for _, m := range manifests {
		files, read := known[m.FilePath()]
		if !read {
			for entry, err := range m.Entries(storage, true) {
				if err != nil {
					return err
				}
				file := liveFileOf(entry, timestamp)
				if len(files) > 0 && files[len(files)-1].partition == file.partition { // A map for each would be most of the memory.
					file.values, file.partition = files[len(files)-1].values, files[len(files)-1].partition
				}
				files = append(files, file)
			}
		}
		into.manifests = append(into.manifests, listedManifest{m, files})
		for _, file := range files {
			if file.content == iceberg.EntryContentData {
				into.data[file.location] = file
			} else {
				into.deletes = append(into.deletes, file)
			}
		}
	}
	return nil
}

func liveFileOf(entry iceberg.ManifestEntry, timestamp iceberg.NestedField) *liveFile {
	file := entry.DataFile()
	live := &liveFile{
		location: file.FilePath(), content: file.ContentType(), isParquet: isParquet(file),
		spec: int(file.SpecID()), values: file.Partition(), partition: partitionOf(file),
		rows: file.Count(), bytes: file.FileSizeBytes(), sequence: entry.SequenceNum(), snapshot: entry.SnapshotID(),
	}
	lower, upper := file.LowerBoundValues()[timestamp.ID], file.UpperBoundValues()[timestamp.ID]
	if _, isTime := timestamp.Type.(iceberg.TimestampTzType); isTime && len(lower) == 8 && len(upper) == 8 {
		nulls, counted := file.NullValueCounts()[timestamp.ID]
		live.times = timeBounds{
			known: true, mayHaveNulls: nulls > 0 || !counted,
			oldestUs: int64(binary.LittleEndian.Uint64(lower)), newestUs: int64(binary.LittleEndian.Uint64(upper)),
		}
	}
	return live
}

// scope returns the partition that a delete file applies to, or "" for all.
func (f *liveFile) scope() string {
	if len(f.values) == 0 {
		return ""
	}
	return f.partition
}

// applying returns what a position delete file deletes from the data files that are still there.
func (lay *layout) applying(deletes *liveFile) rowSets {
	applying := rowSets{}
	for location, rows := range lay.positions[deletes.location] {
		if data := lay.data[location]; data != nil && data.sequence <= deletes.sequence {
			applying[location] = rows
		}
	}
	return applying
}

// deletedFrom returns the positions that are deleted from a file. The caller must not change them.
func (lay *layout) deletedFrom(file *liveFile) *roaring.Bitmap {
	if rows := lay.deleted[file.location]; rows != nil {
		return rows
	}
	return roaring.New()
}

func (lay *layout) liveRows(file *liveFile) int64 {
	return max(file.rows-int64(lay.deletedFrom(file).GetCardinality()), 0)
}

// lastEqualityDelete returns the sequence number of the latest equality delete file that applies to a data file, or 0.
func (lay *layout) lastEqualityDelete(file *liveFile) int64 {
	if last := max(lay.equalitySequence[""], lay.equalitySequence[file.partition]); last > file.sequence {
		return last
	}
	return 0
}

// describe begins the manifest entry of a Parquet file that lies in the same partition as this one.
func (f *liveFile) describe(
	table ice.Metadata, content iceberg.ManifestEntryContent, location string, rows, bytes int64,
) (*iceberg.DataFileBuilder, error) {
	spec := table.PartitionSpecByID(f.spec)
	if spec == nil {
		return nil, fmt.Errorf("%s has the partition spec %d, which its table lacks", f.location, f.spec)
	}
	return iceberg.NewDataFileBuilder(*spec, content, location, iceberg.ParquetFile, f.values, nil, nil, rows, bytes)
}

// task reads all of a data file's rows, the deleted ones too, so that each comes at its position.
func (f *liveFile) task(table ice.Metadata) (ice.FileScanTask, error) {
	if !f.isParquet {
		return ice.FileScanTask{}, fmt.Errorf("%w: %s is not Parquet, which is all that Tarn reads: have an engine compact the table",
			ErrStopped, f.location)
	}
	file, err := f.describe(table, iceberg.EntryContentData, f.location, f.rows, f.bytes)
	if err != nil {
		return ice.FileScanTask{}, err
	}
	return ice.FileScanTask{File: file.Build(), Length: f.bytes, DataSequenceNumber: new(f.sequence)}, nil
}
