package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/decode"
	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// reshaping is the schema that a widening leads to, and where its columns get their values. It
// follows from the table's schema and properties alone, so any node can go on with the work.
//
// Tables of format 1 may have siblings: further columns of a field, such as price_double, for the
// values that its first did not hold. Those values move to the first.
type reshaping struct {
	// stored is the schema that files are read with: the current one, with any retired fields that are folded.
	stored, target *iceberg.Schema
	// refills has, by id in the target, the columns whose values change.
	refills map[int]refill
	// touched has the ids of the fields that a file must not have if it is to stay.
	touched []int
	summary []string

	table   ice.Metadata
	types   numberTypes
	retired []catalog.Retired
	lastID  int
	err     error
}

// refill is where a column gets its values, by ids in the stored schema.
type refill struct {
	from     int
	siblings []int
	limits   values.Limits
}

// reshape also folds the table's retired fields, if it has late files.
func reshape(table ice.Metadata, types numberTypes, hasLateFiles bool) (*reshaping, error) {
	r := &reshaping{refills: map[int]refill{}, table: table, types: types, lastID: table.LastColumnID()}
	current := table.CurrentSchema()
	r.stored = current
	if hasLateFiles {
		r.retired, r.err = catalog.RetiredFields(table)
		r.stored = iceberg.NewSchemaWithIdentifiers(
			nextSchemaID(table), current.IdentifierFieldIDs, withRetired(current.Fields(), r.retired)...)
	}
	fields := r.fields("", current.Fields())
	if hasLateFiles {
		r.summary = append(r.summary, "files that an engine committed late")
	}
	r.target = iceberg.NewSchemaWithIdentifiers(nextSchemaID(table), current.IdentifierFieldIDs, fields...)
	return r, r.err
}

func nextSchemaID(table ice.Metadata) (id int) {
	for _, schema := range table.Schemas() {
		id = max(id, schema.ID+1)
	}
	return id
}

func (r *reshaping) newID() int {
	r.lastID++
	return r.lastID
}

// fields returns what becomes of a struct's members.
func (r *reshaping) fields(prefix string, old []iceberg.NestedField) (fields []iceberg.NestedField) {
	byField, folded := columnsByField(old, prefix == ""), false
	for _, field := range old {
		origin := values.OriginOf(field.Name, field.Doc)
		columns := byField[origin.Field]
		switch {
		case !takesField(field, prefix == ""), isOwners(field, columns):
		case columns[0].ID == field.ID:
			field = r.field(prefix, field, columns[1:], old)
			folded = folded || len(r.refills[field.ID].siblings) > 0
		case r.isNumber(field) && r.isNumber(columns[0]):
			// It stays, so that coalesce(price, price_double) is still right.
			field.Doc = values.Origin{Field: origin.Field, Role: values.Emptied}.Comment()
			field.Required = false
		default:
			continue
		}
		fields = append(fields, field)
	}
	if folded && !slices.ContainsFunc(fields, isRest) {
		fields = append(fields, r.newRest(fields))
	}
	return fields
}

// field returns what becomes of a field's first column.
func (r *reshaping) field(
	prefix string, field iceberg.NestedField, siblings, neighbours []iceberg.NestedField,
) iceberg.NestedField {
	fill := refill{from: field.ID, limits: r.types.limits(r.table, field.ID)}
	if origin := values.OriginOf(field.Name, field.Doc); origin.Role == values.Spill {
		origin.Role = values.Text
		field.Doc = origin.Comment()
		if name := strings.TrimSuffix(field.Name, "_json"); isFreeName(neighbours, name) && name[0] != '_' {
			field.Name = name
		}
	}
	to, wanted := r.types.wanted[field.ID]
	if wanted && r.isNumber(field) && !fill.limits.Fixed {
		r.touched = append(r.touched, field.ID)
		r.summary = append(r.summary, fmt.Sprintf("%s%s to %s", prefix, field.Name, to))
		field.ID, field.InitialDefault, field.WriteDefault = r.newID(), nil, nil
		field.Type = r.retyped(field.Type, to)
	} else {
		field.Type = withStruct(field.Type, func(members []iceberg.NestedField) []iceberg.NestedField {
			return r.fields(prefix+field.Name+".", members)
		})
	}
	for _, sibling := range siblings {
		fill.siblings, r.touched = append(fill.siblings, sibling.ID), append(r.touched, sibling.ID)
		r.summary = append(r.summary, fmt.Sprintf("%s%s into %[1]s%[3]s", prefix, sibling.Name, field.Name))
	}
	for _, retired := range r.retired {
		if retired.Into == fill.from {
			fill.siblings = append(fill.siblings, retired.Field.ID)
		}
	}
	if field.ID != fill.from || len(fill.siblings) > 0 {
		r.refills[field.ID] = fill
	}
	return field
}

// withStruct returns a type after a change to the members of the struct that it is, or has in lists and maps.
func withStruct(old iceberg.Type, change func([]iceberg.NestedField) []iceberg.NestedField) iceberg.Type {
	switch t := old.(type) {
	case *iceberg.StructType:
		return &iceberg.StructType{FieldList: change(t.FieldList)}
	case *iceberg.ListType:
		list := *t
		list.Element = withStruct(t.Element, change)
		return &list
	case *iceberg.MapType:
		pairs := *t
		pairs.ValueType = withStruct(t.ValueType, change)
		return &pairs
	}
	return old
}

