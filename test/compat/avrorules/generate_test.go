//go:build compat

package avrorules

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

type object = map[string]any

var (
	primitives = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
	fieldNames = []string{"f", "g", "h", "i", "j", "k"}
	symbols    = []any{"A", "B", "C", "D"}
	logical    = []string{
		`{"type":"int","logicalType":"date"}`, `{"type":"long","logicalType":"timestamp-millis"}`,
		`{"type":"long","logicalType":"timestamp-micros"}`, `{"type":"string","logicalType":"uuid"}`,
		`{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`,
		`{"type":"bytes","logicalType":"decimal","precision":4,"scale":3}`, `{"type":"string","logicalType":"unheard-of"}`,
	}
)

// generator makes a random schema, and then changes it as people change schemas, and as they should not.
type generator struct {
	*rand.Rand
	defined []string // Full names that a type may refer to, those of the records around it included.
	serial  int
	// namespaces are those that this pair uses. A pair has them everywhere or nowhere, since Java has changed
	// its mind on whether a type inside a namespace can refer to one outside any.
	namespaces []string
}

func pick[T any](g *generator, from []T) T { return from[g.IntN(len(from))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// pair returns the texts of two related schemas.
func (g *generator) pair() (first, second string) {
	g.defined, g.serial = nil, 0
	g.namespaces = pick(g, [][]string{{""}, {"a", "a.b"}, {"a", "a.b", "c"}})
	var tree any = g.record("", 3)
	if g.oneIn(5) {
		g.defined = nil
		tree = g.anyType("", 3)
	}
	first = text(tree)
	for range 1 + g.IntN(3) {
		g.change(&tree)
	}
	return first, text(tree)
}

func text(tree any) string {
	encoded, _ := json.Marshal(tree) // It holds only maps, lists, strings and numbers.
	return string(encoded)
}

func (g *generator) anyType(namespace string, depth int) any {
	switch choice := g.IntN(12); {
	case choice == 0 && len(g.defined) > 0:
		return pick(g, g.defined)
	case choice == 1:
		var tree any
		_ = json.Unmarshal([]byte(pick(g, logical)), &tree) // These are constants.
		return tree
	case choice == 2:
		enum, _ := g.named("enum", namespace)
		enum["symbols"] = slices.Clone(symbols[:1+g.IntN(len(symbols))])
		if g.oneIn(3) {
			enum["default"] = "A"
		}
		return enum
	case choice == 3:
		fixed, _ := g.named("fixed", namespace)
		fixed["size"] = 1 + g.IntN(2)
		return fixed
	case depth == 0 || choice < 6:
		return pick(g, primitives)
	case choice == 6:
		return object{"type": "array", "items": g.anyType(namespace, depth-1)}
	case choice == 7:
		return object{"type": "map", "values": g.anyType(namespace, depth-1)}
	case choice < 10:
		return g.union(namespace, depth-1)
	}
	return g.record(namespace, depth-1)
}

func (g *generator) union(namespace string, depth int) (branches []any) {
	for _, i := range g.Perm(len(primitives))[:g.IntN(3)] {
		branches = append(branches, primitives[i])
	}
	if g.oneIn(2) && len(g.defined) > 0 {
		branches = append(branches, pick(g, g.defined))
	}
	for range 1 + g.IntN(2) {
		branches = append(branches, g.record(namespace, max(depth-1, 0)))
	}
	g.Shuffle(len(branches), func(i, j int) { branches[i], branches[j] = branches[j], branches[i] })
	return branches
}

// named starts a definition. Types in different namespaces often get the same short name.
func (g *generator) named(kind, enclosing string) (definition object, namespace string) {
	definition, namespace = object{"type": kind}, enclosing
	if g.oneIn(3) || enclosing == "" {
		namespace = pick(g, g.namespaces)
		definition["namespace"] = namespace
	}
	for {
		name := fmt.Sprintf("T%d", g.serial/2)
		g.serial++
		if full := strings.TrimPrefix(namespace+"."+name, "."); !slices.Contains(g.defined, full) {
			definition["name"] = name
			g.defined = append(g.defined, full)
			return definition, namespace
		}
	}
}

func (g *generator) record(enclosing string, depth int) object {
	record, namespace := g.named("record", enclosing)
	fields := []any{}
	for _, name := range fieldNames[:g.IntN(4)] {
		fields = append(fields, g.field(name, namespace, depth))
	}
	record["fields"] = fields
	return record
}

func (g *generator) field(name, namespace string, depth int) object {
	field := object{"name": name, "type": g.anyType(namespace, depth)}
	if g.oneIn(2) {
		field["default"] = nil
	}
	return field
}

// slot is a place in a schema that holds a type.
type slot struct {
	tree any
	set  func(any)
}

func slotsOf(s slot) []slot {
	all := []slot{s}
	member := func(parent object, key string) {
		if child, ok := parent[key]; ok {
			all = append(all, slotsOf(slot{child, func(tree any) { parent[key] = tree }})...)
		}
	}
	switch tree := s.tree.(type) {
	case []any:
		for i := range tree {
			all = append(all, slotsOf(slot{tree[i], func(branch any) { tree[i] = branch }})...)
		}
	case object:
		member(tree, "items")
		member(tree, "values")
		fields, _ := tree["fields"].([]any)
		for _, field := range fields {
			member(field.(object), "type")
		}
	}
	return all
}

func (g *generator) change(root *any) {
	s := pick(g, slotsOf(slot{*root, func(tree any) { *root = tree }}))
	definition, _ := s.tree.(object)
	branches, isUnion := s.tree.([]any)
	switch {
	case isUnion && len(branches) > 0 && g.oneIn(3):
		s.set(pick(g, branches))
	case isUnion && len(branches) > 0 && g.oneIn(2):
		s.set(branches[1:])
	case isUnion:
		s.set(append(branches, pick(g, primitives)))
	case g.oneIn(8):
		s.set([]any{"null", s.tree})
	case definition["name"] == nil && g.oneIn(3):
		s.set(g.anyType("", 1))
	case definition["name"] == nil:
		s.set(pick(g, primitives[2:]))
	case g.oneIn(3):
		g.rename(definition)
	case definition["type"] == "record":
		g.changeFields(definition)
	case definition["type"] == "enum":
		definition["symbols"] = slices.Clone(symbols[:1+g.IntN(len(symbols))])
		if g.oneIn(2) {
			definition["default"] = pick(g, symbols[:2])
		}
	default:
		definition["size"] = 1 + g.IntN(2)
	}
}

func (g *generator) rename(definition object) {
	old := definition["name"].(string)
	if g.oneIn(3) {
		definition["namespace"] = pick(g, g.namespaces)
	} else {
		definition["name"] = old + "x"
	}
	if !g.oneIn(4) {
		definition["aliases"] = []any{pick(g, []string{old, old, "a." + old, "a.b." + old})}
	}
}

func (g *generator) changeFields(record object) {
	fields := record["fields"].([]any)
	if len(fields) == 0 || g.oneIn(3) {
		record["fields"] = append(fields, g.field(pick(g, fieldNames[2:]), "", 1))
		return
	}
	at := g.IntN(len(fields))
	switch field := fields[at].(object); g.IntN(5) {
	case 0:
		record["fields"] = slices.Delete(fields, at, at+1)
	case 1:
		field["aliases"] = []any{field["name"]}
		field["name"] = "renamed"
	case 2:
		field["aliases"] = []any{pick(g, fieldNames)}
	case 3:
		field["name"], field["order"], field["doc"], field["note"] = "other", "descending", "A note.", 7
	default:
		slices.Reverse(fields)
	}
}
