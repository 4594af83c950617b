package columns

import "github.com/tarnlog/tarn/compaction/lake/decode/tape"

// reading says which tokens of a value are rewritten before they are stored: those of logical types, and the
// names of fields that keep a column from an earlier name. A nil reading rewrites nothing.
type reading struct {
	logical *tape.Type // The declared type, if it has a logical one that its column takes.
	asText  bool       // That column is one of strings.

	element *reading            // Of a list, or a map's values.
	members map[string]*reading // Of a struct. It has only those with something to rewrite.
	source  []byte              // Of a member: the name under which it has its column, if that is not its own.
}

// typeFor returns the type that a column takes a declared one as. A new column gets the logical type. One that
// was made for the values as they are sent goes on getting them so, since it may not change its meaning.
func (b *binder) typeFor(c *column, declared *tape.Type) *tape.Type {
	if declared.Logical == nil {
		return declared
	}
	meant := declared.Logical.Type
	switch kind := b.kindAt(meant, c.depth); {
	case c.kind == tape.Null, c.kind == kind, promotes(c.kind, kind), promotes(kind, c.kind):
		return meant
	case declared.Kind == tape.JSON, b.suitsAsIs(c, declared), isNumber(declared.Kind) && isNumber(c.kind):
		return declared
	}
	return meant
}

// readingOf returns what has to be rewritten in the values of a type, whose columns have all been made.
func (b *binder) readingOf(c *column, declared *tape.Type) *reading {
	switch {
	case b.typeFor(c, declared) != declared:
		return &reading{logical: declared, asText: c.kind == tape.String}
	case c.kind == tape.Struct && declared.Kind == tape.Struct:
		return b.readingOfFields(c, declared)
	case c.repeats() && c.kind == declared.Kind:
		if element := b.readingOf(c.children[len(c.children)-1], declared.Element); element != nil {
			return &reading{element: element}
		}
	}
	return nil
}

func (b *binder) readingOfFields(c *column, declared *tape.Type) *reading {
	members, parent := map[string]*reading{}, &binding{declared: declared, column: c}
	for _, member := range declared.Fields {
		source := parent.source(member)
		f := c.members.fields[source]
		if f == nil {
			continue
		}
		inner := b.readingOf(f.column, member.Type)
		if source != member.Name {
			if inner == nil {
				inner = &reading{}
			}
			inner.source = []byte(source)
		}
		if inner != nil {
			members[member.Name] = inner
		}
	}
	if len(members) == 0 {
		return nil
	}
	return &reading{members: members}
}

// rewrite applies a reading to the value at an index. JSON's members find their columns by name.
func (t *Table) rewrite(r *reading, at int, isJSON bool) {
	token := &t.tokens[at]
	if r == nil || token.Kind == tape.Null || token.Rewritten {
		return
	}
	token.Rewritten = true
	if r.source != nil && isJSON {
		token.Key = r.source
	}
	if r.logical != nil {
		t.rewriteLogical(r, at)
		return
	}
	for i := at + 1; i < int(token.End); i = int(t.tokens[i].End) {
		if token.Kind == tape.Map {
			i++ // Past the key.
		}
		if r.members != nil {
			t.rewrite(r.members[string(t.tokens[i].Key)], i, isJSON)
		} else {
			t.rewrite(r.element, i, isJSON)
		}
	}
}

func (t *Table) rewriteLogical(r *reading, at int) {
	token := &t.tokens[at]
	meant, ok := r.logical.Logical.Read(tape.Value{Tokens: t.tokens, At: at}, &t.scratch)
	switch {
	case !ok && r.logical.Kind == tape.JSON:
		return // The rules of JSON may yet find it a place, by widening its column.
	case !ok:
		meant = tape.Token{Kind: tape.Unfit, Bytes: t.tokens.AppendJSON(nil, at)}
	case r.asText && meant.Kind == tape.Decimal:
		meant = tape.Token{Kind: tape.String, Bytes: t.scratch.Keep(meant.AppendDecimal(t.scratch))}
	}
	token.Kind, token.Bytes, token.Int, token.Nanos = meant.Kind, meant.Bytes, meant.Int, meant.Nanos
}