// retyped returns a type with other numbers in it, and with new ids throughout.
func (r *reshaping) retyped(old iceberg.Type, to values.NumberType) iceberg.Type {
	switch t := old.(type) {
	case *iceberg.ListType:
		return &iceberg.ListType{ElementID: r.newID(), Element: r.retyped(t.Element, to)}
	case *iceberg.MapType:
		return &iceberg.MapType{
			KeyID: r.newID(), KeyType: t.KeyType,
			ValueID: r.newID(), ValueType: r.retyped(t.ValueType, to),
		}
	}
	number, err := ice.ArrowTypeToIceberg(to.Arrow(), false)
	if err != nil {
		r.err = err
		return old
	}
	return number
}

func (r *reshaping) isNumber(field iceberg.NestedField) bool {
	converted, err := arrowField(field)
	if err != nil {
		r.err = err
		return false
	}
	_, isNumber := values.NumberTypeOf(converted.Type)
	return isNumber
}

func (r *reshaping) newRest(neighbours []iceberg.NestedField) iceberg.NestedField {
	rest := iceberg.NestedField{ID: r.newID(), Name: "_rest", Doc: values.Origin{Role: values.Rest}.Comment()}
	for n := 2; !isFreeName(neighbours, rest.Name); n++ {
		rest.Name = "_rest_" + strconv.Itoa(n)
	}
	text := iceberg.PrimitiveTypes.String
	rest.Type = &iceberg.MapType{KeyID: r.newID(), KeyType: text, ValueID: r.newID(), ValueType: text}
	return rest
}

func isRest(field iceberg.NestedField) bool {
	return values.OriginOf(field.Name, field.Doc).Role == values.Rest
}

func isFreeName(fields []iceberg.NestedField, name string) bool {
	hasName := func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) }
	return name != "" && !slices.ContainsFunc(fields, hasName)
}

// takesField reports whether a column has the values of one of the records' fields. Top says that it
// is in no struct, where the table has columns of its own.
func takesField(column iceberg.NestedField, top bool) bool {
	role := values.OriginOf(column.Name, column.Doc).Role
	return role != values.Rest && role != values.Emptied && (!top || !slices.Contains(decode.Reserved, column.Name))
}

// isOwners reports whether a column merely has the name of a field whose main column is another. A sibling
// never has its field's own name, so the table's owner has added this one, and Tarn leaves it alone.
func isOwners(column iceberg.NestedField, fieldsColumns []iceberg.NestedField) bool {
	isPlain := values.OriginOf(column.Name, column.Doc) == values.Origin{Field: column.Name}
	return isPlain && len(fieldsColumns) > 0 && fieldsColumns[0].ID != column.ID
}

// columnsByField returns the columns that each field has in a struct, with its main one first.
func columnsByField(fields []iceberg.NestedField, top bool) map[string][]iceberg.NestedField {
	byField := make(map[string][]iceberg.NestedField, len(fields))
	for _, spills := range []bool{false, true} {
		for _, field := range fields {
			origin := values.OriginOf(field.Name, field.Doc)
			isDue := takesField(field, top) && (origin.Role == values.Spill) == spills
			if isDue && !isOwners(field, byField[origin.Field]) {
				byField[origin.Field] = append(byField[origin.Field], field)
			}
		}
	}
	return byField
}

// hasSiblings reports whether a struct has columns that only format 1 makes. Each of those has a comment.
func hasSiblings(fields []iceberg.NestedField, top bool) bool {
	if !slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.Doc != "" }) {
		return false
	}
	for _, columns := range columnsByField(fields, top) {
		if len(columns) > 1 || values.OriginOf(columns[0].Name, columns[0].Doc).Role == values.Spill {
			return true
		}
	}
	return false
}

// eachStruct visits some fields, and then the members of each struct in them, with the names that lead to it.
func eachStruct(fields []iceberg.NestedField, path []string, visit func(path []string, fields []iceberg.NestedField)) {
	visit(path, fields)
	for _, field := range fields {
		if inner, ok := leafOf(field.Type).(*iceberg.StructType); ok {
			eachStruct(inner.FieldList, append(slices.Clip(path), field.Name), visit)
		}
	}
}

// leafOf returns what lies inside any lists and maps.
func leafOf(outer iceberg.Type) iceberg.Type {
	switch t := outer.(type) {
	case *iceberg.ListType:
		return leafOf(t.Element)
	case *iceberg.MapType:
		return leafOf(t.ValueType)
	}
	return outer
}

// arrowField returns a field as Arrow has it, with its comments and without its ids.
func arrowField(field iceberg.NestedField) (arrow.Field, error) {
	schema, err := ice.SchemaToArrowSchema(iceberg.NewSchema(0, field), nil, false, false)
	if err != nil {
		return arrow.Field{}, err
	}
	return schema.Field(0), nil
}
