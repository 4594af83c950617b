package schemas

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

const (
	protoRootName = "(schema)" // Not a likely name for an import.
	unknownField  = ".unknown" // No field has a dot in its name.
	nanosSuffix   = ".nanos"
)

// protoForm is what a message becomes.
type protoForm uint8

const (
	protoStruct    protoForm = iota
	protoTimestamp           // An instant in microseconds, and the nanoseconds left over.
	protoWrapper             // Its one field.
	protoJSON                // Its JSON text.
	protoEmpty               // True.
	protoDecimal             // Its digits: each value has its own scale.
)

type protoMessage struct {
	name     string // Full, with a leading dot.
	form     protoForm
	typ      *tape.Type
	row      *tape.Type // What it becomes as a whole record.
	fields   []*protoField
	byNumber map[protowire.Number]*protoField
}

type protoField struct {
	name     []byte
	kind     protoreflect.Kind // A group is a message.
	repeated bool
	presence bool             // When unset it is null, and not its default.
	oneof    int              // Its oneof's index plus one, or 0.
	message  *protoMessage    // If it is one. For a map, its entry.
	symbols  map[int32][]byte // If it is an enum.
	isMap    bool
	logical  *tape.Logical // What its options say that its values stand for.
	jsonName string
	position int // In its message's fields.
	index    int // In its type's fields.
}

type protoSchema struct {
	file     *protoFile
	messages map[*messageProto]*protoMessage
}

// protoCompiler builds the messages of a schema, and those that they use.
type protoCompiler struct {
	files    protoFiles
	messages map[*messageProto]*protoMessage
}

func compileProtobuf(root source, references []source) (Schema, error) {
	c := protoCompiler{
		files:    protoFiles{texts: map[string]string{}, byName: map[string]*protoFile{}},
		messages: map[*messageProto]*protoMessage{},
	}
	for _, ref := range references {
		c.files.texts[ref.name] = ref.Text
	}
	file, err := parseProto(protoRootName, root.Text)
	if err != nil {
		return nil, err
	}
	if err := c.files.add(file); err != nil {
		return nil, err
	}
	if err := c.addAll(file, file.scope(), file.GetMessageType()); err != nil {
		return nil, err
	}
	return &protoSchema{file: file, messages: c.messages}, nil
}

func (c *protoCompiler) addAll(file *protoFile, scope string, messages []*messageProto) error {
	for _, message := range messages {
		d := &protoDeclaration{name: scope + "." + message.GetName(), file: file, message: message}
		if _, err := c.message(d); err != nil {
			return err
		}
		if err := c.addAll(file, d.name, message.GetNestedType()); err != nil {
			return err
		}
	}
	return nil
}

func (c *protoCompiler) message(d *protoDeclaration) (*protoMessage, error) {
	if m := c.messages[d.message]; m != nil {
		return m, nil
	}
	// A field may lead back to this message, so its form and its type's address are settled first.
	m := &protoMessage{name: d.name, form: formOf(d), byNumber: map[protowire.Number]*protoField{}}
	m.typ = m.form.newType(d.message)
	if m.form == protoStruct {
		m.typ.Name, m.typ.Logical = d.name, logicalOfMessage(d)
	}
	m.row = m.typ
	if m.typ.Kind != tape.Struct {
		m.row = tape.WrapType(m.typ)
	}
	c.messages[d.message] = m

	names := map[string]bool{}
	for _, declared := range d.message.GetField() {
		f, err := c.field(d, declared)
		if err != nil {
			return nil, err
		}
		number := protowire.Number(declared.GetNumber())
		if m.byNumber[number] != nil || names[string(f.name)] {
			return nil, fmt.Errorf("%s gives the name or the number of %s to two fields", d.name[1:], f.name)
		}
		f.position, f.logical = len(m.fields), logicalOfField(f, declared)
		m.fields, m.byNumber[number], names[string(f.name)] = append(m.fields, f), f, true
		if m.form == protoStruct {
			f.index = len(m.typ.Fields)
			m.typ.Fields = append(m.typ.Fields, f.columns()...)
			m.typ.Fields[f.index].Number, m.typ.Fields[f.index].Default = declared.GetNumber(), f.whenUnset()
		}
	}
	if m.form == protoStruct {
		unknown := tape.Field{Name: unknownField, Type: &tape.Type{Kind: tape.Binary}, Rare: true}
		m.typ.Fields = append(m.typ.Fields, unknown)
	}
	return m, nil
}

