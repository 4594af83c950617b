package decode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

const avroEverything = `{"type":"record","name":"Everything","namespace":"shop","fields":[
	{"name":"b","type":"boolean"}, {"name":"i","type":"int"}, {"name":"f","type":"float"},
	{"name":"nothing","type":"null"}, {"name":"maybe","type":["null","string"]},
	{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","PAID"]}},
	{"name":"hash","type":{"type":"fixed","name":"other.Hash","size":2}},
	{"name":"either","type":{"type":"array","items":["null","long","State","other.Hash"]}},
	{"name":"m","type":{"type":"map","values":{"type":"array","items":"double"}}},
	{"name":"day","type":{"type":"int","logicalType":"date"}},
	{"name":"time","type":{"type":"int","logicalType":"time-millis"}},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"local","type":{"type":"long","logicalType":"local-timestamp-micros"}},
	{"name":"nanos","type":{"type":"long","logicalType":"timestamp-nanos"}},
	{"name":"id","type":{"type":"string","logicalType":"uuid"}},
	{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
	{"name":"vast","type":{"type":"bytes","logicalType":"decimal","precision":50,"scale":1}},
	{"name":"chain","type":{"type":"record","name":"Link","fields":[{"name":"n","type":"int"},{"name":"next","type":["null","Link"]}]}},
	{"name":"_key","type":"string"}]}`

func avroEverythingRecord(t testing.TB) string {
	return avroRecord(t, avroEverything, `{"b":true,"i":-3,"f":0.5,"nothing":null,"maybe":null,"state":"PAID","hash":"ab",
		"either":[null,{"long":7},{"shop.State":"NEW"}],"m":{"k":[1.5]},"day":1,"time":1500,"at":1000,"local":1,"nanos":1,
		"id":"123e4567-e89b-12d3-a456-426614174000","price":"\u00ff\u0085","vast":"\u0001\u0000",
		"chain":{"n":1,"next":{"shop.Link":{"n":2,"next":null}}},"_key":"k"}`)
}

// avroRecord encodes a value that is given in Avro's JSON.
func avroRecord(t testing.TB, schema, text string) string {
	parsed, err := avro.Parse(schema)
	require.NoError(t, err)
	var value any
	require.NoError(t, parsed.DecodeJSON([]byte(text), &value, avro.TaggedUnions()))
	body, err := parsed.Encode(value)
	require.NoError(t, err)
	return string(body)
}

func avroFields(fields string) string {
	return `{"type":"record","name":"R","fields":[` + fields + `]}`
}

func TestAvroTypes(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	record := decodetest.Becomes(m.register("", avroEverything)+avroEverythingRecord(t), `{"b":true,"i":-3,"f":0.5,"state":"PAID","hash":"0x6162",
		"either":[null,{"long":7},{"State":"NEW"}],"m":{"k":[1.5]},"day":"1970-01-02","time":"00:00:01.5",
		"at":"1970-01-01 00:00:01","local":"1970-01-01 00:00:00.000001","nanos":1,"id":"123e4567-e89b-12d3-a456-426614174000",
		"price":-1.23,"vast":"25.6","chain":{"n":1,"next":"{\"n\":2,\"next\":null}"},"_key_2":"k"}`)
	decodetest.Play(t, "registry", m.Registry, "b bool, i int32, f float32, maybe utf8, state utf8, hash binary, "+
		"either []{long int64, State utf8, Hash binary}, m map[utf8][]float64, day date32, time utf8, at timestampUTC, "+
		"local timestamp, nanos int64, id arrow.uuid, price decimal(9,2), vast utf8, chain {n int32, next utf8}, _key_2 utf8",
		record, decodetest.Commit, decodetest.Dies(record.Value[:30], "does not match schema 1"), record)
}

func TestAvroEvolves(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	version := func(fields, value, row string) decodetest.Step {
		return decodetest.Becomes(m.register("AVRO", avroFields(fields))+avroRecord(t, avroFields(fields), value), row)
	}
	const price = `{"name":"p","type":{"type":"bytes","logicalType":"decimal","precision":%d,"scale":1}}`
	v1 := version(`{"name":"n","type":"int"},{"name":"f","type":{"type":"array","items":"float"}},{"name":"old","type":"string"},`+fmt.Sprintf(price, 4),
		`{"n":-1,"f":[0.5],"old":"o","p":"\u0001"}`, `{"n":-1,"f":[0.5],"old":"o","p":0.1}`)
	v2 := version(`{"name":"added","type":["null","string"]},{"name":"n","type":"long"},{"name":"f","type":{"type":"array","items":"double"}},`+fmt.Sprintf(price, 8),
		`{"added":{"string":"a"},"n":5,"f":[0.1],"p":"\u0002"}`, `{"added":"a","n":5,"f":[0.1],"p":0.2}`)
	v3 := version(`{"name":"n","type":"double"},{"name":"renamed","aliases":["old"],"type":"string"}`,
		`{"n":1.5,"renamed":"r"}`, `{"n":1.5,"old":"r"}`)
	const schema = "n float64, f []float64, old utf8, p decimal(8,1), added utf8"
	decodetest.Play(t, "registry", m.Registry, schema, v1, v2, v1, v3, v2)
	decodetest.Play(t, "registry", m.Registry, schema, v1, decodetest.Commit, v2, v1, decodetest.Commit, v3, decodetest.Commit, v1, v2, v3)
}

