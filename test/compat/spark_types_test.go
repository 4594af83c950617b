//go:build compat && lake

package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

const someUUID = "00000000-0000-0000-0000-000000000001"

// declaredTypes has every type of Avro, with a value and the text that Spark casts it to.
var declaredTypes = []struct {
	name, schema string
	value        any
	text         string
}{
	{"flag", `"boolean"`, true, "true"},
	{"small", `"int"`, int32(1), "1"},
	{"large", `"long"`, int64(1) << 60, "1152921504606846976"},
	{"single", `"float"`, float32(0.5), "0.5"},
	{"twice", `"double"`, 0.1, "0.1"},
	{"words", `"string"`, "é", "é"},
	{"blob", `"bytes"`, []byte("b"), "b"},
	{"pair", `{"type":"fixed","name":"Pair","size":2}`, []byte("ab"), "ab"},
	{"span", `{"type":"fixed","name":"Span","size":12,"logicalType":"duration"}`, []byte("abcdefghijkl"), "abcdefghijkl"},
	{"suit", `{"type":"enum","name":"Suit","symbols":["A"]}`, "A", "A"},
	{"price", `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`, big.NewRat(-1234, 100), "-12.34"},
	{"total", `{"type":"bytes","logicalType":"decimal","precision":18,"scale":2}`, big.NewRat(1, 4), "0.25"},
	{"widest", `{"type":"bytes","logicalType":"decimal","precision":38,"scale":2}`, big.NewRat(1, 4), "0.25"},
	{"wider", `{"type":"bytes","logicalType":"decimal","precision":50,"scale":2}`, big.NewRat(1, 4), "0.25"},
	{"token", `{"type":"string","logicalType":"uuid"}`, someUUID, someUUID},
	{"day", `{"type":"int","logicalType":"date"}`, int32(1), "1970-01-02"},
	{"clock_ms", `{"type":"int","logicalType":"time-millis"}`, int32(3_723_004), "01:02:03.004"},
	{"clock_us", `{"type":"long","logicalType":"time-micros"}`, int64(3_723_000_004), "01:02:03.000004"},
	{"at_ms", `{"type":"long","logicalType":"timestamp-millis"}`, time.UnixMilli(1), "1970-01-01 00:00:00.001"},
	{"at_us", `{"type":"long","logicalType":"timestamp-micros"}`, time.UnixMicro(1), "1970-01-01 00:00:00.000001"},
	{"at_ns", `{"type":"long","logicalType":"timestamp-nanos"}`, int64(1), "1"},
	{"local_ms", `{"type":"long","logicalType":"local-timestamp-millis"}`, int64(1), "1970-01-01 00:00:00.001"},
	{"local_us", `{"type":"long","logicalType":"local-timestamp-micros"}`, int64(1), "1970-01-01 00:00:00.000001"},
	{"items", `{"type":"array","items":"long"}`, []any{int64(1)}, "[1]"},
	{"counts", `{"type":"map","values":"long"}`, map[string]any{"a": int64(1)}, "{a -> 1}"},
	{"either", `["long","string"]`, "s", "{null, s}"},
}

// everyType returns a schema with those types at the top, in a struct and in a list, and a value of it.
func everyType(t *testing.T) (schema string, value map[string]any) {
	var top, nested []map[string]any
	value = map[string]any{}
	inner := map[string]any{}
	for _, declared := range declaredTypes {
		top = append(top, map[string]any{"name": declared.name, "type": json.RawMessage(declared.schema)})
		value[declared.name], inner[declared.name] = declared.value, declared.value
	}
	nested = append(nested, top...)
	// The namespace keeps the nested fixed and enum types apart from those at the top.
	record := map[string]any{"type": "record", "name": "Inner", "namespace": "inner", "fields": nested}
	top = append(top, map[string]any{"name": "one", "type": record},
		map[string]any{"name": "many", "type": map[string]any{"type": "array", "items": "inner.Inner"}})
	value["one"], value["many"] = inner, []any{inner}
	text, err := json.Marshal(map[string]any{"type": "record", "name": "Outer", "fields": top})
	require.NoError(t, err)
	return string(text), value
}

// protobufOnly has the columns that no Avro schema gives, and protobufValue sets each field to 1.
const (
	protobufOnly = `syntax = "proto3";
		message M { uint64 big = 1; map<int32, int32> by_number = 2; map<bool, int32> by_flag = 3; Empty nothing = 4; }
		message Empty {}`
	protobufValue = "\x00" + "\x08\x01" + "\x12\x04\x08\x01\x10\x01" + "\x1a\x04\x08\x01\x10\x01" + "\x22\x00"
)

