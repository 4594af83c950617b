package decode_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

// withSchema returns a record as Connect writes it, for a struct of some fields.
func withSchema(fields, payload string) string {
	return `{"schema":{"type":"struct","fields":[` + fields + `],"optional":false},"payload":` + payload + `}`
}

func named(typ, name string) string { return fmt.Sprintf(`"type":%q,"name":%q`, typ, name) }

func connectDecimal(parameters string) string {
	return named("bytes", "org.apache.kafka.connect.data.Decimal") + `,"parameters":{` + parameters + `}`
}

func TestConnectsTypesBecomeColumnTypes(t *testing.T) {
	t.Parallel()
	const kafka, dbz = "org.apache.kafka.connect.data.", "io.debezium."
	money := connectDecimal(`"scale":"2","connect.decimal.precision":"12"`)
	variable := named("struct", dbz+"data.VariableScaleDecimal") + `,"fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]`
	for _, c := range []struct{ schema, sent, column, stored string }{
		{`"type":"int16"`, `-3`, "int32", `-3`},
		{`"type":"int64"`, `9007199254740993`, "int64", `9007199254740993`},
		{`"type":"float"`, `1.1`, "float32", `1.1`},
		{`"type":"double"`, `2`, "float64", `2`},
		{`"type":"bytes"`, `"AP8="`, "binary", `"0x00ff"`},
		{`"type":"bytes"`, `""`, "binary", `"0x"`},
		{`"type":"map","keys":{"type":"string"},"values":{` + money + `}`, `{"a":"AQ=="}`, "map[utf8]decimal(12,2)", `{"a":0.01}`},
		{`"type":"map","keys":{"type":"int32"},"values":{"type":"bytes"}`, `[[2,"AQ=="],[1,null]]`, "map[int32]binary", `{"1":null,"2":"0x01"}`},
		{`"type":"map","keys":{"type":"array"},"values":{"type":"int8"}`, `[[[1],2]]`, "utf8", `"[[[1],2]]"`},
		{`"type":"array","items":{` + named("int32", dbz+"time.Date") + `}`, `[1,null]`, "[]date32", `["1970-01-02",null]`},
		{`"type":"novel"`, `{"a":1}`, "utf8", `"{\"a\":1}"`},
		{money, `"Jw8="`, "decimal(12,2)", `99.99`},
		{money, `"2PE="`, "decimal(12,2)", `-99.99`},
		{money, `99.9`, "decimal(12,2)", `99.90`},
		{connectDecimal(`"scale":"0"`), `"AQAAAAAAAAAA"`, "decimal(38,0)", `18446744073709551616`},
		{connectDecimal(`"scale":"-2","connect.decimal.precision":"3"`), `"DA=="`, "decimal(5,0)", `1200`},
		{connectDecimal(`"scale":"4","connect.decimal.precision":"2"`), `"DA=="`, "decimal(4,4)", `0.0012`},
		{connectDecimal(`"scale":"2","connect.decimal.precision":"65"`), `"Jw8="`, "utf8", `"99.99"`},
		{variable, `{"scale":3,"value":"Jw8="}`, "utf8", `"9.999"`},
		{named("int32", kafka+"Date"), `-1`, "date32", `"1969-12-31"`},
		{named("int32", kafka+"Time"), `3723004`, "utf8", `"01:02:03.004"`},
		{named("int64", kafka+"Timestamp"), `1500`, "timestampUTC", `"1970-01-01 00:00:01.5"`},
		{named("int32", dbz+"time.Time"), `0`, "utf8", `"00:00:00"`},
		{named("int64", dbz+"time.MicroTime"), `86400000000`, "utf8", `"24:00:00"`},
		{named("int64", dbz+"time.MicroTime"), `-3020399000000`, "utf8", `"-838:59:59"`},
		{named("int64", dbz+"time.NanoTime"), `1`, "utf8", `"00:00:00.000000001"`},
		{named("int64", dbz+"time.Timestamp"), `-1`, "timestamp", `"1969-12-31 23:59:59.999"`},
		{named("int64", dbz+"time.MicroTimestamp"), `1`, "timestamp", `"1970-01-01 00:00:00.000001"`},
		{named("int64", dbz+"time.NanoTimestamp"), `1000`, "timestamp", `"1970-01-01 00:00:00.000001"`},
		{named("string", dbz+"time.ZonedTimestamp"), `"2026-01-02T03:04:05.5+01:00"`, "timestampUTC", `"2026-01-02 02:04:05.5"`},
		{named("string", dbz+"time.IsoTimestamp"), `"2026-01-02T03:04:05.5Z"`, "timestamp", `"2026-01-02 03:04:05.5"`},
		{named("string", dbz+"time.IsoDate"), `"2026-01-02Z"`, "date32", `"2026-01-02"`},
		{named("string", dbz+"time.ZonedTime"), `"03:04:05Z"`, "utf8", `"03:04:05Z"`},
		{named("int32", dbz+"time.Year"), `2026`, "int32", `2026`},
		{named("int64", dbz+"time.MicroDuration"), `5`, "int64", `5`},
		{named("string", dbz+"data.Uuid"), `"` + someUUID + `"`, "arrow.uuid", `"` + someUUID + `"`},
		{named("string", dbz+"data.Json"), `"{\"a\": 1}"`, "utf8", `"{\"a\": 1}"`},
		{named("string", dbz+"data.Enum"), `"red"`, "utf8", `"red"`},
		{named("bytes", dbz+"data.Bits"), `"BQ=="`, "binary", `"0x05"`},
	} {
		field := `{"field":"f","default":"AQ==",` + c.schema + `}`
		step := decodetest.Becomes(withSchema(field, `{"f":`+c.sent+`}`), `{"f":`+c.stored+`}`)
		null := decodetest.Becomes(withSchema(field, `{"f":null}`), `{}`)
		decodetest.Play(t, "connect", nil, "f "+c.column, null, step, step, decodetest.Commit, step)
	}
}

