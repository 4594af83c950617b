package decode_test

import (
	"encoding/base64"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

const (
	protoEverything = `syntax = "proto3";
		import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
		import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto"; import "google/protobuf/empty.proto";
		message Everything {
			enum State { NEW = 0; PAID = 1; }
			message Node { int32 n = 1; repeated Node children = 2; }
			int32 zero = 1; optional string unset = 2; uint32 u32 = 3; uint64 u64 = 4; sint64 s = 5; float f = 6; bytes raw = 7;
			repeated State states = 8; map<int32, Node> nodes = 9;
			oneof choice { string word = 10; bool flag = 11; }
			google.protobuf.Timestamp at = 12; repeated google.protobuf.Timestamp times = 13;
			google.protobuf.Duration took = 14; google.protobuf.Int64Value count = 15;
			google.protobuf.Struct free = 16; google.protobuf.Empty ping = 17;
		}`
	protoEverythingRecord = `u32: 4294967295 u64: 18446744073709551615 s: -5 f: 0.5 raw: "a" states: [PAID, 7]
		nodes { key: -1 value { n: 1 children { n: 2 } } } flag: false at { seconds: 1 nanos: 2003 } times { seconds: 2 }
		took { seconds: 3 } count {} free { fields { key: "k" value { list_value { values { number_value: 1 } } } } } ping {}`
)

func compileProto(t testing.TB, schema string) linker.File {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{"test.proto": schema}),
	})}
	files, err := compiler.Compile(t.Context(), "test.proto")
	require.NoError(t, err)
	return files[0]
}

// protoRecord encodes a message that is given in the text format.
func protoRecord(t testing.TB, schema string, name protoreflect.Name, text string) string {
	message := dynamicpb.NewMessage(compileProto(t, schema).Messages().ByName(name))
	require.NoError(t, prototext.Unmarshal([]byte(text), message))
	body, err := proto.Marshal(message)
	require.NoError(t, err)
	return string(body)
}

func TestProtobufTypes(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	start := m.register("PROTOBUF", protoEverything) + "\x00"
	record := decodetest.Becomes(start+protoRecord(t, protoEverything, "Everything", protoEverythingRecord),
		`{"zero":0,"u32":4294967295,"u64":18446744073709551615,"s":-5,"f":0.5,"raw":"0x61","states":["PAID","7"],
		"nodes":{"-1":{"n":1,"children":["{\"n\":2,\"children\":[]}"]}},"flag":false,"at":"1970-01-01 00:00:01.000002","at_nanos":3,
		"times":[{"time":"1970-01-01 00:00:02"}],"took":{"seconds":3,"nanos":0},"count":0,"free":"{\"k\":[1]}","ping":true}`)
	decodetest.Play(t, "registry", m.Registry, "zero int32, unset utf8, u32 int64, u64 decimal(20,0), s int64, f float32, raw binary, "+
		"states []utf8, nodes map[int32]{n int32, children []utf8}, word utf8, flag bool, at timestampUTC, "+
		"times []{time timestampUTC, nanos int32}, took {seconds int64, nanos int32}, count int64, free utf8, ping bool, at_nanos int32, _unknown binary",
		record, decodetest.Commit, record,
		decodetest.Becomes(start+"\xf8\x01\x01", `{"zero":0,"u32":0,"u64":0,"s":0,"f":0,"raw":"0x","states":[],"nodes":{},"times":[],"_unknown":"0xf80101"}`),
		decodetest.Dies(start+"\x12\x05a", "does not match schema 1"))
}

func TestProtobufMessageIndexes(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	start := m.register("PROTOBUF", `syntax = "proto2"; message A { optional int32 a = 1; }
		message B { required int32 b = 1; message C { optional int32 c = 1; } message D { optional int32 d = 1; } }`)
	decodetest.Play(t, "registry", m.Registry, "a int32, b int32, d int32",
		decodetest.Becomes(start+"\x00\x08\x01", `{"a":1}`), decodetest.Becomes(start+"\x02\x00\x08\x01", `{"a":1}`),
		decodetest.Becomes(start+"\x02\x02\x08\x02", `{"b":2}`), decodetest.Becomes(start+"\x04\x02\x02\x08\x03", `{"d":3}`),
		decodetest.Dies(start, "indexes"), decodetest.Dies(start+"\x02\x04", "indexes"), decodetest.Dies(start+"\x04\x02", "indexes"), decodetest.Dies(start+"\x01", "indexes"),
		decodetest.Becomes(start+"\x02\x02", `{}`))
}

func TestProtobufReferencesAndEvolution(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	point := protodesc.ToFileDescriptorProto(compileProto(t, `syntax = "proto3"; package geo; message Point { int32 x = 1; } message Unused { int32 a = 1; int32 b_c = 2; }`))
	for _, field := range point.GetMessageType()[1].GetField() {
		field.JsonName = nil // As in Python.
	}
	descriptor, err := proto.Marshal(point)
	require.NoError(t, err)
	m.share("geo/point.proto", "PROTOBUF", base64.StdEncoding.EncodeToString(descriptor))
	v1 := decodetest.Becomes(m.register("PROTOBUF", `syntax = "proto3"; import "geo/point.proto"; message M { int32 n = 1 [json_name = ""]; geo.Point p = 2 [json_name = ""]; }`, "geo/point.proto")+
		"\x00\x08\x01\x12\x02\x08\x02", `{"n":1,"p":{"x":2}}`)
	v2 := decodetest.Becomes(m.register("PROTOBUF", `syntax = "proto3";
		import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
		message M { int64 n = 1; confluent.type.Decimal price = 3 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}]; google.type.Date day = 4; }`)+
		"\x00\x08\x02\x1a\x05\x0a\x01\x85\x18\x02\x22\x02\x10\x05", `{"n":2,"price":-1.23,"_rest":{"day":"{\"year\":0,\"month\":5,\"day\":0}"}}`)
	decodetest.Play(t, "registry", m.Registry, "n int64, p {x int32}, price decimal(38,2), day date32, _rest map[utf8]utf8", v1, decodetest.Commit, v1, v2, v1)
}
