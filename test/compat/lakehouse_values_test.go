//go:build compat

package compat

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/test/tarntest"
)

// registered is a schema, as a registry serves it.
type registered struct {
	Type   string `json:"schemaType"`
	Schema string `json:"schema"`
}

// withSchemas gives a cluster a registry that has these schemas, with ids from 1.
func withSchemas(t *testing.T, schemas ...registered) tarntest.Option {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.Atoi(path.Base(r.URL.Path))
		if assert.NoError(t, err) {
			assert.NoError(t, json.NewEncoder(w).Encode(schemas[id-1]))
		}
	}))
	t.Cleanup(registry.Close)
	return tarntest.Set("tarn.schema.registry.url", registry.URL)
}

// avroRecord encodes a value of the schema whose id is 1.
func avroRecord(t *testing.T, schema string, value map[string]any) *kgo.Record {
	parsed, err := avro.Parse(schema)
	require.NoError(t, err)
	body, err := parsed.Encode(value)
	require.NoError(t, err)
	return &kgo.Record{Value: append([]byte(decodetest.Frame(1)), body...)}
}

const readingSchema = `{"type":"record","name":"R","fields":[{"name":"id","type":"long"},{"name":"x","type":"double"},
	{"name":"s","type":{"type":"record","name":"S","fields":[{"name":"f","type":"float"}]}}]}`

// writeReadings commits one file to the table "readings", with the ids 0, 1 and 2 and the values 1, NaN and 2.
func writeReadings(l lakehouse) {
	createTopic(l.t, l.Addr(), "readings", 1, diskless.configs("iceberg.value.format", "registry"))
	var records []*kgo.Record
	for id, x := range []float64{1, math.NaN(), 2} {
		value := map[string]any{"id": int64(id), "x": x, "s": map[string]any{"f": float32(x)}}
		records = append(records, avroRecord(l.t, readingSchema, value))
	}
	writeTopic(l.t, l.Addr(), "readings", records)
	enable := []kadm.AlterConfig{{Name: "iceberg.enable", Value: new("true")}} // Only now, so that one commit has all.
	_, err := newAdmin(l.t, l.Addr()).AlterTopicConfigs(patient(l.t), enable, "readings")
	require.NoError(l.t, err)
	l.write("readings", nil)
}

func idRows(ids ...int) (rows []tableRow) {
	for _, id := range ids {
		rows = append(rows, tableRow{"id": id})
	}
	return rows
}

func TestEnginesTellNaNFromTheNumbersBesideIt(t *testing.T) {
	l := startLakehouse(t, nil, withSchemas(t, registered{"AVRO", readingSchema}), tarntest.Set("tarn.iceberg.upkeep.interval.ms", "200"))
	writeReadings(l)
	where := func(filter string) step { return step{"sql": `SELECT id FROM tarn."default".readings WHERE ` + filter} }
	deleteSmall := step{"table": "default.readings", "columns": []string{"id"}, "delete": "x < 10"}
	steps := append(inBoth("readings", "id", "x < 10"), where("x > 10"), where("s.f > 10"), where("isnan(x)"), deleteSmall)
	results := l.query("readings", steps...)
	// DuckDB orders NaN above every number.
	for i, want := range [][]int{{0, 2}, {0, 2}, {1}, {1}, {1}, {1}} {
		t.Log(steps[i])
		requireRows(t, idRows(want...), results[i])
	}

	// PyIceberg counts no NaNs in its own files, as Tarn's first release did not.
	l.take(step{"table": "default.readings", "columns": []string{"id"}, "append": `[{"id":3,"x":1},{"id":4,"x":NaN},{"id":5,"x":2}]`})
	engine, err := rest.NewCatalog(patient(t), "tarn", l.catalog)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		table, err := engine.LoadTable(t.Context(), []string{"default", "readings"})
		require.NoError(c, err)
		tasks, err := table.Scan().PlanFiles(t.Context())
		require.NoError(c, err)
		for _, task := range tasks {
			require.NotEmpty(c, task.File.NaNValueCounts())
		}
	}, patience, 50*time.Millisecond)
	requireRows(t, idRows(1, 4), l.take(deleteSmall)[0])
}
