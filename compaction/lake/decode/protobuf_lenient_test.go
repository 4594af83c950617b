package decode_test

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

const (
	proto3     = `syntax = "proto3"; `
	spelledMap = `repeated TagsEntry tags = 1; message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }`
)

func TestProtobufSchemasThatRegistriesAcceptGiveRows(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ text, body, schema, row string }{
		"a map that is spelt out": {
			proto3 + `message M { ` + spelledMap + ` }`, "\x0a\x05\x0a\x01k\x10\x02", "tags map[utf8]int32", `{"tags":{"k":2}}`,
		},
		"an entry that is named otherwise": {
			proto3 + `package p; message M { repeated .p.M.E userIDs = 1; message E { option map_entry = true; optional int32 key = 1; optional M value = 2; } }`,
			"\x0a\x02\x08\x02", "userIDs map[int32]utf8", `{"userIDs":{"2":"{\"userIDs\":{}}"}}`,
		},
		"an option without its import": {
			proto3 + `message M { option (confluent.message_meta).doc = "d"; int32 n = 1 [(confluent.field_meta) = {tags: ["PII"]}]; }`,
			"\x08\x01", "n int32", `{"n":1}`,
		},
		"an import that is not registered": {
			proto3 + `import "buf/validate/validate.proto"; import "google/api/annotations.proto";
			message M { int32 n = 1 [(buf.validate.field).int32.gt = 0]; } service S { rpc Get(M) returns (other.Reply); }`,
			"\x08\x01", "n int32", `{"n":1}`,
		},
		"options that are unknown or wrong": {
			proto3 + `option php_generic_services = true; message M { int32 n = 1 [packed = true, novel = 1, default = 4]; }`, "", "n int32", `{"n":0}`,
		},
		"a variant": {
			proto3 + `import "confluent/type/variant.proto"; message M { confluent.type.Variant v = 1; }`,
			"\x0a\x06\x0a\x01\x01\x12\x01\x04", "v {metadata binary, value binary}", `{"v":{"metadata":"0x01","value":"0x04"}}`,
		},
		"the decimal's other path": {
			proto3 + `import "confluent/types/decimal.proto"; message M { confluent.type.Decimal d = 1; }`,
			"\x0a\x05\x0a\x01\x85\x18\x02", "d utf8", `{"d":"-1.23"}`,
		},
		"localized text": {
			proto3 + `import "google/type/localized_text.proto"; message M { google.type.LocalizedText t = 1; }`,
			"\x0a\x03\x0a\x01a", "t {text utf8, language_code utf8}", `{"t":{"text":"a","language_code":""}}`,
		},
		"enums that share a name": {
			proto3 + `enum A { NONE = 0; } enum B { NONE = 0; X = 1; Y = 1; } message M { A a = 1; B b = 2; }`, "\x10\x01", "a utf8, b utf8", `{"a":"NONE","b":"X"}`,
		},
		"fields with one JSON name": {proto3 + `message M { int32 a_b = 1; int32 aB = 2; }`, "\x10\x01", "a_b int32, aB int32", `{"a_b":0,"aB":1}`},
		"no syntax and no labels":   {`message M { int32 n = 1; }`, "\x08\x01", "n int32", `{"n":1}`},
		"an edition": {
			`edition = "2023"; option features.field_presence = IMPLICIT;
			message M { int32 a = 1; int32 b = 2 [features.field_presence = EXPLICIT]; N n = 3 [features.message_encoding = DELIMITED]; } message N { int32 c = 1; }`,
			"\x1b\x08\x01\x1c", "a int32, b int32, n {c int32}", `{"a":0,"n":{"c":1}}`,
		},
		"a group": {`syntax = "proto2"; message M { repeated group G = 1 { optional int32 n = 2; } }`, "\x0b\x10\x01\x0c", "g []{n int32}", `{"g":[{"n":1}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			decodetest.Play(t, "registry", m.Registry, test.schema, decodetest.Becomes(m.register("PROTOBUF", test.text)+"\x00"+test.body, test.row))
		})
	}
}

func TestAReferenceThatIsGoneAndGaveOnlyOptionsIsNotMissed(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	start := m.register("PROTOBUF", proto3+`import "rules.proto"; message M { int32 n = 1 [(rule) = 1]; }`, "rules.proto")
	decodetest.Play(t, "registry", m.Registry, "n int32", decodetest.Becomes(start+"\x00\x08\x01", `{"n":1}`))
}

func TestMessageIndexesBesideAMap(t *testing.T) {
	t.Parallel()
	const (
		nested  = ` message A { int32 a = 1; } message B { int32 b = 1; } message C { string c = 1; } }`
		short   = proto3 + `message M { map<string, int32> tags = 1;` + nested
		spelled = proto3 + `message M { ` + spelledMap + nested
		number  = "\x08\x01"
		word    = "\x0a\x01x"
	)
	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(compileProto(t, short)))
	require.NoError(t, err)
	for name, test := range map[string]struct {
		text      string
		index     int64
		body, row string
	}{
		"Java skips an entry that the text lacks":       {short, 0, number, `{"a":1}`},
		"so the next is not taken for its neighbour":    {short, 1, number, `{"b":1}`},
		"Java counts an entry that the text has":        {spelled, 1, number, `{"a":1}`},
		"Python counts the entries of its descriptor":   {base64.StdEncoding.EncodeToString(descriptor), 2, number, `{"b":1}`},
		"Go counts entries, past the last of the text":  {short, 3, word, `{"c":"x"}`},
		"Go counts entries, and the fields show it":     {short, 2, number, `{"b":1}`},
		"an entry is never the record":                  {spelled, 0, number, `{"a":1}`},
		"fields that no candidate has are only unknown": {short, 1, number + "\x10\x01", `{"b":1,"_unknown":"0x1001"}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			require.Equal(t, decodetest.ParseJSON(t, test.row), m.rowOf(t, m.register("PROTOBUF", test.text)+"\x04\x00"+avroLong(test.index)+test.body))
		})
	}
}

