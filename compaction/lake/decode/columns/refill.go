package columns

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// The functions in this file fill a field's column from values that a table has stored already.

// Stored is a column of some rows.
type Stored struct {
	Field  arrow.Field
	Values arrow.Array
}

// Unheld is the error for a stored number that a column's new type does not hold.
type Unheld struct {
	// Types has that type, and the others that a column may go on to which do not hold it either.
	Types []NumberType
}

func (e *Unheld) Error() string { return fmt.Sprintf("a stored number does not fit %s", e.Types[0]) }

// Outgrown is the error for a stored number that a column would hold with a wider type.
type Outgrown struct{ Needs NumberType }

func (e *Outgrown) Error() string { return fmt.Sprintf("a stored number needs %s", e.Needs) }

func newFrozen(to arrow.Field) (*Table, *column) {
	t := New([]arrow.Field{to}, nil)
	t.frozen, t.maxBytes = true, math.MaxInt
	t.repeats = true // Stored text may have repeated keys, and there is no second try.
	return t, t.root.children[0]
}

// Convert returns a column of numbers with another type. It fails with *Unheld if one would change.
func Convert(from Stored, to arrow.Field) (arrow.Array, error) {
	t, c := newFrozen(to)
	_, old := newFrozen(from.Field)
	for row := range from.Values.Len() {
		t.AddNulls()
		t.tokens = t.tokens[:0]
		appendStored(&t.tokens, old, from.Values, row)
		if t.putValue(c, row, 0) == nil {
			continue
		}
		numbers, _ := t.appendNumbers(nil, c, 0)
		others := slices.DeleteFunc(slices.Clone(ladder), func(n NumberType) bool { return n.holds(numbers) })
		return nil, &Unheld{Types: append([]NumberType{c.leaf().numberType()}, others...)}
	}
	_, arrays := t.Finish()
	return arrays[0], nil
}

// Gathered is what a field's later columns had.
type Gathered struct {
	// Values is null in the rows where they had nothing that suits the field's column.
	Values arrow.Array
	// Rest has, by row, the JSON text of each value that Values does not have exactly.
	Rest map[int]string
	// InnerRest counts the values that went to a _rest within Values.
	InnerRest int64
}

// Gather moves the values of a field's later columns, of which a row has at most one, to the type of
// its first. It fails with *Outgrown if the limits allow a wider type, and that would hold more.
func Gather(from []Stored, to arrow.Field, limits Limits) (Gathered, error) {
	t, c := newFrozen(to)
	c.leaf().limits = limits
	olds := make([]*column, len(from))
	for i, stored := range from {
		_, olds[i] = newFrozen(stored.Field)
	}
	gathered := Gathered{Rest: map[int]string{}}
	for row := range from[0].Values.Len() {
		t.AddNulls()
		i := slices.IndexFunc(from, func(s Stored) bool { return s.Values.IsValid(row) })
		if i < 0 {
			continue
		}
		t.tokens = t.tokens[:0]
		appendStored(&t.tokens, olds[i], from[i].Values, row)
		err := t.tryValue(c, row, 0)
		if errors.Is(err, errNarrow) {
			if types := t.typesFor(c, 0); len(types) > 0 {
				return Gathered{}, &Outgrown{Needs: types[0]}
			}
		}
		if err != nil || t.cut != (remainder{}) {
			gathered.Rest[row] = string(t.tokens.AppendJSON(nil, 0))
		}
	}
	gathered.InnerRest = t.RestValues()
	_, arrays := t.Finish()
	gathered.Values = arrays[0]
	return gathered, nil
}

// appendStored appends the tokens of one value of a column.
func appendStored(tokens *tape.Tape, c *column, values arrow.Array, i int) {
	if values.IsNull(i) {
		tokens.Add(tape.Token{Blank: true})
		return
	}
	switch a := values.(type) {
	case *array.Struct:
		appendStoredStruct(tokens, c, a, i)
	case *array.Map:
		at := tokens.Add(tape.Token{Kind: tape.Map})
		first, end := a.ValueOffsets(i)
		for n := int(first); n < int(end); n++ {
			appendStored(tokens, c.children[0], a.Keys(), n)
			appendStored(tokens, c.children[1], a.Items(), n)
		}
		tokens.Close(at, int(end-first))
	case *array.List:
		at := tokens.Add(tape.Token{Kind: tape.List})
		first, end := a.ValueOffsets(i)
		for n := int(first); n < int(end); n++ {
			appendStored(tokens, c.children[0], a.ListValues(), n)
		}
		tokens.Close(at, int(end-first))
	case *array.String:
		text, at := []byte(a.Value(i)), len(*tokens)
		if c.kind != tape.JSON || tokens.AddJSON(text) != nil { // An engine may have stored any string.
			*tokens = (*tokens)[:at]
			tokens.Add(tape.Token{Kind: tape.String, Bytes: text})
		}
	default:
		tokens.Add(storedScalar(c, values, i))
	}
}

func appendStoredStruct(tokens *tape.Tape, c *column, values *array.Struct, i int) {
	at, count := tokens.Add(tape.Token{Kind: tape.Struct}), 0
	add := func(key string, c *column, values arrow.Array, i int) {
		member := len(*tokens)
		appendStored(tokens, c, values, i)
		(*tokens)[member].Key = []byte(key)
		count++
	}
	for n, child := range c.children {
		if values.Field(n).IsNull(i) {
			continue
		}
		if child != c.members.rest {
			add(OriginOf(child.name, child.doc).Field, child, values.Field(n), i)
			continue
		}
		rest := values.Field(n).(*array.Map)
		for e, end := rest.ValueOffsets(i); e < end; e++ {
			add(rest.Keys().ValueStr(int(e)), child.children[1], rest.Items(), int(e))
		}
	}
	tokens.Close(at, count)
}

func storedScalar(c *column, values arrow.Array, i int) tape.Token {
	switch a := values.(type) {
	case *array.Boolean:
		if a.Value(i) {
			return tape.Token{Kind: tape.Bool, Int: 1}
		}
		return tape.Token{Kind: tape.Bool}
	case interface{ Value(int) []byte }:
		return tape.Token{Kind: tape.Binary, Bytes: a.Value(i)}
	}
	width := widths[c.kind]
	raw := values.Data().Buffers()[1].Bytes()[(values.Data().Offset()+i)*width:][:width]
	switch c.kind {
	case tape.UUID:
		return tape.Token{Kind: tape.UUID, Bytes: raw}
	case tape.Date:
		return tape.Token{Kind: tape.Date, Int: NumberType{kind: tape.Int}.decode(raw).Int}
	}
	return c.numberType().decode(raw)
}
