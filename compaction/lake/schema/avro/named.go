package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// maxNameBytes bounds a full name, since a namespace is written once and then copied into many names.
const maxNameBytes = 1024

var errLongName = fmt.Errorf("a name takes more than %d bytes", maxNameBytes)

// define parses a record, an enum or a fixed.
func (p *parser) define(kind Kind, object *jsontree.Object, enclosing string) (*Type, error) {
	name, err := definedName(object, enclosing)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kind, err)
	}
	t := p.named[name]
	switch {
	case t == nil:
		t = new(Type)
		p.named[name] = t
	case t.Kind == "": // It has only been used so far.
	case p.own[name] || jsontree.Sorted(t.Attributes) != jsontree.Sorted(object):
		// Two texts may well have a copy of one definition, so that alone is no fault.
		return nil, fmt.Errorf("the type %q is defined twice", name)
	}
	p.own[name] = true
	*t = Type{Kind: kind, Name: name, Attributes: object, positions: map[string]int{}, imported: p.imports}
	if err := p.parseBody(t); err != nil {
		if _, placed := errors.AsType[placedError](err); placed {
			return nil, err
		}
		return nil, placedError{fmt.Errorf("the %s %q: %w", kind, name, err)}
	}
	return t, nil
}

// placedError already names the innermost definition that it is about.
type placedError struct{ error }

func definedName(object *jsontree.Object, namespace string) (string, error) {
	name, ok := object.Text("name")
	if !ok {
		return "", errors.New(`it has no "name"`)
	}
	if own, given := object.Text("namespace"); given {
		namespace = own
	}
	full := qualify(name, namespace)
	if len(full) > maxNameBytes {
		return "", errLongName
	}
	if Kind(full).isPrimitive() {
		return "", fmt.Errorf("it cannot have the name of the primitive type %q", full)
	}
	// Namespaces go unchecked, as they did in Java before Avro 1.12. Registries hold many with hyphens.
	_, short := splitName(full)
	return full, checkName(short)
}

func checkName(name string) error {
	if name == "" {
		return errors.New("a name is empty")
	}
	if len(name) > maxNameBytes {
		return errLongName
	}
	for i, r := range name {
		allowed := r == '_' || unicode.IsLetter(r) || (i > 0 && unicode.IsDigit(r))
		if !allowed {
			return fmt.Errorf("the name %q has the illegal character %q", name, r)
		}
	}
	return nil
}

func (p *parser) parseBody(t *Type) error {
	namespace, _ := splitName(t.Name)
	aliases, err := aliasesOf(t.Attributes)
	if err != nil {
		return err
	}
	for _, alias := range aliases {
		t.Aliases = append(t.Aliases, qualify(alias, namespace))
	}
	switch t.Kind {
	case Enum:
		return parseSymbols(t)
	case Fixed:
		number, _ := t.Attributes.Values["size"].(json.Number)
		size, err := strconv.ParseUint(string(number), 10, 31)
		if err != nil {
			return errors.New(`its "size" must be a whole number that is not negative`)
		}
		t.Size = int(size)
		return nil
	}
	fields, ok := t.Attributes.Values["fields"].([]any)
	if !ok {
		return errors.New(`it has no array of "fields"`)
	}
	for _, tree := range fields {
		field, err := p.parseField(tree, namespace)
		if err != nil {
			return err
		}
		if err := t.addName(field.Name); err != nil {
			return err
		}
		t.Fields = append(t.Fields, field)
	}
	return nil
}

// addName gives the next position to a field or a symbol.
func (t *Type) addName(name string) error {
	if _, taken := t.positions[name]; taken {
		return fmt.Errorf("it has %q twice", name)
	}
	t.positions[name] = len(t.positions)
	return checkName(name)
}

func parseSymbols(t *Type) error {
	symbols, ok := jsontree.Strings(t.Attributes.Values["symbols"])
	if !ok {
		return errors.New(`its "symbols" must be an array of strings`)
	}
	t.Symbols = symbols
	for _, symbol := range symbols {
		if err := t.addName(symbol); err != nil {
			return err
		}
	}
	if fallback, given := t.Attributes.Text("default"); given && !slices.Contains(symbols, fallback) {
		return fmt.Errorf("its default %.100q is not one of its symbols", fallback)
	}
	return nil
}

func (p *parser) parseField(tree any, namespace string) (*Field, error) {
	object, ok := tree.(*jsontree.Object)
	if !ok {
		return nil, fmt.Errorf("a field must be an object, and not %s", jsontree.Describe(tree))
	}
	name, ok := object.Text("name")
	if !ok {
		return nil, errors.New(`a field has no "name"`)
	}
	if !object.Has("type") {
		return nil, fmt.Errorf(`the field %.100q has no "type"`, name)
	}
	order, _ := object.Text("order")
	if object.Has("order") && !slices.Contains([]string{"ascending", "descending", "ignore"}, strings.ToLower(order)) {
		return nil, fmt.Errorf(`the "order" of the field %.100q must be ascending, descending or ignore`, name)
	}
	aliases, err := aliasesOf(object)
	if err != nil {
		return nil, err
	}
	typ, err := p.parse(object.Values["type"], namespace)
	if err != nil {
		return nil, fmt.Errorf("the field %.100q: %w", name, err)
	}
	return &Field{Name: name, Aliases: aliases, Type: typ, Attributes: object}, nil
}

// aliasesOf returns a type's or a field's aliases, each once.
func aliasesOf(object *jsontree.Object) (aliases []string, err error) {
	if !object.Has("aliases") {
		return nil, nil
	}
	listed, ok := jsontree.Strings(object.Values["aliases"])
	if !ok {
		return nil, errors.New(`"aliases" must be an array of strings`)
	}
	seen := map[string]bool{}
	for _, alias := range listed {
		if !seen[alias] {
			aliases = append(aliases, alias)
		}
		seen[alias] = true
	}
	return aliases, nil
}
