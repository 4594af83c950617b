// Package decodetest states what values must become, for the tests of decoding.
package decodetest

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/columns"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

// Batch is what Finish returned, as plain values.
type Batch struct {
	Fields []arrow.Field // As they come back from an Iceberg schema.
	Rows   []map[string]any
}

// Finish ends a batch, and checks that its arrays are sound and that Iceberg keeps its schema.
func Finish(t require.TestingT, rows Values) Batch {
	b := Batch{Rows: make([]map[string]any, rows.Len())}
	fields, arrays := rows.Finish()
	require.Len(t, arrays, len(fields))
	for row := range b.Rows {
		b.Rows[row] = map[string]any{}
	}
	for i, values := range arrays {
		require.NoError(t, array.ValidateFull(values))
		require.Equal(t, len(b.Rows), values.Len())
		require.True(t, arrow.TypeEqual(fields[i].Type, values.DataType()))
		for row := range b.Rows {
			if values.IsValid(row) {
				b.Rows[row][fields[i].Name] = valueAt(values, row)
			}
		}
		values.Release()
	}
	schema, err := table.ArrowSchemaToIcebergWithFreshIDs(arrow.NewSchema(fields, nil), false)
	require.NoError(t, err)
	back, err := table.SchemaToArrowSchema(schema, nil, true, false)
	require.NoError(t, err)
	b.Fields = back.Fields()
	require.Equal(t, Describe(fields), Describe(b.Fields))
	require.Zero(t, rows.Len())
	return b
}

// valueAt leaves out a struct's nulls.
func valueAt(values arrow.Array, i int) any {
	if values.IsNull(i) {
		return nil
	}
	switch a := values.(type) {
	case *array.Struct:
		object := map[string]any{}
		for n, field := range a.DataType().(*arrow.StructType).Fields() {
			if a.Field(n).IsValid(i) {
				object[field.Name] = valueAt(a.Field(n), i)
			}
		}
		return object
	case *array.Map:
		object := map[string]any{}
		for n, end := a.ValueOffsets(i); n < end; n++ {
			object[fmt.Sprint(valueAt(a.Keys(), int(n)))] = valueAt(a.Items(), int(n))
		}
		return object
	case *array.List:
		list := []any{}
		for n, end := a.ValueOffsets(i); n < end; n++ {
			list = append(list, valueAt(a.ListValues(), int(n)))
		}
		return list
	case *array.Decimal128:
		return json.Number(a.Value(i).ToString(a.DataType().(*arrow.Decimal128Type).Scale))
	case *array.Int32, *array.Int64, *array.Float32, *array.Float64:
		return json.Number(a.ValueStr(i))
	case *array.Boolean:
		return a.Value(i)
	case *array.Binary:
		return fmt.Sprintf("0x%x", a.Value(i))
	case *array.Timestamp:
		return a.Value(i).ToTime(arrow.Microsecond).Format("2006-01-02 15:04:05.999999")
	}
	return strings.Clone(values.ValueStr(i))
}

// Describe writes a schema on one line.
func Describe(fields []arrow.Field) string {
	var parts []string
	for _, field := range fields {
		parts = append(parts, field.Name+" "+describeType(field.Type))
	}
	return strings.Join(parts, ", ")
}

func describeType(dataType arrow.DataType) string {
	switch t := dataType.(type) {
	case *arrow.StructType:
		return "{" + Describe(t.Fields()) + "}"
	case *arrow.MapType:
		return "map[" + describeType(t.KeyType()) + "]" + describeType(t.ItemType())
	case *arrow.ListType:
		return "[]" + describeType(t.Elem())
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case *arrow.TimestampType:
		return "timestamp" + t.TimeZone
	case arrow.ExtensionType:
		return t.ExtensionName()
	}
	return dataType.Name()
}