const someUUID = "0192f1c4-7a3e-7b21-9c55-0e6d3a1b2c4d"

func TestWhatConnectsTypesCannotHoldIsKept(t *testing.T) {
	t.Parallel()
	fields := `{"field":"t",` + named("int64", "io.debezium.time.NanoTimestamp") + `},` +
		`{"field":"z",` + named("string", "io.debezium.time.ZonedTimestamp") + `},` +
		`{"field":"d",` + connectDecimal(`"scale":"1","connect.decimal.precision":"2"`) + `},{"field":"n","type":"int32"}`
	decodetest.Play(t, "connect", nil, "t timestamp, z timestampUTC, d decimal(2,1), n int64, t_nanos int32, extra bool, _rest map[utf8]utf8",
		decodetest.Becomes(withSchema(fields, `{"t":-1,"z":"infinity","d":"Jw8=","n":3000000000,"extra":true}`),
			`{"t":"1969-12-31 23:59:59.999999","t_nanos":999,"n":3000000000,"extra":true,"_rest":{"z":"\"infinity\"","d":"999.9"}}`),
		decodetest.Becomes(withSchema(fields, `{"d":"!","t":1000,"t":2000}`),
			`{"t":"1970-01-01 00:00:00.000002","_rest":{"d":"\"!\"","t#1":"\"1970-01-01T00:00:00.000001\""}}`))
}

