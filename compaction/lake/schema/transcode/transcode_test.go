package transcode

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	prefix = "\x00\x00\x00\x00\x07"
	guid   = "01010101-0101-0101-0101-010101010101"
)

// registryOf serves one schema: as the id 7, under a GUID, and as the latest of the subject s. It may import "other".
func registryOf(t *testing.T, typ, text string, other ...string) *schemas.Registry {
	mux := http.NewServeMux()
	answer := func(path string, status int, body map[string]any) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	root := map[string]any{"id": 7, "subject": "s", "schemaType": typ, "schema": text}
	if len(other) > 0 {
		root["references"] = []any{map[string]any{"name": "other", "subject": "other", "version": 1}}
		answer("/subjects/other/versions/1", http.StatusOK, map[string]any{"schemaType": typ, "schema": other[0]})
	}
	for _, path := range []string{"/schemas/ids/7", "/schemas/guids/" + guid, "/subjects/s/versions/latest"} {
		answer(path, http.StatusOK, root)
	}
	answer("/schemas/ids/9", http.StatusInternalServerError, nil)
	answer("/", http.StatusNotFound, map[string]any{"error_code": 40401})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return schemas.NewRegistry(schemas.Config{URL: server.URL})
}

func codecsOf(t *testing.T, typ, text, message string, other ...string) (*Encoder, *Decoder) {
	t.Helper()
	registry := registryOf(t, typ, text, other...)
	encoder, err := NewEncoder(t.Context(), registry, "s", message)
	require.NoError(t, err)
	return encoder, NewDecoder(registry, "topic")
}

