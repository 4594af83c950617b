// Package protobuf parses, prints and compares Protobuf schemas by the rules of Confluent's registry.
//
// A registry accepts more than a compiler does: options that nothing declares, imports that it does not have,
// map entries that are spelt out, and enums that share a value's name. So a file is kept as it was written, for
// printing, and a copy of it is adjusted until Go's Protobuf library can check and use it.
package protobuf

import (
	"encoding/base64"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// rootName is the name that Confluent's registry gives to a schema's own file.
const rootName = "default"

type (
	fileProto    = descriptorpb.FileDescriptorProto
	messageProto = descriptorpb.DescriptorProto
	fieldProto   = descriptorpb.FieldDescriptorProto
	enumProto    = descriptorpb.EnumDescriptorProto
	option       = descriptorpb.UninterpretedOption
)

// Schema is a parsed schema.
type Schema struct {
	// File describes the schema's messages. Their positions are those of a record's message indexes.
	File protoreflect.FileDescriptor
	// Types has the types and extensions of the schema and its imports.
	Types *dynamicpb.Types

	text     string
	resolved *source // As it was written, but with full type names.
}

// Parse reads a schema, which is a .proto file or a FileDescriptorProto in base64. So are its imports, by name.
func Parse(text string, imports map[string]string) (*Schema, error) {
	s, err := parse(text, imports)
	if err != nil {
		return nil, fmt.Errorf("not a valid Protobuf schema: %w", err)
	}
	return s, nil
}

// maxRenderedBytes bounds the text of a descriptor, which can be far longer than the descriptor.
const maxRenderedBytes = 4 << 20

func parse(text string, imports map[string]string) (*Schema, error) {
	root, err := readSource(rootName, text)
	if err != nil {
		return nil, err
	}
	s := &Schema{resolved: root}
	if !root.compiled {
		s.text = render(root, false)
	}
	l := newLinker(imports)
	s.File, err = l.link(root)
	if err != nil {
		return nil, err
	}
	s.Types = dynamicpb.NewTypes(l.files)
	if !root.compiled {
		return s, nil
	}
	// A registry stores text. Reading that back makes a descriptor the same schema as its text in every respect.
	spellOptions(root.file, s.Types)
	rendered := render(root, false)
	if len(rendered) > maxRenderedBytes {
		return nil, fmt.Errorf("as text, with its types' full names, it would take more than %d MiB", maxRenderedBytes>>20)
	}
	return parse(rendered, imports)
}

// Text returns the schema as a .proto file in one layout, without comments.
func (s *Schema) Text() string { return s.text }

// Normalized is like Text, with full type names, with map<K, V> for every map, and with imports, options, fields
// and enum values sorted. Messages keep their order, which records' message indexes depend on.
func (s *Schema) Normalized() string { return render(s.resolved, true) }

// Serialized returns the schema as a FileDescriptorProto in base64. Options that nothing declares are left out.
func (s *Schema) Serialized() (string, error) {
	file := s.resolved.copyForUse()
	interpretOptions(file, s.Types)
	dropMissingImports(file, s.resolved.missing)
	encoded, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(file)
	if err != nil {
		return "", fmt.Errorf("serialize the schema: %w", err)
	}
	return base64.StdEncoding.EncodeToString(encoded), nil
}
