package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// storedMisfit is the error for a stored value that calls for another type than its column was to get.
type storedMisfit struct {
	field int // Its id in the table's current schema.
	cause error
}

func (e *storedMisfit) Error() string { return e.cause.Error() }

// conversion brings rows from a table's current schema to a reshaping's target. Its arrays are in Go's
// own memory, and are left to the collector.
type conversion struct {
	refills map[int]refill
	// restValues counts the values that it has put in a _rest.
	restValues int64
}

// restEntry is a field's value on its way to _rest.
type restEntry struct{ key, text string }

// storedByID returns one of the columns that are being converted.
type storedByID func(id int) (values.Stored, error)

// members converts the columns of a struct, or of the table.
func (c *conversion) members(old, target []iceberg.NestedField, arrays []arrow.Array, rows int) ([]arrow.Array, error) {
	places := make(map[int]int, len(old))
	for i, field := range old {
		places[field.ID] = i
	}
	stored := func(id int) (values.Stored, error) {
		field, err := arrowField(old[places[id]])
		return values.Stored{Field: field, Values: arrays[places[id]]}, err
	}
	converted, rest := make([]arrow.Array, len(target)), map[int][]restEntry{}
	for i, field := range target {
		fill, refilled := c.refills[field.ID]
		at, existed := places[field.ID]
		var err error
		switch {
		case refilled && !existed:
			converted[i], err = widened(field, fill.from, stored)
		case !existed || values.OriginOf(field.Name, field.Doc).Role == values.Emptied && field.Doc != old[at].Doc:
			converted[i], err = nullsOf(field, rows)
		default:
			converted[i], err = c.column(old[at].Type, field.Type, arrays[at])
		}
		if err == nil && len(fill.siblings) > 0 {
			converted[i], err = c.fold(field, converted[i], fill, stored, rest)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(rest) > 0 {
		at := slices.IndexFunc(target, isRest)
		converted[at] = withEntries(converted[at].(*array.Map), rest)
	}
	return converted, nil
}

func nullsOf(field iceberg.NestedField, rows int) (arrow.Array, error) {
	converted, err := arrowField(field)
	if err != nil {
		return nil, err
	}
	builder := array.NewBuilder(memory.DefaultAllocator, converted.Type)
	builder.AppendNulls(rows)
	return builder.NewArray(), nil
}

// widened returns a column of numbers with a field's type.
func widened(field iceberg.NestedField, id int, stored storedByID) (arrow.Array, error) {
	from, err := stored(id)
	if err != nil {
		return nil, err
	}
	to, err := arrowField(field)
	if err != nil {
		return nil, err
	}
	converted, err := values.Convert(from, to)
	if err != nil {
		return nil, &storedMisfit{field: id, cause: err}
	}
	return converted, nil
}

// fold fills a column's nulls from its siblings, and adds to rest, by row, what it cannot hold.
func (c *conversion) fold(
	field iceberg.NestedField, own arrow.Array, fill refill, stored storedByID, rest map[int][]restEntry,
) (arrow.Array, error) {
	to, err := arrowField(field)
	if err != nil {
		return nil, err
	}
	siblings := make([]values.Stored, len(fill.siblings))
	for i, id := range fill.siblings {
		if siblings[i], err = stored(id); err != nil {
			return nil, err
		}
	}
	gathered, err := values.Gather(siblings, to, fill.limits)
	if err != nil {
		return nil, &storedMisfit{field: fill.from, cause: err}
	}
	key := values.OriginOf(field.Name, field.Doc).Field
	for row, text := range gathered.Rest {
		rest[row] = append(rest[row], restEntry{key, text})
	}
	c.restValues += int64(len(gathered.Rest)) + gathered.InnerRest
	return coalesce(own, gathered.Values)
}

// coalesce returns the first array, with the second's values where it is null.
func coalesce(first, second arrow.Array) (arrow.Array, error) {
	if second.NullN() == second.Len() {
		return first, nil
	}
	var runs []arrow.Array
	for start, end := 0, 0; start < first.Len(); start = end {
		for end < first.Len() && first.IsNull(end) == first.IsNull(start) {
			end++
		}
		from := first
		if first.IsNull(start) {
			from = second
		}
		runs = append(runs, array.NewSlice(from, int64(start), int64(end)))
	}
	return array.Concatenate(runs, memory.DefaultAllocator)
}

// withEntries returns a _rest with more entries in some rows.
func withEntries(old *array.Map, more map[int][]restEntry) arrow.Array {
	builder := array.NewMapBuilderWithType(memory.DefaultAllocator, old.DataType().(*arrow.MapType))
	keys, texts := builder.KeyBuilder().(*array.StringBuilder), builder.ItemBuilder().(*array.StringBuilder)
	for row := range old.Len() {
		builder.Append(old.IsValid(row) || len(more[row]) > 0)
		for i, end := old.ValueOffsets(row); i < end && old.IsValid(row); i++ {
			keys.Append(old.Keys().ValueStr(int(i)))
			if old.Items().IsNull(int(i)) {
				texts.AppendNull()
			} else {
				texts.Append(old.Items().ValueStr(int(i)))
			}
		}
		for _, entry := range more[row] {
			keys.Append(entry.key)
			texts.Append(entry.text)
		}
	}
	return builder.NewArray()
}

// column converts the structs that lie in a column.
func (c *conversion) column(old, target iceberg.Type, stored arrow.Array) (arrow.Array, error) {
	if old.Equals(target) && !c.refillsWithin(target) {
		return stored, nil
	}
	switch a := stored.(type) {
	case *array.Struct:
		return c.structs(old.(*iceberg.StructType), target.(*iceberg.StructType), a)
	case *array.Map:
		items, err := c.column(old.(*iceberg.MapType).ValueType, target.(*iceberg.MapType).ValueType, a.Items())
		if err != nil {
			return nil, err
		}
		mapType := arrow.MapOf(a.Keys().DataType(), items.DataType())
		pair := []arrow.ArrayData{a.Keys().Data(), items.Data()}
		return withChild(a, mapType, array.NewData(mapType.Elem(), items.Len(), []*memory.Buffer{nil}, pair, 0, 0)), nil
	case *array.List:
		elements, err := c.column(old.(*iceberg.ListType).Element, target.(*iceberg.ListType).Element, a.ListValues())
		if err != nil {
			return nil, err
		}
		element := a.DataType().(*arrow.ListType).ElemField()
		element.Type = elements.DataType()
		return withChild(a, arrow.ListOfField(element), elements.Data()), nil
	}
	return stored, nil
}

func (c *conversion) refillsWithin(outer iceberg.Type) (found bool) {
	if inner, ok := leafOf(outer).(*iceberg.StructType); ok {
		eachStruct(inner.FieldList, nil, func(_ []string, fields []iceberg.NestedField) {
			for _, field := range fields {
				_, refilled := c.refills[field.ID]
				found = found || refilled
			}
		})
	}
	return found
}

// withChild returns a list or map with other items in the same places.
func withChild(old arrow.Array, dataType arrow.DataType, child arrow.ArrayData) arrow.Array {
	data, children := old.Data(), []arrow.ArrayData{child}
	return array.MakeFromData(array.NewData(dataType, data.Len(), data.Buffers(), children, old.NullN(), data.Offset()))
}

func (c *conversion) structs(old, target *iceberg.StructType, stored *array.Struct) (arrow.Array, error) {
	arrays := make([]arrow.Array, stored.NumField())
	for i := range arrays {
		arrays[i] = stored.Field(i)
	}
	arrays, err := c.members(old.FieldList, target.FieldList, arrays, stored.Len())
	if err != nil {
		return nil, err
	}
	children := make([]arrow.ArrayData, len(arrays))
	for i, child := range arrays {
		children[i] = child.Data()
	}
	valid := make([]byte, bitutil.BytesForBits(int64(stored.Len())))
	for row := range stored.Len() {
		bitutil.SetBitTo(valid, row, stored.IsValid(row))
	}
	dataType := arrow.StructOf(fieldsOf(target.FieldList, arrays)...)
	buffers := []*memory.Buffer{memory.NewBufferBytes(valid)}
	return array.MakeFromData(array.NewData(dataType, stored.Len(), buffers, children, stored.NullN(), 0)), nil
}

// fieldsOf names some arrays.
func fieldsOf(named []iceberg.NestedField, arrays []arrow.Array) []arrow.Field {
	fields := make([]arrow.Field, len(named))
	for i, field := range named {
		fields[i] = arrow.Field{Name: field.Name, Type: arrays[i].DataType(), Nullable: !field.Required}
	}
	return fields
}
