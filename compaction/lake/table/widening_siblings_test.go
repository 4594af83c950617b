package table

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

// appendAsFormat1 commits rows with columns of the caller's choosing, as a node that makes siblings does.
func (r *rig) appendAsFormat1(fields []arrow.Field, rows ...string) {
	r.t.Helper()
	fields = slices.Concat(fixedFields(), fields)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil),
		strings.NewReader("["+strings.Join(rows, ",")+"]"))
	require.NoError(r.t, err)
	for _, column := range record.Columns() {
		column.Retain()
	}
	d := r.draft(r.load(name))
	files, err := d.write(r.t.Context(), fields, record.Columns())
	require.NoError(r.t, err)
	require.NoError(r.t, d.append(r.t.Context(), files))
	_, err = d.commit(r.t.Context())
	require.NoError(r.t, err)
}

func sibling(name string, dataType arrow.DataType, comment string) arrow.Field {
	field := optional(name, dataType)
	field.Metadata = arrow.NewMetadata([]string{ice.ArrowFieldDocKey}, []string{comment})
	return field
}

func TestSiblingColumnsAreFoldedIntoTheNamedOne(t *testing.T) {
	const spill = `, as JSON text, where no other column fits`
	long, double, text := arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float64, arrow.BinaryTypes.String
	r := newRig(t, "json")
	r.commitEach(`{"price":10,"l":[1]}`)
	r.appendAsFormat1([]arrow.Field{
		optional("price", long), sibling("price_double", double, `From field "price"`), sibling("price_json", text, `From field "price"`+spill),
		optional("l", arrow.ListOf(long)), sibling("l_double_list", arrow.ListOf(double), `From field "l"`),
		optional("items", arrow.ListOf(arrow.StructOf(optional("n", long), sibling("n_decimal", &arrow.Decimal128Type{Precision: 38}, `From field "n"`)))),
		sibling("items_json", text, `From field "items"`+spill), sibling("mixed_json", text, `From field "mixed"`+spill),
		optional("at", arrow.FixedWidthTypes.Timestamp_us), sibling("at_string", text, `From field "at"`),
		sibling("_offset_2", long, `From field "_offset"`),
	},
		`{"_offset":10,"price_double":2.5,"l_double_list":[1,2.5],"items":[{"n":1},{"n_decimal":"18446744073709551615"}],"_offset_2":5}`,
		`{"_offset":11,"price_json":"1e999","l":[2],"items_json":"[{\"n\":2},{\"n\":true}]","mixed_json":"[1,\"a\"]"}`,
		`{"_offset":12,"price":3,"at_string":"2026-01-02T03:04:05.000000001Z"}`)
	require.EqualValues(t, 3, r.catchUp().RestValues)
	r.commitEach(`{"price":19.99,"mixed":[2]}`)
	r.requireValues("price float64, l []float64, price_double float64, l_double_list []float64, "+
		"items []{n decimal(38,0), n_decimal decimal(38,0), _rest map[utf8]utf8}, mixed utf8, at timestampUTC, _offset_2 int64, _rest map[utf8]utf8",
		`[{"price":10,"l":[1]},{"price":19.99,"mixed":"[2]"},
		{"price":2.5,"l":[1,2.5],"items":[{"n":1},{"n":18446744073709551615}],"_offset_2":5},
		{"l":[2],"items":[{"n":2},{"_rest":{"n":"true"}}],"mixed":"[1,\"a\"]","_rest":{"price":"1e999"}},
		{"price":3,"at":"2026-01-02 03:04:05","_rest":{"at":"\"2026-01-02T03:04:05.000000001Z\""}}]`)
	require.False(t, needsWidening(r.load(name)))
}

func TestANameThatFormat1LeftAmbiguousIsNoColumnsUntilItsOwnerGivesItBack(t *testing.T) {
	long := arrow.PrimitiveTypes.Int64
	r := newRig(t, "json")
	r.commitEach(`{"ID":7}`)
	r.appendAsFormat1([]arrow.Field{
		optional("ID", long), sibling("id_2", long, `From field "id"`),
		sibling("KEY", long, `From field "KEY"`), sibling("key_2", long, `From field "key"`),
	}, `{"_offset":10,"id_2":8}`)
	r.commitEach(`{"ID":9,"KEY":1}`)
	r.requireValues("ID_1 int64, id_2 int64, KEY int64, key_2 int64", `[{"ID_1":7},{"ID_1":9,"KEY":1},{"id_2":8}]`)
}

// The changelog gives this step to those who need Spark to open a table of the first release.
func TestATimeColumnThatItsOwnerMakesASiblingBecomesText(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`)
	r.appendAsFormat1([]arrow.Field{optional("at", arrow.FixedWidthTypes.Time64us)},
		`{"_offset":10,"at":"09:30:00"}`, `{"_offset":11,"at":"23:59:59.999999"}`)
	r.outside(func(tx *ice.Transaction) error {
		comment := ice.ColumnUpdate{Doc: iceberg.Optional[string]{Valid: true, Val: `From field "at"`}}
		require.NoError(t, tx.UpdateSchema(true, false).UpdateColumn([]string{"at"}, comment).Commit())
		require.NoError(t, tx.UpdateSchema(true, false).RenameColumn([]string{"at"}, "at_old").Commit())
		return tx.UpdateSchema(true, false).AddColumn([]string{"at"}, iceberg.PrimitiveTypes.String, "", false, nil).
			MoveBefore([]string{"at"}, []string{"at_old"}).Commit()
	})
	r.catchUp()
	r.requireValues("n int64, at utf8, _rest map[utf8]utf8", `[{"n":1},{"at":"09:30:00"},{"at":"23:59:59.999999"}]`)
}
