package schemas

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/logical"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// A Timestamp lies in the years 1 to 9999.
const (
	minTimestampSeconds = -62135596800
	maxTimestampSeconds = 253402300799
)

// protoJSONTypes are the messages that stand for JSON.
var protoJSONTypes = map[string]protoreflect.MessageType{
	".google.protobuf.Struct":    (*structpb.Struct)(nil).ProtoReflect().Type(),
	".google.protobuf.Value":     (*structpb.Value)(nil).ProtoReflect().Type(),
	".google.protobuf.ListValue": (*structpb.ListValue)(nil).ProtoReflect().Type(),
}

// protoReader reads Protobuf's binary encoding. The library's decoder needs a schema that a compiler would
// accept, and refuses a whole record for one string that is not UTF-8.
type protoReader struct {
	tokens    *tape.Tape
	maxTokens int
	values    protoValues
	depth     int
	strayed   bool // The record has fields that the schema lacks.
}

// readProto appends a record, and reports whether it has fields that the message lacks.
func readProto(m *protoMessage, body []byte, tokens *tape.Tape) (strayed bool, err error) {
	r := protoReader{tokens: tokens, maxTokens: maxTokens(body), values: make(protoValues, 0, 32)}
	if m.row == m.typ {
		err = r.message(m, body)
	} else {
		err = tokens.Wrap(func() error { return r.message(m, body) })
	}
	return r.strayed, err
}

// within calls read with a message's values, and the bytes of its unknown fields.
func (r *protoReader) within(m *protoMessage, body []byte, read func(values protoValues, unknown []byte) error) error {
	switch {
	case r.depth >= tape.MaxNesting:
		return tape.ErrTooDeep
	case len(*r.tokens) >= tape.MaxTokens:
		return tape.ErrTooMany
	case len(*r.tokens) > r.maxTokens:
		return errTooManyValues
	}
	first := len(r.values)
	unknown, err := r.values.split(m, body)
	if err != nil {
		return err
	}
	r.strayed = r.strayed || len(unknown) > 0
	r.depth++
	err = read(r.values[first:], unknown)
	r.depth--
	r.values = r.values[:first]
	return err
}

func (r *protoReader) message(m *protoMessage, body []byte) error {
	switch m.form {
	case protoStruct:
		return r.within(m, body, func(values protoValues, unknown []byte) error { return r.fields(m, values, unknown) })
	case protoTimestamp:
		at := r.tokens.Add(tape.Token{Kind: tape.Struct})
		err := r.timestamp(m, body, m.typ, 0)
		r.tokens.Close(at, len(*r.tokens)-at-1)
		return err
	case protoJSON:
		return r.json(m, body)
	}
	return r.within(m, body, func(values protoValues, unknown []byte) error {
		token := tape.Token{Kind: tape.Bool, Int: 1}
		switch {
		case len(unknown) > 0:
			token = tape.UnfitBytes(body)
		case m.form == protoWrapper:
			token = values.single(m.fields[0]).token()
		case m.form == protoDecimal:
			digits, ok := logical.DecimalText(values.single(m.byNumber[1]).bytes, int32(values.single(m.byNumber[3]).bits))
			token = tape.Token{Kind: tape.String, Bytes: digits}
			if !ok {
				token = tape.UnfitBytes(body)
			}
		}
		r.tokens.Add(token)
		return nil
	})
}

func (r *protoReader) fields(m *protoMessage, values protoValues, unknown []byte) error {
	at := r.tokens.Add(tape.Token{Kind: tape.Struct})
	for _, f := range m.fields {
		if err := r.field(m, f, values.of(f)); err != nil {
			return err
		}
	}
	if len(unknown) > 0 {
		r.addMember(tape.Token{Kind: tape.Binary, Bytes: unknown}, m.typ, len(m.typ.Fields)-1)
	}
	r.tokens.Close(at, 0) // Nothing reads a declared struct's count.
	return nil
}

func (r *protoReader) addMember(token tape.Token, in *tape.Type, index int) {
	token.Key, token.Field = []byte(in.Fields[index].Name), int32(index)
	r.tokens.Add(token)
}

