package schema

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

func mustParse(t *testing.T, typ Type, text string, references ...Reference) *Schema {
	t.Helper()
	s, err := Parse(&Source{Type: typ, Text: text, References: references})
	require.NoError(t, err, text)
	return s
}

func reference(name string, typ Type, text string) Reference {
	return Reference{Name: name, Source: &Source{Type: typ, Text: text}}
}

const proto3 = `syntax = "proto3"; `

func TestTextAndNormalizedAreStableAndDropWhatHasNoMeaning(t *testing.T) {
	for _, c := range []struct {
		typ                       Type
		written, text, normalized string
	}{
		{Avro, `{ "type": "string" }`, `"string"`, `"string"`},
		{
			Avro, "\ufeff" + `{"fields": [{"z": 1.50, "a": {"y": 1, "x": 2}, "type": ["null", "a.b.R"], "name": "next"}], // Note.` +
				"\r\n" + `"name": "a.b.R", "type": "record", "aliases": ["T", "a.b.S"]}`,
			`{"type":"record","name":"R","namespace":"a.b","fields":[{"name":"next","type":["null","R"],"z":1.50,"a":{"y":1,"x":2}}],"aliases":["T","S"]}`,
			`{"type":"record","name":"R","namespace":"a.b","fields":[{"name":"next","type":["null","R"],"a":{"x":2,"y":1},"z":1.50}],"aliases":["S","T"]}`,
		},
		{JSON, "{ \"type\": \"integer\",\r\n \"maximum\": 9007199254740993 }",
			`{"type":"integer","maximum":9007199254740993}`, `{"maximum":9007199254740993,"type":"integer"}`},
		{
			Protobuf, proto3 + "package p; // Note.\r\n message M { N n = 2; map<string,N> m = 1; message N {} }",
			"syntax = \"proto3\";\npackage p;\n\nmessage M {\n  N n = 2;\n  map<string, N> m = 1;\n\n  message N {\n  }\n}\n",
			"syntax = \"proto3\";\npackage p;\n\nmessage M {\n  map<string, .p.M.N> m = 1;\n  .p.M.N n = 2;\n\n  message N {\n  }\n}\n",
		},
	} {
		s := mustParse(t, c.typ, c.written)
		assert.Equal(t, c.text, s.Text())
		assert.Equal(t, c.normalized, s.Normalized())
		assert.Equal(t, c.text, mustParse(t, c.typ, c.text).Text())
		assert.Equal(t, c.normalized, mustParse(t, c.typ, c.normalized).Normalized())
	}
}

func TestWhatRegistriesAcceptIsAccepted(t *testing.T) {
	for typ, texts := range map[Type][]string{
		Avro: {
			`{"type":"record","name":"R","namespace":"my-db.public","fields":[{"name":"a","type":["string","null"],"default":null}]}`,
			`{"type":"record","name":"Größe","fields":[{"name":"a","type":"int","default":"none"}]}`,
			`{"type":"bytes","logicalType":"decimal","precision":2,"scale":5}`,
			`{"type":"error","name":"E","fields":[{"name":"a","type":"F"},{"name":"b","type":{"type":"fixed","name":"F","size":0}}]}`,
			`[]`,
		},
		JSON: {
			`true`, `{}`, `{"type":"string","pattern":"^(?!x)\\p{Alpha}++$"}`,
			`{"properties":{"next":{"$ref":"#"},"$ref":{"type":"string"},"s":{"$ref":"http://json-schema.org/draft-07/schema#"}}}`,
			`{"$schema":"http://json-schema.org/draft-04/schema#","type":"number","minimum":0,"exclusiveMinimum":true}`,
			`{"$id":"urn:a:b","$defs":{"a/b":{"$anchor":"x"}},"anyOf":[{"$ref":"#x"},{"$ref":"#/$defs/a~1b"}]}`,
		},
		Protobuf: {
			proto3 + `import "absent.proto"; option (undeclared) = { a: 1 b: [1, 2] }; message M { oneof none {} int32 a = 1 [(x).y = -1.5]; }`,
			proto3 + `enum A { NONE = 0; } enum B { NONE = 0; X = 1; Y = 1; } message M { A a = 1; B b = 2; }`,
			proto3 + `message M { repeated Pair p = 1; message Pair { option map_entry = true; string key = 1; int32 value = 2; } }`,
			proto3 + `import "google/type/date.proto"; import "confluent/type/decimal.proto";
				message M { google.type.Date d = 1; confluent.type.Decimal n = 2; optional bool o = 3; reserved 5 to max, 4; reserved "x"; }
				service S { rpc Get (M) returns (stream M) { option deprecated = true; } }`,
			`message M { required bytes a = 1 [default = "\001\"\xff"]; optional group G = 2 { optional double d = 3 [default = -inf]; }
				extensions 100 to 200; } extend M { optional int32 more = 100; optional int32 most = 101; }`,
			`edition = "2023"; message M { int32 a = 1 [features.field_presence = IMPLICIT]; reserved b; }`,
		},
	} {
		for _, text := range texts {
			s := mustParse(t, typ, text)
			assert.Equal(t, s.Text(), mustParse(t, typ, s.Text()).Text())
			assert.Empty(t, FullTransitive.Check(mustParse(t, typ, s.Normalized()), []*Schema{s}), text)
			if typ == Protobuf {
				serialized, err := s.Serialized()
				require.NoError(t, err)
				assert.Empty(t, Full.Check(mustParse(t, typ, serialized), []*Schema{s}), text)
			}
		}
	}
}

