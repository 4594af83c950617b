package decode_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/storage/batch"
)

const unavailable = "__debezium_unavailable_value"

func event(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1,"lsn":5},"op":%q,"ts_ms":2}`, before, after, op)
}

// customerEvent is an update with its schema, of about the size of a real one.
func customerEvent(id int) string {
	row := `"type":"struct","optional":true,"name":"shop.public.customers.Value","fields":[
		{"field":"id","type":"int32","optional":false},{"field":"name","type":"string","optional":false},
		{"field":"email","type":"string","optional":true},{"field":"score","type":"double","optional":true},
		{"field":"balance",` + connectDecimal(`"scale":"2","connect.decimal.precision":"12"`) + `},
		{"field":"born",` + named("int32", "io.debezium.time.Date") + `},
		{"field":"seen",` + named("string", "io.debezium.time.ZonedTimestamp") + `},
		{"field":"made",` + named("int64", "io.debezium.time.MicroTimestamp") + `},
		{"field":"prefs",` + named("string", "io.debezium.data.Json") + `},
		{"field":"uid",` + named("string", "io.debezium.data.Uuid") + `}]`
	return withSchema(`{"field":"before",`+row+`},{"field":"after",`+row+`},{"field":"op","type":"string"},{"field":"ts_ns","type":"int64"}`,
		fmt.Sprintf(`{"before":null,"after":{"id":%d,"name":"Ada","email":"ada@example.com","score":1.5,"balance":"Jw8=","born":1,`+
			`"seen":"2026-01-02T03:04:05.000006Z","made":7,"prefs":"{\"a\": 1}","uid":%q},"source":{"version":"3","connector":"postgresql",`+
			`"name":"shop","ts_ms":1767323045000,"snapshot":"false","db":"shop","sequence":"[\"1\",\"2\"]","ts_us":1767323045000006,`+
			`"ts_ns":1767323045000006000,"schema":"public","table":"customers","txId":3,"lsn":2,"xmin":null},"transaction":null,`+
			`"op":"u","ts_ms":1767323045001,"ts_us":1767323045001002,"ts_ns":1767323045001002003}`, id, someUUID))
}

func debeziumIn(format string, idColumns ...string) decode.Options {
	return decode.Options{Mode: "debezium", ValueFormat: format, KeyFormat: format, IDColumns: idColumns}
}

func TestAnEventsRowIsItsAfterWithItsDeclaredTypes(t *testing.T) {
	t.Parallel()
	p := newTopic(t, debeziumIn("connect"))
	change := p.change(withSchema(`{"field":"id","type":"int32"}`, `{"id":4}`), customerEvent(4))
	require.Equal(t, decode.Change{Op: decode.Put, Identity: []byte(`{"id":"4"}`), EventNs: 1767323045001002003}, change)
	require.Equal(t, []string{"id"}, p.IdentityColumns())
	p.commits("_key_data {id int32}, id int32, name utf8, email utf8, score float64, balance decimal(12,2), born date32, "+
		"seen timestampUTC, made timestamp, prefs utf8, uid arrow.uuid",
		`{"_key_data":{"id":4},"id":4,"name":"Ada","email":"ada@example.com","score":1.5,"balance":99.99,"born":"1970-01-02",
		"seen":"2026-01-02 03:04:05.000006","made":"1970-01-01 00:00:00.000007","prefs":"{\"a\": 1}","uid":"`+someUUID+`"}`)
}

func TestAnEventsOpSaysWhatItDoes(t *testing.T) {
	t.Parallel()
	p := newTopic(t, debeziumIn("json"))
	for _, op := range []string{"r", "c", "u"} {
		p.does(`put {"id":"1"}`, `{"id":1}`, event(op, "null", `{"id":1}`))
	}
	p.does(`delete {"id":"1"}`, `{"id":1}`, event("d", `{"id":1}`, "null"))
	p.does("truncate", absent, event("t", "null", "null"))
	p.does(`delete {"id":"1"}`, `{"id":1}`, absent)
	require.True(t, p.change(`{"id":1}`, "null").IsTombstone)
	p.does("skip", absent, absent)
	p.does("skip", "odd", `{"op":"m","source":{},"message":{"prefix":"p"}}`)
	p.does("skip", `{"serverName":"shop"}`, `{"ts_ms":5}`)
	for _, value := range []string{`{"id":1}`, `{"id":1,"ts_ms":5}`, `{"op":"t","source":"web"}`, `[1]`, `{"op":3}`} {
		p.refuses("not one of Debezium's change events", `{"id":1}`, value)
	}
	p.refuses("r, c, u, d, t or m", `{"id":1}`, event("h", "null", "null"))
	p.refuses("no row as its `after`", `{"id":1}`, event("u", "null", "null"))
	p.refuses("iceberg.id.columns", absent, event("c", "null", `{"id":1}`))
	require.EqualValues(t, 2_000_000, p.change(absent, event("t", "null", "null")).EventNs)
	require.Zero(t, p.change("1", `{"op":"c","after":{"id":1}}`).EventNs)
	require.Nil(t, p.IdentityColumns())
}

func TestEventsInAvroAndProtobuf(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	avro := m.register("", avroFields(`
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"bio","type":"string"},
			{"name":"born","type":{"type":"int","connect.name":"io.debezium.time.Date"}}]}]},
		{"name":"after","type":["null","Value"]},{"name":"op","type":"string"},{"name":"ts_ms","type":"long"}`))
	protobuf := m.register("PROTOBUF", proto3+`message Envelope { Value before = 1; Value after = 2; string op = 3; int64 ts_us = 4; int64 ts_ns = 5;
		message Value { int32 id = 1; string bio = 2; } }`) + "\x00"
	options := debeziumIn("registry", "id")
	options.Registry = m.Registry
	p, row := newTopic(t, options), avroLong(1)+avroLong(7)+avroBytes(unavailable)+avroLong(1)

	fields := []string{"id", "bio", "born", "id", "bio", "born"}
	require.Equal(t, decode.Change{Identity: []byte("7"), EventNs: 3_000_000, Unavailable: []string{"bio"}, Fields: fields},
		p.change(absent, avro+avroLong(0)+row+avroBytes("u")+avroLong(3)))
	p.does("delete 7", absent, avro+row+avroLong(0)+avroBytes("d")+avroLong(3))
	require.Equal(t, decode.Change{Identity: []byte("8"), EventNs: 3000}, p.change(absent, protobuf+"\x12\x05\x08\x08\x12\x01b\x1a\x01c\x20\x03"))
	p.does("delete 8", absent, protobuf+"\x0a\x02\x08\x08\x1a\x01d")
	p.commits("id int32, bio utf8, born date32", `{"id":7,"born":"1970-01-02"}`, `{"id":8,"bio":"b"}`)
}

func TestTheHalvesOfAChangedKeyShareAMove(t *testing.T) {
	t.Parallel()
	p := newTopic(t, debeziumIn("connect"))
	header := func(key string) batch.Header { return batch.Header{Key: []byte(key), Value: []byte("{}")} }
	gone := p.change(`{"id":1}`, event("d", `{"id":1}`, "null"), header("__debezium.newkey")).Move
	require.NotZero(t, gone)
	require.Equal(t, gone, p.change(`{"id":2}`, event("c", "null", `{"id":2}`), header("__debezium.oldkey")).Move)
	require.NotEqual(t, gone, p.change(`{"id":2}`, `{"op":"c","after":{"id":2},"source":{"lsn":6}}`, header("__debezium.oldkey")).Move)
	require.Zero(t, p.change(`{"id":2}`, event("c", "null", `{"id":2}`)).Move)
}

func TestIDColumnsIdentifyEvents(t *testing.T) {
	t.Parallel()
	p := newTopic(t, debeziumIn("json", "sku"))
	p.does("put a", absent, event("c", "null", `{"sku":"a"}`))
	p.does("delete a", absent, event("d", `{"sku":"a"}`, "null"))
	p.does("delete ", absent, event("d", `{"sku":""}`, "null"))
	p.does("delete a", `{"sku":"a"}`, event("d", "null", "null"))
	p.does("delete a", `{"id":1}`, event("d", `{"id":1,"sku":"a"}`, "null"))
	p.does("delete 0", `{"id":1}`, event("d", `{"id":1,"sku":0,"name":"n","count":3}`, "null"))
	// By default Postgres logs only a deleted row's primary key, and Debezium makes up the rest.
	p.refuses("REPLICA IDENTITY FULL", `{"id":1}`, event("d", `{"id":1,"sku":"","name":null,"count":0}`, "null"))
	p.refuses("REPLICA IDENTITY FULL", absent, event("d", "null", "null"))

	composite := newTopic(t, debeziumIn("json", "id", "region"))
	composite.refuses("REPLICA IDENTITY FULL", `{"id":7}`, event("d", `{"id":7,"region":""}`, "null"))

	require.Nil(t, p.change(absent, event("u", `{"sku":"a"}`, `{"sku":"a"}`)).Former)
	renamed := p.change(absent, event("u", `{"sku":"a"}`, `{"sku":"b"}`))
	require.Equal(t, []string{"a", "b"}, []string{string(renamed.Former), string(renamed.Identity)})
}

func TestThePlaceholderIsKnownInEveryForm(t *testing.T) {
	t.Parallel()
	quoted := `"` + unavailable + `"`
	asBytes, err := json.Marshal([]byte(unavailable))
	require.NoError(t, err)
	asNumbers, err := json.Marshal([]rune(unavailable))
	require.NoError(t, err)
	array := func(items string) string { return `"type":"array","items":{` + items + `}` }
	jsonText := named("string", "io.debezium.data.Json")
	for _, c := range [][2]string{
		{`"type":"string"`, quoted},
		{jsonText, quoted},
		{jsonText, fmt.Sprintf("%q", "{"+quoted+":"+quoted+"}")},
		{`"type":"bytes"`, string(asBytes)},
		{`"type":"string"`, fmt.Sprintf(`"%x"`, unavailable)},
		{array(`"type":"string"`), "[" + quoted + "]"},
		{array(`"type":"bytes"`), "[" + string(asBytes) + "]"},
		{array(`"type":"int64"`), string(asNumbers)},
		{array(named("string", "io.debezium.data.Uuid")), `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`, "{" + quoted + ":" + quoted + "}"},
	} {
		row := `{"big":` + c[1] + `,"near":["` + unavailable + `","x"]}`
		for _, value := range []string{row, withSchema(`{"field":"big",`+c[0]+`}`, row)} {
			p := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "connect"})
			require.Equal(t, []string{"big"}, p.change("k", value).Unavailable, value)
			require.Equal(t, []map[string]any{{"near": []any{unavailable, "x"}}}, decodetest.Finish(t, p.Values).Rows)
		}
	}
	decodetest.Play(t, "connect", nil, "big utf8", same(`{"big":`+quoted+`}`))
}

func BenchmarkDebezium(b *testing.B) {
	var records []batch.Record
	for id := range 1000 {
		records = append(records, recordOf(withSchema(`{"field":"id","type":"int32"}`, fmt.Sprintf(`{"id":%d}`, id)), customerEvent(id)))
	}
	rows, next := decodetest.NewRowsWith(b, debeziumIn("connect"), nil), 0
	b.ReportAllocs()
	for b.Loop() {
		if _, err := rows.Rows.Add(b.Context(), records[next%len(records)]); err != nil {
			b.Fatal(err)
		}
		next++
		if rows.Bytes() > 16<<20 {
			rows.Discard()
		}
	}
}
