package schemas

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/decode/logical"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// jsonSchema gives types to plain JSON. It does not validate: that is the producer's job.
type jsonSchema struct {
	row     *tape.Type
	wrapped bool
}

func (s *jsonSchema) IsJSON() bool { return true }

func (s *jsonSchema) Row() *tape.Type { return s.row }

func (s *jsonSchema) Parse(frame Frame, tokens *tape.Tape) (*tape.Type, error) {
	if err := tokens.AddJSON(frame.Body); err != nil {
		return nil, err
	}
	if s.wrapped && (*tokens)[0].Kind != tape.Struct {
		*tokens = (*tokens)[:0]
		return s.row, tokens.Wrap(func() error { return tokens.AddJSON(frame.Body) })
	}
	return s.row, nil
}

// jsonNode is a place in a schema's document. A tape keeps properties in their order.
type jsonNode struct {
	document *tape.Tape
	at       int
}

func (n jsonNode) token() tape.Token {
	if n.document == nil {
		return tape.Token{}
	}
	return (*n.document)[n.at]
}

func (n jsonNode) text() string { return string(n.token().Bytes) }

func (n jsonNode) members() (members []jsonNode) {
	for i := n.at + 1; i < int(n.token().End); i = int((*n.document)[i].End) {
		members = append(members, jsonNode{n.document, i})
	}
	return members
}

// get returns an object's member or an array's element, or else the zero node, which is a null.
func (n jsonNode) get(key string) jsonNode {
	for i, member := range n.members() {
		if string(member.token().Key) == key || n.token().Kind == tape.List && strconv.Itoa(i) == key {
			return member
		}
	}
	return jsonNode{}
}

func (n jsonNode) parameters() map[string]string {
	if n.document == nil {
		return nil
	}
	return logical.Parameters(tape.Value{Tokens: *n.document, At: n.at})
}

type jsonCompiler struct {
	documents map[string]jsonNode // By reference name and by $id.
	types     map[jsonNode]*tape.Type
}

func compileJSONSchema(root source, references []source) (Schema, error) {
	c := jsonCompiler{documents: map[string]jsonNode{}, types: map[jsonNode]*tape.Type{}}
	var top jsonNode
	for _, s := range append(slices.Clone(references), root) {
		top = jsonNode{document: new(tape.Tape)}
		if err := top.document.AddJSON([]byte(s.Text)); err != nil {
			return nil, fmt.Errorf("it is not valid JSON: %w", err)
		}
		c.documents[s.name], c.documents[top.get("$id").text()] = top, top
	}
	if kind := top.token().Kind; kind != tape.Struct && kind != tape.Bool {
		return nil, errors.New("it is not a JSON Schema")
	}
	switch typ := c.typeOf(top, 0); typ.Kind {
	case tape.Struct:
		return &jsonSchema{row: typ}, nil
	case tape.Map, tape.JSON: // An object's fields are inferred.
		row := tape.WrapType(typ)
		row.Fields[0].Rare = true
		return &jsonSchema{row: row, wrapped: true}, nil
	default:
		return &jsonSchema{row: tape.WrapType(typ), wrapped: true}, nil
	}
}

// resolve follows a $ref among the documents at hand. Nothing is ever fetched from a URL.
func (c *jsonCompiler) resolve(from jsonNode, ref string) jsonNode {
	name, pointer, _ := strings.Cut(ref, "#")
	n := jsonNode{document: from.document}
	if name != "" {
		id, _ := url.Parse(n.get("$id").text())
		if n = c.documents[name]; n.document == nil && id != nil {
			if absolute, err := id.Parse(name); err == nil {
				n = c.documents[absolute.String()]
			}
		}
	}
	pointer, err := url.PathUnescape(pointer)
	if err != nil || pointer != "" && pointer[0] != '/' {
		return jsonNode{}
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		n = n.get(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
	}
	return n
}

// typeOf returns a schema's type, which is JSON text unless the schema settles on just one.
func (c *jsonCompiler) typeOf(n jsonNode, depth int) *tape.Type {
	if typ := c.types[n]; typ != nil {
		return typ
	}
	typ := &tape.Type{Kind: tape.JSON} // It stays so for what refers to itself through a $ref alone.
	if depth > tape.MaxNesting || n.token().Kind != tape.Struct {
		return typ
	}
	c.types[n] = typ
	var parts []jsonNode // Schemas that apply as well.
	if ref := n.get("$ref"); ref.document != nil {
		parts = append(parts, c.resolve(n, ref.text()))
	}
	parts = append(parts, n.get("allOf").members()...)
	choices := slices.DeleteFunc(slices.Concat(n.get("oneOf").members(), n.get("anyOf").members()),
		func(choice jsonNode) bool { return choice.get("type").text() == "null" })
	if len(choices) == 1 {
		parts = append(parts, choices[0])
	}
	name := typeName(n)
	if len(parts) == 1 && (name == "" || name == "object" && n.get("properties").document == nil) {
		c.types[n] = c.typeOf(parts[0], depth+1)
		return c.types[n]
	}
	switch name {
	case "boolean":
		typ.Kind = tape.Bool
	case "integer":
		typ.Kind = tape.Long
	case "number":
		typ.Kind = tape.Double
	case "string":
		typ.Kind = stringKind(n.get("format").text())
	case "array":
		var items jsonNode
		if n.get("prefixItems").document == nil {
			items = n.get("items")
		}
		typ.Kind, typ.Element = tape.List, c.typeOf(items, depth+1)
	case "object", "":
		c.object(typ, n, parts, depth)
	}
	// Connect's converter gives the name of a logical type as the title.
	typ.Logical = logical.Named(n.get("title").text(), n.get("connect.parameters").parameters(), typ.Kind)
	return typ
}

func (c *jsonCompiler) object(typ *tape.Type, n jsonNode, parts []jsonNode, depth int) {
	var fields []tape.Field
	seen := map[string]bool{}
	add := func(field tape.Field) {
		if !seen[field.Name] {
			seen[field.Name], fields = true, append(fields, field)
		}
	}
	for _, part := range parts {
		for _, field := range c.typeOf(part, depth+1).Fields {
			add(field)
		}
	}
	for _, property := range n.get("properties").members() {
		add(tape.Field{Name: string(property.token().Key), Type: c.typeOf(property, depth+1)})
	}
	switch {
	case len(fields) > 0:
		typ.Kind, typ.Fields = tape.Struct, fields
	case typeName(n) == "object":
		typ.Kind, typ.Key = tape.Map, &tape.Type{Kind: tape.String}
		typ.Element = c.typeOf(n.get("additionalProperties"), depth+1)
	}
}

// typeName returns the one type besides null that a schema allows, "" if it does not say, or "any".
func typeName(n jsonNode) string {
	var names []string
	for _, name := range append(n.get("type").members(), n.get("type")) {
		if name.token().Kind == tape.String {
			names = append(names, name.text())
		}
	}
	if len(names) == 0 {
		for _, value := range append(n.get("enum").members(), n.get("const")) {
			names = append(names, value.token().Kind.String()) // For scalars, these are JSON's names.
		}
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "null" })
	switch {
	case len(names) == 1:
		return names[0]
	case slices.Equal(names, []string{"integer", "number"}):
		return "number"
	case len(names) > 1:
		return "any"
	case n.get("properties").document != nil:
		return "object"
	}
	return ""
}

func stringKind(format string) tape.Kind {
	switch format {
	case "date-time":
		return tape.TimestampTz
	case "date":
		return tape.Date
	}
	return tape.String
}
