package decode_test

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

func avroLong(n int64) string { return string(binary.AppendVarint(nil, n)) }

func avroBytes(raw string) string { return avroLong(int64(len(raw))) + raw }

func TestAvroSchemasThatRegistriesAcceptGiveRows(t *testing.T) {
	t.Parallel()
	const decimal = `{"name":"v","type":{"type":"bytes","logicalType":"decimal",`
	for name, test := range map[string]struct{ field, body, schema, row string }{
		"a null default for a string":  {`{"name":"v","type":"string","default":null}`, "\x02a", "v utf8", `{"v":"a"}`},
		"a text default for an int":    {`{"name":"v","type":"int","default":"0"}`, "\x02", "v int32", `{"v":1}`},
		"a default of no branch":       {`{"name":"v","type":["null","int"],"default":""}`, "\x02\x02", "v int32", `{"v":1}`},
		"a default of no symbol":       {`{"name":"v","type":{"type":"enum","name":"E","symbols":["a-b"],"default":"c"}}`, "\x00", "v utf8", `{"v":"a-b"}`},
		"odd attributes":               {`{"name":"v","type":"int","order":"up","doc":1,"aliases":[1]}`, "\x02", "v int32", `{"v":1}`},
		"comments":                     {`/* "x" */ {"name":"v","doc":"\"//","type":"int"} // it` + "\n", "\x02", "v int32", `{"v":1}`},
		"a scale above the precision":  {decimal + `"precision":64,"scale":127}}`, "\x02a", "v binary", `{"v":"0x61"}`},
		"a negative scale":             {decimal + `"precision":9,"scale":-2}}`, "\x02a", "v binary", `{"v":"0x61"}`},
		"no precision":                 {decimal + `"scale":2}}`, "\x02a", "v binary", `{"v":"0x61"}`},
		"a precision that is text":     {decimal + `"precision":"nine"}}`, "\x02a", "v binary", `{"v":"0x61"}`},
		"a fixed that is too small":    {`{"name":"v","type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":3}}`, "a", "v binary", `{"v":"0x61"}`},
		"a fixed just large enough":    {`{"name":"v","type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":2}}`, "a", "v decimal(2,0)", `{"v":97}`},
		"a logical type of other type": {`{"name":"v","type":{"type":"string","logicalType":"timestamp-millis"}}`, "\x02a", "v utf8", `{"v":"a"}`},
		"a logical type of no name":    {`{"name":"v","type":{"type":"int","logicalType":7}}`, "\x02", "v int32", `{"v":1}`},
		"a name before its definition": {`{"name":"a","type":"E"},{"name":"b","type":{"type":"enum","name":"E","symbols":["X"]}}`, "\x00\x00", "a utf8, b utf8", `{"a":"X","b":"X"}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			decodetest.Play(t, "registry", m.Registry, test.schema, decodetest.Becomes(m.register("", avroFields(test.field))+test.body, test.row))
		})
	}
}

func TestAnAvroValueThatItsTypeCannotHoldCostsOnlyThatValue(t *testing.T) {
	t.Parallel()
	logical := func(underlying, name string) string {
		return `{"type":"` + underlying + `","logicalType":"` + name + `"}`
	}
	for name, test := range map[string]struct{ typ, body, rest string }{
		"an empty UUID":            {logical("string", "uuid"), "\x00", `""`},
		"infinity in milliseconds": {logical("long", "timestamp-millis"), avroLong(9223372036825200000), `9223372036825200000`},
		"infinity in microseconds": {logical("long", "timestamp-micros"), avroLong(9223372036825200000), `9223372036825200000`},
		"minus infinity":           {logical("long", "local-timestamp-micros"), avroLong(math.MinInt64), `-9223372036854775808`},
		"an infinite date":         {logical("int", "date"), avroLong(math.MaxInt32), `2147483647`},
		"24:00:00":                 {logical("long", "time-micros"), avroLong(86400e6), `86400000000`},
		"a negative time":          {logical("int", "time-millis"), avroLong(-1), `-1`},
		"too many digits":          {`{"type":"bytes","logicalType":"decimal","precision":2,"scale":1}`, "\x02\x64", `10.0`},
		"a string in Latin-1":      {`"string"`, avroBytes("\xe9"), `{"base64":"6Q=="}`},
		"a long for an int":        {`"int"`, avroLong(1 << 40), `1099511627776`},
		"a boolean of 2":           {`"boolean"`, "\x02", `2`},
		"a key in Latin-1":         {`{"type":"map","values":"int"}`, "\x02\x02\xe9\x02\x00", `{"{\"base64\":\"6Q==\"}":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			start := m.register("", avroFields(`{"name":"v","type":`+test.typ+`},{"name":"n","type":"int"}`))
			require.Equal(t, map[string]any{"n": decodetest.ParseJSON(t, "7"), "_rest": map[string]any{"v": test.rest}},
				m.rowOf(t, start+test.body+"\x0e"))
		})
	}
}

func TestAvroThatItsOwnReadersTakeIsARow(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	lists := m.register("", `{"type":"map","values":{"type":"array","items":"int"}}`)
	decodetest.Play(t, "registry", m.Registry, "value map[utf8][]int32",
		decodetest.Becomes(lists+"\x06\x02k\x02\x02\x00\x02a\x00\x02k\x04\x04\x06\x00\x00", `{"value":{"k":[2,3],"a":[]}}`))
	optional := m.register("", `["null",`+avroFields(`{"name":"n","type":"int"}`)+`]`)
	decodetest.Play(t, "registry", m.Registry, "n int32, _rest map[utf8]utf8",
		decodetest.Becomes(optional+"\x00", `{}`),
		decodetest.Becomes(optional+"\x02\x02\x00\x00", `{"n":1,"_rest":{".trailing":"{\"base64\":\"AAA=\"}"}}`))
}

func TestAvroTimesAreTextUnlessTheTableHasATimeColumn(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	value := m.register("", avroFields(`{"name":"t","type":{"type":"long","logicalType":"time-micros"}},
		{"name":"l","type":{"type":"array","items":{"type":"int","logicalType":"time-millis"}}}`)) +
		avroLong(86400e6-1) + "\x02" + avroLong(1500) + "\x00"
	step := decodetest.Becomes(value, `{"t":"23:59:59.999999","l":["00:00:01.5"]}`)
	decodetest.Play(t, "registry", m.Registry, "t utf8, l []utf8", step, decodetest.Commit, step)

	rows := decodetest.NewRows(t, "registry", []arrow.Field{
		{Name: "t", Type: arrow.FixedWidthTypes.Time64us, Nullable: true},
		{Name: "l", Type: arrow.ListOf(arrow.FixedWidthTypes.Time64us), Nullable: true},
	}, m.Registry)
	require.NoError(t, rows.Add(t.Context(), []byte(value)))
	b := decodetest.Finish(t, rows)
	require.Equal(t, "t time64, l []time64", decodetest.Describe(b.Fields))
	require.Equal(t, decodetest.ParseJSON(t, `{"t":"23:59:59.999999","l":["00:00:01.500000"]}`), b.Rows[0])
}
