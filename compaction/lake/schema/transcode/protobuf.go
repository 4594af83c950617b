package transcode

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/protobuf"
)

// maxMessageDepth is how deeply messages may nest. It is the limit of Protobuf's Java and C++ libraries.
const maxMessageDepth = 100

var errMessagesTooDeep = fmt.Errorf("its messages nest more than %d deep", maxMessageDepth)

// protobufCodec uses Protobuf's own mapping to JSON.
type protobufCodec struct {
	schema *protobuf.Schema
	find   schemas.MessageFinder
	chosen protoreflect.MessageDescriptor // The message to encode.
}

// decode reads a record as the first of the messages that its indexes may mean which has all of its fields.
func (c *protobufCodec) decode(frame schemas.Frame) ([]byte, string, error) {
	names, body, err := c.find(frame)
	if err != nil {
		return nil, "", err
	}
	var firstErr error
	for _, name := range names {
		text, err := c.decodeAs(name, body)
		if err == nil {
			return text, name, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, "", firstErr
}

func (c *protobufCodec) decodeAs(name string, body []byte) ([]byte, error) {
	typ, err := c.schema.Types.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, fmt.Errorf("it has no message %s", name)
	}
	audit := protobufAudit{types: c.schema.Types, roomBytes: MaxJSONBytes(len(body))}
	message, err := audit.read(typ, body, 1)
	if err != nil {
		return nil, err
	}
	options := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: c.schema.Types}
	spaced, err := options.Marshal(message.Interface())
	if err != nil {
		return nil, errors.New(protobuf.Reason(err))
	}
	var text bytes.Buffer
	err = json.Compact(&text, spaced) // The library varies its spacing on purpose.
	return text.Bytes(), err
}

// protobufAudit finds what would go wrong on the way to JSON: fields that would be dropped, and too much text.
type protobufAudit struct {
	types     *dynamicpb.Types
	roomBytes int
}

func (a *protobufAudit) read(typ protoreflect.MessageType, body []byte, depth int) (protoreflect.Message, error) {
	a.roomBytes -= len(body)
	message := typ.New()
	options := proto.UnmarshalOptions{Resolver: a.types, RecursionLimit: 2 * maxMessageDepth} // A map's entry counts too.
	if err := options.Unmarshal(body, message.Interface()); err != nil {
		return nil, errors.New(protobuf.Reason(err))
	}
	return message, a.check(message, depth)
}

func (a *protobufAudit) check(message protoreflect.Message, depth int) (err error) {
	descriptor := message.Descriptor()
	for i := range descriptor.Fields().Len() {
		// Each field that has no presence is printed, even if the record leaves it out.
		if field := descriptor.Fields().Get(i); !field.HasPresence() || message.Has(field) {
			a.roomBytes -= len(field.Name()) + len(`"":0,`)
		} else {
			a.roomBytes--
		}
	}
	switch {
	case a.roomBytes < 0:
		return errTooLarge
	case depth > maxMessageDepth:
		return errMessagesTooDeep
	case len(message.GetUnknown()) > 0:
		number, _, _ := protowire.ConsumeTag(message.GetUnknown())
		return fmt.Errorf("it has a field %d, which %s lacks or gives another type", number, descriptor.FullName())
	case descriptor.FullName() == "google.protobuf.Any":
		return a.checkAny(message, depth)
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		for _, inner := range messagesIn(field, value) {
			err = a.check(inner, depth+1)
			if err != nil {
				err = inField(string(field.Name()), err)
				return false
			}
		}
		return true
	})
	return err
}

func (a *protobufAudit) checkAny(message protoreflect.Message, depth int) error {
	fields := message.Descriptor().Fields()
	address, body := message.Get(fields.ByName("type_url")).String(), message.Get(fields.ByName("value")).Bytes()
	if address == "" && len(body) == 0 {
		return nil
	}
	typ, err := a.types.FindMessageByURL(address)
	if err != nil {
		return fmt.Errorf("it holds a %.200q, which the schema does not import", address)
	}
	_, err = a.read(typ, body, depth+1)
	return err
}

func messagesIn(field protoreflect.FieldDescriptor, value protoreflect.Value) (messages []protoreflect.Message) {
	switch {
	case field.Message() == nil || (field.IsMap() && field.MapValue().Message() == nil):
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, element protoreflect.Value) bool {
			messages = append(messages, element.Message())
			return true
		})
	case field.IsList():
		for i := range value.List().Len() {
			messages = append(messages, value.List().Get(i).Message())
		}
	default:
		messages = append(messages, value.Message())
	}
	return messages
}

// choose sets the message to encode, and returns its full name.
func (c *protobufCodec) choose(name string) (string, error) {
	file := c.schema.File
	var names []string
	for _, message := range declared(file.Messages()) {
		full := string(message.FullName())
		if name == "" || full == strings.TrimPrefix(name, ".") || full == string(file.Package())+"."+name {
			c.chosen = message
			return full, nil
		}
		names = append(names, full)
	}
	if len(names) == 0 {
		return "", errors.New("it has no messages")
	}
	return "", fmt.Errorf("it has no message %.200q, only %.500s", name, strings.Join(names, ", "))
}

// declared lists messages, each before those that are nested in it.
func declared(messages protoreflect.MessageDescriptors) (all []protoreflect.MessageDescriptor) {
	for i := range messages.Len() {
		if message := messages.Get(i); !message.IsMapEntry() {
			all = append(append(all, message), declared(message.Messages())...)
		}
	}
	return all
}

// position is how the library places a fault in a text, which here has one line.
var position = regexp.MustCompile(`^(syntax error )?\(line 1:(\d+)\): `)

func (c *protobufCodec) encode(record, text []byte) ([]byte, error) {
	message := dynamicpb.NewMessage(c.chosen)
	options := protojson.UnmarshalOptions{Resolver: c.schema.Types, RecursionLimit: 2 * maxMessageDepth}
	if err := options.Unmarshal(text, message); err != nil {
		return nil, errors.New(position.ReplaceAllString(protobuf.Reason(err), "${1}at character $2: "))
	}
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(appendIndexes(record, c.chosen), message)
}

// appendIndexes writes a count, and a message's index at each level of nesting. The first message has a short form.
func appendIndexes(record []byte, message protoreflect.MessageDescriptor) []byte {
	var indexes []int64
	for level := protoreflect.Descriptor(message); level.Parent() != nil; level = level.Parent() {
		indexes = append(indexes, int64(level.Index()))
	}
	if slices.Equal(indexes, []int64{0}) {
		return append(record, 0)
	}
	record = binary.AppendVarint(record, int64(len(indexes)))
	for _, index := range slices.Backward(indexes) {
		record = binary.AppendVarint(record, index)
	}
	return record
}
