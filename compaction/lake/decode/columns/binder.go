package columns

import (
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// binder finds or makes the columns of a declared type.
type binder struct {
	table   *Table
	columns int
	open    []*tape.Type // The types that enclose the one at hand.
}

// kindAt returns the kind of column for a type. What Iceberg cannot express is JSON text: a type
// inside itself, a struct without fields, and whatever lies too deep.
func (b *binder) kindAt(declared *tape.Type, depth int) tape.Kind {
	always := func(f tape.Field) bool { return !f.Rare && f.Type.Kind != tape.Null }
	switch {
	case declared.Kind == tape.Null,
		declared.Kind >= tape.Struct && (depth >= maxDepth || slices.Contains(b.open, declared)),
		declared.Kind == tape.Struct && !slices.ContainsFunc(declared.Fields, always):
		return tape.JSON
	case declared.Kind == tape.Time:
		return tape.String // Spark cannot open a table that has a time column.
	}
	return declared.Kind
}

// suits says whether a column holds every value of a type, if need be after a promotion.
func (b *binder) suits(c *column, declared *tape.Type) bool {
	return b.suitsAsIs(c, b.typeFor(c, declared))
}

// suitsAsIs is suits for the values as they are sent, whatever they stand for.
func (b *binder) suitsAsIs(c *column, declared *tape.Type) bool {
	if c.kind == tape.Time && declared.Kind == tape.Time {
		return true // No such column is made, but a table that has one keeps it.
	}
	switch kind := b.kindAt(declared, c.depth); {
	case kind != c.kind:
		return promotes(c.kind, kind) || promotes(kind, c.kind) ||
			kind == tape.Int && c.kind == tape.Double || kind == tape.String && c.kind == tape.Binary
	case kind == tape.Decimal:
		return c.scale == declared.Scale
	case kind == tape.Map:
		return c.children[0].kind == declared.Key.Kind && b.suits(c.children[1], declared.Element)
	case kind == tape.List:
		return b.suits(c.children[0], declared.Element)
	}
	return true
}

// promotes says whether Iceberg lets a column change from one kind to the other.
func promotes(from, to tape.Kind) bool {
	return from == tape.Int && to == tape.Long || from == tape.Float && to == tape.Double
}

// bind fits a column, which is new or suits the type, to it.
func (b *binder) bind(c *column, declared *tape.Type) *binding {
	declared = b.typeFor(c, declared)
	switch kind := b.kindAt(declared, c.depth); {
	case c.kind == tape.Null:
		b.columns++
		c.become(kind)
		c.precision, c.scale = declared.Precision, declared.Scale
	case promotes(c.kind, kind):
		b.table.convert(c, NumberType{kind: kind})
	case c.kind == tape.Decimal && c.precision < declared.Precision:
		narrow := c.precision
		c.precision = declared.Precision
		b.table.changed(func() { c.precision = narrow })
	}
	bound := &binding{declared: declared, column: c}
	if c.kind == tape.Struct {
		b.bindFields(bound)
	}
	if c.repeats() {
		if c.kind == tape.Map {
			key := *declared.Key
			key.Logical = nil // Keys stay as they are sent, since one that does not convert could not be null.
			bound.children = append(bound.children, b.bind(c.children[0], &key))
		}
		bound.children = append(bound.children, b.bind(c.children[len(c.children)-1], declared.Element))
	}
	return bound
}

func (b *binder) bindFields(parent *binding) {
	b.open = append(b.open, parent.declared)
	parent.children = make([]*binding, len(parent.declared.Fields))
	for i, f := range parent.declared.Fields {
		if !f.Rare && f.Type.Kind != tape.Null {
			parent.children[i] = b.bindField(parent, f)
		}
	}
	b.open = b.open[:len(b.open)-1]
}

func (b *binder) bindField(parent *binding, declared tape.Field) *binding {
	source := parent.source(declared)
	f := parent.column.members.fields[source]
	if source != declared.Name && parent.column == b.table.root {
		b.table.aliases[declared.Name] = source
	}
	switch {
	case f != nil && b.suits(f.column, declared.Type):
		return b.bind(f.column, declared.Type)
	case f != nil:
		return &binding{column: f.column, loose: true}
	case b.columns >= maxDeclaredColumns && len(parent.column.children) > 0: // No struct may be empty.
		return &binding{}
	}
	c := b.table.addMember(parent.column)
	bound := b.bind(c, declared.Type)
	b.table.nameMember(parent.column, c, source)
	return bound
}

// source returns the name under which a field has columns: its own, or else an earlier one that no
// other field lays claim to.
func (b *binding) source(declared tape.Field) string {
	known := b.column.members.fields
	if known[declared.Name] != nil {
		return declared.Name
	}
	for _, alias := range declared.Aliases {
		claims := func(f tape.Field) bool {
			return f.Name != declared.Name && (f.Name == alias || slices.Contains(f.Aliases, alias))
		}
		if known[alias] != nil && !slices.ContainsFunc(b.declared.Fields, claims) {
			return alias
		}
	}
	return declared.Name
}
