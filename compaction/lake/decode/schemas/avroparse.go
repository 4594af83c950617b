package schemas

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

var avroPrimitives = map[string]struct {
	wire avroWire
	kind tape.Kind
}{
	"null": {avroNull, tape.Null}, "boolean": {avroBoolean, tape.Bool},
	"int": {avroInt, tape.Int}, "long": {avroLong, tape.Long},
	"float": {avroFloat, tape.Float}, "double": {avroDouble, tape.Double},
	"bytes": {avroBytes, tape.Binary}, "string": {avroBytes, tape.String},
}

// stringOrComment finds the comments that Avro's Java parser allows, and the strings that may look like them.
// It also matches one that is never closed, so that no search reads the same text again.
var stringOrComment = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"?|//[^\n]*|/\*.*?(?:\*/|$)`)

// avroNames holds the named types of a schema and its references, by full name.
//
// Its parser reads only what says how values are encoded. Avro libraries also check defaults, names and
// logical types, more strictly than registries do, and so refuse schemas that producers use.
type avroNames map[string]*avroNode

// parseText returns a schema whose uses of named types are yet to be linked.
func (names avroNames) parseText(text string) (*avroNode, error) {
	text = WithoutComments(text)
	var schema any
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	return names.parse(schema, "")
}

func (names avroNames) parse(schema any, namespace string) (*avroNode, error) {
	switch schema := schema.(type) {
	case string:
		if primitive, ok := avroPrimitives[schema]; ok {
			return &avroNode{wire: primitive.wire, typ: &tape.Type{Kind: primitive.kind}, name: schema}, nil
		}
		return &avroNode{wire: avroNamed, name: schema, namespace: namespace}, nil
	case []any:
		n := &avroNode{wire: avroUnion, typ: &tape.Type{Kind: tape.Struct}, name: "union"}
		return n, names.parseChildren(n, namespace, schema...)
	case map[string]any:
		return names.parseObject(schema, namespace)
	}
	return nil, errors.New("a type is missing, or is not a name, a list or an object")
}

func (names avroNames) parseChildren(n *avroNode, namespace string, schemas ...any) error {
	for _, schema := range schemas {
		child, err := names.parse(schema, namespace)
		if err != nil {
			return err
		}
		n.children = append(n.children, child)
	}
	return nil
}

func (names avroNames) parseObject(schema map[string]any, namespace string) (*avroNode, error) {
	typeName, _ := schema["type"].(string)
	n := &avroNode{typ: &tape.Type{}, name: typeName}
	switch typeName {
	case "record", "error":
		n.wire, n.typ.Kind = avroRecord, tape.Struct
		names.define(n, schema, namespace)
		n.typ.Name = n.namespace + "." + n.name
		n.applyConnectName(schema)
		return n, names.parseFields(n, schema["fields"])
	case "array":
		n.wire, n.typ.Kind = avroArray, tape.List
		return n, names.parseChildren(n, namespace, schema["items"])
	case "map":
		n.wire, n.typ.Kind, n.typ.Key = avroMap, tape.Map, &tape.Type{Kind: tape.String}
		return n, names.parseChildren(n, namespace, schema["values"])
	case "enum":
		n.wire, n.typ.Kind = avroEnum, tape.String
		names.define(n, schema, namespace)
		for _, symbol := range stringsIn(schema["symbols"]) {
			n.labels = append(n.labels, []byte(symbol))
		}
		return n, nil
	case "fixed":
		size, ok := wholeNumber(schema["size"])
		n.wire, n.typ.Kind, n.size = avroFixed, tape.Binary, int(size)
		names.define(n, schema, namespace)
		if !ok {
			return nil, fmt.Errorf("the fixed %q has no size", n.name)
		}
	default:
		primitive, ok := avroPrimitives[typeName]
		if !ok {
			return names.parse(schema["type"], namespace)
		}
		n.wire, n.typ.Kind = primitive.wire, primitive.kind
	}
	n.applyLogicalType(typeName, schema)
	n.applyConnectName(schema)
	return n, nil
}

// define names a type. A later definition replaces an earlier one, so a schema's own come before its references'.
func (names avroNames) define(n *avroNode, schema map[string]any, enclosing string) {
	n.name, _ = schema["name"].(string)
	n.namespace = enclosing
	if own, given := schema["namespace"].(string); given {
		n.namespace = own
	}
	if dot := strings.LastIndexByte(n.name, '.'); dot >= 0 {
		n.namespace, n.name = n.name[:dot], n.name[dot+1:]
	}
	names[n.namespace+"."+n.name] = n
}

func (names avroNames) parseFields(n *avroNode, fields any) error {
	list, ok := fields.([]any)
	if !ok {
		return fmt.Errorf("the record %q has no list of fields", n.name)
	}
	taken := map[string]bool{}
	for _, element := range list {
		field, _ := element.(map[string]any)
		name, named := field["name"].(string)
		if !named || taken[name] {
			return fmt.Errorf("the record %q has a field without a name of its own", n.name)
		}
		taken[name] = true
		n.addField(tape.Field{Name: name, Aliases: stringsIn(field["aliases"])})
		n.defaults = append(n.defaults, field["default"])
		if err := names.parseChildren(n, n.namespace, field["type"]); err != nil {
			return err
		}
	}
	return nil
}

// stringsIn returns the strings of a JSON array.
func stringsIn(value any) (texts []string) {
	list, _ := value.([]any)
	for _, element := range list {
		if text, ok := element.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// wholeNumber returns a JSON number that is an int and is not negative.
func wholeNumber(value any) (int32, bool) {
	number, ok := value.(float64)
	if !ok || number < 0 || number > math.MaxInt32 || number != math.Trunc(number) {
		return 0, false
	}
	return int32(number), true
}