func (c *protoCompiler) field(in *protoDeclaration, declared *fieldProto) (*protoField, error) {
	f := &protoField{
		name:     []byte(strings.ToValidUTF8(declared.GetName(), "_")),
		kind:     protoreflect.Kind(declared.GetType()),
		jsonName: declared.GetJsonName(),
		repeated: isRepeated(declared),
		presence: hasPresence(in.file, declared),
	}
	if declared.OneofIndex != nil {
		f.oneof = int(declared.GetOneofIndex()) + 1
	}
	if declared.GetTypeName() == "" {
		if !isScalar(declared) {
			return nil, fmt.Errorf("the field %s of %s has no type", f.name, in.name[1:])
		}
		return f, nil
	}
	named, err := c.files.resolve(in, declared.GetTypeName())
	if err != nil {
		return nil, err
	}
	if named.message == nil {
		f.kind, f.symbols = protoreflect.EnumKind, named.symbols
		return f, nil
	}
	f.kind, f.presence = protoreflect.MessageKind, true
	f.message, err = c.message(named)
	if err != nil {
		return nil, err
	}
	// The entry is complete here, as a map's entry is reached only through the message that has the map.
	f.isMap = f.repeated && named.message.GetOptions().GetMapEntry() && f.message.isEntry()
	return f, nil
}

// isEntry says whether a message has the fields of a map's entry: a key that is no message, and a value.
func (m *protoMessage) isEntry() bool {
	key, value := m.byNumber[1], m.byNumber[2]
	return key != nil && value != nil && key.message == nil && !key.repeated && !value.repeated
}

func isRepeated(field *fieldProto) bool {
	return field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED
}

func isScalar(field *fieldProto) bool {
	kind := protoreflect.Kind(field.GetType())
	return field.GetTypeName() == "" && kind.IsValid() && protoScalars[kind].column != tape.Null
}

// hasPresence says whether a field that is no message tells unset from its default.
func hasPresence(file *protoFile, field *fieldProto) bool {
	if field.OneofIndex != nil || field.GetProto3Optional() {
		return true
	}
	feature := cmp.Or(
		field.GetOptions().GetFeatures().GetFieldPresence(),
		file.GetOptions().GetFeatures().GetFieldPresence(),
	)
	return file.GetSyntax() != "proto3" && feature != descriptorpb.FeatureSet_IMPLICIT
}

func formOf(d *protoDeclaration) protoForm {
	has := func(number int32, kind protoreflect.Kind) bool {
		for _, field := range d.message.GetField() {
			if field.GetNumber() == number {
				return isScalar(field) && protoreflect.Kind(field.GetType()) == kind && !isRepeated(field)
			}
		}
		return false
	}
	fields := d.message.GetField()
	wellKnown, isWellKnown := strings.CutPrefix(d.name, ".google.protobuf.")
	switch {
	case len(fields) == 0:
		return protoEmpty
	case d.name == ".confluent.type.Decimal" && has(1, protoreflect.BytesKind) && has(3, protoreflect.Int32Kind):
		return protoDecimal
	case !isWellKnown:
		return protoStruct
	case wellKnown == "Timestamp" && has(1, protoreflect.Int64Kind) && has(2, protoreflect.Int32Kind):
		return protoTimestamp
	case protoJSONTypes[d.name] != nil:
		return protoJSON
	case strings.HasSuffix(wellKnown, "Value") && len(fields) == 1 && has(1, protoreflect.Kind(fields[0].GetType())):
		return protoWrapper
	}
	return protoStruct
}

// newType returns the type of a message of that form. A struct has yet to get its fields.
func (form protoForm) newType(message *messageProto) *tape.Type {
	switch form {
	case protoTimestamp:
		return &tape.Type{Kind: tape.Struct, IsChoice: true, Fields: []tape.Field{
			{Name: "time", Type: &tape.Type{Kind: tape.TimestampTz}},
			{Name: "nanos", Type: &tape.Type{Kind: tape.Int}},
		}}
	case protoWrapper:
		return protoScalarType(protoreflect.Kind(message.GetField()[0].GetType()))
	case protoJSON:
		return &tape.Type{Kind: tape.JSON}
	case protoEmpty:
		return &tape.Type{Kind: tape.Bool}
	case protoDecimal:
		return &tape.Type{Kind: tape.String}
	}
	return &tape.Type{Kind: tape.Struct}
}

// columns returns what a field declares in its struct.
func (f *protoField) columns() []tape.Field {
	name, typ := string(f.name), f.valueType()
	if f.logical != nil {
		typ = &tape.Type{Kind: typ.Kind, Logical: f.logical}
	}
	switch {
	case f.isMap:
		key, value := f.message.byNumber[1], f.message.byNumber[2]
		typ = &tape.Type{Kind: tape.Map, Key: key.valueType(), Element: value.valueType()}
	case f.repeated:
		typ = &tape.Type{Kind: tape.List, Element: typ}
	case f.message != nil && f.message.form == protoTimestamp:
		return []tape.Field{
			{Name: name, JSONName: f.jsonName, Type: typ.Fields[0].Type},
			{Name: name + nanosSuffix, Type: typ.Fields[1].Type, Rare: true},
		}
	}
	return []tape.Field{{Name: name, JSONName: f.jsonName, Type: typ}}
}

func (f *protoField) valueType() *tape.Type {
	if f.message != nil {
		return f.message.typ
	}
	return protoScalarType(f.kind)
}
