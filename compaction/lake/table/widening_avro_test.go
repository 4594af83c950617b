package table

import (
	"compress/flate"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// addingAvro writes an Avro data file of one field, as Iceberg's Java library lays it out, and returns the
// edit that adds it. The file has a row for each value.
func (r *rig) addingAvro(column string, values ...any) edit {
	r.t.Helper()
	table := r.load(name)
	field, found := table.CurrentSchema().FindFieldByName(column)
	require.True(r.t, found)
	schema, err := avro.Parse(avroRecord(0, field), avro.WithLaxNames(nil))
	require.NoError(r.t, err)
	file, err := os.CreateTemp(strings.TrimPrefix(table.Location(), "file://")+"/data", "*.avro")
	require.NoError(r.t, err)
	defer file.Close()
	writer, err := ocf.NewWriter(file, schema, ocf.WithSchema(avroRecord(0, field)),
		ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
	require.NoError(r.t, err)
	for _, value := range values {
		require.NoError(r.t, writer.Encode(map[string]any{column: value}))
	}
	require.NoError(r.t, writer.Close())
	stored, err := file.Stat()
	require.NoError(r.t, err)
	data, err := iceberg.NewDataFileBuilder(table.PartitionSpec(), iceberg.EntryContentData, "file://"+file.Name(),
		iceberg.AvroFile, r.liveFiles()[0].Partition(), nil, nil, int64(len(values)), stored.Size())
	require.NoError(r.t, err)
	return r.adding([]iceberg.DataFile{data.Build()})
}

func avroRecord(id int, field iceberg.NestedField) string {
	return fmt.Sprintf(`{"type":"record","name":"r%d","fields":[{"name":%q,"field-id":%d,"type":%s}]}`,
		id, field.Name, field.ID, avroUnion(field))
}

func avroUnion(field iceberg.NestedField) string {
	switch t := field.Type.(type) {
	case *iceberg.StructType:
		return fmt.Sprintf(`["null",%s]`, avroRecord(field.ID, t.FieldList[0]))
	case *iceberg.ListType:
		items := avroUnion(t.ElementField())
		return fmt.Sprintf(`["null",{"type":"array","element-id":%d,"items":%s}]`, t.ElementID, items)
	}
	return fmt.Sprintf(`["null",%q]`, field.Type)
}

func TestALateAvroFileIsFoundByItsHeader(t *testing.T) {
	for _, c := range []struct{ place, field, column, record string }{
		{"under a name beyond ASCII", "größe", "größe", `{"größe":#}`},
		{"in a list", "l", "l.element.n", `{"l":[{"n":#}]}`},
	} {
		t.Run(c.place, func(t *testing.T) {
			r := newRig(t, "json")
			r.commitEach(strings.Replace(c.record, "#", "1", 1))
			late := r.addingAvro(c.field, nil)
			r.commitEach(strings.Replace(c.record, "#", "0.5", 1))
			r.requireRefused(r.engineChange(ice.MainBranch, late), c.column)
			r.outside(r.addingAvro(c.field, nil))
			r.catchUp()

			r.unchecked(late)
			_, err := r.Append(t.Context(), r.now())
			require.ErrorIs(t, err, ErrStopped)
			require.ErrorContains(t, err, "roll that commit back")
		})
	}
}

func TestAnAvroFileWithAnEmptiedSiblingIsLateOnlyIfThatHasAValue(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"prices":[2.5]}`)
	r.appendAsFormat1([]arrow.Field{
		sibling("prices_long", arrow.ListOf(arrow.PrimitiveTypes.Int64), `From field "prices"`),
	}, `{"_offset":10,"prices_long":[3]}`)
	harmless := r.addingAvro("prices_long", nil, []any{nil})
	late := r.addingAvro("prices_long", nil, []any{nil, int64(5)})
	r.catchUp()
	r.outside(harmless)
	r.requireRefused(r.engineChange(ice.MainBranch, late), "prices")
}