func logicalType(kind, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q,"precision":4,"scale":2}`, kind, name)
}

var avroValues = []struct{ schema, text, hex string }{
	{`"long"`, `-9223372036854775808`, "ffffffffffffffffff01"},
	{`"long"`, `9007199254740993`, "8280808080808020"},
	{`"double"`, `"NaN"`, "000000000000f87f"},
	{`"double"`, `-0`, "0000000000000080"},
	{`"float"`, `"-Infinity"`, "000080ff"},
	{`"float"`, `0.1`, "cdcccc3d"},
	{`"bytes"`, `"AP8="`, "0400ff"},
	{`"string"`, `"<é\n"`, "083cc3a90a"},
	{logicalType("bytes", "decimal"), `"99.99"`, "04270f"},
	{logicalType("bytes", "decimal"), `"-1.28"`, "0280"},
	{logicalType("bytes", "decimal"), `"1.28"`, "040080"},
	{logicalType("bytes", "decimal"), `{"unscaled":"f/8="}`, "047fff"},
	{`{"type":"fixed","name":"F","size":3,"logicalType":"decimal","precision":4}`, `"-2"`, "fffffe"},
	{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, `"` + guid + `"`, strings.Repeat("01", 16)},
	{logicalType("int", "date"), `"1969-12-31"`, "01"},
	{logicalType("int", "date"), `2147483647`, "feffffff0f"},
	{logicalType("int", "time-millis"), `"00:00:00.001"`, "02"},
	{logicalType("long", "time-micros"), `-1`, "01"},
	{logicalType("long", "timestamp-micros"), `"1969-12-31T23:59:59.999999Z"`, "01"},
	{logicalType("long", "timestamp-nanos"), `"1677-09-21T00:12:43.145224192Z"`, "ffffffffffffffffff01"},
	{logicalType("long", "local-timestamp-millis"), `"1970-01-01T00:00:00"`, "00"},
	{`["null","int"]`, `1`, "0202"},
	{`["null","int"]`, `{"null":null}`, "00"},
	{`["int","long","null"]`, `{"long":1}`, "0202"},
	{`["null",{"type":"map","values":"int"}]`, `{"map":1}`, "0202066d61700200"},
	{`["null",{"type":"map","values":["null","int"]}]`, `{"a":null,"null":null}`, "0204026100086e756c6c0000"},
	{
		`{"type":"record","name":"a.R","fields":[{"name":"e","type":{"type":"enum","name":"E","symbols":["X","Y"]}},
			{"name":"list","type":{"type":"array","items":["boolean","R"]}}]}`,
		`{"e":"Y","list":[{"boolean":true},{"a.R":{"e":"X","list":[]}}]}`, "0204000102000000",
	},
}

func TestAvroBecomesJSONAndBackExactly(t *testing.T) {
	for _, c := range avroValues {
		encoder, decoder := codecsOf(t, "", c.schema, "")
		record, err := encoder.Encode([]byte(c.text))
		require.NoError(t, err, c.text)
		assert.Equal(t, hex.EncodeToString([]byte(prefix))+c.hex, hex.EncodeToString(record), c.text)
		decoded, err := decoder.Value(t.Context(), record, nil)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.text, string(decoded.JSON))
	}
}

func TestWhateverAvroDecodesIsTakenBack(t *testing.T) {
	random, decodable := rand.New(rand.NewPCG(1, 2)), 0
	for _, c := range avroValues {
		encoder, decoder := codecsOf(t, "AVRO", c.schema, "")
		for range 300 {
			body, _ := hex.DecodeString(c.hex)
			body[random.IntN(len(body))] = byte(random.Uint32() >> random.IntN(32))
			decoded, err := decoder.Value(t.Context(), append([]byte(prefix), body...), nil)
			if err != nil {
				continue
			}
			decodable++
			record, err := encoder.Encode(decoded.JSON)
			require.NoError(t, err, "%s", decoded.JSON)
			again, err := decoder.Value(t.Context(), record, nil)
			require.NoError(t, err)
			require.Equal(t, string(decoded.JSON), string(again.JSON))
		}
	}
	assert.Greater(t, decodable, 2000)
}

func TestAMapWhoseOnlyKeyIsNullIsNotTakenForNull(t *testing.T) {
	encoder, decoder := codecsOf(t, "", `{"type":"array","items":["null",{"type":"map","values":"null"}]}`, "")
	record, err := encoder.Encode([]byte(`[{"null":null},null]`))
	require.NoError(t, err)
	decoded, err := decoder.Value(t.Context(), record, nil)
	require.NoError(t, err)
	assert.Equal(t, `[{"null":null},null]`, string(decoded.JSON))
}

const (
	order = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"},
		{"name":"note","type":["null","string"]},
		{"name":"raw","type":"bytes","default":"\u00ff"},
		{"name":"either","type":["int","long","string"],"default":3},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"},"default":0},
		{"name":"prices","type":{"type":"array","items":{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}},"default":[]}]}`
	shop = `syntax = "proto3"; package shop; import "other"; import "google/protobuf/timestamp.proto";
		message First { int32 n = 1; }
		message Order {
			map<string, Line> lines = 1; uint64 big_id = 2; double ratio = 3; bytes raw = 4; optional int32 count = 5;
			oneof payer { string person = 6; int32 company = 7; }
			google.protobuf.Timestamp at = 8; Money price = 9;
			message Line { Size size = 1; }
			enum Size { NONE = 0; LARGE = 1; } enum Color { NONE = 0; }
		}`
	money    = `syntax = "proto3"; package shop; message Money { sint64 cents = 1; }`
	customer = `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
		"id":{"type":"integer","maximum":9007199254740993},"name":{"oneOf":[{"type":"null"},{"type":"string","pattern":"^(?!x)"}]},
		"tags":{"type":"array","items":{"$ref":"other"}}}}`
	tag = `{"type":"string","maxLength":2}`
)

func TestOtherSpellingsAndDefaultsAreTaken(t *testing.T) {
	encoder, decoder := codecsOf(t, "AVRO", order, "")
	for given, expected := range map[string]string{
		`{"id":1.0}`: `{"id":1,"note":null,"raw":"/w==","either":{"int":3},"at":"1970-01-01T00:00:00Z","prices":[]}`,
		`{"prices":[1.5,"2"],"at":"1970-01-01T01:00:01+01:00","either":"x","note":{"string":"n"},"raw":"","id":2}`: `{"id":2,` +
			`"note":"n","raw":"","either":{"string":"x"},"at":"1970-01-01T00:00:01Z","prices":["1.50","2.00"]}`,
	} {
		record, err := encoder.Encode([]byte(given))
		require.NoError(t, err)
		decoded, err := decoder.Value(t.Context(), record, nil)
		require.NoError(t, err)
		assert.Equal(t, expected, string(decoded.JSON))
	}
	tombstone, err := encoder.Encode([]byte("null"))
	require.NoError(t, err)
	assert.Nil(t, tombstone)
}