func checkEveryType(t *testing.T, s *spark) {
	schema, value := everyType(t)
	l := s.attach(startLakehouse(t, nil, withSchemas(t, registered{"AVRO", schema}, registered{"PROTOBUF", protobufOnly})))
	sql := func(statement string) []tableRow { return l.query("", step{"sql": statement})[0] }
	for topic, record := range map[string]*kgo.Record{
		"avro":     avroRecord(t, schema, value),
		"protobuf": {Value: []byte(decodetest.Frame(2) + protobufValue)},
	} {
		createTopic(t, l.Addr(), topic, 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "registry"))
		l.write(topic, []*kgo.Record{record, {Value: []byte("a dead letter")}})
		require.Len(t, sql("SELECT to_json(struct(*)) FROM tarn.default."+topic), 1)
		require.Len(t, sql("SELECT * FROM tarn.default."+topic+"_dlt"), 1)
	}
	requireRows(t, []tableRow{{"row": "{1, {1 -> 1}, {true -> 1}, true}"}},
		sql("SELECT CAST(struct(big, by_number, by_flag, nothing) AS STRING) AS row FROM tarn.default.protobuf"))

	// Spark has one reader for plain columns, and another for nested ones.
	for _, within := range []string{"", "one.", "many[0]."} {
		for _, nested := range []bool{false, true} {
			var casts []string
			want := tableRow{}
			for _, declared := range declaredTypes {
				if nested == strings.ContainsAny(declared.text, "[{") {
					casts = append(casts, fmt.Sprintf("CAST(%s`%s` AS STRING) AS `%[2]s`", within, declared.name))
					want[declared.name] = declared.text
				}
			}
			requireRows(t, []tableRow{want}, sql("SELECT "+strings.Join(casts, ", ")+" FROM tarn.default.avro"))
		}
	}
}

// checkReservedNames gives a table every name that Spark, Iceberg or Parquet has a use for.
func checkReservedNames(l lakehouse) {
	t, fields := l.t, map[string]any{}
	for _, name := range []string{
		"_partition", "_PARTITION", "_file", "_pos", "_deleted", "_spec_id", "_row_id", "_last_updated_sequence_number",
		"_change_type", "_change_ordinal", "_commit_snapshot_id", "_metadata", "_timestamp_day", "__row_operation",
		"__row_id", "__row_from_source", "__row_from_target",
		"file_path", "pos", "element", "list", "array", "key", "value", "key_value", "a.b", "a b", "`", "größe", "名前", "",
	} {
		fields[name] = 1
	}
	record := maps.Clone(fields)
	record["nested"], record["listed"] = fields, []any{fields}
	// The table's name is that of one of Iceberg's tables of metadata.
	createTopic(t, l.Addr(), "files", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	var records []*kgo.Record
	for id := range 3 {
		record["id"] = id
		text, err := json.Marshal(record)
		require.NoError(t, err)
		records = append(records, &kgo.Record{Value: text})
	}
	l.write("files", records)

	sql := func(statement string) []tableRow { return l.query("", step{"sql": statement})[0] }
	require.Len(t, sql("SELECT * FROM tarn.default.files.changes"), 3)
	sql("MERGE INTO tarn.default.files t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET t.id = s.id")
	for id, mode := range []string{"copy-on-write", "merge-on-read"} {
		sql(`ALTER TABLE tarn.default.files SET TBLPROPERTIES ('write.delete.mode' = '` + mode + `')`)
		sql(fmt.Sprint("DELETE FROM tarn.default.files WHERE id = ", id))
	}
	rows := sql("SELECT * FROM tarn.default.files")
	require.Len(t, rows, 1)
	row := rows[0]
	require.Equal(t, json.Number("2"), row["id"])
	for _, object := range []tableRow{row, row["nested"].(tableRow), row["listed"].([]any)[0].(tableRow)} {
		ones := 0
		for _, cell := range object {
			if cell == json.Number("1") {
				ones++
			}
		}
		require.Equal(t, len(fields), ones, "%v", object)
	}
}

func checkNaN(t *testing.T, s *spark) {
	l := s.attach(startLakehouse(t, nil, withSchemas(t, registered{"AVRO", readingSchema})))
	writeReadings(l)
	results := l.query("",
		step{"sql": "SELECT id FROM tarn.default.readings WHERE x > 10"}, // Spark orders NaN above every number.
		step{"sql": "DELETE FROM tarn.default.readings WHERE x < 10"},
		step{"sql": "SELECT id FROM tarn.default.readings"})
	requireRows(t, idRows(1), results[0])
	requireRows(t, idRows(1), results[2])
}
