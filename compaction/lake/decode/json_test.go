package decode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

// same is a document whose row looks just like it.
func same(value string) decodetest.Step { return decodetest.Step{Value: value, Row: value} }

func TestJSONBecomesColumns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		schema string
		steps  []decodetest.Step
	}{
		"fields are added at any depth": {"a int64, o {x utf8, y bool}, l []{p int64, q [][]utf8}", []decodetest.Step{
			same(`{"a":1,"o":{"x":"é\n\ud83d\ude00"}}`), same(`{"l":[{"p":1},null,{}]}`), decodetest.Commit,
			same(`{"l":[{"q":[[],["s",null]]}],"o":{"y":false}}`), same(` { } `),
		}},
		"columns appear once a type is known": {"_rest map[utf8]utf8, a {x int64}, b []int64, c utf8", []decodetest.Step{
			decodetest.Becomes(`{"a":{},"b":[],"c":null}`, `{"_rest":{"a":"{}","b":"[]"}}`), decodetest.Commit,
			same(`{"a":{"x":1},"b":[1],"c":"s"}`), decodetest.Becomes(`{"a":{},"b":[],"c":null}`, `{"a":{},"b":[]}`),
			decodetest.Becomes(`{"a":[]}`, `{"_rest":{"a":"[]"}}`),
		}},
		"a value of another type costs only itself": {"zip int64, o {l []{x int64, _rest map[utf8]utf8}}, _rest map[utf8]utf8", []decodetest.Step{
			same(`{"zip":10115,"o":{"l":[{"x":1}]}}`), decodetest.Commit,
			decodetest.Becomes(`{"zip":"01067","o":"none"}`, `{"_rest":{"zip":"\"01067\"","o":"\"none\""}}`),
			decodetest.Becomes(`{"o":{"l":[{"x":2},{"x":true}]}}`, `{"o":{"l":[{"x":2},{"_rest":{"x":"true"}}]}}`), same(`{"zip":2}`),
		}},
		"a column of strings takes any value": {"reading utf8, l []utf8", []decodetest.Step{
			same(`{"reading":"n/a","l":["a"]}`), decodetest.Commit,
			decodetest.Becomes(`{"reading":1.50,"l":[1,null,{"a":"b"}]}`, `{"reading":"1.50","l":["1",null,"{\"a\":\"b\"}"]}`),
			decodetest.Becomes(`{"reading":[]}`, `{"reading":"[]"}`), decodetest.Becomes(`{"reading":true}`, `{"reading":"true"}`),
		}},
		"an integer, then a fraction in the same batch": {"n float64, l []float64", []decodetest.Step{
			same(`{"n":1,"l":[1,2.5]}`), same(`{"n":0.25}`), decodetest.Commit, same(`{"n":3,"l":[4]}`),
		}},
		"an integer, then a fraction later": {"n float64, l []float64, whole int64", []decodetest.Step{
			same(`{"n":1,"l":[1],"whole":1}`), decodetest.Commit, same(`{"n":1.5,"l":[1,2.5]}`), decodetest.Becomes(`{"whole":2.0}`, `{"whole":2}`),
		}},
		"integers that no double holds": {"a decimal(38,9), b decimal(38,18), c decimal(38,0)", []decodetest.Step{
			decodetest.Becomes(`{"a":9007199254740993,"b":0.30000000000000004,"c":-1}`,
				`{"a":9007199254740993.000000000,"b":0.300000000000000040,"c":-1}`),
			decodetest.Becomes(`{"a":-5e-1,"b":9007199254740993,"c":9223372036854775808}`,
				`{"a":-0.500000000,"b":9007199254740993.000000000000000000,"c":9223372036854775808}`),
			decodetest.Becomes(`{"a":12345678.123456789,"c":1.2e21}`, `{"a":12345678.123456789,"c":1200000000000000000000}`),
		}},
		"numbers that no type holds beside the others": {"n float64, _rest map[utf8]utf8", []decodetest.Step{
			decodetest.Becomes(`{"n":1e999}`, `{"_rest":{"n":"1e999"}}`), decodetest.Commit, decodetest.Becomes(`{"n":1e-999}`, `{"_rest":{"n":"1e-999"}}`),
			decodetest.Becomes(`{"n":0.1234567890123456789}`, `{"_rest":{"n":"0.1234567890123456789"}}`),
			decodetest.Becomes(`{"n":1`+strings.Repeat("0", 38)+`}`, `{"_rest":{"n":"1`+strings.Repeat("0", 38)+`"}}`),
			same(`{"n":0.30000000000000004}`), decodetest.Becomes(`{"n":0.10000000000000001}`, `{"n":0.1}`), same(`{"n":5e-324}`),
			decodetest.Becomes(`{"n":9007199254740993}`, `{"_rest":{"n":"9007199254740993"}}`),
		}},
		"mixed arrays": {"first []utf8, later []int64, _rest map[utf8]utf8", []decodetest.Step{
			decodetest.Becomes(`{"first":[1, "a"],"later":[1]}`, `{"first":["1","a"],"later":[1]}`), decodetest.Commit,
			decodetest.Becomes(`{"later":[2.5, "a"]}`, `{"_rest":{"later":"[2.5,\"a\"]"}}`),
		}},
		"names": {"a_b int64, a_b_2 int64, _empty int64, _offset_2 int64, _Value_2 int64, _rest_2 int64, _1st int64, größe {_key int64}", []decodetest.Step{
			decodetest.Becomes(`{"a_b":3,"a.b":4,"":5,"_offset":6,"_Value":7,"_rest":8,"1st":9,"größe":{"_key":0}}`,
				`{"a_b":3,"a_b_2":4,"_empty":5,"_offset_2":6,"_Value_2":7,"_rest_2":8,"_1st":9,"größe":{"_key":0}}`),
			decodetest.Commit, decodetest.Becomes(`{"a.b":1,"":2,"_offset":4}`, `{"a_b_2":1,"_empty":2,"_offset_2":4}`),
		}},
		"an ambiguous name is no column's": {"ID_1 int64, a_b_1 int64, id_2 int64, a_b_2 int64, Id_3 int64", []decodetest.Step{
			decodetest.Becomes(`{"ID":7,"a.b":1}`, `{"ID":7,"a_b":1}`), decodetest.Commit,
			decodetest.Becomes(`{"id":8,"ID":9,"a_b":2}`, `{"id_2":8,"ID_1":9,"a_b_2":2}`), decodetest.Commit,
			decodetest.Becomes(`{"Id":1,"ID":2,"a.b":3}`, `{"Id_3":1,"ID_1":2,"a_b_1":3}`),
		}},
		"the last of repeated keys counts": {"a int64, _rest map[utf8]utf8, a_1 int64", []decodetest.Step{
			decodetest.Becomes(`{"a":[],"a":1}`, `{"a":1,"_rest":{"a#1":"[]"}}`),
			decodetest.Becomes(`{"a":1,"a":2,"a#1":0,"a":3}`, `{"a":3,"a_1":0,"_rest":{"a#2":"1","a#3":"2"}}`),
			decodetest.Becomes(`{"b":[],"b":{}}`, `{"_rest":{"b":"{}","b#1":"[]"}}`),
			decodetest.Becomes(`{"a":1,"a":null}`, `{"_rest":{"a#1":"1"}}`),
		}},
		"what is not an object": {"_root []{a int64}, _rest map[utf8]utf8", []decodetest.Step{
			decodetest.Becomes(`null`, `{}`), decodetest.Becomes(`[{"a":1}]`, `{"_root":[{"a":1}]}`), decodetest.Becomes(`5`, `{"_rest":{"_root":"5"}}`),
		}},
		"a byte order mark, and half an emoji": {"a utf8", []decodetest.Step{
			decodetest.Becomes("\uFEFF"+`{"a":"x\ud83d"}`, `{"a":"x\ufffd"}`),
			decodetest.Becomes(`{"a":"\ud83dx\ude00\ud83d\u0041\ud83d\n\ud83d\ud83d\ude00"}`, `{"a":"\ufffdx\ufffd\ufffdA\ufffd\n\ufffd\ud83d\ude00"}`),
		}},
		"what a registry's serializer wrote": {"", []decodetest.Step{
			decodetest.Dies("\x00\x00\x00\x00\x07\x0e", "set iceberg.value.format=registry"),
			decodetest.Dies("\x00\x00\x00\x00\x07"+`{"a":1}`, "set iceberg.value.format=registry"),
		}},
		"what cannot be parsed": {"", []decodetest.Step{
			decodetest.Dies(``, "not valid JSON"), decodetest.Dies(`{"a":1`, "not valid JSON"), decodetest.Dies(`{"a":01}`, "not valid JSON"),
			decodetest.Dies(`{"a":NaN}`, "not valid JSON"), decodetest.Dies(`{} {}`, "more after"), decodetest.Dies("{\"a\":\"\xff\"}", "not UTF-8"),
			decodetest.Dies(strings.Repeat(`{"a":`, 100_000), "nests more than"),
		}},
	} {
		t.Run(name, func(t *testing.T) { decodetest.Play(t, "json", nil, c.schema, c.steps...) })
	}
}

