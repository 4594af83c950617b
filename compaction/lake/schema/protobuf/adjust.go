package protobuf

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/descriptorpb"
)

// holderSuffix ends the name of a message that exists only to give an enum's values a scope of their own.
const holderSuffix = "__Scope"

// adjuster changes what registries accept and Go's Protobuf library refuses, without changing any encoding.
type adjuster struct {
	taken map[string]bool   // The full names in use. An enum's values take names beside the enum.
	moved map[string]string // The new full names of enums that were given a holder.
}

func (a *adjuster) adjust(file *fileProto) {
	file.Service = nil
	open := syntaxOf(file) != "proto2"
	type scope struct {
		name    string
		message *messageProto
	}
	var scopes []scope
	everyMessage(file, func(name string, message *messageProto) {
		scopes = append(scopes, scope{name, message})
		a.taken[name] = true
		for _, field := range message.GetField() {
			a.taken[name+"."+field.GetName()] = true
		}
	})
	a.adjustEnums(scopeOf(file), &file.EnumType, &file.MessageType, open)
	for _, s := range scopes {
		s.message.ReservedName, s.message.ReservedRange = nil, nil
		dropEmptyOneofs(s.message)
		separateJSONNames(s.message)
		a.adjustEnums(s.name, &s.message.EnumType, &s.message.NestedType, open)
	}
	a.followMoves(file.GetExtension())
	maps := map[*messageProto]bool{}
	for _, s := range scopes {
		a.followMoves(slices.Concat(s.message.GetField(), s.message.GetExtension()))
		for _, entry := range mapEntries(s.name, s.message) {
			maps[entry] = true
		}
		// An entry that a compiler would not have written is read as the list of messages that it is on the wire.
		if s.message.GetOptions().GetMapEntry() && !maps[s.message] {
			s.message.Options.MapEntry = nil
		}
	}
}

func (a *adjuster) followMoves(fields []*fieldProto) {
	for _, field := range fields {
		if name, ok := a.moved[field.GetTypeName()]; ok {
			field.TypeName = &name
		}
	}
}

// adjustEnums moves each enum whose values' names are taken into a message of its own.
func (a *adjuster) adjustEnums(scope string, enums *[]*enumProto, messages *[]*messageProto, open bool) {
	var staying []*enumProto
	for _, enum := range *enums {
		a.taken[scope+"."+enum.GetName()] = true
	}
	for _, enum := range *enums {
		adjustValues(enum, open)
		isTaken := func(value *descriptorpb.EnumValueDescriptorProto) bool { return a.taken[scope+"."+value.GetName()] }
		if slices.ContainsFunc(enum.GetValue(), isTaken) {
			holder := &messageProto{Name: new(enum.GetName() + holderSuffix), EnumType: []*enumProto{enum}}
			*messages = append(*messages, holder)
			a.moved[scope+"."+enum.GetName()] = scope + "." + holder.GetName() + "." + enum.GetName()
			continue
		}
		staying = append(staying, enum)
		for _, value := range enum.GetValue() {
			a.taken[scope+"."+value.GetName()] = true
		}
	}
	*enums = staying
}

// adjustValues allows aliases where there are any, and starts an open enum with a zero.
func adjustValues(enum *enumProto, open bool) {
	enum.ReservedName, enum.ReservedRange = nil, nil
	numbers := map[int32]bool{}
	for _, value := range enum.GetValue() {
		numbers[value.GetNumber()] = true
	}
	if enum.Options == nil {
		enum.Options = new(descriptorpb.EnumOptions)
	}
	enum.Options.AllowAlias = new(len(numbers) < len(enum.GetValue()))
	if !open || len(numbers) == 0 {
		return
	}
	zero := &descriptorpb.EnumValueDescriptorProto{Name: new(enum.GetName() + "__UNSET"), Number: new(int32(0))}
	at := slices.IndexFunc(enum.Value, func(v *descriptorpb.EnumValueDescriptorProto) bool { return v.GetNumber() == 0 })
	if at >= 0 {
		zero = enum.Value[at]
		enum.Value = slices.Delete(enum.Value, at, at+1)
	}
	enum.Value = slices.Insert(enum.Value, 0, zero)
}

// separateJSONNames keeps a field's JSON name from capturing the values of another field that is really named so.
func separateJSONNames(message *messageProto) {
	names := map[string]bool{}
	for _, field := range message.GetField() {
		names[field.GetName()] = true
	}
	for _, field := range message.GetField() {
		if names[cmp.Or(field.GetJsonName(), jsonName(field.GetName()))] {
			field.JsonName = field.Name
		}
	}
}

func dropEmptyOneofs(message *messageProto) {
	used := map[int32]bool{}
	for _, field := range message.GetField() {
		if field.OneofIndex != nil {
			used[field.GetOneofIndex()] = true
		}
	}
	var kept []*descriptorpb.OneofDescriptorProto
	indexes := map[int32]int32{}
	for i, oneof := range message.GetOneofDecl() {
		if used[int32(i)] {
			indexes[int32(i)] = int32(len(kept))
			kept = append(kept, oneof)
		}
	}
	message.OneofDecl = kept
	for _, field := range message.GetField() {
		if index, ok := indexes[field.GetOneofIndex()]; ok && field.OneofIndex != nil {
			field.OneofIndex = &index
		}
	}
}

// mapEntries returns the entry of each of a message's fields that is a map as a compiler would write it.
// The fields' type names may be full ones, or bare as the parser leaves them for a map<K, V>.
func mapEntries(scope string, message *messageProto) map[*fieldProto]*messageProto {
	candidates := map[string]*messageProto{}
	for _, nested := range message.GetNestedType() {
		if isMapEntry(nested) {
			candidates[nested.GetName()] = nested
		}
	}
	entries := map[*fieldProto]*messageProto{}
	for _, field := range message.GetField() {
		name := strings.TrimPrefix(field.GetTypeName(), scope+".")
		repeated := field.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED
		if entry := candidates[name]; entry != nil && repeated && name == entryName(field.GetName()) {
			entries[field] = entry
		}
	}
	return entries
}

func isMapEntry(message *messageProto) bool {
	marked := message.GetOptions().GetMapEntry()
	for _, o := range message.GetOptions().GetUninterpretedOption() {
		marked = marked || (optionName(o) == "map_entry" && o.GetIdentifierValue() == "true")
	}
	fields := message.GetField()
	if !marked || len(fields) != 2 || len(message.GetOneofDecl())+len(message.GetNestedType()) > 0 {
		return false
	}
	return fields[0].GetName() == "key" && fields[0].GetNumber() == 1 &&
		fields[1].GetName() == "value" && fields[1].GetNumber() == 2
}

// entryName returns the name that a compiler gives to the entry of a map field.
func entryName(field string) string { return jsonName("_"+field) + "Entry" }

// jsonName returns the name that a field has in JSON unless an option gives another.
func jsonName(field string) string {
	words := strings.Split(field, "_")
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
