package columns

import (
	"errors"
	"math"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// maxDeclaredColumns bounds what schemas can make of a table: a short one can name a type twice at
// each level. The fields that lie past it go to _rest.
const maxDeclaredColumns = 5000

// Plan remembers which of one table's columns a schema's fields go to.
type Plan struct {
	declared  *tape.Type
	root      *binding
	reading   *reading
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

func (t *Table) bound(plan *Plan) *binding {
	if plan.root == nil || plan.widenings != t.widenings {
		b := binder{table: t, columns: t.measured().columns}
		plan.root, plan.widenings = b.bind(t.root, plan.declared), t.widenings
		plan.reading = b.readingOf(t.root, plan.declared)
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
	return token.Nanos == 0, nil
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
	o := t.newObject(b.column, slot)
	for i := at + 1; i < int(t.tokens[at].End); i = int(t.tokens[i].End) {
		if t.tokens[i].Kind == tape.Null {
			continue
		}
		whole, err := t.putDeclaredMember(b, &o, i)
		if err != nil {
			return err
		}
		if !whole {
			t.homeless = append(t.homeless, entry{t.tokens[i].Key, i})
		}
	}
	return t.putRest(b.column, slot, o.base)
}

// putDeclaredMember stores a member that is not null, and reports whether the struct's columns have all of it.
func (t *Table) putDeclaredMember(b *binding, o *object, at int) (whole bool, err error) {
	token := &t.tokens[at]
	if token.Kind == tape.Unfit { // It would be a null, for which a rare field gets no column.
		return false, nil
	}
	n := token.Field
	if b.children[n] == nil {
		late := binder{table: t, columns: t.measured().columns}
		b.children[n] = late.bindField(b, b.declared.Fields[n])
		t.changed(func() { b.children[n] = nil })
	}
	c := b.children[n].column
	whole, err = t.putField(b.children[n], o.slot, at)
	if err == nil && token.Nanos != 0 && c != nil && c.kind == token.Kind {
		return t.putNanos(o, c.field.source+nanosSuffix, int(token.Nanos))
	}
	return whole, err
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