func TestWhatRegistriesRefuseIsRefusedWithTheCause(t *testing.T) {
	record := func(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }
	for _, c := range []struct {
		typ         Type
		text, cause string
	}{
		{"XML", `<a/>`, "AVRO, PROTOBUF or JSON"},
		{Avro, " ", "empty"},
		{Avro, `{"type":"string"} x`, "not valid JSON"},
		{Avro, `"a.Missing"`, `"a.Missing" is not defined`},
		{Avro, `["int","int"]`, `"int" twice`},
		{Avro, `[["int"]]`, "another union"},
		{Avro, record(`{"name":"a-b","type":"int"}`), `illegal character '-'`},
		{Avro, record(`{"name":"a","type":"int"},{"name":"a","type":"int"}`), `"a" twice`},
		{Avro, record(`{"name":"a"}`), `no "type"`},
		{Avro, record(`{"name":"a","type":` + record("") + `}`), "defined twice"},
		{Avro, `{"type":"enum","name":"E","symbols":["A"],"default":"B"}`, "not one of its symbols"},
		{Avro, `{"type":"fixed","name":"F","size":-1}`, `"size"`},
		{Avro, strings.Repeat(`{"type":"array","items":`, 600) + `"int"` + strings.Repeat("}", 600), "levels deep"},
		{Avro, `"int"` + strings.Repeat(" ", MaxBytes), "4 MiB"},
		{Avro, `"int"` + strings.Repeat(`/* "" `, 50_000), "not valid JSON"},
		{Protobuf, strings.Repeat(`/* {} `, 50_000), "never terminates"},
		{JSON, `[]`, "an object or a boolean"},
		{JSON, `{"properties":{"a":{"type":"text"}}}`, `at #/properties/a, "text" is not a type`},
		{JSON, `{"type":"object","required":true}`, `"required"`},
		{JSON, `{"pattern":"(a"}`, "missing closing )"},
		{JSON, `{"maximum":1e999999999}`, "digits"},
		{JSON, `{"$ref":"#/definitions/a"}`, "leads to nothing"},
		{JSON, `{"$ref":"#"}`, "only to itself"},
		{JSON, `{"$ref":"https://example.invalid/a.json"}`, "nothing is fetched"},
		{JSON, `{"$ref":"parse_test.go"}`, "nothing is fetched"},
		{Protobuf, proto3 + `message M { int32 a = }`, "syntax error"},
		{Protobuf, `nonsense`, "neither a .proto file nor"},
		{Protobuf, proto3 + `import "a.proto"; message M { A a = 1; }`, `A is not defined, and no reference gives the imports ["a.proto"]`},
		{Protobuf, proto3 + `message M { int32 a = 1; int32 b = 1; }`, "conflicting fields"},
		{Protobuf, proto3 + `message M { int32 a = 0; }`, "tag number"},
		{Protobuf, proto3 + `message M {} message M {}`, "already declared"},
		{Protobuf, proto3 + `message M { required int32 a = 1; }`, "required"},
		{Protobuf, strings.Repeat("message M {", 40) + strings.Repeat("}", 40), "depth"},
		{Protobuf, "option (a) = " + strings.Repeat("{a:", 100_000), "levels deep"},
		{Protobuf, "message " + strings.Repeat("a", 2000) + " {}", "1024 bytes"},
	} {
		_, err := Parse(&Source{Type: c.typ, Text: c.text})
		assert.ErrorContains(t, err, c.cause, "%.200s", c.text)
	}
}