func TestEndlessKeysAndDepthLeaveTheSchemaBounded(t *testing.T) {
	t.Parallel()
	rows := decodetest.NewRows(t, "json", nil, nil)
	var documents []string
	add := func(document string) {
		documents = append(documents, document)
		require.NoError(t, rows.Add(t.Context(), []byte(document)))
	}
	add(strings.Repeat(`{"deep":`, 100) + "1" + strings.Repeat("}", 100))
	for i := range 300 {
		add(fmt.Sprintf(`{"users":{"u%d":%d}}`, i, i))
	}
	add(`{"later":true,"` + strings.Repeat("k", 256) + `":1}`)
	for i := range 100 {
		add(fmt.Sprintf(`{"a%d":1,"b%[1]d":1,"c%[1]d":1,"d%[1]d":1,"e%[1]d":1,"f%[1]d":1,"g%[1]d":1,"h%[1]d":1}`, i))
	}
	b := decodetest.Finish(t, rows)
	require.Equal(t, 16, strings.Count(decodetest.Describe(b.Fields[:1]), "deep"))
	require.Equal(t, 251, b.Fields[1].Type.(*arrow.StructType).NumFields())
	require.Equal(t, "later bool, _rest map[utf8]utf8", decodetest.Describe(b.Fields[2:4]))
	require.InDelta(t, 1000, strings.Count(decodetest.Describe(b.Fields), ",")+1, 30)
	for i, document := range documents {
		decodetest.RequireGivesBack(t, document, b.Fields, b.Rows[i])
	}
}

