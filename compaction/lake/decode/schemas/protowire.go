package schemas

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// protoScalars says how each kind of field is encoded, and what it becomes.
var protoScalars = [protoreflect.Sint64Kind + 1]struct {
	wire   protowire.Type
	column tape.Kind
}{
	protoreflect.BoolKind:     {protowire.VarintType, tape.Bool},
	protoreflect.EnumKind:     {protowire.VarintType, tape.String},
	protoreflect.Int32Kind:    {protowire.VarintType, tape.Int},
	protoreflect.Sint32Kind:   {protowire.VarintType, tape.Int},
	protoreflect.Uint32Kind:   {protowire.VarintType, tape.Long},
	protoreflect.Int64Kind:    {protowire.VarintType, tape.Long},
	protoreflect.Sint64Kind:   {protowire.VarintType, tape.Long},
	protoreflect.Uint64Kind:   {protowire.VarintType, tape.Decimal},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, tape.Int},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, tape.Long},
	protoreflect.FloatKind:    {protowire.Fixed32Type, tape.Float},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, tape.Long},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, tape.Decimal},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, tape.Double},
	protoreflect.StringKind:   {protowire.BytesType, tape.String},
	protoreflect.BytesKind:    {protowire.BytesType, tape.Binary},
}

func protoScalarType(kind protoreflect.Kind) *tape.Type {
	typ := &tape.Type{Kind: protoScalars[kind].column}
	if typ.Kind == tape.Decimal {
		typ.Precision = 20 // The digits of 2^64.
	}
	return typ
}

// protoValue is one value as it is encoded. The zero value is every type's default.
type protoValue struct {
	field *protoField
	bits  uint64
	bytes []byte
}

// protoValues is a stack of the values of the messages that are being read.
type protoValues []protoValue

// split appends a message's values, in the order of its fields, and returns the bytes of the fields that the
// schema lacks.
func (values *protoValues) split(m *protoMessage, body []byte) (unknown []byte, err error) {
	first, oneofValues := len(*values), 0
	for len(body) > 0 {
		number, wire, size := protowire.ConsumeField(body)
		if size < 0 {
			return nil, fmt.Errorf("a field of %s is malformed: %w", m.name[1:], protowire.ParseError(size))
		}
		encoded := body[:size]
		body = body[size:]
		f := m.byNumber[number]
		if f == nil || !f.takes(wire) {
			unknown = append(unknown, encoded...)
			continue
		}
		_, _, tagBytes := protowire.ConsumeTag(encoded)
		if err := values.add(f, number, wire, encoded[tagBytes:]); err != nil {
			return nil, err
		}
		if f.oneof != 0 {
			oneofValues++
		}
	}
	if oneofValues > 1 {
		values.dropReplaced(first)
	}
	slices.SortStableFunc((*values)[first:], func(a, b protoValue) int { return a.field.position - b.field.position })
	return unknown, nil
}

// takes says whether a value of that wire type is the field's. Any other counts as an unknown field.
func (f *protoField) takes(wire protowire.Type) bool {
	if f.message != nil {
		return wire == protowire.BytesType || wire == protowire.StartGroupType
	}
	return wire == protoScalars[f.kind].wire || (f.repeated && wire == protowire.BytesType)
}

// add appends a value that is known to be well formed, or the elements of a packed list.
func (values *protoValues) add(f *protoField, number protowire.Number, wire protowire.Type, encoded []byte) error {
	elementWire := protoScalars[f.kind].wire
	if f.message != nil || wire == elementWire {
		_, err := values.addOne(f, number, wire, encoded)
		return err
	}
	packed, _ := protowire.ConsumeBytes(encoded)
	for len(packed) > 0 {
		size, err := values.addOne(f, number, elementWire, packed)
		if err != nil {
			return err
		}
		packed = packed[size:]
	}
	return nil
}

func (values *protoValues) addOne(f *protoField, number protowire.Number, wire protowire.Type, raw []byte) (int, error) {
	value := protoValue{field: f}
	var size int
	switch wire {
	case protowire.VarintType:
		value.bits, size = protowire.ConsumeVarint(raw)
	case protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(raw)
		value.bits = uint64(bits)
	case protowire.Fixed64Type:
		value.bits, size = protowire.ConsumeFixed64(raw)
	case protowire.StartGroupType:
		value.bytes, size = protowire.ConsumeGroup(number, raw)
	default:
		value.bytes, size = protowire.ConsumeBytes(raw)
	}
	if size < 0 {
		return 0, fmt.Errorf("the field %s is malformed: %w", f.name, protowire.ParseError(size))
	}
	if len(*values) >= tape.MaxTokens {
		return 0, tape.ErrTooMany
	}
	*values = append(*values, value)
	return size, nil
}

// dropReplaced removes, from an index on, the values that another member of their oneof follows.
func (values *protoValues) dropReplaced(first int) {
	last, replaced := map[int]*protoField{}, map[int]bool{}
	own := (*values)[first:]
	for i, value := range slices.Backward(own) {
		oneof := value.field.oneof
		if oneof == 0 {
			continue
		}
		last[oneof] = cmp.Or(last[oneof], value.field)
		replaced[oneof] = replaced[oneof] || last[oneof] != value.field
		if replaced[oneof] {
			own[i].field = nil
		}
	}
	own = slices.DeleteFunc(own, func(value protoValue) bool { return value.field == nil })
	*values = (*values)[:first+len(own)]
}

// of returns a field's values, among those of one message.
func (values protoValues) of(f *protoField) protoValues {
	start, _ := slices.BinarySearchFunc(values, f.position, func(value protoValue, position int) int {
		return cmp.Compare(value.field.position, position)
	})
	end := start
	for end < len(values) && values[end].field == f {
		end++
	}
	return values[start:end]
}

// single returns the value of a field that is not repeated. If it was sent several times, a scalar is the
// last one, and a message is all of them merged.
func (values protoValues) single(f *protoField) protoValue {
	values = values.of(f)
	switch {
	case len(values) == 0:
		return protoValue{field: f}
	case len(values) == 1 || f.message == nil:
		return values[len(values)-1]
	}
	merged := protoValue{field: f}
	for _, value := range values {
		merged.bytes = append(merged.bytes, value.bytes...)
	}
	return merged
}

// token returns the token for a value that is no message.
func (value protoValue) token() tape.Token {
	f, bits := value.field, value.bits
	token := tape.Token{Kind: protoScalars[f.kind].column}
	switch f.kind {
	case protoreflect.BoolKind:
		token.Int = int64(min(bits, 1))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		token.Int = int64(int32(bits))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		token.Int = int64(uint32(bits))
	case protoreflect.Sint32Kind:
		token.Int = protowire.DecodeZigZag(bits & math.MaxUint32)
	case protoreflect.Sint64Kind:
		token.Int = protowire.DecodeZigZag(bits)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		token = tape.DecimalToken(decimal128.FromU64(bits), 0)
	case protoreflect.FloatKind:
		token.Int = int64(math.Float64bits(float64(math.Float32frombits(uint32(bits)))))
	case protoreflect.BytesKind:
		token.Bytes = value.bytes
	case protoreflect.StringKind:
		token = tape.TextToken(value.bytes)
	case protoreflect.EnumKind:
		token.Bytes = f.symbols[int32(bits)]
		if token.Bytes == nil {
			token.Bytes = strconv.AppendInt(nil, int64(int32(bits)), 10)
		}
	default:
		token.Int = int64(bits)
	}
	return token
}
