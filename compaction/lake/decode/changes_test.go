package decode_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/storage/batch"
)

// absent stands for a null key or value.
const absent = "(absent)"

func recordOf(key, value string, headers ...batch.Header) batch.Record {
	record := batch.Record{Headers: headers}
	if key != absent {
		record.Key = []byte(key)
	}
	if value != absent {
		record.Value = []byte(value)
	}
	return record
}

// topic gives records to a decoder, as a table does.
type topic struct {
	decodetest.Values
	t       *testing.T
	options decode.Options
}

func newTopic(t *testing.T, options decode.Options, known ...arrow.Field) *topic {
	return &topic{Values: decodetest.NewRowsWith(t, options, known), t: t, options: options}
}

func (p *topic) change(key, value string, headers ...batch.Header) decode.Change {
	p.t.Helper()
	before := p.Len()
	change, err := p.Rows.Add(p.t.Context(), recordOf(key, value, headers...))
	require.NoError(p.t, err)
	require.Equal(p.t, change.Op == decode.Put, p.Len() == before+1)
	return change
}

// does checks an operation and its identity, which are written as in "put 7".
func (p *topic) does(want, key, value string) {
	p.t.Helper()
	change := p.change(key, value)
	got := []string{"put", "delete", "truncate", "skip"}[change.Op]
	if change.Identity != nil {
		got += fmt.Sprintf(" %s", change.Identity)
	}
	require.Equal(p.t, want, got)
}

func (p *topic) refuses(reason, key, value string) {
	p.t.Helper()
	before := p.Len()
	_, err := p.Rows.Add(p.t.Context(), recordOf(key, value))
	_, isDead := errors.AsType[*decode.Undecodable](err)
	require.True(p.t, isDead, "%v", err)
	require.ErrorContains(p.t, err, reason)
	require.Equal(p.t, before, p.Len())
}

// commits checks the schema and the rows, and carries on from the columns alone.
func (p *topic) commits(schema string, rows ...string) []arrow.Field {
	p.t.Helper()
	b := decodetest.Finish(p.t, p.Values)
	require.Equal(p.t, schema, decodetest.Describe(b.Fields))
	require.Len(p.t, b.Rows, len(rows))
	for i, row := range rows {
		require.Equal(p.t, decodetest.ParseJSON(p.t, row), b.Rows[i])
	}
	p.Values = decodetest.NewRowsWith(p.t, p.options, b.Fields)
	return b.Fields
}

func TestUnderUpsertRawKeysAreTheIdentity(t *testing.T) {
	t.Parallel()
	p := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "connect"})
	p.does("put \xff 1", "\xff 1", `{"n":1,"_identity":2,"_event_ns":3,"_key_data":4}`)
	p.does("put ", "", `{"__deleted":"false"}`)
	for _, value := range []string{
		absent, "null", " null\r\n", `{"schema":null,"payload":null}`, withSchema(`{"type":"int32","field":"n"}`, "null"),
		`{"n":1,"__deleted":"true"}`, `{"__deleted":true}`,
	} {
		p.does("delete k", "k", value)
	}
	p.refuses("give records keys", absent, `{"n":1}`)
	p.refuses("not valid JSON", "k", "{")
	require.Nil(t, p.IdentityColumns())
	p.commits("n int64, _identity_2 int64, _event_ns int64, _key_data int64, __deleted utf8",
		`{"n":1,"_identity_2":2,"_event_ns":3,"_key_data":4}`, `{"__deleted":"false"}`)

	raw := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "raw"})
	raw.does("put k", "k", "null")
	raw.does("delete k", "k", absent)
	raw.commits("_value binary", `{"_value":"0x6e756c6c"}`)
}

