package table

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// valueFields returns the columns of a schema that are not ours, for the decoder to go on from.
func valueFields(schema *iceberg.Schema, mode string) ([]arrow.Field, error) {
	converted, err := ice.SchemaToArrowSchema(schema, nil, false, false)
	if err != nil {
		return nil, err
	}
	reserved := decode.ReservedUnder(mode)
	return slices.DeleteFunc(converted.Fields(), func(f arrow.Field) bool { return slices.Contains(reserved, f.Name) }), nil
}

// newSchema returns the schema of a table that has just these fields.
func newSchema(fields []arrow.Field) (*iceberg.Schema, error) {
	e := &evolution{}
	merged := e.fields(nil, fields)
	return iceberg.NewSchema(0, merged...), e.err
}

// evolve returns the table's schema with the fields that it lacks and the promotions that they call
// for, or nil if there are none. Fields are matched by name at each level. It fails with *tooNarrow
// if columns of numbers need types that Iceberg cannot promote them to.
func evolve(table ice.Metadata, fields []arrow.Field) (*iceberg.Schema, error) {
	current, e := table.CurrentSchema(), &evolution{lastID: table.LastColumnID(), wanted: map[int]values.NumberType{}}
	merged := e.fields(current.Fields(), fields)
	if e.err == nil && len(e.wanted) > 0 {
		return nil, &tooNarrow{wanted: e.wanted}
	}
	if e.err != nil || !e.changed {
		return nil, e.err
	}
	return iceberg.NewSchemaWithIdentifiers(nextSchemaID(table), current.IdentifierFieldIDs, merged...), nil
}

type evolution struct {
	lastID  int
	changed bool
	wanted  map[int]values.NumberType // By field id.
	err     error
}

func (e *evolution) newID() int {
	e.lastID, e.changed = e.lastID+1, true
	return e.lastID
}

func (e *evolution) fields(have []iceberg.NestedField, want []arrow.Field) []iceberg.NestedField {
	merged, byName := slices.Clone(have), make(map[string]int, len(have))
	for i, field := range have {
		byName[field.Name] = i
	}
	for _, field := range want {
		doc, _ := field.Metadata.GetValue(ice.ArrowFieldDocKey)
		at, known := byName[field.Name]
		if formerName, renamed := field.Metadata.GetValue(values.FormerNameKey); renamed && !known {
			at, known = byName[formerName]
			if known {
				merged[at].Name, merged[at].Doc, e.changed = field.Name, doc, true
			}
		}
		if !known {
			at, merged = len(merged), append(merged, iceberg.NestedField{ID: e.newID(), Name: field.Name, Doc: doc})
		} else if to, needed := widerType(merged[at].Type, field.Type); needed {
			e.wanted[merged[at].ID] = to
			continue
		}
		merged[at].Type = e.merge(field.Name, merged[at].Type, field.Type)
	}
	return merged
}

// widerType returns the type of some numbers, if their column can only get it by a widening.
func widerType(have iceberg.Type, want arrow.DataType) (to values.NumberType, needed bool) {
	to, isNumber := values.NumberTypeOf(want)
	if !isNumber {
		return to, false
	}
	wanted, err := ice.ArrowTypeToIceberg(to.Arrow(), false)
	switch leaf := leafOf(have); leaf.(type) {
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DecimalType:
		return to, err == nil && !leaf.Equals(wanted) && !promotes(leaf, wanted)
	}
	return to, false
}

// merge returns a type that holds both. have is nil for a new field.
func (e *evolution) merge(name string, have iceberg.Type, want arrow.DataType) iceberg.Type {
	switch want := want.(type) {
	case *arrow.StructType:
		if s, ok := have.(*iceberg.StructType); ok {
			return &iceberg.StructType{FieldList: e.fields(s.FieldList, want.Fields())}
		} else if have == nil {
			return &iceberg.StructType{FieldList: e.fields(nil, want.Fields())}
		}
	case *arrow.MapType:
		if have == nil {
			have = &iceberg.MapType{KeyID: e.newID(), ValueID: e.newID()}
		}
		if m, ok := have.(*iceberg.MapType); ok {
			merged := *m
			merged.KeyType, merged.ValueType = e.merge(name, m.KeyType, want.KeyType()), e.merge(name, m.ValueType, want.ItemType())
			return &merged
		}
	case arrow.ListLikeType:
		if have == nil {
			have = &iceberg.ListType{ElementID: e.newID()}
		}
		if l, ok := have.(*iceberg.ListType); ok {
			merged := *l
			merged.Element = e.merge(name, l.Element, want.Elem())
			return &merged
		}
	default:
		primitive, err := ice.ArrowTypeToIceberg(want, false)
		if err == nil && (have == nil || have.Equals(primitive)) {
			return primitive
		} else if err == nil && promotes(have, primitive) {
			e.changed = true
			return primitive
		}
	}
	e.err = fmt.Errorf("%w: the column %s has type %v, which cannot hold %s", ErrStopped, name, have, want)
	return iceberg.PrimitiveTypes.Binary
}

// promotes reports whether Iceberg lets a column's type change so.
func promotes(from, to iceberg.Type) bool {
	switch from := from.(type) {
	case iceberg.Int32Type:
		return to.Equals(iceberg.PrimitiveTypes.Int64)
	case iceberg.Float32Type:
		return to.Equals(iceberg.PrimitiveTypes.Float64)
	case iceberg.DecimalType:
		wider, ok := to.(iceberg.DecimalType)
		return ok && wider.Scale() == from.Scale() && wider.Precision() > from.Precision()
	}
	return false
}