func TestProtobufAndJSONSchemaBecomeJSONAndBack(t *testing.T) {
	for _, c := range []struct{ typ, schema, other, message, text, start, name string }{
		{"PROTOBUF", shop, money, "", `{"n":0}`, "\x00", "shop.First"},
		{"PROTOBUF", shop, money, "Order.Line", `{"size":"LARGE"}`, "\x04\x02\x00", "shop.Order.Line"},
		{
			"PROTOBUF", shop, money, "shop.Order", `{"lines":{"a":{"size":7}},"big_id":"18446744073709551615","ratio":"NaN",` +
				`"raw":"AP8=","count":0,"company":0,"at":"2024-01-02T03:04:05.000000006Z","price":{"cents":"-5"}}`, "\x02\x02", "shop.Order",
		},
		{"PROTOBUF", `message M { optional int32 a_b = 1; optional int32 aB = 2; }`, money, "", `{"aB":2}`, "\x00\x10", "M"},
		{"JSON", customer, tag, "", `{"name":"<a>","id":9007199254740993,"tags":["é"]}`, `{"name"`, ""},
	} {
		encoder, decoder := codecsOf(t, c.typ, c.schema, c.message, c.other)
		record, err := encoder.Encode([]byte(" " + c.text))
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(record), prefix+c.start), "%q", record)
		decoded, err := decoder.Value(t.Context(), record, nil)
		require.NoError(t, err)
		assert.Equal(t, c.text, string(decoded.JSON))
		assert.Equal(t, encoder.Schema, decoded.Schema)
		assert.Equal(t, c.name, decoded.Schema.Message)
	}
}

func TestJSONThatDoesNotSuitIsRefusedWithTheField(t *testing.T) {
	avro, _ := codecsOf(t, "AVRO", order, "")
	protobuf, _ := codecsOf(t, "PROTOBUF", shop, "Order", money)
	jsonSchema, _ := codecsOf(t, "JSON", customer, "", tag)
	for _, c := range []struct {
		encoder     *Encoder
		text, cause string
	}{
		{avro, `{"id":1`, "not valid JSON"},
		{avro, `{}`, "field id: it is missing, and has no default"},
		{avro, `{"id":1,"id":2}`, "field id: it is given twice"},
		{avro, `{"id":1,"nope":2}`, "field nope: the record Order has no such field"},
		{avro, `{"id":2147483648}`, "field id: expected a whole number of 32 bits, and got 2147483648"},
		{avro, `{"id":1.5}`, "field id: expected a whole number"},
		{avro, `{"id":1,"note":5}`, "field note: expected a string, and got 5"},
		{avro, `{"id":1,"raw":"text!"}`, "field raw: expected bytes in base64"},
		{avro, `{"id":1,"either":5}`, `field either: 5 suits both int and long: choose one, as in {"int": ...}`},
		{avro, `{"id":1,"either":null}`, "field either: the union has no branch for null"},
		{avro, `{"id":1,"at":"2024-01-01T00:00:00.0001Z"}`, `field at: expected a text such as "2024-12-31T23:59:59.123Z"`},
		{avro, `{"id":1,"prices":[1,1.005]}`, "field prices[1]: expected a decimal of up to 2 digits before the point and 2 after"},
		{avro, `{"id":1,"prices":[100]}`, "field prices[0]: expected a decimal"},
		{protobuf, `{"nope":1}`, `at character 2: unknown field "nope"`},
		{protobuf, `{"count":"x"}`, "field count"},
		{protobuf, `{"person":"a","company":1}`, "oneof shop.Order.payer is already set"},
		{jsonSchema, `{}`, "missing property 'id'"},
		{jsonSchema, `{"id":9007199254740994}`, "field id: maximum"},
		{jsonSchema, `{"id":"a","id":1}`, "field id: it is given twice"},
		{jsonSchema, `{"id":1,"name":"x"}`, "field name: 'x' does not match pattern"},
		{jsonSchema, `{"id":1,"tags":["abc"]}`, "field tags.0: maxLength"},
	} {
		_, err := c.encoder.Encode([]byte(c.text))
		assert.ErrorContains(t, err, c.cause, c.text)
	}
	_, err := NewEncoder(t.Context(), registryOf(t, "PROTOBUF", shop, money), "s", "Nope")
	assert.ErrorContains(t, err, "only shop.First, shop.Order, shop.Order.Line")
	_, err = NewEncoder(t.Context(), registryOf(t, "AVRO", order), "absent", "")
	assert.ErrorIs(t, err, schemas.ErrNoSubject)
}

