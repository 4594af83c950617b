package protobuf

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tarnlog/tarn/compaction/lake/schema/verdict"
)

// encodings groups the scalar types that can read each other's values.
var encodings = map[protoreflect.Kind]string{
	protoreflect.Int32Kind: "varint", protoreflect.Int64Kind: "varint", protoreflect.BoolKind: "varint",
	protoreflect.Uint32Kind: "varint", protoreflect.Uint64Kind: "varint", protoreflect.EnumKind: "varint",
	protoreflect.Sint32Kind: "zigzag", protoreflect.Sint64Kind: "zigzag",
	protoreflect.StringKind: "bytes", protoreflect.BytesKind: "bytes",
	protoreflect.Fixed32Kind: "fixed32", protoreflect.Sfixed32Kind: "fixed32",
	protoreflect.Fixed64Kind: "fixed64", protoreflect.Sfixed64Kind: "fixed64",
	protoreflect.FloatKind: "float", protoreflect.DoubleKind: "double",
}

type comparison struct {
	budget *verdict.Budget
	memo   *verdict.Memo[protoreflect.MessageDescriptor]
	reader protoreflect.FileDescriptor
	writer protoreflect.FileDescriptor
}

// Compare returns why a reader's schema cannot read all that a writer's can write.
func Compare(reader, writer *Schema, budget *verdict.Budget) (problems verdict.Problems) {
	c := comparison{
		budget: budget, memo: verdict.NewMemo[protoreflect.MessageDescriptor](budget),
		reader: reader.File, writer: writer.File,
	}
	if reader.File.Package() != writer.File.Package() {
		problems = verdict.New("PACKAGE_CHANGED", "the reader's package is %q, and the writer's %q",
			reader.File.Package(), writer.File.Package())
	}
	return problems.And(c.compareDeclared(reader.File.Messages(), writer.File.Messages()))
}

// compareDeclared needs each of the writer's messages in the reader, by name and at any position.
func (c *comparison) compareDeclared(readers, writers protoreflect.MessageDescriptors) (problems verdict.Problems) {
	for i := range writers.Len() {
		writer := writers.Get(i)
		if writer.IsMapEntry() || strings.HasSuffix(string(writer.Name()), holderSuffix) {
			continue
		}
		var found verdict.Problems
		if reader := readers.ByName(writer.Name()); reader == nil {
			found = verdict.New("MESSAGE_REMOVED", "the reader lacks the writer's message %s", writer.Name())
		} else {
			found = c.memo.Once(reader, writer, c.compareMessages)
			found = found.And(c.compareDeclared(reader.Messages(), writer.Messages()))
		}
		problems = problems.And(found.Under(string(writer.Name())))
	}
	return problems
}

func (c *comparison) compareMessages(reader, writer protoreflect.MessageDescriptor) (problems verdict.Problems) {
	c.budget.Spend(reader.Fields().Len() + writer.Fields().Len())
	for i := range reader.Fields().Len() {
		field := reader.Fields().Get(i)
		var found verdict.Problems
		if written := writer.Fields().ByNumber(field.Number()); written != nil {
			found = c.compareFields(field, written)
		} else if field.Cardinality() == protoreflect.Required {
			found = verdict.New("REQUIRED_FIELD_ADDED", "the writer lacks the required field %d", field.Number())
		}
		problems = problems.And(found.Under(string(field.Name())))
	}
	for i := range writer.Fields().Len() {
		field := writer.Fields().Get(i)
		problems = problems.And(compareWritten(reader, field).Under(string(field.Name())))
	}
	for i := range reader.Oneofs().Len() {
		oneof := reader.Oneofs().Get(i)
		problems = problems.And(compareOneof(oneof, writer).Under(string(oneof.Name())))
	}
	return problems
}

// compareWritten judges a writer's field that the reader has dropped, or has taken out of its oneof.
func compareWritten(reader protoreflect.MessageDescriptor, field protoreflect.FieldDescriptor) verdict.Problems {
	read := reader.Fields().ByNumber(field.Number())
	if read == nil && field.Cardinality() == protoreflect.Required {
		return verdict.New("REQUIRED_FIELD_REMOVED", "the reader lacks the required field %d", field.Number())
	}
	oneof := oneofName(field)
	if oneof != "" && reader.Oneofs().ByName(oneof) != nil && (read == nil || oneofName(read) != oneof) {
		return verdict.New("ONEOF_FIELD_REMOVED", "the reader's oneof %s lacks the field %d", oneof, field.Number())
	}
	return nil
}

// compareOneof refuses a oneof that has gathered fields which the writer may set together.
func compareOneof(oneof protoreflect.OneofDescriptor, writer protoreflect.MessageDescriptor) verdict.Problems {
	plain, exclusive := 0, 0
	for i := range oneof.Fields().Len() {
		switch written := writer.Fields().ByNumber(oneof.Fields().Get(i).Number()); {
		case written == nil:
		case oneofName(written) == "":
			plain++
		default:
			exclusive++
		}
	}
	switch {
	case plain > 1:
		return verdict.New("MULTIPLE_FIELDS_MOVED_TO_ONEOF", "the writer may set several of the oneof's fields at once")
	case plain == 1 && exclusive > 0:
		return verdict.New("FIELD_MOVED_TO_EXISTING_ONEOF", "the writer may set two of the oneof's fields at once")
	}
	return nil
}

func oneofName(field protoreflect.FieldDescriptor) protoreflect.Name {
	if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof.Name()
	}
	return ""
}

func (c *comparison) compareFields(reader, writer protoreflect.FieldDescriptor) verdict.Problems {
	changed := func(code string) verdict.Problems {
		return verdict.New(code, "the field %d is %s for the reader, and %s for the writer",
			reader.Number(), describeType(reader), describeType(writer))
	}
	switch {
	case reader.IsMap() && writer.IsMap():
		keys := c.compareFields(reader.MapKey(), writer.MapKey()).Under("key")
		return keys.And(c.compareFields(reader.MapValue(), writer.MapValue()).Under("value"))
	case reader.IsMap() != writer.IsMap() || (reader.Message() == nil) != (writer.Message() == nil):
		return changed("FIELD_KIND_CHANGED")
	case reader.Message() == nil && encodings[reader.Kind()] != encodings[writer.Kind()]:
		return changed("FIELD_SCALAR_KIND_CHANGED")
	case reader.Message() == nil && reader.IsList() != writer.IsList() && encodings[reader.Kind()] != "bytes":
		return changed("FIELD_NUMERIC_LABEL_CHANGED") // A list of numbers may be packed, and a single one is not.
	case reader.Message() == nil:
		return nil
	case reader.Kind() != writer.Kind():
		return changed("FIELD_KIND_CHANGED")
	case localName(reader.Message()) != localName(writer.Message()):
		return changed("FIELD_NAMED_TYPE_CHANGED")
	case reader.Message().ParentFile() == c.reader && writer.Message().ParentFile() == c.writer:
		return nil // They are compared where they are declared.
	}
	return c.memo.Once(reader.Message(), writer.Message(), c.compareMessages)
}

// localName returns a message's full name without its package.
func localName(message protoreflect.MessageDescriptor) string {
	return strings.TrimPrefix(string(message.FullName()), string(message.ParentFile().Package())+".")
}

func describeType(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	if field.Message() != nil {
		name = string(field.Message().FullName())
	}
	switch {
	case field.IsMap():
		return "a map"
	case field.IsList():
		return "repeated " + name
	}
	return name
}
