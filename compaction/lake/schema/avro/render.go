package avro

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// Text returns the schema as Java prints it. The types of its references appear by name.
func (s *Schema) Text() string { return s.text }

// Normalized is like Text, with aliases and the attributes that Avro does not define in alphabetical order.
func (s *Schema) Normalized() string {
	text, _ := render(s.Root, true) // It nests as deeply as the text that Parse has rendered.
	return text
}

// renderer turns types back into JSON. It defines a named type where it first meets it.
type renderer struct {
	normalize bool
	defined   map[*Type]bool
	tooDeep   bool
}

func render(root *Type, normalize bool) (string, error) {
	r := renderer{normalize: normalize, defined: map[*Type]bool{}}
	tree := r.tree(root, "", 0)
	if r.tooDeep {
		return "", jsontree.ErrTooDeep
	}
	return jsontree.Compact(tree), nil
}

func (r *renderer) tree(t *Type, namespace string, depth int) any {
	// Names that are used before their definitions can make the result deeper than the text was.
	if depth > jsontree.MaxDepth {
		r.tooDeep = true
		return nil
	}
	if t.Name != "" && (t.imported || r.defined[t]) {
		return relativeName(t.Name, namespace)
	}
	if t.Name != "" {
		return r.definition(t, namespace, depth)
	}
	object := new(jsontree.Object)
	object.Set("type", string(t.Kind))
	switch t.Kind {
	case Union:
		branches := make([]any, len(t.Branches))
		for i, branch := range t.Branches {
			branches[i] = r.tree(branch, namespace, depth+1)
		}
		return branches
	case Array:
		object.Set("items", r.tree(t.Element, namespace, depth+1))
	case Map:
		object.Set("values", r.tree(t.Element, namespace, depth+1))
	}
	r.addOthers(object, t.Attributes, "doc", "fields", "items", "name", "namespace", "size", "symbols", "values", "aliases")
	if len(object.Keys) == 1 {
		return string(t.Kind)
	}
	return object
}

func (r *renderer) definition(t *Type, enclosing string, depth int) any {
	r.defined[t] = true
	namespace, short := splitName(t.Name)
	object := new(jsontree.Object)
	object.Set("type", t.Attributes.Values["type"])
	object.Set("name", short)
	if namespace != enclosing {
		object.Set("namespace", namespace)
	}
	copyText(object, t.Attributes, "doc")
	switch t.Kind {
	case Record:
		fields := make([]any, len(t.Fields))
		for i, field := range t.Fields {
			fields[i] = r.field(field, namespace, depth+2)
		}
		object.Set("fields", fields)
	case Enum:
		object.Set("symbols", t.Attributes.Values["symbols"])
		copyText(object, t.Attributes, "default")
	case Fixed:
		object.Set("size", json.Number(strconv.Itoa(t.Size)))
	}
	r.addOthers(object, t.Attributes, "doc", "fields", "items", "namespace", "size", "symbols", "values", "aliases")
	aliases := make([]string, len(t.Aliases))
	for i, alias := range t.Aliases {
		aliases[i] = relativeName(alias, namespace)
		if namespace != "" && !strings.Contains(alias, ".") {
			aliases[i] = "." + alias // Without the dot it would be read as a name in this namespace.
		}
	}
	r.addAliases(object, aliases)
	return object
}

func (r *renderer) field(field *Field, namespace string, depth int) any {
	object := new(jsontree.Object)
	object.Set("name", field.Name)
	object.Set("type", r.tree(field.Type, namespace, depth+1))
	copyText(object, field.Attributes, "doc")
	if value, ok := field.Default(); ok {
		object.Set("default", r.value(value))
	}
	if order, ok := field.Attributes.Text("order"); ok && !strings.EqualFold(order, "ascending") {
		object.Set("order", strings.ToLower(order))
	}
	r.addAliases(object, field.Aliases)
	r.addOthers(object, field.Attributes, "doc", "order", "aliases")
	return object
}

// addOthers copies the attributes that the object does not have yet, except those whose names Avro reserves.
func (r *renderer) addOthers(object, attributes *jsontree.Object, reserved ...string) {
	for _, key := range r.ordered(attributes.Keys) {
		if !object.Has(key) && !slices.Contains(reserved, key) {
			object.Set(key, r.value(attributes.Values[key]))
		}
	}
}

func (r *renderer) addAliases(object *jsontree.Object, aliases []string) {
	var list []any
	for _, alias := range r.ordered(aliases) {
		list = append(list, alias)
	}
	if len(list) > 0 {
		object.Set("aliases", list)
	}
}

func (r *renderer) ordered(names []string) []string {
	if r.normalize {
		return slices.Sorted(slices.Values(names))
	}
	return names
}

// value returns a default or an attribute's value, with its objects sorted if the schema is being normalized.
func (r *renderer) value(value any) any {
	if !r.normalize {
		return value
	}
	return jsontree.Rebuild(value, func(members map[string]any) any {
		object := &jsontree.Object{Values: members}
		for key := range members {
			object.Keys = append(object.Keys, key)
		}
		slices.Sort(object.Keys)
		return object
	})
}

func copyText(to, from *jsontree.Object, key string) {
	if text, ok := from.Text(key); ok {
		to.Set(key, text)
	}
}

// relativeName returns the shortest way to write a full name inside a namespace.
func relativeName(full, namespace string) string {
	if own, short := splitName(full); own == namespace && !Kind(short).isPrimitive() {
		return short
	}
	return full
}
