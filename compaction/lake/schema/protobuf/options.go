package protobuf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A text has its options as names and values, which descriptors call uninterpreted. A compiled descriptor has them
// as fields of an options message. This file converts between the two.

const uninterpretedField = "uninterpreted_option"

// hasOptions is the options message of any kind of declaration.
type hasOptions interface {
	proto.Message
	GetUninterpretedOption() []*option
}

// eachOptions visits the options of every declaration in a descriptor that has any.
func eachOptions(descriptor protoreflect.Message, visit func(options hasOptions)) {
	descriptor.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				eachOptions(value.List().Get(i).Message(), visit)
			}
		default:
			if options, ok := value.Message().Interface().(hasOptions); ok {
				visit(options)
			}
		}
		return true
	})
}

func eachField(file *fileProto, visit func(field *fieldProto)) {
	fields := slices.Clone(file.GetExtension())
	everyMessage(file, func(_ string, message *messageProto) {
		fields = append(fields, message.GetField()...)
		fields = append(fields, message.GetExtension()...)
	})
	for _, field := range fields {
		visit(field)
	}
}

// interpretOptions turns options into fields, and drops those that it cannot. Custom ones need types.
func interpretOptions(file *fileProto, types *dynamicpb.Types) {
	eachField(file, interpretFieldOptions)
	eachOptions(file.ProtoReflect(), func(options hasOptions) {
		written := options.GetUninterpretedOption()
		reflected := options.ProtoReflect()
		reflected.Clear(reflected.Descriptor().Fields().ByName(uninterpretedField))
		parser := prototext.UnmarshalOptions{AllowPartial: true}
		if types != nil {
			parser.Resolver = types
		}
		for _, o := range written {
			one := reflected.New().Interface()
			text, ok := asTextFormat(o, scopeOf(file), types)
			if ok && parser.Unmarshal([]byte(text), one) == nil {
				proto.Merge(options, one)
			}
		}
	})
}

// asTextFormat writes an option as a field of its options message: (a).b = 1 becomes [pkg.a] { b: 1 }.
func asTextFormat(o *option, scope string, types *dynamicpb.Types) (string, bool) {
	if len(o.GetName()) == 0 || len(o.GetName()) > maxNesting {
		return "", false
	}
	var names []string
	for _, part := range o.GetName() {
		name := part.GetNamePart()
		if part.GetIsExtension() {
			full, ok := findExtension(name, scope, types)
			if !ok {
				return "", false
			}
			name = "[" + full + "]"
		}
		names = append(names, name)
	}
	return strings.Join(names, " { ") + ": " + optionValue(o) + strings.Repeat(" }", len(names)-1), true
}

func findExtension(name, scope string, types *dynamicpb.Types) (full string, ok bool) {
	for types != nil && len(name) <= maxNameBytes {
		full = strings.TrimLeft(scope+"."+name, ".")
		if _, err := types.FindExtensionByName(protoreflect.FullName(full)); err == nil {
			return full, true
		}
		if scope == "" {
			break
		}
		scope = scope[:strings.LastIndexByte(scope, '.')]
	}
	return "", false
}

// interpretFieldOptions handles the two options that a descriptor keeps outside the options message.
func interpretFieldOptions(field *fieldProto) {
	for _, o := range field.GetOptions().GetUninterpretedOption() {
		switch name := optionName(o); {
		case name == "json_name":
			field.JsonName = new(string(o.GetStringValue()))
		case name != "default":
		case field.GetType() == descriptorpb.FieldDescriptorProto_TYPE_STRING:
			field.DefaultValue = new(string(o.GetStringValue()))
		default:
			field.DefaultValue = new(strings.TrimSuffix(strings.TrimPrefix(optionValue(o), `"`), `"`))
		}
	}
}

// spellOptions is the reverse of interpretOptions. The values that it writes are only good for printing.
func spellOptions(file *fileProto, types *dynamicpb.Types) {
	eachOptions(file.ProtoReflect(), func(options hasOptions) {
		// Custom options are unknown fields until they are read again with their declarations at hand.
		if encoded, err := (proto.MarshalOptions{AllowPartial: true}).Marshal(options); err == nil {
			_ = proto.UnmarshalOptions{Resolver: types, AllowPartial: true, RecursionLimit: maxNesting}.
				Unmarshal(encoded, options) // What it cannot read is left out, like an option that nothing declares.
		}
		reflected := options.ProtoReflect()
		list := reflected.Descriptor().Fields().ByName(uninterpretedField)
		reflected.Clear(list)
		for _, member := range membersOf(reflected, "(%s)") {
			reflected.Mutable(list).List().Append(protoreflect.ValueOf(spelt(member[0], member[1]).ProtoReflect()))
		}
	})
	eachField(file, spellFieldOptions)
}

