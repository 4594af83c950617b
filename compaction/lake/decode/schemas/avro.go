package schemas

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// avroWire is how a value is encoded.
type avroWire uint8

const (
	avroNull avroWire = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroFixed
	avroEnum
	avroRecord
	avroArray
	avroMap
	avroOptional // A union with at most one branch that is not null: it has that branch's type.
	avroUnion    // Any other: a struct with a field for each branch.
	avroNamed    // A use of a named type. Linking replaces it with the definition.
)

// trailingField takes the bytes that follow a whole value. No Avro field has a dot in its name.
const trailingField = ".trailing"

// avroNode says how to read a value, and what it becomes.
type avroNode struct {
	wire      avroWire
	typ       *tape.Type
	name      string      // As a branch of a union.
	namespace string      // Of a named type, or around a use of one.
	children  []*avroNode // Fields, branches, or the element.
	labels    [][]byte    // Names of fields or branches, or symbols.
	defaults  []any       // Of the fields, as JSON.
	size      int         // Of a fixed.
	micros    int64       // Microseconds in the unit of a date or a time.
	isDecimal bool
	linked    bool
}

type avroSchema struct {
	root *avroNode
	row  *tape.Type // Its last field is trailingField.
}

func compileAvro(root source, references []source) (Schema, error) {
	names := avroNames{}
	for _, ref := range references {
		if _, err := names.parseText(ref.Text); err != nil {
			return nil, fmt.Errorf("reference %s: %w", ref.name, err)
		}
	}
	node, err := names.parseText(root.Text)
	if err != nil {
		return nil, err
	}
	node, err = names.link(node)
	if err != nil {
		return nil, err
	}
	row := node.typ
	if row.Kind != tape.Struct {
		row = tape.WrapType(row)
	}
	row.Fields = append(row.Fields, tape.Field{Name: trailingField, Type: &tape.Type{Kind: tape.Binary}, Rare: true})
	return &avroSchema{node, row}, nil
}

// link puts definitions in place of the names in a node, and finishes its type. It runs once all is
// parsed, as a name may be used before it is defined.
func (names avroNames) link(n *avroNode) (*avroNode, error) {
	if n.wire == avroNamed {
		for _, full := range []string{n.name, n.namespace + "." + n.name, "." + n.name} {
			if defined := names[full]; defined != nil {
				return names.link(defined)
			}
		}
		return nil, fmt.Errorf("type %q is not defined", n.name)
	}
	if n.linked {
		return n, nil
	}
	n.linked = true
	for i, child := range n.children {
		linked, err := names.link(child)
		if err != nil {
			return nil, err
		}
		n.children[i] = linked
	}
	switch n.wire {
	case avroRecord:
		for i, child := range n.children {
			n.typ.Fields[i].Type, n.typ.Fields[i].Default = child.typ, child.asDefault(n.defaults[i])
		}
	case avroArray, avroMap:
		n.typ.Element = n.children[0].typ
	case avroUnion:
		n.completeUnion()
	}
	return n, nil
}

// asDefault returns a field's default as a value of this type, if it is a boolean, a text, a number or a time.
func (n *avroNode) asDefault(given any) (tokens tape.Tape) {
	if n.wire == avroOptional && len(n.children) > 0 { // A default is of a union's first branch.
		n = n.children[0]
	}
	switch given := given.(type) {
	case bool:
		tokens.Add(tape.Token{Kind: tape.Bool})
		if given {
			tokens[0].Int = 1
		}
	case string:
		if n.typ.Kind == tape.String || n.typ.Kind == tape.UUID || given == "" {
			tokens.Add(tape.Token{Kind: tape.String, Bytes: []byte(given)})
		}
	case float64:
		switch kind := n.typ.Kind; kind {
		case tape.Int, tape.Long, tape.Date:
			tokens.Add(tape.Token{Kind: kind, Int: int64(given)})
		case tape.Time, tape.Timestamp, tape.TimestampTz:
			tokens.Add(tape.Token{Kind: kind, Int: int64(given) * n.micros})
		default:
			tokens.Add(tape.Token{Kind: tape.Number, Bytes: strconv.AppendFloat(nil, given, 'g', -1, 64)})
		}
	}
	return tokens
}

func (n *avroNode) addField(field tape.Field) {
	n.typ.Fields, n.labels = append(n.typ.Fields, field), append(n.labels, []byte(field.Name))
}

func (n *avroNode) completeUnion() {
	branches := slices.DeleteFunc(slices.Clone(n.children), func(c *avroNode) bool { return c.wire == avroNull })
	if len(branches) <= 1 {
		n.wire, n.typ.Kind = avroOptional, tape.Null
		if len(branches) == 1 {
			n.typ = branches[0].typ
			n.typ.Branch = branches[0].name
		}
		return
	}
	n.typ.IsChoice = true
	for i, branch := range n.children {
		name := branch.name
		if slices.ContainsFunc(n.typ.Fields, func(f tape.Field) bool { return f.Name == name }) {
			name += "." + strconv.Itoa(i) // The same name in another namespace.
		}
		n.addField(tape.Field{Name: name, Type: branch.typ})
	}
}
