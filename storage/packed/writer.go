package packed

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/xitongsys/parquet-go/layout"
	"github.com/xitongsys/parquet-go/parquet"
	"github.com/xitongsys/parquet-go/schema"
	"github.com/xitongsys/parquet-go/writer"

	"github.com/tarnlog/tarn/storage/batch"
)

// Row is a batch and its base offset. The batch's own header may not have that yet.
type Row struct {
	Batch batch.Batch
	Base  batch.Offset
}

// End is the offset after the row's last.
func (r Row) End() batch.Offset { return r.Base + r.Batch.EndOffset() - r.Batch.BaseOffset() }

// Group is the rows of one row group, in offset order.
type Group struct {
	Topic, TopicID string
	Partition      int32
	Rows           []Row
	// EpochAt gives the leader epoch of the batch at an offset.
	EpochAt func(batch.Offset) batch.LeaderEpoch
}

// batchColumn comes last in the schema.
const batchColumn = "batch"

// column is one of the others. All are required, because the library miscounts nulls.
type column struct {
	name      string
	kind      parquet.Type
	converted *parquet.ConvertedType
	repeats   bool // The same in every row of a group, so kept in a dictionary.
	value     func(*Group, Row) any
}

var (
	text   = parquet.ConvertedTypePtr(parquet.ConvertedType_UTF8)
	millis = parquet.ConvertedTypePtr(parquet.ConvertedType_TIMESTAMP_MILLIS)

	columns = []column{
		{"topic", parquet.Type_BYTE_ARRAY, text, true, func(g *Group, _ Row) any { return g.Topic }},
		{"topic_id", parquet.Type_BYTE_ARRAY, text, true, func(g *Group, _ Row) any { return g.TopicID }},
		{"partition", parquet.Type_INT32, nil, false, func(g *Group, _ Row) any { return g.Partition }},
		{"base_offset", parquet.Type_INT64, nil, false, func(_ *Group, r Row) any { return int64(r.Base) }},
		{"last_offset", parquet.Type_INT64, nil, false, func(_ *Group, r Row) any { return int64(r.End() - 1) }},
		{"record_count", parquet.Type_INT32, nil, false, func(_ *Group, r Row) any { return r.Batch.Count() }},
		{"max_timestamp", parquet.Type_INT64, millis, false, func(_ *Group, r Row) any { return r.Batch.MaxTimestamp() }},
	}
)

const (
	rowOverheadBytes = 40
	// groupOverheadBytes covers page headers, dictionaries and the footer's entry, for the longest names.
	groupOverheadBytes = 4096
	footerEntryBytes   = 2048
)

// Bound is at least the bytes that a group of so many rows and batch bytes adds to an object.
func Bound(rows, batchBytes int) int { return groupOverheadBytes + rows*rowOverheadBytes + batchBytes }

// Writer builds one object in memory.
type Writer struct {
	out     *bytes.Buffer
	parquet *writer.ParquetWriter
	notes   []byte
	// checksum is the CRC-32C of the first summed bytes.
	checksum uint32
	summed   int
}

// NewWriter begins an object in the memory of into, which it outgrows only if it must.
func NewWriter(into []byte) (*Writer, error) {
	required := parquet.FieldRepetitionTypePtr(parquet.FieldRepetitionType_REQUIRED)
	elements := []*parquet.SchemaElement{{Name: "batches", RepetitionType: required, NumChildren: new(int32(len(columns) + 1))}}
	for _, c := range columns {
		elements = append(elements, &parquet.SchemaElement{Name: c.name, Type: &c.kind, ConvertedType: c.converted, RepetitionType: required})
	}
	elements = append(elements, &parquet.SchemaElement{Name: batchColumn, Type: new(parquet.Type_BYTE_ARRAY), RepetitionType: required})
	w := &Writer{out: bytes.NewBuffer(into[:0])}
	var err error
	if w.parquet, err = writer.NewParquetWriterFromWriter(w.out, elements, 1); err != nil {
		return nil, fmt.Errorf("begin a Parquet file: %w", err)
	}
	w.parquet.PageSize, w.parquet.CompressionType = math.MaxInt32, parquet.CompressionCodec_UNCOMPRESSED
	for i, c := range columns {
		if c.repeats {
			w.parquet.SchemaHandler.Infos[i+1].Encoding = parquet.Encoding_PLAIN_DICTIONARY
		}
	}
	return w, nil
}

// Size is at least what the object would come to if it were finished now.
func (w *Writer) Size() int {
	return w.out.Len() + (len(w.parquet.Footer.RowGroups)+1)*footerEntryBytes
}

// Add writes a row group. The batches go in with their offsets and leader epochs.
func (w *Writer) Add(group Group) (Span, error) {
	if len(group.Rows) == 0 {
		return Span{}, errors.New("a row group needs a row")
	}
	w.parquet.Objs = make([]any, len(group.Rows)) // Only counted: marshal has the values.
	w.parquet.MarshalFunc = func(_ []any, handler *schema.SchemaHandler) (*map[string]*layout.Table, error) {
		return new(marshal(&group, handler)), nil
	}
	if err := w.parquet.Flush(true); err != nil {
		return Span{}, fmt.Errorf("write a Parquet row group: %w", err)
	}

	return w.addBatches(group)
}

