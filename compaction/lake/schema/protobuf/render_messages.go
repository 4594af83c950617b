package protobuf

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/descriptorpb"
)

// inlined has the messages that are printed as part of a field: a map's entry, or a group's body.
type inlined map[*fieldProto]*messageProto

// addGroups finds the bodies of groups among the messages that are declared beside them.
func (bodies inlined) addGroups(fields []*fieldProto, messages []*messageProto) {
	byName := map[string]*messageProto{}
	for _, message := range messages {
		byName[message.GetName()] = message
	}
	for _, field := range fields {
		name := field.GetTypeName()[strings.LastIndexByte(field.GetTypeName(), '.')+1:]
		if field.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP && byName[name] != nil {
			bodies[field] = byName[name]
			delete(byName, name) // A descriptor could give one body to many groups, and text cannot.
		}
	}
}

// types prints the messages, enums and extensions of a file or a message, except those that its fields have printed.
func (r *renderer) types(scope string, messages []*messageProto, enums []*enumProto, extensions []*fieldProto, done inlined) {
	bodies := inlined{}
	bodies.addGroups(extensions, messages)
	skipped := map[*messageProto]bool{}
	for _, some := range []inlined{done, bodies} {
		for _, message := range some {
			skipped[message] = true
		}
	}
	r.gap = true
	for _, message := range messages {
		if !skipped[message] {
			r.block("message "+message.GetName(), func() { r.messageBody(scope+"."+message.GetName(), message) })
		}
	}
	for _, enum := range enums {
		r.enum(enum)
	}
	for _, field := range extensions {
		r.block("extend "+field.GetExtendee(), func() { r.field(scope, field, bodies) })
	}
}

func (r *renderer) messageBody(name string, message *messageProto) {
	var ranges []string
	for _, span := range message.GetReservedRange() {
		ranges = append(ranges, rangeText(span.GetStart(), span.GetEnd()-1, int32(protowire.MaxValidNumber)))
	}
	r.reserved(ranges, message.GetReservedName())
	r.options(message.GetOptions())

	bodies := inlined{}
	for field, entry := range mapEntries(name, message) {
		// An entry that was spelt out takes a message index, and keeps it unless the schema is normalized.
		if r.normalize || r.source.implied[entry] {
			bodies[field] = entry
		}
	}
	bodies.addGroups(message.GetField(), message.GetNestedType())
	r.fields(name, message, bodies)

	r.gap = true
	for _, span := range message.GetExtensionRange() {
		text := rangeText(span.GetStart(), span.GetEnd()-1, int32(protowire.MaxValidNumber))
		r.line("extensions %s%s;", text, r.bracketed(span.GetOptions()))
	}
	r.types(name, message.GetNestedType(), message.GetEnumType(), message.GetExtension(), bodies)
}

// fields prints a message's plain fields, and then its oneofs.
func (r *renderer) fields(scope string, message *messageProto, bodies inlined) {
	members := map[int32][]*fieldProto{}
	var oneofs []int32 // In the order of their first fields.
	for _, field := range sortedIf(r.normalize, message.GetField(), (*fieldProto).GetNumber) {
		if !inOneof(field) {
			r.field(scope, field, bodies)
			continue
		}
		index := field.GetOneofIndex()
		if members[index] == nil {
			oneofs = append(oneofs, index)
		}
		members[index] = append(members[index], field)
	}
	r.gap = true
	for _, index := range oneofs {
		oneof := message.GetOneofDecl()[index]
		r.block("oneof "+oneof.GetName(), func() {
			r.options(oneof.GetOptions())
			for _, field := range members[index] {
				r.field(scope, field, bodies)
			}
		})
	}
}

// inOneof is false for the oneof that stands for proto3's "optional".
func inOneof(field *fieldProto) bool { return field.OneofIndex != nil && !field.GetProto3Optional() }

func (r *renderer) field(scope string, field *fieldProto, bodies inlined) {
	body := bodies[field]
	tail := fmt.Sprintf("= %d%s", field.GetNumber(), r.bracketed(field.GetOptions()))
	switch {
	case body == nil:
		r.line("%s%s %s %s;", r.label(field), typeText(field), field.GetName(), tail)
	case field.GetType() == descriptorpb.FieldDescriptorProto_TYPE_GROUP:
		head := fmt.Sprintf("%sgroup %s %s", r.label(field), body.GetName(), tail)
		r.block(head, func() { r.messageBody(scope+"."+body.GetName(), body) })
	default:
		r.line("map<%s, %s> %s %s;", typeText(body.Field[0]), typeText(body.Field[1]), field.GetName(), tail)
	}
}

func (r *renderer) label(field *fieldProto) string {
	switch {
	case field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED:
		return "repeated "
	case field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REQUIRED:
		return "required "
	case field.GetProto3Optional() || (syntaxOf(r.source.file) == "proto2" && !inOneof(field)):
		return "optional "
	}
	return ""
}

func typeText(field *fieldProto) string {
	if field.TypeName != nil {
		return field.GetTypeName()
	}
	return strings.ToLower(strings.TrimPrefix(field.GetType().String(), "TYPE_"))
}