func TestAProtobufValueThatItsTypeCannotHoldCostsOnlyThatValue(t *testing.T) {
	t.Parallel()
	const imports = `import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
		import "google/protobuf/wrappers.proto"; import "confluent/type/decimal.proto"; message Empty {} `
	for name, test := range map[string]struct{ typ, value, rest string }{
		"a string in Latin-1":         {"string", "\xe9", `{"base64":"6Q=="}`},
		"a wrapped one":               {"google.protobuf.StringValue", "\x0a\x01\xe9", `{"base64":"6Q=="}`},
		"milliseconds as seconds":     {"google.protobuf.Timestamp", "\x08\x80\x80\x80\x80\x80\x20", `{"seconds":1099511627776,"nanos":0}`},
		"too many nanoseconds":        {"google.protobuf.Timestamp", "\x10\x80\x94\xeb\xdc\x03", `{"seconds":0,"nanos":1000000000}`},
		"a vast scale":                {"confluent.type.Decimal", "\x18\xff\x7f", `{"base64":"GP9/"}`},
		"a field in an empty message": {"Empty", "\x08\x01", `{"base64":"CAE="}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := startRegistry(t)
			start := m.register("PROTOBUF", proto3+imports+`message M { `+test.typ+` v = 1; int32 n = 2; }`) + "\x02\x02"
			require.Equal(t, map[string]any{"n": decodetest.ParseJSON(t, "7"), "_rest": map[string]any{"v": test.rest}},
				m.rowOf(t, start+"\x0a"+string(rune(len(test.value)))+test.value+"\x10\x07"))
		})
	}
}

func TestAProtobufValueThatJSONCannotExpressCostsOnlyThatValue(t *testing.T) {
	t.Parallel()
	const text = proto3 + `import "google/protobuf/struct.proto"; message M { google.protobuf.Value v = 1; int32 n = 2; }`
	m := startRegistry(t)
	require.Equal(t, decodetest.ParseJSON(t, `{"n":7,"_rest":{"v":"{\"base64\":\"EQAAAAAAAPB/\"}"}}`),
		m.rowOf(t, m.register("PROTOBUF", text)+"\x00"+protoRecord(t, text, "M", `v { number_value: inf } n: 7`)))
}
