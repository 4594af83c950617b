package jsonschema

import (
	"math/big"
	"strconv"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// typed loads the keywords that apply to one type.
func (l *loader) typed(object *jsontree.Object, k kind) *node {
	n := &node{kind: k}
	switch k {
	case nullKind, booleanKind:
	case stringKind:
		l.limits(n, object, "minLength", "maxLength")
		n.pattern = member[string](l, object, "pattern", "a string")
		l.checkPattern(n.pattern)
	case numberKind, integerKind:
		l.numberLimits(n, object)
	case objectKind:
		l.limits(n, object, "minProperties", "maxProperties")
		l.properties(n, object)
		l.dependencies(n, object)
	case arrayKind:
		l.limits(n, object, "minItems", "maxItems")
		l.items(n, object)
	default:
		l.fail("%.100q is not a type", string(k))
	}
	return n
}

func (l *loader) limits(n *node, object *jsontree.Object, keywords ...string) {
	for _, keyword := range keywords {
		if !object.Has(keyword) {
			continue
		}
		limit, ok := numberOf(object.Values[keyword])
		if !ok {
			l.fail("%q must be a number, and not %s", keyword, jsontree.Describe(object.Values[keyword]))
			continue
		}
		if n.limits == nil {
			n.limits = map[string]*big.Rat{}
		}
		n.limits[keyword] = limit
	}
}

func (l *loader) numberLimits(n *node, object *jsontree.Object) {
	l.limits(n, object, "minimum", "maximum", "multipleOf")
	for inclusive, exclusive := range map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"} {
		// In draft 4 the keyword is a flag, which makes the other limit exclusive.
		flag, isFlag := object.Values[exclusive].(bool)
		if !isFlag {
			l.limits(n, object, exclusive)
		} else if flag && n.limits[inclusive] != nil {
			n.limits[exclusive] = n.limits[inclusive]
		}
	}
	if step := n.limits["multipleOf"]; step != nil && step.Sign() == 0 {
		l.fail(`"multipleOf" must not be zero`)
	}
}

func (l *loader) checkPattern(pattern string) {
	if err := checkPattern(pattern); err != nil {
		l.fail("the pattern %.200q is not valid: %w", pattern, err)
	}
}

// members returns the object under a keyword, or an empty one.
func (l *loader) members(object *jsontree.Object, keyword string) *jsontree.Object {
	if found := member[*jsontree.Object](l, object, keyword, "an object"); found != nil {
		return found
	}
	return new(jsontree.Object)
}

func (l *loader) properties(n *node, object *jsontree.Object) {
	n.properties, n.required = map[string]*node{}, map[string]bool{}
	listed := l.members(object, "properties")
	for _, name := range listed.Keys {
		n.properties[name] = l.schema(listed.Values[name], "properties", name)
	}
	patterns := l.members(object, "patternProperties")
	for _, pattern := range patterns.Keys {
		l.checkPattern(pattern)
		schema := l.schema(patterns.Values[pattern], "patternProperties", pattern)
		n.patterned = append(n.patterned, patterned{pattern: pattern, schema: schema})
	}
	required, ok := jsontree.Strings(object.Values["required"])
	if !ok && object.Has("required") {
		l.fail(`"required" must be an array of strings`)
	}
	for _, name := range required {
		n.required[name] = true
	}
	n.additional = l.additional(object, "additionalProperties")
}

func (l *loader) dependencies(n *node, object *jsontree.Object) {
	n.dependentNames, n.dependentSchemas = map[string][]string{}, map[string]*node{}
	for _, keyword := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		listed := l.members(object, keyword)
		for _, name := range listed.Keys {
			if names, ok := jsontree.Strings(listed.Values[name]); ok {
				n.dependentNames[name] = names
			} else {
				n.dependentSchemas[name] = l.schema(listed.Values[name], keyword, name)
			}
		}
	}
}

func (l *loader) items(n *node, object *jsontree.Object) {
	n.unique = member[bool](l, object, "uniqueItems", "a boolean")
	leading, rest := "items", "additionalItems"
	if object.Has("prefixItems") { // Draft 2020-12 renamed both.
		leading, rest = "prefixItems", "items"
	} else if _, isTuple := object.Values["items"].([]any); !isTuple {
		n.items = l.additional(object, "items")
		return
	}
	for i, tree := range member[[]any](l, object, leading, "an array") {
		n.parts = append(n.parts, l.schema(tree, leading, strconv.Itoa(i)))
	}
	n.additional = l.additional(object, rest)
}

// additional is like optional, and also returns nil for a schema that allows anything.
func (l *loader) additional(object *jsontree.Object, keyword string) *node {
	n := l.optional(object, keyword)
	if n == nil || n.kind == anything {
		return nil
	}
	return n
}