func TestARecordCannotSwellWithoutBound(t *testing.T) {
	t.Parallel()
	var members []string
	for i := range 200 {
		members = append(members, fmt.Sprintf(`"f%d":1`, i))
	}
	wide, empties := "{"+strings.Join(members, ",")+"}", strings.Repeat("{},", 200_000)
	rows := decodetest.NewRows(t, "json", nil, nil)
	require.NoError(t, rows.Add(t.Context(), []byte(`{"l":[`+wide+`]}`)))
	require.NoError(t, rows.Add(t.Context(), []byte(`{"l":[`+empties+wide+`]}`)))
	require.EqualValues(t, 1, rows.RestValues())
	require.Less(t, rows.Bytes(), 2*len(empties))
}

func TestNewColumnsWaitForTheNextBatchWhenTheirNullsWouldFillMemory(t *testing.T) {
	t.Parallel()
	rows := decodetest.NewRows(t, "json", nil, nil)
	for range 100_000 {
		require.NoError(t, rows.Add(t.Context(), nil))
	}
	var members []string
	for i := range 200 {
		members = append(members, fmt.Sprintf(`"f%d":1`, i))
	}
	wide := []byte("{" + strings.Join(members, ",") + "}")
	require.ErrorIs(t, rows.Add(t.Context(), wide), decode.ErrFull)
	fields, _ := rows.Finish()
	require.Empty(t, fields)
	require.NoError(t, rows.Add(t.Context(), wide))
	require.Len(t, decodetest.Finish(t, rows).Fields, 200)
}

