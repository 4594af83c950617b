package decode_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

const protoWire = proto3 + `enum E { A = 0; B = 1; } message M {
	int32 a = 1; sint32 b = 2; uint32 c = 3; optional sint64 d = 4; bool e = 5; E f = 6; sfixed32 g = 7; fixed64 h = 8;
	repeated sint32 i = 9; repeated fixed32 j = 10; bytes k = 11; M m = 12; repeated M ms = 13;
	oneof o { int64 x = 14; M y = 15; M z = 16; } map<int32, M> entries = 17; }`

// randomFields sends the fields of protoWire in any order, any number of times, and now and then with a wrong type.
func randomFields(random *rand.Rand, depth int) (body []byte) {
	for range random.IntN(12 - 4*depth) {
		number := protowire.Number(1 + random.IntN(18))
		bits := random.Uint64() >> random.IntN(64)
		var value []byte
		switch {
		case number == 7 || (number == 10 && bits%2 == 0):
			body = protowire.AppendFixed32(protowire.AppendTag(body, number, protowire.Fixed32Type), uint32(bits))
			continue
		case number == 8:
			body = protowire.AppendFixed64(protowire.AppendTag(body, number, protowire.Fixed64Type), bits)
			continue
		case number < 7 || number == 14 || depth == 2 || random.IntN(5) == 0:
			body = protowire.AppendVarint(protowire.AppendTag(body, number, protowire.VarintType), bits)
			continue
		case number == 9:
			value = protowire.AppendVarint(protowire.AppendVarint(nil, bits), 1)
		case number == 10:
			value = protowire.AppendFixed64(nil, bits)
		case number == 17:
			value = protowire.AppendBytes([]byte{0x08, byte(bits % 3), 0x12}, randomFields(random, depth+1))
		default:
			value = randomFields(random, depth+1)
		}
		body = protowire.AppendBytes(protowire.AppendTag(body, number, protowire.BytesType), value)
	}
	return body
}

// The library merges, replaces and unpacks what was sent, and writes each field once.
func TestProtobufIsReadAsItsOwnLibraryReadsIt(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	start, descriptor := m.register("PROTOBUF", protoWire)+"\x00", compileProto(t, protoWire).Messages().Get(0)
	sent, rewritten := decodetest.NewRows(t, "registry", nil, m.Registry), decodetest.NewRows(t, "registry", nil, m.Registry)
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		body, message := randomFields(random, 0), dynamicpb.NewMessage(descriptor)
		require.NoError(t, proto.Unmarshal(body, message))
		plain, err := proto.Marshal(message)
		require.NoError(t, err)
		require.NoError(t, sent.Add(t.Context(), append([]byte(start), body...)))
		require.NoError(t, rewritten.Add(t.Context(), append([]byte(start), plain...)))
	}
	want := decodetest.Finish(t, rewritten).Rows
	for i, row := range decodetest.Finish(t, sent).Rows {
		require.Equal(t, want[i], row, "record %d", i)
	}
}
