package table

import (
	"bytes"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/storage/batch"
)

const (
	partitionColumn = "_kafka_partition"
	// oldPartitionColumn is that column's name in the tables that Tarn's first release made. Spark has a
	// _partition of its own, and refuses to read this one until the table's owner has renamed it.
	oldPartitionColumn = "_partition"

	timestampColumn = "_timestamp"
	noTimestamp     = -1
	// rowOverheadBytes is about what the columns of fixed width and the offsets of the others take.
	rowOverheadBytes = 64
)

// The timestamps that every engine can show.
var (
	minTimestampMs = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	maxTimestampMs = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() - 1
)

func inRange(timestampMs int64) bool {
	return minTimestampMs <= timestampMs && timestampMs <= maxTimestampMs
}

func optional(name string, kind arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: kind, Nullable: true}
}

// fixedFields returns the columns that every table has.
func fixedFields() []arrow.Field {
	header := arrow.StructOf(optional("key", arrow.BinaryTypes.String), optional("value", arrow.BinaryTypes.Binary))
	return []arrow.Field{
		optional(partitionColumn, arrow.PrimitiveTypes.Int32),
		optional("_offset", arrow.PrimitiveTypes.Int64),
		optional(timestampColumn, arrow.FixedWidthTypes.Timestamp_us),
		optional("_key", arrow.BinaryTypes.Binary),
		optional("_headers", arrow.ListOfField(optional("element", header))),
		optional("_topic_id", arrow.BinaryTypes.String),
	}
}

// followRename gives the first of the fields, the partition, the name that it has in a schema.
func followRename(schema *iceberg.Schema, fields []arrow.Field) []arrow.Field {
	_, hasNew := schema.FindFieldByName(partitionColumn)
	_, hasOld := schema.FindFieldByName(oldPartitionColumn)
	if hasOld && !hasNew {
		fields = slices.Clone(fields)
		fields[0].Name = oldPartitionColumn
	}
	return fields
}

func rawField() arrow.Field { return optional("_value", arrow.BinaryTypes.Binary) }

func letterFields() []arrow.Field {
	return append(fixedFields(), rawField(), optional("_reason", arrow.BinaryTypes.String))
}

// columns gathers the fixed columns of some rows, and for dead letters the two that follow.
type columns struct {
	builder     *array.RecordBuilder
	topicID     string
	rows, bytes int
}

func newColumns(fields []arrow.Field, topicID string) *columns {
	return &columns{builder: array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil)), topicID: topicID}
}

func (c *columns) add(partition int32, r batch.Record) {
	fields := c.builder.Fields()
	c.rows, c.bytes = c.rows+1, c.bytes+rowOverheadBytes
	fields[0].(*array.Int32Builder).Append(partition)
	fields[1].(*array.Int64Builder).Append(int64(r.Offset))
	if r.Timestamp != noTimestamp && inRange(r.Timestamp) {
		fields[2].(*array.TimestampBuilder).Append(arrow.Timestamp(r.Timestamp * 1000))
	} else {
		fields[2].AppendNull()
	}
	c.addBytes(fields[3], r.Key)

	headers := fields[4].(*array.ListBuilder)
	headers.Append(true)
	for _, h := range r.Headers {
		header := headers.ValueBuilder().(*array.StructBuilder)
		header.Append(true)
		c.addText(header.FieldBuilder(0), h.Key)
		c.addBytes(header.FieldBuilder(1), h.Value)
	}
	fields[5].(*array.StringBuilder).Append(c.topicID)
}

func (c *columns) addLetter(partition int32, r batch.Record, reason string) {
	c.add(partition, r)
	c.addBytes(c.builder.Field(6), r.Value)
	c.addText(c.builder.Field(7), []byte(reason))
}

func (c *columns) addBytes(to array.Builder, value []byte) {
	if c.bytes += len(value) + 4; value == nil {
		to.AppendNull()
	} else {
		to.(*array.BinaryBuilder).Append(value)
	}
}

// addText replaces what is not UTF-8, as Kafka's clients do. Engines refuse a file that has any.
func (c *columns) addText(to array.Builder, text []byte) {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
	}
	c.bytes += len(text) + 4
	to.(*array.StringBuilder).BinaryBuilder.Append(text)
}

// finish returns what was gathered, and starts afresh. The caller releases the arrays.
func (c *columns) finish() (fields []arrow.Field, arrays []arrow.Array) {
	for _, builder := range c.builder.Fields() {
		arrays = append(arrays, builder.NewArray())
	}
	c.rows, c.bytes = 0, 0
	return c.builder.Schema().Fields(), arrays
}