func TestBytesCountsWhatFinishReturns(t *testing.T) {
	t.Parallel()
	rows := decodetest.NewRows(t, "json", nil, nil)
	for range 1000 {
		require.NoError(t, rows.Add(t.Context(), []byte(`{"s":"`+strings.Repeat("x", 100)+`","l":[1,2,3,4]}`)))
		require.NoError(t, rows.Add(t.Context(), nil))
	}
	require.InEpsilon(t, 1000*(100+4*8)+2000*2*4, rows.Bytes(), 0.1)
	decodetest.Finish(t, rows)
	require.Zero(t, rows.Bytes())
}

func TestRawKeepsNullAndEmptyApart(t *testing.T) {
	t.Parallel()
	rows := decodetest.NewRows(t, "raw", nil, nil)
	for _, value := range [][]byte{{0xff}, nil, {}} {
		require.NoError(t, rows.Add(t.Context(), value))
	}
	b := decodetest.Finish(t, rows)
	require.Equal(t, "_value binary", decodetest.Describe(b.Fields))
	require.Equal(t, []map[string]any{{"_value": "0xff"}, {}, {"_value": "0x"}}, b.Rows)
}

func TestColumnsThatOthersMadeAreKept(t *testing.T) {
	t.Parallel()
	known := []arrow.Field{
		{Name: "_value", Type: arrow.BinaryTypes.Binary},
		{Name: "hash", Type: &arrow.FixedSizeBinaryType{ByteWidth: 4}},
		{Name: "n", Type: arrow.PrimitiveTypes.Int32},
		{Name: "price", Type: &arrow.Decimal128Type{Precision: 5, Scale: 2}},
	}
	rows := decodetest.NewRows(t, "json", known, nil)
	require.NoError(t, rows.Add(t.Context(), []byte(`{"_value":1,"hash":"abcd","n":1,"price":1.25}`)))
	require.NoError(t, rows.Add(t.Context(), []byte(`{"n":3000000000,"price":0.125}`)))
	b := decodetest.Finish(t, rows)
	require.Equal(t, decodetest.ParseJSON(t, `{"_value_2":1,"_rest":{"hash":"\"abcd\""},"n":1,"price":1.250000000}`), b.Rows[0])
	require.Equal(t, decodetest.ParseJSON(t, `{"n":3000000000,"price":0.125000000}`), b.Rows[1])

	rows = decodetest.NewRows(t, "raw", b.Fields, nil)
	require.NoError(t, rows.Add(t.Context(), []byte{1}))
	again := decodetest.Finish(t, rows)
	require.Equal(t, decodetest.Describe(b.Fields), decodetest.Describe(again.Fields))
	require.Equal(t, []map[string]any{{"_value": "0x01"}}, again.Rows)
}

func TestBadSetUpsAreRefused(t *testing.T) {
	t.Parallel()
	_, err := decode.NewRows(decode.Options{ValueFormat: "xml"}, nil)
	require.ErrorContains(t, err, `"xml"`)
	_, err = decode.NewRows(decode.Options{ValueFormat: "registry"}, nil)
	require.ErrorContains(t, err, "tarn.schema.registry.url")
	_, err = decode.NewRows(decode.Options{ValueFormat: "raw"}, []arrow.Field{{Name: "_value", Type: arrow.BinaryTypes.String}})
	require.ErrorContains(t, err, "not binary")
}
