// Package jsonschema parses and compares JSON Schemas, of draft 4 to 2020-12, by the rules of Confluent's registry.
package jsonschema

import (
	"fmt"
	"math/big"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// Schema is a parsed schema.
type Schema struct {
	tree      any
	root      *node
	documents map[string]any
}

// Parse reads a schema. A $ref may lead into the schema itself or to one of the references, which are given by name.
func Parse(text string, references map[string]string) (*Schema, error) {
	s, err := parse(text, references)
	if err != nil {
		return nil, fmt.Errorf("not a valid JSON Schema: %w", err)
	}
	return s, nil
}

func parse(text string, references map[string]string) (*Schema, error) {
	tree, err := jsontree.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	index, err := newIndex(tree, references)
	if err != nil {
		return nil, err
	}
	root, err := load(tree, index)
	if err != nil {
		return nil, err
	}
	return &Schema{tree: tree, root: root, documents: index.documents}, nil
}

// Text returns the schema without white space.
func (s *Schema) Text() string { return jsontree.Compact(s.tree) }

// Normalized is like Text, with the members of every object in alphabetical order.
func (s *Schema) Normalized() string { return jsontree.Sorted(s.tree) }

// Document returns, as a jsontree value, the schema if the address is Base, or a reference that a $ref leads to.
func (s *Schema) Document(address string) (tree any, ok bool) {
	tree, ok = s.documents[address]
	return tree, ok
}

// kind is the one thing that a node asks of a value. A schema that asks several is an allOf of one node for each.
type kind string

const (
	anything    kind = "any value"
	nothing     kind = "no value"
	nullKind    kind = "null"
	booleanKind kind = "boolean"
	stringKind  kind = "string"
	numberKind  kind = "number"
	integerKind kind = "integer"
	objectKind  kind = "object"
	arrayKind   kind = "array"
	enumKind    kind = "enum" // Also a const.
	notKind     kind = "not"
	ifKind      kind = "if"
	allOf       kind = "allOf"
	anyOf       kind = "anyOf"
	oneOf       kind = "oneOf"
	refKind     kind = "$ref"
)

func (k kind) isCombined() bool { return k == allOf || k == anyOf || k == oneOf }

func (k kind) isNumeric() bool { return k == numberKind || k == integerKind }

// isLike says whether two kinds have the same keywords.
func (k kind) isLike(other kind) bool { return k == other || (k.isNumeric() && other.isNumeric()) }

// node is a schema, reduced to what compatibility depends on.
type node struct {
	kind       kind
	hasDefault bool
	target     *node   // Of a $ref or a not. Once loading has ended, a $ref's target is no $ref.
	parts      []*node // Of a combination, or the leading items of an array.

	limits  map[string]*big.Rat // By keyword, such as maxLength or multipleOf.
	pattern string
	values  map[string]bool // Of an enum, as JSON.

	properties       map[string]*node
	patterned        []patterned
	required         map[string]bool
	dependentNames   map[string][]string
	dependentSchemas map[string]*node

	items  *node // Of an array that is no tuple.
	unique bool

	// additional is for the properties or items that the schema does not list. It is nil if they may be anything.
	additional *node
}

// patterned is one of an object's patternProperties.
type patterned struct {
	pattern string
	schema  *node
}

// resolved returns the node that a $ref stands for, and any other node itself.
func (n *node) resolved() *node {
	if n.kind == refKind {
		return n.target
	}
	return n
}

// closed says that an object or a tuple allows nothing that it does not list.
func (n *node) closed() bool { return n.additional != nil && n.additional.resolved().kind == nothing }
