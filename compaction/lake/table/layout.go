package table

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// layout is the files of one snapshot, and the rows that are deleted from each. Nothing in it changes once it is made,
// so a later layout shares what the two have in common.
type layout struct {
	manifests []listedManifest
	// data has the data files by location: all of them if isWhole, and otherwise at least those that a delete applies to.
	data    persistent.ByName[*liveFile]
	isWhole bool
	// rows counts the rows of those files that no position delete names.
	rows    int64
	deletes []*liveFile
	// positions has the contents of each position delete file, and deleted their sum.
	positions map[string]rowSets
	deleted   persistent.ByName[*roaring.Bitmap]
	// equalitySequence has the latest equality delete file of each partition, or under "" that of the whole table.
	equalitySequence map[string]int64
}

type listedManifest struct {
	iceberg.ManifestFile
	files []*liveFile
	// totals measures all its files by their content, and hasOmitted says that some are not among files.
	totals     [iceberg.EntryContentEqDeletes + 1]fileTotals
	hasOmitted bool
}

type fileTotals struct{ files, rows, bytes int64 }

func (m listedManifest) isEmpty() bool {
	return !slices.ContainsFunc(m.totals[:], func(t fileTotals) bool { return t.files > 0 })
}

// hasData reports whether the snapshot has a data file, be it listed or not.
func (lay *layout) hasData() bool {
	return slices.ContainsFunc(lay.manifests, func(m listedManifest) bool { return m.totals[iceberg.EntryContentData].files > 0 })
}

// liveFile is a data or delete file. Its statistics are left behind, as they are most of its size in memory.
type liveFile struct {
	location    string
	manifest    string // The location of the one that lists it.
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
		if lay.applies(deletes, location) {
			applying[location] = rows
		}
	}
	return applying
}

func (lay *layout) applies(deletes *liveFile, location string) bool {
	data := lay.data.Get(location)
	return data != nil && data.sequence <= deletes.sequence
}

// deletedFrom returns the positions that are deleted from a file. The caller must not change them.
func (lay *layout) deletedFrom(file *liveFile) *roaring.Bitmap {
	if rows := lay.deleted.Get(file.location); rows != nil {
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