// RequireEvolved checks that a schema has changed only by new columns, by other types for numbers,
// and by new names for columns whose comments say which fields they have.
func RequireEvolved(t require.TestingT, before, after arrow.DataType) {
	switch old := before.(type) {
	case *arrow.StructType:
		now := after.(*arrow.StructType)
		for i, field := range old.Fields() {
			require.Equal(t, columns.OriginOf(field.Name, Doc(field)), columns.OriginOf(now.Field(i).Name, Doc(now.Field(i))))
			RequireEvolved(t, field.Type, now.Field(i).Type)
		}
	case *arrow.MapType:
		RequireEvolved(t, old.ItemType(), after.(*arrow.MapType).ItemType())
	case *arrow.ListType:
		RequireEvolved(t, old.Elem(), after.(*arrow.ListType).Elem())
	default:
		_, wasNumber := columns.NumberTypeOf(before)
		_, isNumber := columns.NumberTypeOf(after)
		if !wasNumber || !isNumber {
			require.Equal(t, describeType(before), describeType(after))
		}
	}
}

// Doc returns a field's comment.
func Doc(field arrow.Field) string {
	text, _ := field.Metadata.GetValue("doc")
	return text
}

// Step is a value and the row that it becomes, as JSON, or else part of its dead letter's reason.
type Step struct{ Value, Row, Dead string }

// Becomes is a value and its row.
func Becomes(value, row string) Step { return Step{Value: value, Row: row} }

// Dies is a value and part of the reason why it is a dead letter.
func Dies(value, reason string) Step { return Step{Value: value, Dead: reason} }

// Commit stands for a commit to the table, after which another process carries on.
var Commit = Step{}

// Play adds values, and checks their rows and the last schema.
func Play(t *testing.T, format string, registry *schemas.Registry, schema string, steps ...Step) {
	t.Helper()
	var known []arrow.Field
	var want []string
	rows := NewRows(t, format, nil, registry)
	for _, s := range append(steps, Commit) {
		switch {
		case s == Commit:
			b := Finish(t, rows)
			require.Len(t, b.Rows, len(want))
			for i, row := range b.Rows {
				require.Equal(t, ParseJSON(t, want[i]), row, "row %d of %s", i, Describe(b.Fields))
			}
			RequireEvolved(t, arrow.StructOf(known...), arrow.StructOf(b.Fields...))
			known, want = b.Fields, nil
			rows = NewRows(t, format, known, registry)
		case s.Dead != "":
			var dead *decode.Undecodable
			require.ErrorAs(t, rows.Add(t.Context(), []byte(s.Value)), &dead, "%.200q", s.Value)
			require.ErrorContains(t, dead, s.Dead)
		default:
			require.NoError(t, rows.Add(t.Context(), []byte(s.Value)), "%.200q", s.Value)
			want = append(want, s.Row)
		}
	}
	require.Equal(t, schema, Describe(known))
}

// Values is a batch that is given records without keys.
type Values struct{ *decode.Rows }

// Add adds a record that has only a value and headers.
func (v Values) Add(ctx context.Context, value []byte, headers ...batch.Header) error {
	_, err := v.Rows.Add(ctx, batch.Record{Value: value, Headers: headers})
	return err
}

// NewRows is NewRowsWith for an append table with raw keys.
func NewRows(t require.TestingT, format string, known []arrow.Field, registry *schemas.Registry) Values {
	return NewRowsWith(t, decode.Options{ValueFormat: format, Registry: registry}, known)
}

// NewRowsWith is decode.NewRows, which must succeed.
func NewRowsWith(t require.TestingT, options decode.Options, known []arrow.Field) Values {
	rows, err := decode.NewRows(options, known)
	require.NoError(t, err)
	return Values{rows}
}

// ParseJSON keeps numbers as they are written.
func ParseJSON(t require.TestingT, text string) (value any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	require.NoError(t, d.Decode(&value), text)
	return value
}

// Frame is the prefix of a value that has a registry's schema.
func Frame(id uint32) string { return string(binary.BigEndian.AppendUint32([]byte{0}, id)) }

// RequireOutage checks that an error delays a table, and makes no dead letter.
func RequireOutage(t *testing.T, err error) {
	t.Helper()
	require.ErrorContains(t, err, "could not be fetched")
	_, dead := errors.AsType[*decode.Undecodable](err)
	require.False(t, dead)
}
