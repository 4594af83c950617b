// Package avro parses, prints and compares Avro schemas as Apache Avro's Java library does, since that is what
// Confluent's registry runs. Go's Avro libraries refuse defaults and logical types that it lets pass.
package avro

import (
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// Kind is a type's name in a schema's "type".
type Kind string

// The kinds of type. An error is a Record.
const (
	Null    Kind = "null"
	Boolean Kind = "boolean"
	Int     Kind = "int"
	Long    Kind = "long"
	Float   Kind = "float"
	Double  Kind = "double"
	Bytes   Kind = "bytes"
	String  Kind = "string"
	Record  Kind = "record"
	Enum    Kind = "enum"
	Fixed   Kind = "fixed"
	Array   Kind = "array"
	Map     Kind = "map"
	Union   Kind = "union"
)

func (k Kind) isPrimitive() bool {
	switch k {
	case Null, Boolean, Int, Long, Float, Double, Bytes, String:
		return true
	}
	return false
}

// Schema is a parsed schema.
type Schema struct {
	Root *Type
	text string
}

// Type is a node of a schema. Every use of a name points to the same Type, so there may be cycles.
type Type struct {
	Kind     Kind
	Name     string   // The full name of a record, enum or fixed.
	Aliases  []string // Full names.
	Fields   []*Field
	Symbols  []string
	Size     int   // Of a fixed.
	Element  *Type // Of an array or a map.
	Branches []*Type

	// Attributes is the type's definition as it was written. It is empty for a union and for a bare name.
	Attributes *jsontree.Object

	positions map[string]int // Of its fields or symbols, by name.
	imported  bool           // A reference defines it.
}

// Field is a field of a record.
type Field struct {
	Name       string
	Aliases    []string
	Type       *Type
	Attributes *jsontree.Object
}

// Default returns the field's default. Registries do not check that it suits the field's type.
func (f *Field) Default() (value any, ok bool) {
	value, ok = f.Attributes.Values["default"]
	return value, ok
}

// Position returns the index of a record's field or of an enum's symbol.
func (t *Type) Position(name string) (int, bool) {
	position, ok := t.positions[name]
	return position, ok
}

// Label returns what tells a union's branches apart: the full name if there is one, and otherwise the kind.
func (t *Type) Label() string {
	if t.Name != "" {
		return t.Name
	}
	return string(t.Kind)
}

// ShortName returns the type's name without its namespace.
func (t *Type) ShortName() string {
	_, short := splitName(t.Name)
	return short
}

func splitName(full string) (namespace, short string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// qualify returns the full name that a name has inside a namespace.
func qualify(name, namespace string) string {
	if strings.Contains(name, ".") || namespace == "" {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}
