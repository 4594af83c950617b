package jsonschema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// loader turns JSON into nodes. It notes the first fault and carries on, so that its steps need no checks between.
type loader struct {
	index   *index
	nodes   map[*jsontree.Object]*node
	digests digests
	pending []pendingRef
	path    []string
	err     error
}

// pendingRef is a $ref that is yet to be followed. Following them in turn keeps a long chain off the stack.
type pendingRef struct {
	node   *node
	ref    string
	target any
}

func load(tree any, index *index) (*node, error) {
	l := loader{index: index, nodes: map[*jsontree.Object]*node{}, digests: digests{}}
	root := l.schema(tree, "#")
	for i := 0; i < len(l.pending) && l.err == nil; i++ {
		p := l.pending[i]
		p.node.target = l.schema(p.target, p.ref)
	}
	if l.err != nil {
		return nil, l.err
	}
	return root, l.shortenRefs()
}

// shortenRefs points every $ref at the end of its chain.
func (l *loader) shortenRefs() error {
	for _, p := range l.pending {
		var chain []*node
		end := p.node
		for end.kind == refKind {
			if len(chain) > len(l.pending) {
				return fmt.Errorf("the $ref %.200q leads only to itself", p.ref)
			}
			chain = append(chain, end)
			end = end.target
		}
		for _, link := range chain {
			link.target = end
		}
	}
	return nil
}

func (l *loader) fail(format string, args ...any) {
	if l.err != nil {
		return
	}
	l.err = fmt.Errorf("at %.500s, %w", strings.Join(l.path, "/"), fmt.Errorf(format, args...))
}

// schema loads the schema that lies some steps further down.
func (l *loader) schema(tree any, steps ...string) *node {
	l.path = append(l.path, steps...)
	defer func() { l.path = l.path[:len(l.path)-len(steps)] }()

	object, isObject := tree.(*jsontree.Object)
	switch {
	case tree == true || l.err != nil:
		return &node{kind: anything}
	case tree == false:
		return &node{kind: nothing}
	case !isObject:
		l.fail("a schema must be an object or a boolean, and not %s", jsontree.Describe(tree))
		return &node{kind: anything}
	case l.nodes[object] != nil:
		return l.nodes[object]
	}
	n := &node{kind: anything}
	switch parts := l.demands(object); len(parts) {
	case 0:
	case 1:
		n = parts[0]
	default:
		n = &node{kind: allOf, parts: parts}
	}
	n.hasDefault = object.Has("default")
	l.nodes[object] = n
	return n
}

// demands returns a node for each thing that a schema asks of a value.
func (l *loader) demands(object *jsontree.Object) (parts []*node) {
	if object.Has("$ref") {
		parts = append(parts, l.ref(object))
		if !l.index.scopes[object].modern {
			return parts
		}
	}
	if object.Has("enum") {
		parts = append(parts, enumOf(member[[]any](l, object, "enum", "an array")))
	}
	if object.Has("const") {
		parts = append(parts, enumOf([]any{object.Values["const"]}))
	}
	for _, combination := range []kind{allOf, anyOf, oneOf} {
		if object.Has(string(combination)) {
			parts = append(parts, l.combination(object, combination))
		}
	}
	if object.Has("not") {
		parts = append(parts, &node{kind: notKind, target: l.optional(object, "not")})
	}
	if object.Has("if") || object.Has("then") || object.Has("else") {
		parts = append(parts, &node{kind: ifKind})
	}
	// These are checked, but Confluent's rules do not compare them.
	for _, keyword := range []string{"if", "then", "else", "contains", "propertyNames"} {
		l.optional(object, keyword)
	}
	return append(parts, l.types(object)...)
}

func (l *loader) ref(object *jsontree.Object) *node {
	ref := member[string](l, object, "$ref", "a string")
	target, err := l.index.find(object, ref)
	if err != nil {
		l.fail("%w", err)
	}
	n := &node{kind: refKind}
	l.pending = append(l.pending, pendingRef{node: n, ref: ref, target: target})
	return n
}

func enumOf(values []any) *node {
	n := &node{kind: enumKind, values: map[string]bool{}}
	for _, value := range values {
		text := jsontree.Sorted(value)
		if number, ok := numberOf(value); ok && number.IsInt() && number.Num().IsInt64() {
			text = number.RatString() // 1.0 is the same value as 1.
		}
		n.values[text] = true
	}
	return n
}

// combination loads an allOf, anyOf or oneOf. A part that is written twice counts once.
func (l *loader) combination(object *jsontree.Object, combination kind) *node {
	n := &node{kind: combination}
	list := member[[]any](l, object, string(combination), "an array")
	seen := map[digest]bool{}
	for i, tree := range list {
		digest := l.digests.of(tree)
		if seen[digest] {
			continue
		}
		seen[digest] = true
		n.parts = append(n.parts, l.schema(tree, string(combination), strconv.Itoa(i)))
	}
	return n
}

// typeKeywords lists the keywords that imply a type when a schema names none.
var typeKeywords = []struct {
	kind     kind
	keywords []string
}{
	{arrayKind, []string{"items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems", "contains"}},
	{objectKind, []string{
		"properties", "required", "minProperties", "maxProperties", "dependencies", "dependentRequired",
		"dependentSchemas", "patternProperties", "additionalProperties", "propertyNames",
	}},
	{numberKind, []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}},
	{stringKind, []string{"minLength", "maxLength", "pattern", "format"}},
}

func (l *loader) types(object *jsontree.Object) (parts []*node) {
	if !object.Has("type") {
		for _, implied := range typeKeywords {
			if slices.ContainsFunc(implied.keywords, object.Has) {
				parts = append(parts, l.typed(object, implied.kind))
			}
		}
		return parts
	}
	if name, ok := object.Text("type"); ok {
		return []*node{l.typed(object, kind(name))}
	}
	names, ok := jsontree.Strings(object.Values["type"])
	if !ok {
		l.fail(`"type" must be a string or an array of strings`)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		parts = append(parts, l.typed(object, kind(name)))
	}
	return []*node{{kind: anyOf, parts: parts}}
}

// optional loads the schema under a keyword, or returns nil if there is none.
func (l *loader) optional(object *jsontree.Object, keyword string) *node {
	if !object.Has(keyword) {
		return nil
	}
	return l.schema(object.Values[keyword], keyword)
}

// member returns a keyword's value, which must have the type T if it is there.
func member[T any](l *loader, object *jsontree.Object, keyword, expected string) T {
	value, ok := object.Values[keyword].(T)
	if !ok && object.Has(keyword) {
		l.fail("%q must be %s, and not %s", keyword, expected, jsontree.Describe(object.Values[keyword]))
	}
	return value
}

func numberOf(value any) (*big.Rat, bool) {
	number, ok := value.(json.Number)
	if !ok {
		return nil, false
	}
	return new(big.Rat).SetString(number.String())
}
