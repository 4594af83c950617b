//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/catalog/rest"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

// writeJSON produces some values, and waits until the table has them.
func (l lakehouse) writeJSON(topic string, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Value: []byte(value), Timestamp: time.Now()})
	}
	l.write(topic, records)
}

func (l lakehouse) loadTable(name string) *ice.Table {
	engine, err := rest.NewCatalog(patient(l.t), "tarn", l.catalog)
	require.NoError(l.t, err)
	table, err := engine.LoadTable(patient(l.t), []string{"default", name})
	require.NoError(l.t, err)
	return table
}

func TestEnginesSumAWidenedColumnInEverySnapshot(t *testing.T) {
	onBothStores(t, func(l lakehouse) {
		t := l.t
		createTopic(t, l.Addr(), "t", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
		l.writeJSON("t", `{"early":true}`)
		l.writeJSON("t", `{"price":10,"ID":7,"l":[1]}`, `{"price":1000}`)
		l.query("t", step{"sql": `DELETE FROM tarn."default".t WHERE price = 1000`})
		before := l.loadTable("t").CurrentSnapshot().SnapshotID
		l.writeJSON("t", `{"price":2.5,"id":8,"l":[0.5]}`)
		l.writeJSON("t", `{"price":19.99}`)

		const sums = `SELECT round(sum(price), 2) AS price, sum(l[1])::DOUBLE AS l, count(*) AS n FROM tarn."default".t`
		results := l.query("t", step{"sql": sums}, step{"sql": fmt.Sprintf("%s AT (VERSION => %d)", sums, before)},
			step{"table": "default.t", "columns": []string{"price"}, "filter": "price > 3"},
			step{"sql": `SELECT id FROM tarn."default".t`, "refusable": true})
		requireRows(t, []tableRow{{"price": 32.49, "l": 1.5, "n": 4}}, results[0])
		require.Equal(t, "10 1.0 2", fmt.Sprint(results[1][0]["price"], " ", results[1][0]["l"], " ", results[1][0]["n"]))
		requireRows(t, []tableRow{{"price": 10}, {"price": 19.99}}, results[2])
		require.Contains(t, results[3][0]["refusal"], `column "id" not found`)
	})
}

func TestSQLGivesDriftingJSONBack(t *testing.T) {
	l, random := startLakehouse(t, nil), rand.New(rand.NewPCG(1, 16))
	createTopic(t, l.Addr(), "t", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	var documents []string
	for range 8 {
		first := len(documents)
		for range 1 + random.IntN(16) {
			documents = append(documents, decodetest.DriftingJSON(random.IntN))
		}
		l.writeJSON("t", documents[first:]...)
	}
	schema, err := ice.SchemaToArrowSchema(l.loadTable("t").Schema(), nil, false, false)
	require.NoError(t, err)
	fields := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool { return slices.Contains(decode.Reserved, f.Name) })
	rows := l.query("t", step{"sql": `SELECT * FROM tarn."default".t ORDER BY _offset`})[0]
	require.Len(t, rows, len(documents))
	for i, row := range rows {
		decodetest.RequireGivesBack(t, documents[i], fields, withDecimals(row, arrow.StructOf(fields...)).(tableRow))
	}
}

// withDecimals makes numbers of the strings that the driver prints for decimals.
func withDecimals(value any, dataType arrow.DataType) any {
	if value == nil {
		return nil
	}
	switch kind := dataType.(type) {
	case *arrow.Decimal128Type:
		return json.Number(value.(string))
	case *arrow.ListType:
		for i, element := range value.([]any) {
			value.([]any)[i] = withDecimals(element, kind.Elem())
		}
	case *arrow.StructType:
		for _, field := range kind.Fields() {
			value.(tableRow)[field.Name] = withDecimals(value.(tableRow)[field.Name], field.Type)
		}
	}
	return value
}