func TestEqualKeysHaveOneIdentityAndOthersNever(t *testing.T) {
	t.Parallel()
	decimal := func(scale, payload string) string {
		return withSchema(`{"field":"id","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"`+scale+`"}}`, payload)
	}
	p := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "raw", KeyFormat: "connect"})
	for want, keys := range map[string][]string{
		"1": {`1`, `1.0`, `"1"`, `0.1e1`, `{"schema":{"type":"int64"},"payload":1}`},
		`{"id":"1"}`: {
			`{"id":1}`, "\uFEFF { \"id\" : 100E-2 }\r\n", `{"id":2,"id":1}`, decimal("1", `{"id":"Cg=="}`),
			withSchema(`{"field":"id","type":"double"}`, `{"id":1.0}`), `{"id":1,"b":null}`,
			withSchema(`{"field":"b","type":"int32"},{"field":"id","type":"int32"}`, `{"id":1}`),
		},
		`{"order":"1"}`:                {`{"order":1}`},
		`{"id":"10"}`:                  {`{"id":1e1}`, decimal("0", `{"id":"Cg=="}`), decimal("2", `{"id":10}`)},
		`{"id":"-0.05"}`:               {`{"id":-5e-2}`, `{"id":-0.050}`, decimal("2", `{"id":"+w=="}`)},
		"0":                            {`0`, `-0.0`},
		"1.0":                          {`"1.0"`},
		"9007199254740993":             {`9007199254740993`, `9007199254740993.0`},
		"9007199254740992":             {`9007199254740992`},
		"1e999999999":                  {`1e999999999`, `10e999999998`},
		"":                             {`""`},
		"é":                            {`"é"`, `"\u00e9"`},
		`{"d":"1970-01-03"}`:           {`{"d":"1970-01-03"}`, withSchema(`{"field":"d","type":"int32","name":"io.debezium.time.Date"}`, `{"d":2}`)},
		`{"a":"1","b":"2"}`:            {`{"a":1,"b":2}`, `{"b":"2","a":1.0}`},
		`{"a":"2","b":"1"}`:            {`{"a":2,"b":1}`},
		`["1","2"]`:                    {`[1,2]`},
		`"[\"1\",\"2\"]"`:              {`"[\"1\",\"2\"]"`},
		`"{\"id\":\"1\"}"`:             {`"{\"id\":\"1\"}"`},
		`"\"a\""`:                      {`"\"a\""`},
		`{"a":"1\",\"2","b":"3"}`:      {`{"a":"1\",\"2","b":3}`},
		`{"a":"1","b":"null"}`:         {`{"a":1,"b":"null"}`},
		`{"k":{"x":"1","y":["true"]}}`: {`{"k":{"y":[true],"x":1}}`, `{"k":{"x":"1","z":null,"y":[true]}}`},
		`{"t":"1970-01-01T00:00:00.000000001"}`: {
			withSchema(`{"field":"t","type":"int64","name":"io.debezium.time.NanoTimestamp"}`, `{"t":1}`),
		},
	} {
		for _, key := range keys {
			p.does("put "+want, key, "v")
			p.does("delete "+want, key, absent)
		}
	}
	for _, key := range []string{absent, "null", `{}`, `{"id":null}`} {
		p.refuses("has no key", key, "v")
	}
	p.refuses("set iceberg.key.format=raw", "plain", "v")
	decodetest.Finish(t, p.Values)
}

func TestRegistryKeysHaveOneIdentityWhateverTheirSchema(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	p := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "raw", KeyFormat: "registry", Registry: m.Registry})
	for _, key := range []string{
		m.register("", `"int"`) + avroLong(7),
		m.register("", `"string"`) + avroBytes("7"),
		m.register("JSON", `{"type":"integer"}`) + "7",
		m.register("JSON", `{}`) + "7",
	} {
		p.does("put 7", key, "v")
	}
	p.does(`put {"id":"7"}`, m.register("", avroFields(`{"name":"id","type":["null","long"]}`))+avroLong(1)+avroLong(7), "v")
	p.does(`put {"id":"7"}`, m.register("PROTOBUF", proto3+`message L { uint64 id = 1; }`)+"\x00\x08\x07", "v")
	either := m.register("PROTOBUF", proto3+`message K { oneof id { int32 a = 1; int32 b = 2; } }`)
	p.does(`put {"a":"7"}`, either+"\x00\x08\x07", "v")
	p.does(`put {"b":"7"}`, either+"\x00\x10\x07", "v")
	p.refuses("__key_schema_id", "7", "v")
	decodetest.Finish(t, p.Values)
}

func TestIDColumnsIdentifyRowsAndTombstones(t *testing.T) {
	t.Parallel()
	one := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "json", IDColumns: []string{"user-id"}})
	one.does("put 7", absent, `{"user-id":7.0}`)
	one.does("delete 7", "7", absent)
	one.does("delete 7", `{"user-id": 7}`, "null")
	one.does("delete 7", absent, `{"user-id":7,"__deleted":"true"}`)
	one.refuses(`"user-id" is missing or null`, "7", `{"user-id":null}`)
	for _, key := range []string{absent, `{"other":7}`, "\x00\x00\x00\x07"} {
		one.refuses("its key does not say which", key, absent)
	}
	require.Equal(t, []string{"user_id"}, one.IdentityColumns())

	two := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "json", KeyFormat: "json", IDColumns: []string{"shop.id", "n"}})
	two.does(`put ["1","a"]`, "not JSON", `{"shop":{"id":"a"},"n":1}`)
	two.does(`delete ["1","a"]`, `{"n":1,"shop.id":"a","more":0}`, absent)
	two.refuses("its key does not say which", `"a"`, absent)
	require.Nil(t, two.IdentityColumns())

	scalar := newTopic(t, decode.Options{Mode: "upsert", ValueFormat: "json", KeyFormat: "json", IDColumns: []string{"id"}})
	scalar.does("delete a", `"a"`, absent)
}

// It is not parallel, as it counts the whole process's allocations.
func TestAnIdentityAllocatesNothing(t *testing.T) {
	for _, options := range []decode.Options{
		{Mode: "upsert", ValueFormat: "json", KeyFormat: "json"},
		{Mode: "upsert", ValueFormat: "json", IDColumns: []string{"a", "b"}},
	} {
		p, record := newTopic(t, options), recordOf(`{"b":"x","a":12.50}`, absent)
		require.Zero(t, testing.AllocsPerRun(100, func() { _, _ = p.Rows.Add(t.Context(), record) }))
		want := `delete {"a":"12.5","b":"x"}`
		if options.IDColumns != nil {
			want = `delete ["12.5","x"]`
		}
		p.does(want, string(record.Key), absent)
	}
}