func TestConnectsEnvelopeIsFoundHoweverItIsLaidOut(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"struct","fields":[{"field":"d","type":"int32","name":"io.debezium.time.Date"}]}`
	compact := `{"schema":` + schema + `,"payload":{"d":1}}`
	steps := []decodetest.Step{}
	for _, value := range []string{
		compact, `{"payload":{"d":1},"schema":` + schema + `}`, "\uFEFF{ \"schema\" : " + schema + ",\r\n \"payload\" : {\"d\":1} }\r\n",
		`{"schema":null,"payload":{"d":"1970-01-02"}}`, `{"d":"1970-01-02"}`,
	} {
		step := decodetest.Becomes(value, `{"d":"1970-01-02"}`)
		steps = append(steps, step, step)
	}
	steps = append(steps, steps[0], decodetest.Dies(compact[:len(compact)-1], "not valid JSON"), decodetest.Dies(compact+"}", "not valid JSON"),
		decodetest.Becomes(`{"schema":{"type":"string"},"payload":"alone"}`, `{"value":"alone"}`),
		same(`{"schema":"public","payload":"mine"}`),
		decodetest.Becomes(strings.TrimSuffix(compact, "}")+`,"more":1}`, fmt.Sprintf(`{"schema":%q,"payload":"{\"d\":1}","more":1}`, schema)))
	decodetest.Play(t, "connect", nil, "d date32, value utf8, schema utf8, payload utf8, more int64", steps...)
}

func TestADecimalsColumnFollowsItsScale(t *testing.T) {
	t.Parallel()
	of := func(scale string) string {
		return withSchema(`{"field":"d",`+connectDecimal(`"connect.decimal.precision":"6","scale":"`+scale+`"`)+`}`, `{"d":"Jw8="}`)
	}
	decodetest.Play(t, "connect", nil, "d decimal(38,3)", decodetest.Becomes(of("2"), `{"d":99.990}`), decodetest.Becomes(of("3"), `{"d":9.999}`))

	text := newTopic(t, decode.Options{ValueFormat: "connect"}, arrow.Field{Name: "d", Type: arrow.BinaryTypes.String})
	text.does("put", absent, of("5"))
	text.commits("d utf8", `{"d":"0.09999"}`)
}

// The schemas are as Connect's converters for a registry write them.
func TestLogicalTypesInARegistrysSchemasChangeOnlyNewColumns(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	avro := avroFields(`{"name":"at","type":["null",{"type":"long","connect.name":"io.debezium.time.NanoTimestamp"}]},
		{"name":"days","type":{"type":"array","items":{"type":"int","connect.name":"io.debezium.time.Date"}}},
		{"name":"id","type":{"type":"string","connect.name":"io.debezium.data.Uuid"}},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":64,"scale":2,
			"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}},
		{"name":"ratio","type":{"type":"record","name":"VariableScaleDecimal","connect.name":"io.debezium.data.VariableScaleDecimal",
			"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}}`)
	protobuf := proto3 + `import "confluent/meta.proto"; import "confluent/type/decimal.proto";
		import "google/type/date.proto"; import "google/type/timeofday.proto";
		message M {
			confluent.type.Decimal price = 1 [(confluent.field_meta) = {params: [{value: "6", key: "precision"}, {value: "2", key: "scale"}]}];
			google.type.Date day = 2;
			google.type.TimeOfDay time = 3;
			int64 at = 4 [(confluent.field_meta).params = {key: "connect.name" value: "io.debezium.time.MicroTimestamp"}];
		}`
	jsonSchema := `{"type":"object","properties":{"day":{"oneOf":[{"type":"null"},{"type":"integer","title":"io.debezium.time.Date"}]}}}`
	unnamed := strings.NewReplacer("connect.name", "other", "field_meta", "other", "title", "other", `"google/type/`, `"own/`, "google.type", "own")
	m.share("own/date.proto", "PROTOBUF", proto3+`package own; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`)
	m.share("own/timeofday.proto", "PROTOBUF", proto3+`package own; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`)
	for _, c := range []struct{ kind, schema, body, columns, row string }{
		{
			"AVRO", avro,
			avroLong(1) + avroLong(1001) + avroLong(1) + avroLong(2) + avroLong(0) + avroBytes(someUUID) + avroBytes("\x27\x0f") + avroLong(1) + avroBytes("\x0f"),
			"at timestamp, days []date32, id arrow.uuid, price decimal(38,2), ratio utf8, at_nanos int32",
			`{"at":"1970-01-01 00:00:00.000001","at_nanos":1,"days":["1970-01-03"],"id":"` + someUUID + `","price":99.99,"ratio":"1.5"}`,
		},
		{
			"PROTOBUF", protobuf, "\x00\x0a\x05\x0a\x01\x85\x18\x02\x12\x07\x08\xea\x0f\x10\x01\x18\x02\x1a\x02\x08\x09\x20\x01",
			"price decimal(6,2), day date32, time utf8, at timestamp",
			`{"price":-1.23,"day":"2026-01-02","time":"09:00:00","at":"1970-01-01 00:00:00.000001"}`,
		},
		{"JSON", jsonSchema, `{"day":2}`, "day date32", `{"day":"1970-01-03"}`},
	} {
		value := m.register(c.kind, c.schema) + c.body
		step := decodetest.Becomes(value, c.row)
		decodetest.Play(t, "registry", m.Registry, c.columns, step, decodetest.Commit, step)

		// Without the names, a schema makes the columns that it made before they were read.
		old := newTopic(t, decode.Options{ValueFormat: "registry", Registry: m.Registry})
		old.does("put", absent, m.register(c.kind, unnamed.Replace(c.schema), map[string][]string{"PROTOBUF": {"own/date.proto", "own/timeofday.proto"}}[c.kind]...)+c.body)
		before := decodetest.Finish(t, old.Values)
		require.NotEqual(t, c.columns, decodetest.Describe(before.Fields))
		upgraded := newTopic(t, old.options, before.Fields...)
		upgraded.does("put", absent, value)
		require.Equal(t, before, decodetest.Finish(t, upgraded.Values))
	}
}

func TestAProtobufDescriptorsOptionsGiveADecimalItsScale(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	field := func(number byte, body string) string { return string([]byte{number<<3 | 2, byte(len(body))}) + body }
	meta := field(2, field(1, "scale")+field(2, "2"))
	options := "\x82\x44" + string([]byte{byte(len(meta))}) + meta // The tag is that of number 1088.
	price := field(1, "price") + "\x18\x01\x28\x0b" + field(6, ".confluent.type.Decimal") + field(8, options)
	file := field(3, "confluent/type/decimal.proto") + field(4, field(1, "M")+field(2, price))
	decodetest.Play(t, "registry", m.Registry, "price decimal(38,2)",
		decodetest.Becomes(m.register("PROTOBUF", base64.StdEncoding.EncodeToString([]byte(file)))+"\x00\x0a\x05\x0a\x01\x85\x18\x02", `{"price":-1.23}`))
}

func FuzzConnect(f *testing.F) {
	f.Add(withSchema(`{"field":"id","type":"int32"}`, `{"id":1}`), customerEvent(1))
	f.Add(`{"id":[1]}`, withSchema(`{"field":"m","type":"map","keys":{"type":"int8"},"values":{`+connectDecimal(`"scale":"1"`)+`}}`, `{"m":[[1,"AQ=="]]}`))
	f.Fuzz(func(t *testing.T, key, value string) {
		for _, mode := range []string{"append", "upsert", "debezium"} {
			p := newTopic(t, decode.Options{Mode: mode, ValueFormat: "connect", KeyFormat: "connect"})
			for range 2 {
				if _, err := p.Rows.Add(t.Context(), recordOf(key, value)); err != nil {
					require.IsType(t, &decode.Undecodable{}, err)
				}
			}
			decodetest.Finish(t, p.Values)
		}
	})
}