func TestAvroReferences(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	m.share("geo.Unit", "AVRO", `{"type":"enum","name":"Unit","namespace":"geo","symbols":["M","FT"]}`)
	m.share("geo.Point", "AVRO", `{"type":"record","name":"Point","namespace":"geo","fields":[{"name":"x","type":"int"},{"name":"u","type":"Unit"}]}`, "geo.Unit")
	trip := m.register("AVRO", avroFields(`{"name":"from","type":"geo.Point"},{"name":"to","type":"geo.Point"},{"name":"u","type":"geo.Unit"}`), "geo.Point", "geo.Unit")
	events := m.register("AVRO", `["geo.Point","string"]`, "geo.Point")
	decodetest.Play(t, "registry", m.Registry, "from {x int32, u utf8}, to {x int32, u utf8}, u utf8, Point {x int32, u utf8}, string utf8, value binary",
		decodetest.Becomes(trip+"\x02\x00\x04\x02\x00", `{"from":{"x":1,"u":"M"},"to":{"x":2,"u":"FT"},"u":"M"}`),
		decodetest.Becomes(events+"\x00\x02\x02", `{"Point":{"x":1,"u":"FT"}}`),
		decodetest.Becomes(m.register("AVRO", `"bytes"`)+"ab", `{"value":"0x6162"}`))
}

func TestBadAvroIsADeadLetter(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	const huge = "\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"
	decodetest.Play(t, "registry", m.Registry, "",
		decodetest.Dies(m.register("", `"string"`)+huge, "unexpected EOF"),
		decodetest.Dies(m.register("", `["null","int"]`)+"\x04", "has the index 2"),
		decodetest.Dies(m.register("", `{"type":"array","items":"null"}`)+huge, "take no bytes"),
		decodetest.Dies(m.register("", avroFields(`{"name":"r","type":["null","R"]}`))+strings.Repeat("\x02", 1000), "nests more than"),
	)
}

func TestAFieldWhoseTypeChangesKeepsItsOneColumn(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	version := func(kind, value, row string) decodetest.Step {
		schema := avroFields(`{"name":"v","type":` + kind + `}`)
		return decodetest.Becomes(m.register("AVRO", schema)+avroRecord(t, schema, `{"v":`+value+`}`), row)
	}
	const decimal = `{"type":"bytes","logicalType":"decimal","precision":9,"scale":%d}`
	play := func(schema string, steps ...decodetest.Step) {
		decodetest.Play(t, "registry", m.Registry, schema, steps...)
	}
	play("v decimal(38,9)", version(`"long"`, "9007199254740993", `{"v":9007199254740993.000000000}`),
		version(`"double"`, "0.5", `{"v":0.500000000}`), version(`"long"`, "9007199254740993", `{"v":9007199254740993.000000000}`))
	play("v decimal(38,2)", version(fmt.Sprintf(decimal, 1), `"\u0001"`, `{"v":0.1}`), decodetest.Commit,
		version(fmt.Sprintf(decimal, 2), `"\u0001"`, `{"v":0.01}`), version(fmt.Sprintf(decimal, 1), `"\u0001"`, `{"v":0.10}`))
	play("v float64", version(`"double"`, "0.5", `{"v":0.5}`), version(`"long"`, "7", `{"v":7}`))
	play("v utf8", version(`"string"`, `"a"`, `{"v":"a"}`), version(`"long"`, "7", `{"v":"7"}`), version(`"bytes"`, `"b"`, `{"v":"b"}`),
		version(`{"type":"int","logicalType":"date"}`, "1", `{"v":"1970-01-02"}`))
	play("v int64, _rest map[utf8]utf8", version(`"long"`, "7", `{"v":7}`), version(`"string"`, `"a"`, `{"_rest":{"v":"\"a\""}}`))
}

func TestFieldsPastTheLimitOnColumnsGoToRest(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	doubling := `{"type":"record","name":"T0","fields":[{"name":"a","type":"int"}]}`
	for i := range 13 {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":["null",%s]},{"name":"b","type":["null","T%d"]}]}`, i+1, doubling, i)
	}
	rows := decodetest.NewRows(t, "registry", nil, m.Registry)
	require.NoError(t, rows.Add(t.Context(), []byte(m.register("", doubling)+"\x00\x02\x00\x00")))
	fields, arrays := rows.Finish()
	require.InDelta(t, 5000, strings.Count(decodetest.Describe(fields), " ")-strings.Count(decodetest.Describe(fields), ","), 20)
	require.Equal(t, "_rest", fields[1].Name)
	require.JSONEq(t, `[{"key":"b","value":"{\"a\":null,\"b\":null}"}]`, arrays[1].ValueStr(0))
}
