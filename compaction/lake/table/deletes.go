package table

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

const (
	// These are the ids of the two columns of a position delete file: the data file's path, and the row's position.
	deletedFileField, deletedRowField = 2147483546, 2147483545
	positionsAtOnce                   = 4096
)

// rowSets has positions of rows, by the location of their data file.
type rowSets map[string]*roaring.Bitmap

// of returns a file's set, which it adds if need be.
func (s rowSets) of(location string) *roaring.Bitmap {
	if s[location] == nil {
		s[location] = roaring.New()
	}
	return s[location]
}

func (s rowSets) count() (rows int64) {
	for _, set := range s {
		rows += int64(set.GetCardinality())
	}
	return rows
}

// readPositions reads a position delete file, whichever engine wrote it.
func (l Lake) readPositions(ctx context.Context, deletes *liveFile) (rowSets, error) {
	if !deletes.isParquet {
		return nil, errors.New("it is not Parquet, which is all that Tarn reads: have an engine compact the table")
	}
	data, err := l.Warehouse.Read(ctx, deletes.location, deletes.bytes)
	if err != nil {
		return nil, err
	}
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	sets := rowSets{}
	for group := range reader.NumRowGroups() {
		if err := readPositionGroup(reader.RowGroup(group), reader.MetaData().Schema, sets); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

func readPositionGroup(group *file.RowGroupReader, columns *schema.Schema, into rowSets) error {
	first, unreadPaths := group.Column(columns.ColumnIndexByName("file_path"))
	second, unreadRows := group.Column(columns.ColumnIndexByName("pos"))
	paths, hasPaths := first.(*file.ByteArrayColumnChunkReader)
	rows, hasRows := second.(*file.Int64ColumnChunkReader)
	if !hasPaths || !hasRows {
		return errors.Join(errors.New("it lacks the columns file_path and pos"), unreadPaths, unreadRows)
	}
	defer paths.Close()
	defer rows.Close()

	somePaths, someRows, levels := make([]parquet.ByteArray, positionsAtOnce), make([]int64, positionsAtOnce), make([]int16, positionsAtOnce)
	var location string
	var set *roaring.Bitmap
	for paths.HasNext() {
		// A page at a time, since the values point into it.
		slots, pathCount, err := paths.ReadBatchInPage(positionsAtOnce, somePaths, levels, nil)
		if err != nil {
			return err
		}
		_, rowCount, err := rows.ReadBatch(slots, someRows, levels, nil)
		if err != nil {
			return err
		}
		if int64(pathCount) != slots || rowCount != pathCount {
			return errors.New("a path or a position is missing")
		}
		for i, row := range someRows[:rowCount] {
			if set == nil || string(somePaths[i]) != location {
				location = string(somePaths[i])
				set = into.of(location)
			}
			if row >= 0 && row < math.MaxUint32 { // No file has any other.
				set.Add(uint32(row))
			}
		}
	}
	return paths.Err()
}

// writeDeletes makes a position delete file for each partition that has some of the rows. fileAt finds their data files.
func (d *draft) writeDeletes(ctx context.Context, sets rowSets, fileAt func(string) *liveFile) (files []iceberg.DataFile, err error) {
	byPartition := map[string][]string{}
	for _, location := range slices.Sorted(maps.Keys(sets)) {
		if !sets[location].IsEmpty() {
			partition := fileAt(location).partition
			byPartition[partition] = append(byPartition[partition], location)
		}
	}
	for _, locations := range byPartition {
		written, err := d.writeDeleteFile(ctx, fileAt(locations[0]), locations, sets)
		if err != nil {
			return nil, err
		}
		files = append(files, written)
	}
	return files, nil
}

func (d *draft) writeDeleteFile(ctx context.Context, beside *liveFile, locations []string, sets rowSets) (iceberg.DataFile, error) {
	var encoded bytes.Buffer
	rows, err := encodePositions(&encoded, locations, sets)
	if err != nil {
		return nil, err
	}
	places, err := d.table().LocationProvider()
	if err != nil {
		return nil, err
	}
	location := places.NewDataLocation(uuid.NewString() + "-deletes.parquet")
	out, err := d.Warehouse.Files(ctx, d.now.Location()).Create(location)
	if err != nil {
		return nil, err
	}
	_, err = out.Write(encoded.Bytes())
	if err := errors.Join(err, out.Close()); err != nil {
		return nil, err
	}
	described, err := beside.describe(d.now, iceberg.EntryContentPosDeletes, location, rows, int64(encoded.Len()))
	if err != nil {
		return nil, err
	}
	// Engines go by these bounds to tell which data files it is for.
	described.LowerBoundValues(map[int][]byte{deletedFileField: []byte(locations[0])})
	described.UpperBoundValues(map[int][]byte{deletedFileField: []byte(locations[len(locations)-1])})
	return described.Build(), nil
}

// encodePositions writes the rows of some files in the order that Iceberg asks for: by path, and then by position.
func encodePositions(to *bytes.Buffer, locations []string, sets rowSets) (rows int64, err error) {
	required := parquet.Repetitions.Required
	root := schema.MustGroup(schema.NewGroupNode("table", required, schema.FieldList{
		schema.MustPrimitive(schema.NewPrimitiveNodeLogical(
			"file_path", required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, deletedFileField)),
		schema.NewInt64Node("pos", required, deletedRowField),
	}, -1))
	writer := file.NewParquetWriter(to, root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1),
		parquet.WithDictionaryFor("pos", false), parquet.WithDataPageVersion(parquet.DataPageV1))))
	group, err := writer.AppendBufferedRowGroupChecked()
	if err != nil {
		return 0, err
	}
	paths, noPaths := group.Column(0)
	positions, noPositions := group.Column(1)
	if err := errors.Join(noPaths, noPositions); err != nil {
		return 0, err
	}
	some, widened := make([]uint32, positionsAtOnce), make([]int64, positionsAtOnce)
	for _, location := range locations {
		repeated := slices.Repeat([]parquet.ByteArray{[]byte(location)}, int(min(sets[location].GetCardinality(), positionsAtOnce)))
		each := sets[location].ManyIterator()
		for count := each.NextMany(some); count > 0; count = each.NextMany(some) {
			for i, row := range some[:count] {
				widened[i] = int64(row)
			}
			_, badPaths := paths.(*file.ByteArrayColumnChunkWriter).WriteBatch(repeated[:count], nil, nil)
			_, badPositions := positions.(*file.Int64ColumnChunkWriter).WriteBatch(widened[:count], nil, nil)
			if err := errors.Join(badPaths, badPositions); err != nil {
				return 0, err
			}
			rows += int64(count)
		}
	}
	return rows, errors.Join(group.Close(), writer.Close())
}
