package jsonschema

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/schema/jsontree"
)

// Base is the address of a schema that has no $id. Nothing is ever fetched from it, or from any other.
const Base = "registry:///.schema"

// maxAddressBytes bounds an $id, since it is written once and then copied into every address below it.
const maxAddressBytes = 2048

// scope is what a part of a document inherits from the parts around it.
type scope struct {
	base   *url.URL
	modern bool // The draft is 2019-09 or later, in which the keywords beside a $ref count.
}

// index finds what a $ref leads to.
type index struct {
	named     map[string]any // The references' documents, by name.
	documents map[string]any // Whole documents, by address.
	places    map[string]any // Documents, and their parts that have an $id or an anchor, by address.
	scopes    map[*jsontree.Object]scope
}

func newIndex(root any, references map[string]string) (*index, error) {
	x := &index{
		named: map[string]any{}, documents: map[string]any{}, places: map[string]any{},
		scopes: map[*jsontree.Object]scope{},
	}
	plainBase, _ := url.Parse(Base) // It is a constant.
	base := plainBase
	if err := x.addDocument(root, base); err != nil {
		return nil, err
	}
	if object, ok := root.(*jsontree.Object); ok {
		base = x.scopes[object].base
	}
	byText := map[string]any{} // One text may have many names, and is parsed once.
	for _, name := range slices.Sorted(maps.Keys(references)) {
		text := references[name]
		if byText[text] == nil {
			tree, err := jsontree.Parse([]byte(text))
			if err != nil {
				return nil, fmt.Errorf("the reference %q: %w", name, err)
			}
			byText[text] = tree
		}
		x.named[name] = byText[text]
		address, err := base.Parse(name)
		if err != nil {
			address = base.JoinPath(url.PathEscape(name))
		}
		if err := x.addDocument(byText[text], address); err != nil {
			return nil, fmt.Errorf("the reference %q: %w", name, err)
		}
		// A validator ignores an id that is spelt for another draft, and then looks for the reference here.
		if address, err := plainBase.Parse(name); err == nil && x.documents[address.String()] == nil {
			x.documents[address.String()] = byText[text]
		}
	}
	return x, nil
}

func (x *index) addDocument(tree any, address *url.URL) error {
	x.addPlace(withoutFragment(address), tree)
	if err := x.addParts(tree, scope{base: address}); err != nil {
		return err
	}
	addresses := []*url.URL{address}
	if object, ok := tree.(*jsontree.Object); ok {
		addresses = append(addresses, x.scopes[object].base)
	}
	for _, address := range addresses {
		if x.documents[withoutFragment(address)] == nil {
			x.documents[withoutFragment(address)] = tree
		}
	}
	return nil
}

// addPlace lets the first claim to an address stand, so that a schema's own parts come before its references'.
func (x *index) addPlace(address string, tree any) {
	if x.places[address] == nil {
		x.places[address] = tree
	}
}

// addParts notes the scope of every object, since a $ref may point at any of them.
func (x *index) addParts(tree any, around scope) error {
	children, _ := tree.([]any)
	if object, ok := tree.(*jsontree.Object); ok {
		if _, known := x.scopes[object]; known {
			return nil
		}
		if err := x.enter(object, &around); err != nil {
			return err
		}
		for _, key := range object.Keys {
			children = append(children, object.Values[key])
		}
	}
	for _, child := range children {
		if err := x.addParts(child, around); err != nil {
			return err
		}
	}
	return nil
}

// enter applies an object's $schema, $id and anchors to the scope.
func (x *index) enter(object *jsontree.Object, s *scope) error {
	if draft, ok := object.Text("$schema"); ok {
		s.modern = strings.Contains(draft, "/draft/20")
	}
	id, ok := object.Text("$id")
	if !ok && (object.Has("$schema") || object.Has("type")) {
		id, ok = object.Text("id") // Draft 4 has no dollar sign.
	}
	if address, err := s.base.Parse(id); ok && err == nil {
		if len(address.String()) > maxAddressBytes {
			return fmt.Errorf("an $id takes more than %d bytes", maxAddressBytes)
		}
		s.base = address
		x.addPlace(strings.TrimSuffix(address.String(), "#"), object)
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor, ok := object.Text(keyword); ok {
			x.addPlace(withoutFragment(s.base)+"#"+anchor, object)
		}
	}
	x.scopes[object] = *s
	return nil
}

// find returns the part of a document that an object's $ref leads to.
func (x *index) find(from *jsontree.Object, ref string) (any, error) {
	address, err := x.scopes[from].base.Parse(ref)
	if err != nil {
		return nil, fmt.Errorf("the $ref %.200q is not a URI", ref)
	}
	document := x.places[withoutFragment(address)]
	if name, _, _ := strings.Cut(ref, "#"); document == nil && x.named[name] != nil {
		document = x.named[name]
		x.documents[withoutFragment(address)] = document
	}
	if document == nil && address.Host == "json-schema.org" {
		return true, nil // Every validator has the drafts' own schemas built in.
	}
	if document == nil {
		return nil, fmt.Errorf("the $ref %.200q names none of the schema's references, and nothing is fetched", ref)
	}
	var found any
	if object, ok := document.(*jsontree.Object); ok && address.Fragment != "" && address.Fragment[0] != '/' {
		found = x.places[withoutFragment(x.scopes[object].base)+"#"+address.Fragment]
	} else {
		found = followPointer(document, address.Fragment)
	}
	if found == nil {
		return nil, fmt.Errorf("the $ref %.200q leads to nothing", ref)
	}
	return found, nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// followPointer returns what a JSON Pointer names, or nil.
func followPointer(tree any, pointer string) any {
	for _, step := range strings.Split(pointer, "/")[1:] {
		switch parent := tree.(type) {
		case *jsontree.Object:
			tree = parent.Values[pointerEscapes.Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			tree = parent[i]
		default:
			return nil
		}
	}
	return tree
}

func withoutFragment(address *url.URL) string {
	text, _, _ := strings.Cut(address.String(), "#")
	return text
}
