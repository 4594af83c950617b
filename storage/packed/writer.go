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
	"unsafe"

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

// column is one column of the schema. All are required, because the library miscounts nulls.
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
		// The library takes strings only. It copies them at once, so this one can borrow the batch.
		{"batch", parquet.Type_BYTE_ARRAY, nil, false, func(_ *Group, r Row) any { return unsafe.String(unsafe.SliceData(r.Batch), len(r.Batch)) }},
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
}

// NewWriter begins an object in the memory of into, which it outgrows only if it must.
func NewWriter(into []byte) (*Writer, error) {
	required := parquet.FieldRepetitionTypePtr(parquet.FieldRepetitionType_REQUIRED)
	elements := []*parquet.SchemaElement{{Name: "batches", RepetitionType: required, NumChildren: new(int32(len(columns)))}}
	for _, c := range columns {
		elements = append(elements, &parquet.SchemaElement{Name: c.name, Type: &c.kind, ConvertedType: c.converted, RepetitionType: required})
	}
	w := &Writer{out: bytes.NewBuffer(into[:0])}
	var err error
	if w.parquet, err = writer.NewParquetWriterFromWriter(w.out, elements, 1); err != nil {
		return nil, fmt.Errorf("begin a Parquet file: %w", err)
	}
	w.parquet.PageSize, w.parquet.CompressionType = math.MaxInt32, parquet.CompressionCodec_UNCOMPRESSED
	for i, c := range columns {
		info := w.parquet.SchemaHandler.Infos[i+1]
		if info.OmitStats = c.name == "batch"; c.repeats {
			info.Encoding = parquet.Encoding_PLAIN_DICTIONARY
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

	length := 0
	for _, row := range group.Rows {
		length += lengthBytes + len(row.Batch)
	}
	position := w.out.Len() - length // The batch column comes last.
	span := w.out.Bytes()[position:]
	rest := span
	for _, row := range group.Rows {
		b, after, err := Next(rest)
		if err != nil || len(b) != len(row.Batch) {
			return Span{}, errors.New("the Parquet library did not write the batches as one plain page")
		}
		b.Rebase(row.Base, group.EpochAt(row.Base))
		rest = after
	}
	return Span{Position: uint32(position), Length: uint32(length), Checksum: crc32.Checksum(span, castagnoli)}, nil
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
	serializer := thrift.NewTSerializer()
	serializer.Protocol = thrift.NewTCompactProtocolConf(serializer.Transport, nil)
	footer, err := serializer.Write(context.Background(), w.parquet.Footer)
	if err != nil {
		return nil, fmt.Errorf("write the Parquet footer: %w", err)
	}
	return append(binary.LittleEndian.AppendUint32(append(w.out.Bytes(), footer...), uint32(len(footer))), "PAR1"...), nil
}
