package columns

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// maxDeclaredColumns bounds what schemas can make of a table: a short one can name a type twice at
// each level. The fields that lie past it go to _rest.
const maxDeclaredColumns = 5000

// Plan remembers which of one table's columns a schema's fields go to.
type Plan struct {
	declared  *tape.Type
	root      *binding
	widenings int // The table's count when root was made.
}

// NewPlan returns the plan for a struct. Its columns are made along with its first row.
func NewPlan(declared *tape.Type) *Plan { return &Plan{declared: declared} }

// binding pairs a declared type with its column.
type binding struct {
	declared *tape.Type
	column   *column    // Nil for a field that there is no room for.
	children []*binding // Nil for a field that has no column yet.
	// loose says that the column has another type, so each value is tried as one of JSON would be.
	loose bool
}

// AddDeclared adds a row whose tokens have the types that the plan declares.
func (t *Table) AddDeclared(tokens tape.Tape, plan *Plan) error {
	return t.add(tokens, func(row int) error {
		if tokens[0].Kind != tape.Struct {
			return fmt.Errorf("the record is %s, not a struct", tokens[0].Kind)
		}
		return t.putFields(t.bound(plan), row, 0)
	})
}

func (t *Table) bound(plan *Plan) *binding {
	if plan.root == nil || plan.widenings != t.widenings {
		b := binder{table: t, columns: t.measured().columns}
		plan.root, plan.widenings = b.bind(t.root, plan.declared), t.widenings
		t.changed(func() { plan.root = nil })
	}
	return plan.root
}

// putDeclared stores the token at an index. It leaves out what the column cannot hold, and then
// reports that the value is not whole. A struct always is, as it has a _rest of its own.
func (t *Table) putDeclared(b *binding, slot, at int) (whole bool, err error) {
	c, token := b.column, &t.tokens[at]
	if token.Kind == tape.Null {
		return true, nil
	}
	if token.Kind == tape.Unfit {
		return false, nil
	}
	if token.Kind == tape.Time && c.hasBytes() && c.kind != tape.JSON {
		t.text = tape.AppendTime(t.text[:0], token.Int)
		t.putBytes(c, slot, t.text)
		return true, nil
	}
	switch c.kind {
	case tape.JSON:
		t.putJSON(c, slot, at)
	case tape.String, tape.Binary, tape.UUID, tape.Decimal:
		t.putBytes(c, slot, token.Bytes)
	case tape.Float:
		c.putBits(slot, uint64(math.Float32bits(float32(math.Float64frombits(uint64(token.Int))))))
	case tape.Double:
		if token.Kind == tape.Int {
			c.putBits(slot, math.Float64bits(float64(token.Int)))
		} else {
			c.putBits(slot, uint64(token.Int))
		}
	case tape.Struct:
		return true, t.putFields(b, slot, at)
	case tape.List, tape.Map:
		return t.putItems(b, slot, at)
	default:
		c.putBits(slot, uint64(token.Int))
	}
	return true, nil
}

// putItems stores a list's elements, or a map's keys and values.
func (t *Table) putItems(b *binding, slot, at int) (whole bool, err error) {
	token := &t.tokens[at]
	if token.Kind == tape.Map && t.hasUnfitKey(at) {
		return false, nil // A key cannot be null.
	}
	first, err := t.putElements(b.column, slot, int(token.Len))
	if err != nil {
		return false, err
	}
	whole = true
	for n, i := 0, at+1; i < int(token.End); n, i = n+1, int(t.tokens[i].End) {
		stored, err := t.putDeclared(b.children[n%len(b.children)], first+n/len(b.children), i)
		if err != nil {
			return false, err
		}
		whole = whole && stored
	}
	return whole, nil
}

func (t *Table) hasUnfitKey(at int) bool {
	for key := at + 1; key < int(t.tokens[at].End); key = int(t.tokens[key+1].End) {
		if t.tokens[key].Kind == tape.Unfit {
			return true
		}
	}
	return false
}

func (t *Table) putFields(b *binding, slot, at int) error {
	b.column.open(slot)
	base := len(t.homeless)
	for i := at + 1; i < int(t.tokens[at].End); i = int(t.tokens[i].End) {
		if t.tokens[i].Kind == tape.Null {
			continue
		}
		if t.tokens[i].Kind == tape.Unfit { // It would be a null, for which a rare field gets no column.
			t.homeless = append(t.homeless, entry{t.tokens[i].Key, i})
			continue
		}
		n := t.tokens[i].Field
		if b.children[n] == nil {
			late := binder{table: t, columns: t.measured().columns}
			b.children[n] = late.bindField(b, b.declared.Fields[n])
			t.changed(func() { b.children[n] = nil })
		}
		whole, err := t.putField(b.children[n], slot, i)
		if err != nil {
			return err
		}
		if !whole {
			t.homeless = append(t.homeless, entry{t.tokens[i].Key, i})
		}
	}
	return t.putRest(b.column, slot, base)
}

// putField stores a struct's member, and reports whether its column has all of it.
func (t *Table) putField(b *binding, slot, at int) (whole bool, err error) {
	switch {
	case b.column == nil:
		return false, nil
	case b.loose:
		stored, err := t.putOrWiden(b.column, slot, at)
		return stored && t.cut == (remainder{}), err
	case t.tokens[at].Kind < tape.Struct:
		return t.putDeclared(b, slot, at)
	}
	before := t.mark()
	whole, err = t.putDeclared(b, slot, at)
	if errors.Is(err, errMisfit) {
		t.rewind(before, b.column, slot)
		return false, nil
	}
	return whole, err
}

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
		inner := []*tape.Type{declared.Key, declared.Element}[2-len(c.children):]
		for i, child := range c.children {
			bound.children = append(bound.children, b.bind(child, inner[i]))
		}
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
