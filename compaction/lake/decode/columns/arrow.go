package columns

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// docKey is the metadata of an Arrow field that Iceberg keeps, as the column's comment.
const docKey = "doc"

// FormerNameKey is the metadata of an Arrow field that gives the name which its column had until this batch.
const FormerNameKey = "tarn.former-name"

// plainTypes gives the Arrow type of each kind that has only one.
var plainTypes = [tape.Map + 1]arrow.DataType{
	tape.Bool:        arrow.FixedWidthTypes.Boolean,
	tape.Int:         arrow.PrimitiveTypes.Int32,
	tape.Long:        arrow.PrimitiveTypes.Int64,
	tape.Float:       arrow.PrimitiveTypes.Float32,
	tape.Double:      arrow.PrimitiveTypes.Float64,
	tape.Date:        arrow.FixedWidthTypes.Date32,
	tape.Time:        arrow.FixedWidthTypes.Time64us,
	tape.Timestamp:   &arrow.TimestampType{Unit: arrow.Microsecond},
	tape.TimestampTz: arrow.FixedWidthTypes.Timestamp_us,
	tape.UUID:        extensions.NewUUIDType(),
	tape.String:      arrow.BinaryTypes.String,
	tape.Binary:      arrow.BinaryTypes.Binary,
	tape.JSON:        arrow.BinaryTypes.String,
}

// adopt gives a new column the type that the table has for it.
func (c *column) adopt(dataType arrow.DataType) {
	switch t := dataType.(type) {
	case *arrow.StructType:
		c.become(tape.Struct)
		for _, field := range t.Fields() {
			c.adoptMember(field)
		}
	case *arrow.ListType:
		c.become(tape.List)
		c.children[0].adopt(t.Elem())
	case *arrow.MapType:
		c.become(tape.Map)
		c.children[0].adopt(t.KeyType())
		c.children[1].adopt(t.ItemType())
	case *arrow.Decimal128Type:
		c.become(tape.Decimal)
		c.precision, c.scale = t.Precision, t.Scale
	default:
		for kind, plain := range plainTypes {
			if plain != nil && arrow.TypeEqual(plain, dataType) {
				c.become(tape.Kind(kind))
				return
			}
		}
		c.foreign = dataType
	}
}

func (c *column) dataType() arrow.DataType {
	switch c.kind {
	case tape.Null:
		return c.foreign
	case tape.Decimal:
		return &arrow.Decimal128Type{Precision: c.precision, Scale: c.scale}
	case tape.Struct:
		return arrow.StructOf(c.fields()...)
	case tape.List:
		return arrow.ListOfField(arrow.Field{Name: "element", Type: c.children[0].dataType(), Nullable: true})
	case tape.Map:
		return arrow.MapOf(c.children[0].dataType(), c.children[1].dataType())
	default:
		return plainTypes[c.kind]
	}
}

func (c *column) fields() []arrow.Field {
	fields := make([]arrow.Field, len(c.children))
	for i, child := range c.children {
		fields[i] = arrow.Field{Name: child.name, Type: child.dataType(), Nullable: true}
		if child.formerName != "" {
			keys := []string{docKey, FormerNameKey}
			fields[i].Metadata = arrow.NewMetadata(keys, []string{child.doc, child.formerName})
		} else if child.doc != "" {
			fields[i].Metadata = arrow.NewMetadata([]string{docKey}, []string{child.doc})
		}
	}
	return fields
}

// take hands the buffers over to Arrow, padded to that many slots, and leaves the column empty.
func (c *column) take(dataType arrow.DataType, slots int) arrow.ArrayData {
	if c.foreign != nil {
		builder := array.NewBuilder(memory.DefaultAllocator, dataType)
		defer builder.Release()
		builder.AppendNulls(slots)
		nulls := builder.NewArray()
		defer nulls.Release()
		nulls.Data().Retain()
		return nulls.Data()
	}
	c.pad(slots)
	buffers := []*memory.Buffer{memory.NewBufferBytes(c.valid)}
	if c.offsets != nil {
		buffers = append(buffers, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(c.offsets)))
	}
	var children []arrow.ArrayData
	switch t := dataType.(type) {
	case *arrow.StructType:
		for i, child := range c.children {
			children = append(children, child.take(t.Field(i).Type, slots))
		}
	case *arrow.ListType:
		children = append(children, c.children[0].take(t.Elem(), c.end()))
	case *arrow.MapType:
		pair := []arrow.ArrayData{c.children[0].take(t.KeyType(), c.end()), c.children[1].take(t.ItemType(), c.end())}
		children = append(children, newData(t.Elem(), c.end(), []*memory.Buffer{nil}, pair, 0))
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.data))
	}
	nulls := slots - bitutil.CountSetBits(c.valid, 0, slots)
	c.slots, c.valid, c.data = 0, nil, nil
	if c.offsets != nil {
		c.offsets = []int32{0}
	}
	return newData(dataType, slots, buffers, children, nulls)
}

// newData is array.NewData, but takes over the caller's references to the children.
func newData(t arrow.DataType, slots int, buffers []*memory.Buffer, children []arrow.ArrayData, nulls int) arrow.ArrayData {
	data := array.NewData(t, slots, buffers, children, nulls, 0)
	for _, child := range children {
		child.Release()
	}
	return data
}
