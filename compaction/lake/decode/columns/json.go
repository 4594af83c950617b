package columns

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// Past these limits a JSON field gets no column, and is kept in its object's _rest.
const (
	maxInferredColumns = 1000 // In the table, at any depth.
	maxInferredMembers = 250  // In a nested object, so that one with endless keys leaves room.
	maxKeyBytes        = 255
)

const (
	// rootField takes the records that are not objects.
	rootField = "_root"
	// nanosSuffix makes the field that has a time's nanoseconds past the microsecond.
	nanosSuffix = ".nanos"
)

// asMember returns an object that has a value as its rootField. For null, it is a row of nulls.
func asMember(value tape.Tape) tape.Tape {
	object := slices.Concat(tape.Tape{{Kind: tape.Struct, Len: 1, End: int32(len(value))}}, value)
	for i := range object {
		object[i].End++
	}
	object[1].Key = []byte(rootField)
	return object
}

func (t *Table) putObject(c *column, slot, at int) error {
	c.open(slot)
	o := t.newObject(c, slot)
	var last map[string]int
	if t.repeats {
		last = t.setRepeatsAside(at)
	}
	guess := &c.members.first
	for i := at + 1; i < int(t.tokens[at].End); i = int(t.tokens[i].End) {
		token := &t.tokens[i]
		if t.repeats && last[string(token.Key)] != i {
			continue
		}
		if token.Kind == tape.Null {
			if f := c.members.fields[string(token.Key)]; f != nil && f.seenIn == o.number {
				return errRepeated
			}
			continue
		}
		f := *guess
		if f == nil || f.source != string(token.Key) || f.column == nil {
			f = c.members.fields[string(token.Key)]
			*guess = f
		}
		f, whole, err := t.putMember(&o, f, i)
		if err != nil {
			return err
		}
		if !whole {
			t.homeless = append(t.homeless, entry{token.Key, i})
		}
		if f != nil {
			f.seenIn, guess = o.number, &f.next
		}
	}
	if hasRepeatedKey(t.homeless[o.base:]) {
		return errRepeated
	}
	return t.putRest(c, slot, o.base)
}

// object is one that is being stored.
type object struct {
	column *column
	number uint64
	slot   int
	base   int // Where its entries begin on the homeless stack.
}

func (t *Table) newObject(c *column, slot int) object {
	t.objects++
	return object{column: c, number: t.objects, slot: slot, base: len(t.homeless)}
}

// setRepeatsAside returns where an object has each key last, which is the value that JSON's readers
// take. It sends the earlier ones to _rest, as key#1, key#2 and so on.
func (t *Table) setRepeatsAside(at int) map[string]int {
	last, numbers := map[string]int{}, map[string]int{}
	var earlier []int
	for i := at + 1; i < int(t.tokens[at].End); i = int(t.tokens[i].End) {
		key := string(t.tokens[i].Key)
		if before, seen := last[key]; seen && t.tokens[before].Kind != tape.Null {
			earlier = append(earlier, before)
		}
		last[key] = i
	}
	for _, i := range earlier {
		key := string(t.tokens[i].Key)
		name := key
		for last[name] != 0 { // No member is the tape's first token.
			numbers[key]++
			name = fmt.Sprintf("%s#%d", key, numbers[key])
		}
		t.homeless = append(t.homeless, entry{[]byte(name), i})
	}
	return last
}

// putMember stores a member in its field's column, and reports whether that has all of it. The field
// is nil if it has no column.
func (t *Table) putMember(o *object, f *field, at int) (_ *field, whole bool, err error) {
	if f == nil {
		return t.putNewMember(o, at)
	}
	if f.seenIn == o.number {
		return nil, false, errRepeated
	}
	whole, err = t.putOrWiden(f.column, o.slot, at)
	cut := t.cut
	if cut == (remainder{}) {
		return f, whole, err
	}
	t.cut = remainder{}
	if !whole || !isTimestamp(f.column.kind) || cut.finer {
		return f, false, err
	}
	whole, err = t.putNanos(o, f.source+nanosSuffix, cut.nanos)
	return f, whole, err
}

// putNewMember gives a field a column, if its value shows a type and there is room.
func (t *Table) putNewMember(o *object, at int) (_ *field, whole bool, err error) {
	token := &t.tokens[at]
	if token.Blank {
		return nil, false, nil
	}
	room, err := t.hasRoom(o, len(token.Key))
	if !room {
		return nil, false, err
	}
	if slices.ContainsFunc(t.homeless[o.base:], func(e entry) bool { return bytes.Equal(e.key, token.Key) }) {
		return nil, false, errRepeated
	}
	before := t.mark()
	c := t.addMember(o.column)
	if kind, isTime := t.timeKind(o.column, token); isTime {
		c.become(kind)
	} else {
		t.infer(c, []int{at})
	}
	f := t.nameMember(o.column, c, string(token.Key))
	whole, err = t.putOrWiden(c, o.slot, at)
	if !whole && c.leaf().kind == tape.Struct { // It has been left without members.
		t.rewind(before, c, o.slot)
		f = nil
	}
	return f, whole, err
}

// infer gives a new column the type of its first values, of which at least one is not blank.
func (t *Table) infer(c *column, values []int) {
	values = slices.DeleteFunc(values, func(at int) bool { return t.tokens[at].Kind == tape.Null })
	first := &t.tokens[values[0]]
	switch {
	case slices.ContainsFunc(values, func(at int) bool { return t.tokens[at].Kind != first.Kind }):
		c.become(tape.String) // The only type that takes them all.
	case first.Kind >= tape.Struct && c.depth >= maxDepth, first.Kind == tape.Map, first.Kind == tape.Unfit:
		c.become(tape.JSON)
	case first.Kind == tape.Number && bytes.ContainsAny(first.Bytes, ".eE"):
		c.become(tape.Double)
	case first.Kind == tape.Number:
		c.become(tape.Long)
	case first.Kind == tape.List:
		c.become(tape.List)
		var elements []int
		for _, at := range values {
			for i := at + 1; i < int(t.tokens[at].End); i = int(t.tokens[i].End) {
				elements = append(elements, i)
			}
		}
		t.infer(c.children[0], elements)
	default:
		c.become(first.Kind)
	}
}

func isTimestamp(kind tape.Kind) bool { return kind == tape.Timestamp || kind == tape.TimestampTz }

// putNanos stores the end of a time beside it, and reports false if it has no column for that.
func (t *Table) putNanos(o *object, source string, nanos int) (bool, error) {
	f := o.column.members.fields[source]
	if t.repeats { // The record may have a field of that very name.
		return false, nil
	}
	if f == nil {
		room, err := t.hasRoom(o, 0)
		if !room {
			return false, err
		}
		c := t.addMember(o.column)
		c.become(tape.Int)
		f = t.nameMember(o.column, c, source)
	}
	if f.seenIn == o.number || f.column.kind != tape.Int {
		return false, nil
	}
	f.column.putBits(o.slot, uint64(nanos))
	f.seenIn = o.number
	return true, nil
}

// hasRoom says whether an object may get another column, whose earlier slots will all be nulls.
func (t *Table) hasRoom(o *object, keyBytes int) (bool, error) {
	now := t.measured()
	if t.frozen || now.columns >= maxInferredColumns || keyBytes > maxKeyBytes ||
		o.column != t.root && len(o.column.children) >= maxInferredMembers {
		return false, nil
	}
	if now.bytes+o.slot*widths[tape.Decimal] < t.maxBytes-maxGrowthBytes/2 {
		return true, nil
	}
	if t.rows > 1 {
		return false, ErrFull
	}
	return false, nil
}