// timestamp appends the two fields of a struct from that index on, the second only if it is not 0.
func (r *protoReader) timestamp(m *protoMessage, body []byte, in *tape.Type, index int) error {
	return r.within(m, body, func(values protoValues, unknown []byte) error {
		seconds, nanos := values.single(m.byNumber[1]).token().Int, values.single(m.byNumber[2]).token().Int
		switch {
		case len(unknown) > 0:
			r.addMember(tape.UnfitBytes(body), in, index)
		case seconds < minTimestampSeconds || seconds > maxTimestampSeconds || nanos < 0 || nanos >= 1e9:
			r.addMember(tape.UnfitToken(`{"seconds":%d,"nanos":%d}`, seconds, nanos), in, index)
		default:
			r.addMember(tape.Token{Kind: tape.TimestampTz, Int: seconds*1e6 + nanos/1e3}, in, index)
			if nanos%1e3 != 0 {
				r.addMember(tape.Token{Kind: tape.Int, Int: nanos % 1e3}, in, index+1)
			}
		}
		return nil
	})
}

// json appends a Struct, a Value or a ListValue. One that JSON cannot express, such as NaN, is unfit.
func (r *protoReader) json(m *protoMessage, body []byte) error {
	if len(body) > tape.MaxTokens {
		if _, err := r.count(m, body); err != nil {
			return err
		}
	}
	var text []byte
	message := protoJSONTypes[m.name].New().Interface()
	if (proto.UnmarshalOptions{RecursionLimit: tape.MaxNesting}).Unmarshal(body, message) == nil {
		text, _ = protojson.Marshal(message) // It gives no text with an error.
	}
	if len(text) == 0 {
		r.tokens.Add(tape.UnfitBytes(body))
		return nil
	}
	// The library varies its spacing on purpose, so the text is not kept as it is.
	return r.tokens.AddJSON(text)
}

// count returns how many values a message holds, and fails if they are too many to let the library build.
func (r *protoReader) count(m *protoMessage, body []byte) (total int, err error) {
	err = r.within(m, body, func(values protoValues, _ []byte) error {
		total = len(values)
		for _, value := range values {
			if value.field.message == nil {
				continue
			}
			inner, err := r.count(value.field.message, value.bytes)
			if err != nil {
				return err
			}
			total += inner
			if total > tape.MaxTokens {
				return tape.ErrTooMany
			}
		}
		return nil
	})
	return total, err
}

func (r *protoReader) field(m *protoMessage, f *protoField, values protoValues) (err error) {
	at := len(*r.tokens)
	switch {
	case f.isMap:
		err = r.entries(f.message, values)
	case f.repeated:
		r.tokens.Add(tape.Token{Kind: tape.List})
		for i := 0; i < len(values) && err == nil; i++ {
			err = r.value(values[i])
		}
		r.tokens.Close(at, len(values))
	case f.presence && len(values) == 0:
		return nil
	case f.message != nil && f.message.form == protoTimestamp:
		return r.timestamp(f.message, values.single(f).bytes, m.typ, f.index)
	default:
		err = r.value(values.single(f))
	}
	if err == nil {
		(*r.tokens)[at].Key, (*r.tokens)[at].Field = f.name, int32(f.index)
	}
	return err
}

// whenUnset returns what field appends for a record that lacks the field.
func (f *protoField) whenUnset() (tokens tape.Tape) {
	switch {
	case f.isMap:
		tokens.Add(tape.Token{Kind: tape.Map})
	case f.repeated:
		tokens.Add(tape.Token{Kind: tape.List})
	case !f.presence:
		tokens.Add(protoValues(nil).single(f).token())
	}
	return tokens
}

func (r *protoReader) entries(entry *protoMessage, entries protoValues) error {
	at := r.tokens.Add(tape.Token{Kind: tape.Map})
	for _, encoded := range entries {
		err := r.within(entry, encoded.bytes, func(values protoValues, _ []byte) error {
			r.tokens.Add(values.single(entry.byNumber[1]).token())
			return r.value(values.single(entry.byNumber[2]))
		})
		if err != nil {
			return err
		}
	}
	r.tokens.CloseMap(at)
	return nil
}

func (r *protoReader) value(value protoValue) error {
	if value.field.message != nil {
		return r.message(value.field.message, value.bytes)
	}
	if len(*r.tokens) >= tape.MaxTokens {
		return tape.ErrTooMany
	}
	r.tokens.Add(value.token())
	return nil
}