// addBatches ends the row group with its batch column. The library would copy the bytes four times over.
func (w *Writer) addBatches(group Group) (Span, error) {
	length := 0
	for _, row := range group.Rows {
		length += lengthBytes + len(row.Batch)
	}
	header, err := serialize(&parquet.PageHeader{
		Type: parquet.PageType_DATA_PAGE, UncompressedPageSize: int32(length), CompressedPageSize: int32(length),
		DataPageHeader: &parquet.DataPageHeader{
			NumValues: int32(len(group.Rows)), Encoding: parquet.Encoding_PLAIN,
			DefinitionLevelEncoding: parquet.Encoding_RLE, RepetitionLevelEncoding: parquet.Encoding_RLE,
		},
	})
	if err != nil {
		return Span{}, fmt.Errorf("write a Parquet page header: %w", err)
	}
	pageOffset, pageBytes := int64(w.out.Len()), int64(len(header)+length)
	w.out.Grow(int(pageBytes))
	w.out.Write(header)
	w.sumRest()
	span := Span{Position: uint32(w.out.Len()), Length: uint32(length)}
	for _, row := range group.Rows {
		value := append(binary.LittleEndian.AppendUint32(w.out.AvailableBuffer(), uint32(len(row.Batch))), row.Batch[:batch.HeaderBytes]...)
		batch.Batch(value[lengthBytes:]).Rebase(row.Base, group.EpochAt(row.Base))
		w.out.Write(value)
		w.out.Write(row.Batch[batch.HeaderBytes:])
		written := w.out.Bytes()[w.summed:]
		span.Checksum, w.checksum = extendCRC(span.Checksum, written), extendCRC(w.checksum, written)
		w.summed = w.out.Len()
	}
	w.parquet.Offset += pageBytes

	described, handler := w.parquet.Footer.RowGroups[len(w.parquet.Footer.RowGroups)-1], w.parquet.SchemaHandler
	described.TotalByteSize += pageBytes
	described.Columns = append(described.Columns, &parquet.ColumnChunk{FileOffset: pageOffset, MetaData: &parquet.ColumnMetaData{
		Type: parquet.Type_BYTE_ARRAY, Encodings: []parquet.Encoding{parquet.Encoding_PLAIN}, Codec: parquet.CompressionCodec_UNCOMPRESSED,
		PathInSchema: []string{handler.GetRootInName(), handler.Infos[len(columns)+1].InName},
		NumValues:    int64(len(group.Rows)), TotalUncompressedSize: pageBytes, TotalCompressedSize: pageBytes, DataPageOffset: pageOffset,
	}})
	return span, nil
}

// extendCRC takes in one value of the batch column. It goes by the batch's own checksum, so a store that checks the
// result also refuses a batch that has been corrupted in memory.
func extendCRC(crc uint32, value []byte) uint32 {
	return batch.Batch(value[lengthBytes:]).ExtendCRC(crc32.Update(crc, castagnoli, value[:lengthBytes]))
}

func (w *Writer) sumRest() {
	w.checksum, w.summed = crc32.Update(w.checksum, castagnoli, w.out.Bytes()[w.summed:]), w.out.Len()
}

// Checksum returns the CRC-32C of the object that Finish has returned.
func (w *Writer) Checksum() uint32 { return w.checksum }

func serialize(value thrift.TStruct) ([]byte, error) {
	serializer := thrift.NewTSerializer()
	serializer.Protocol = thrift.NewTCompactProtocolConf(serializer.Transport, nil)
	return serializer.Write(context.Background(), value)
}

func marshal(group *Group, handler *schema.SchemaHandler) map[string]*layout.Table {
	tables, levels := map[string]*layout.Table{}, make([]int32, len(group.Rows))
	for i, c := range columns {
		values := make([]any, len(group.Rows))
		for j, row := range group.Rows {
			if c.repeats && j > 0 {
				values[j] = values[0]
			} else {
				values[j] = c.value(group, row)
			}
		}
		info := handler.Infos[i+1]
		tables[handler.IndexMap[int32(i+1)]] = &layout.Table{
			Schema: handler.SchemaElements[i+1], Info: info, Path: []string{handler.GetRootInName(), info.InName},
			Values: values, DefinitionLevels: levels, RepetitionLevels: levels,
		}
	}
	return tables
}

// Finish returns the object. It writes the footer itself, as the library would add a wrong page index.
func (w *Writer) Finish() ([]byte, error) {
	w.parquet.RenameSchema()
	w.parquet.Footer.KeyValueMetadata = []*parquet.KeyValue{{Key: "tarn.format", Value: new(strconv.Itoa(Format))}}
	if w.notes != nil {
		w.parquet.Footer.KeyValueMetadata = append(w.parquet.Footer.KeyValueMetadata, sealNotes(w.notes))
	}
	footer, err := serialize(w.parquet.Footer)
	if err != nil {
		return nil, fmt.Errorf("write the Parquet footer: %w", err)
	}
	w.out.Write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), "PAR1"...))
	w.sumRest()
	return w.out.Bytes(), nil
}