func TestReferencesAreUsedButNotCopiedIn(t *testing.T) {
	address := reference("a.Address", Avro, `{"type":"record","name":"Address","namespace":"a","fields":[]}`)
	assert.Equal(t, `["null","a.Address"]`, mustParse(t, Avro, `["null", "a.Address"]`, address).Text())

	for _, id := range []string{"", `"$id":"https://example.invalid/x/root.json",`} {
		text := `{` + id + `"items":{"$ref":"other.json#/definitions/a"}}`
		text1 := mustParse(t, JSON, text, reference("other.json", JSON, `{"definitions":{"a":{"type":"string"}}}`))
		text2 := mustParse(t, JSON, text, reference("other.json", JSON, `{"definitions":{"a":{"type":"null"}}}`))
		assert.Equal(t, text, text1.Text())
		assert.NotEmpty(t, Backward.Check(text2, []*Schema{text1}))
	}
}

func TestReferencesWithExponentiallyManyPathsAreReadOnce(t *testing.T) {
	var below []Reference
	fields := ""
	for level := range 100 {
		name := fmt.Sprintf("R%d", level)
		source := &Source{Text: `{"type":"record","name":"` + name + `","fields":[` + fields + `]}`, References: below}
		below = []Reference{{name, source}, {name, source}}
		fields = `{"name":"a","type":"` + name + `"},{"name":"b","type":"` + name + `"}`
	}
	s := mustParse(t, Avro, `"R99"`, below...)
	assert.Empty(t, Full.Check(s, []*Schema{mustParse(t, Avro, `"R99"`, below...)}))

	below[0].Source.References = below
	_, err := Parse(below[0].Source)
	assert.ErrorContains(t, err, "cycle")
}

func TestADescriptorKeepsItsOptionsAndMessageIndexes(t *testing.T) {
	tags := reference("tags.proto", Protobuf, proto3+`package t; import "google/protobuf/descriptor.proto";
		message Tag { map<string, string> params = 1; } extend google.protobuf.FieldOptions { Tag tag = 5000; }`)
	written := mustParse(t, Protobuf, proto3+`package p; import "tags.proto"; option java_package = "x";
		message M { map<string, int32> m = 1; int32 a_b = 2 [json_name = "AB", (t.tag) = { params: [{key: "k", value: "v"}] }]; message N {} }`, tags)
	serialized, err := written.Serialized()
	require.NoError(t, err)

	file := new(descriptorpb.FileDescriptorProto)
	raw, err := base64.StdEncoding.DecodeString(serialized)
	require.NoError(t, err)
	require.NoError(t, proto.Unmarshal(raw, file))
	linked, err := protodesc.FileOptions{AllowUnresolvable: true}.New(file, new(protoregistry.Files))
	require.NoError(t, err)
	assert.EqualValues(t, "N", linked.Messages().Get(0).Messages().Get(0).Name(), "a map takes no index before a message")

	text := mustParse(t, Protobuf, serialized, tags).Text()
	assert.Contains(t, text, `option java_package = "x";`)
	assert.Contains(t, text, `int32 a_b = 2 [json_name = "AB", (t.tag) = { params : { key : "k" value : "v" } }];`)
	assert.Contains(t, text, "repeated .p.M.MEntry m = 1;")
	assert.Contains(t, mustParse(t, Protobuf, text, tags).Normalized(), "map<string, int32> m = 1;")
}

func TestConfluentsOptionsSurviveADescriptor(t *testing.T) {
	written := mustParse(t, Protobuf, proto3+`import "confluent/meta.proto";
		message M { int32 a = 1 [(confluent.field_meta).tags = "PII"]; }`)
	serialized, err := written.Serialized()
	require.NoError(t, err)
	assert.Contains(t, mustParse(t, Protobuf, serialized).Text(), `(confluent.field_meta) = { tags : "PII" }`)
}
