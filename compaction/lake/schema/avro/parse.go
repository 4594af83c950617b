package avro

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// parser holds the named types of a schema and its references.
type parser struct {
	named   map[string]*Type // A name that is used before its definition has a Type without a Kind.
	own     map[string]bool  // The names that the present text defines.
	unions  []*Type
	imports bool // The present text is a reference.
}

// Parse reads a schema. Each of its references comes after those that it needs.
func Parse(text string, references []string) (*Schema, error) {
	p := parser{named: map[string]*Type{}, imports: true}
	for _, reference := range references {
		if _, err := p.parseText(reference); err != nil {
			return nil, fmt.Errorf("a reference is not a valid Avro schema: %w", err)
		}
	}
	p.imports = false
	root, err := p.parseText(text)
	if err == nil {
		err = p.checkUses()
	}
	if err != nil {
		return nil, fmt.Errorf("not a valid Avro schema: %w", err)
	}
	s := &Schema{Root: root}
	s.text, err = render(root, false)
	if err != nil {
		return nil, fmt.Errorf("not a valid Avro schema: %w", err)
	}
	return s, nil
}

func (p *parser) parseText(text string) (*Type, error) {
	tree, err := jsontree.Parse([]byte(schemas.WithoutComments(text)))
	if err != nil {
		return nil, err
	}
	p.own = map[string]bool{}
	return p.parse(tree, "")
}

// checkUses makes the checks that must wait until every name is defined.
func (p *parser) checkUses() error {
	for _, name := range slices.Sorted(maps.Keys(p.named)) {
		if p.named[name].Kind == "" {
			return fmt.Errorf("the type %q is not defined, here or in a reference", name)
		}
	}
	for _, union := range p.unions {
		seen := map[string]bool{}
		for _, branch := range union.Branches {
			if branch.Kind == Union {
				return errors.New("a union has another union as a branch")
			}
			if seen[branch.Label()] {
				return fmt.Errorf("a union has %q twice", branch.Label())
			}
			seen[branch.Label()] = true
		}
	}
	return nil
}

func (p *parser) parse(tree any, namespace string) (*Type, error) {
	switch tree := tree.(type) {
	case string:
		return p.use(tree, namespace)
	case *jsontree.Object:
		return p.parseObject(tree, namespace)
	case []any:
		union := &Type{Kind: Union, Attributes: new(jsontree.Object)}
		for _, element := range tree {
			branch, err := p.parse(element, namespace)
			if err != nil {
				return nil, err
			}
			union.Branches = append(union.Branches, branch)
		}
		p.unions = append(p.unions, union)
		return union, nil
	}
	return nil, fmt.Errorf("a type must be a name, an array or an object, and not %s", jsontree.Describe(tree))
}

// use returns the type that a name means. A short name is looked up in the namespace, and then outside any.
func (p *parser) use(name, namespace string) (*Type, error) {
	if Kind(name).isPrimitive() {
		return &Type{Kind: Kind(name), Attributes: new(jsontree.Object)}, nil
	}
	full := qualify(name, namespace)
	if len(full) > maxNameBytes {
		return nil, errLongName
	}
	if p.named[full] != nil {
		return p.named[full], nil
	}
	if outside := p.named[name]; outside != nil && outside.Kind != "" {
		return outside, nil
	}
	p.named[full] = &Type{Name: full}
	return p.named[full], nil
}

func (p *parser) parseObject(object *jsontree.Object, namespace string) (*Type, error) {
	name, ok := object.Text("type")
	if !ok {
		return nil, errors.New(`an object's "type" must be the name of a type`)
	}
	kind := Kind(name)
	switch {
	case kind.isPrimitive():
		return &Type{Kind: kind, Attributes: object}, nil
	case kind == Array:
		return p.parseCollection(kind, "items", object, namespace)
	case kind == Map:
		return p.parseCollection(kind, "values", object, namespace)
	case kind == Record || kind == "error":
		return p.define(Record, object, namespace)
	case kind == Enum || kind == Fixed:
		return p.define(kind, object, namespace)
	}
	return p.use(name, namespace)
}

func (p *parser) parseCollection(kind Kind, key string, object *jsontree.Object, namespace string) (*Type, error) {
	if !object.Has(key) {
		return nil, fmt.Errorf("the %s has no %q", kind, key)
	}
	element, err := p.parse(object.Values[key], namespace)
	return &Type{Kind: kind, Element: element, Attributes: object}, err
}