func TestTheSchemaMayBeNamedByAGUIDOrInAHeader(t *testing.T) {
	_, decoder := codecsOf(t, "PROTOBUF", shop, "", money)
	byGUID := "\x01" + strings.Repeat("\x01", 16)
	headers := []batch.Header{
		{Key: []byte("__key_schema_id"), Value: []byte(byGUID + "\x04\x02\x00")},
		{Key: []byte("__value_schema_id"), Value: []byte(prefix + "\x00")},
	}
	key, err := decoder.Key(t.Context(), []byte("\x08\x01"), headers)
	require.NoError(t, err)
	assert.Equal(t, &Decoded{JSON: []byte(`{"size":"LARGE"}`), Schema: Origin{GUID: guid, Type: "PROTOBUF", Message: "shop.Order.Line"}}, key)
	for record, headers := range map[string][]batch.Header{"\x08\x01": headers, byGUID + "\x00\x08\x01": nil} {
		value, err := decoder.Value(t.Context(), []byte(record), headers)
		require.NoError(t, err)
		assert.Equal(t, `{"n":1}`, string(value.JSON))
	}
}

func TestWhatCannotBeDecodedSaysWhy(t *testing.T) {
	_, protobuf := codecsOf(t, "PROTOBUF", shop, "", money)
	_, nulls := codecsOf(t, "AVRO", `{"type":"array","items":"null"}`, "")
	_, anything := codecsOf(t, "JSON", `{}`, "")
	_, endless := codecsOf(t, "AVRO", `{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}`, "")
	for _, c := range []struct {
		decoder       *Decoder
		record, cause string
	}{
		{nulls, "plain text", ErrNotFramed.Error()},
		{nulls, "\x00\x00\x00\x00\x08", "the registry does not have it"},
		{nulls, "\x00\x00\x00\x00\x09", ErrRegistry.Error()},
		{nulls, prefix + "\x02", "end too soon"},
		{nulls, prefix + "\x00more", "4 bytes follow"},
		{nulls, prefix + "\xfe\xff\xff\xff\xff\x01", "too large"},
		{anything, prefix + "null", "tombstone"},
		{endless, prefix, "levels deep"},
		{protobuf, prefix + "\x00\x10\x01", "a field 2, which shop.First lacks"},
		{protobuf, prefix + "\x02\x08", "name no message"},
	} {
		_, err := c.decoder.Value(t.Context(), []byte(c.record), nil)
		assert.ErrorContains(t, err, c.cause)
	}
}

func TestUnionsThatMultiplyTheWorkAreCutShort(t *testing.T) {
	nested := []byte(strings.Repeat(`{"a":`, 60) + "1" + strings.Repeat("}", 60))
	for typ, schema := range map[string]string{
		"AVRO": `{"type":"record","name":"A","fields":[{"name":"a","type":["A",{"type":"record","name":"B","fields":[{"name":"a","type":["A","B"]}]}]}]}`,
		"JSON": `{"not":{"$ref":"#/definitions/a"},"definitions":{"a":{"type":"object","anyOf":[
			{"properties":{"a":{"$ref":"#/definitions/a"}}},{"additionalProperties":{"$ref":"#/definitions/a"}}]}}}`,
	} {
		encoder, _ := codecsOf(t, typ, schema, "")
		_, err := encoder.Encode(nested)
		assert.ErrorIs(t, err, errTooManySteps, typ)
	}
}

func TestEveryDraftValidatesAndNoneFetches(t *testing.T) {
	for _, draft := range []string{"http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft/2020-12/schema"} {
		schema := `{"$schema":"` + draft + `","$id":"https://example.invalid/a/root","items":{"$ref":"other"}}`
		encoder, _ := codecsOf(t, "JSON", schema, "", tag)
		_, err := encoder.Encode([]byte(`["ab","abc"]`))
		assert.ErrorContains(t, err, "field 1: maxLength")
	}
	_, err := NewEncoder(t.Context(), registryOf(t, "JSON", `{"unevaluatedItems":{"$ref":"file:///absent.json"},
		"$schema":"https://json-schema.org/draft/2020-12/schema"}`), "s", "")
	assert.ErrorContains(t, err, "nothing is fetched")
}