func spellFieldOptions(field *fieldProto) {
	var extra []*option
	if field.DefaultValue != nil {
		value := field.GetDefaultValue()
		switch field.GetType() {
		case descriptorpb.FieldDescriptorProto_TYPE_STRING:
			value = strconv.Quote(value)
		case descriptorpb.FieldDescriptorProto_TYPE_BYTES:
			value = `"` + value + `"` // A descriptor has these escaped already.
		}
		extra = append(extra, spelt("default", value))
	}
	if field.JsonName != nil && field.GetJsonName() != jsonName(field.GetName()) {
		extra = append(extra, spelt("json_name", strconv.Quote(field.GetJsonName())))
	}
	field.Options = &descriptorpb.FieldOptions{
		UninterpretedOption: append(extra, field.GetOptions().GetUninterpretedOption()...),
	}
}

// spelt returns an option that prints as the name and the value.
func spelt(name, value string) *option {
	return &option{Name: []*descriptorpb.UninterpretedOption_NamePart{{NamePart: &name}}, IdentifierValue: &value}
}

// membersOf returns the name and the text of each value in a message, in the order of the fields' numbers.
func membersOf(message protoreflect.Message, extensionFormat string) (members [][2]string) {
	var fields []protoreflect.FieldDescriptor
	message.Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		fields = append(fields, field)
		return true
	})
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	for _, field := range fields {
		name := string(field.Name())
		if field.IsExtension() {
			name = fmt.Sprintf(extensionFormat, field.FullName())
		}
		for _, text := range valuesOf(field, message.Get(field)) {
			members = append(members, [2]string{name, text})
		}
	}
	return members
}

func valuesOf(field protoreflect.FieldDescriptor, value protoreflect.Value) (texts []string) {
	switch {
	case field.IsMap():
		value.Map().Range(func(key protoreflect.MapKey, element protoreflect.Value) bool {
			texts = append(texts, fmt.Sprintf("{ key: %s value: %s }",
				valueText(field.MapKey(), key.Value()), valueText(field.MapValue(), element)))
			return true
		})
		slices.Sort(texts)
	case field.IsList():
		for i := range value.List().Len() {
			texts = append(texts, valueText(field, value.List().Get(i)))
		}
	default:
		texts = append(texts, valueText(field, value))
	}
	return texts
}

func valueText(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch field.Kind() {
	case protoreflect.StringKind:
		return strconv.Quote(value.String())
	case protoreflect.BytesKind:
		return strconv.Quote(string(value.Bytes()))
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return floatText(value.Float())
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return string(known.Name())
		}
	case protoreflect.MessageKind, protoreflect.GroupKind:
		var words []string
		for _, member := range membersOf(value.Message(), "[%s]") {
			words = append(words, member[0]+": "+member[1])
		}
		return "{ " + strings.Join(words, " ") + " }"
	}
	return value.String()
}

func optionName(o *option) string {
	var parts []string
	for _, part := range o.GetName() {
		if part.GetIsExtension() {
			parts = append(parts, "("+part.GetNamePart()+")")
		} else {
			parts = append(parts, part.GetNamePart())
		}
	}
	return strings.Join(parts, ".")
}

func optionValue(o *option) string {
	switch {
	case o.IdentifierValue != nil:
		return o.GetIdentifierValue()
	case o.PositiveIntValue != nil:
		return strconv.FormatUint(o.GetPositiveIntValue(), 10)
	case o.NegativeIntValue != nil:
		return strconv.FormatInt(o.GetNegativeIntValue(), 10)
	case o.DoubleValue != nil:
		return floatText(o.GetDoubleValue())
	case o.AggregateValue != nil:
		return "{ " + o.GetAggregateValue() + " }"
	}
	return strconv.Quote(string(o.GetStringValue()))
}

func floatText(number float64) string {
	text := strconv.FormatFloat(number, 'g', -1, 64)
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return strings.ToLower(strings.TrimPrefix(text, "+"))
	}
	return text
}
