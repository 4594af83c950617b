package columns

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// NumberType is the type of a column of numbers.
type NumberType struct {
	kind             tape.Kind
	precision, scale int32
}

// ladder is the types that a column of numbers may go through. It has the first that holds all its
// values, so its type depends only on those, and never goes back. The decimal with 9 places comes
// before that with 18, since engines cannot sum past 38 digits.
var ladder = []NumberType{
	{kind: tape.Long}, {kind: tape.Double},
	{tape.Decimal, maxDecimalDigits, 0}, {tape.Decimal, maxDecimalDigits, 9}, {tape.Decimal, maxDecimalDigits, 18},
}

// NumberTypeOf returns the type of the numbers that lie inside any lists and maps, if they are numbers.
func NumberTypeOf(dataType arrow.DataType) (NumberType, bool) {
	switch t := dataType.(type) {
	case *arrow.MapType:
		return NumberTypeOf(t.ItemType())
	case *arrow.ListType:
		return NumberTypeOf(t.Elem())
	case *arrow.StructType:
		return NumberType{}, false
	}
	var c column
	c.adopt(dataType)
	return c.numberType(), isNumber(c.kind)
}

func (c *column) numberType() NumberType {
	if c.kind != tape.Decimal {
		return NumberType{kind: c.kind}
	}
	return NumberType{c.kind, c.precision, c.scale}
}

// Arrow returns the type as Arrow has it.
func (n NumberType) Arrow() arrow.DataType {
	return (&column{kind: n.kind, precision: n.precision, scale: n.scale}).dataType()
}

// String returns Iceberg's name for the type.
func (n NumberType) String() string {
	if n.kind == tape.Decimal {
		return fmt.Sprintf("decimal(%d,%d)", n.precision, n.scale)
	}
	return n.kind.String()
}

// MarshalText returns Iceberg's name for the type.
func (n NumberType) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (n *NumberType) UnmarshalText(text []byte) error {
	for kind := tape.Int; kind < tape.Decimal; kind++ {
		if string(text) == kind.String() {
			*n = NumberType{kind: kind}
			return nil
		}
	}
	n.kind = tape.Decimal
	_, err := fmt.Sscanf(string(text), "decimal(%d,%d)", &n.precision, &n.scale)
	if err != nil || n.precision < 1 || n.precision > maxDecimalDigits || n.scale < 0 || n.scale > n.precision {
		return fmt.Errorf("%.50q is not a type of number", text)
	}
	return nil
}

// wider lists the types that a column may go on to, in order.
func (n NumberType) wider() []NumberType {
	switch n.kind {
	case tape.Int:
		return ladder
	case tape.Long, tape.Float:
		return ladder[1:]
	case tape.Double:
		return ladder[2:]
	}
	var types []NumberType
	if n.precision < maxDecimalDigits {
		types = append(types, NumberType{tape.Decimal, maxDecimalDigits, n.scale})
	}
	for _, next := range ladder[2:] {
		if next.scale > n.scale {
			types = append(types, next)
		}
	}
	return types
}

// widerFor is wider, after the type that a value's schema declares, where that may be wider too.
func (n NumberType) widerFor(token *tape.Token) []NumberType {
	floats := token.Kind == tape.Float || token.Kind == tape.Double
	switch {
	case token.Kind == tape.Decimal && int32(token.Int) > n.scale:
		return append([]NumberType{{tape.Decimal, maxDecimalDigits, int32(token.Int)}}, n.wider()...)
	case floats && n.kind == tape.Decimal && n.precision <= safeDoubleDigits:
		return append([]NumberType{{kind: tape.Double}}, n.wider()...)
	}
	return n.wider()
}

// encode returns a value in the type's layout, in one word or two, if the type holds it exactly.
func (n NumberType) encode(value *number) (low, high uint64, ok bool) {
	switch n.kind {
	case tape.Long:
		return uint64(value.long), 0, value.isLong
	case tape.Double:
		return math.Float64bits(value.double), 0, value.isDouble
	case tape.Int:
		return uint64(value.long), 0, value.isLong && value.long == int64(int32(value.long))
	case tape.Float:
		single := float32(value.double)
		same := float64(single) == value.double || math.IsNaN(value.double)
		return uint64(math.Float32bits(single)), 0, value.isDouble && same
	}
	unscaled, ok := value.decimal(n.precision, n.scale)
	return unscaled.LowBits(), uint64(unscaled.HighBits()), ok
}

// holds reports whether the type holds each of some tokens exactly.
func (n NumberType) holds(tokens []*tape.Token) bool {
	for _, token := range tokens {
		value := numberOf(token)
		if _, _, ok := n.encode(&value); !ok {
			return false
		}
	}
	return true
}

// Limits is what keeps a column of numbers from some types.
type Limits struct {
	// RuledOut has types that do not hold one of the values which the column has already.
	RuledOut []NumberType
	// Fixed says that the table allows the column no other type.
	Fixed bool
}

func (l Limits) allow(to NumberType) bool { return !l.Fixed && !slices.Contains(l.RuledOut, to) }

// Limit sets the limits of a known column. Its path is the names of the structs' members that lead to it.
func (t *Table) Limit(path []string, limits Limits) {
	c := t.root
	for _, name := range path {
		at := slices.IndexFunc(c.children, func(child *column) bool { return child.name == name })
		if at < 0 {
			return
		}
		c = c.children[at].leaf()
	}
	c.limits = limits
}

func putNumber(c *column, slot int, token *tape.Token) error {
	hasScale := token.Kind == tape.Decimal && c.kind == tape.Decimal && int32(token.Int) == c.scale
	if hasScale && token.Unscaled().FitsInPrecision(c.precision) {
		c.open(slot)
		c.data = append(roomFor(c.data, 16), token.Bytes...)
		return nil
	}
	value := numberOf(token)
	low, high, ok := c.numberType().encode(&value)
	if !ok {
		return errNarrow
	}
	if c.kind == tape.Decimal {
		c.open(slot)
		c.data = binary.LittleEndian.AppendUint64(roomFor(c.data, 16), low)
		c.data = binary.LittleEndian.AppendUint64(c.data, high)
	} else {
		c.putBits(slot, low)
	}
	return nil
}

// widen gives a member's column the first type that holds both its values and a new one, if any does.
func (t *Table) widen(member *column, at int) bool {
	c := member.leaf()
	for _, to := range t.typesFor(member, at) {
		if t.convert(c, to) {
			t.widenings++
			t.changed(func() { t.widenings++ })
			return true
		}
		before := c.limits.RuledOut
		c.limits.RuledOut = append(slices.Clip(before), to)
		t.changed(func() { c.limits.RuledOut = before })
	}
	return false
}

// typesFor lists the wider types that a member's column is allowed, and that hold a value.
func (t *Table) typesFor(member *column, at int) (types []NumberType) {
	numbers, ok := t.appendNumbers(nil, member, at)
	if !ok || len(numbers) == 0 {
		return nil
	}
	c := member.leaf()
	for _, to := range c.numberType().widerFor(numbers[0]) {
		if c.limits.allow(to) && to.holds(numbers) {
			types = append(types, to)
		}
	}
	return types
}

// appendNumbers finds the numbers of a value, if it is numbers within the same lists and maps as a column's.
func (t *Table) appendNumbers(numbers []*tape.Token, c *column, at int) (_ []*tape.Token, ok bool) {
	token := &t.tokens[at]
	switch {
	case token.Kind == tape.Null:
		return numbers, true
	case !c.repeats():
		return append(numbers, token), isNumber(token.Kind) && isNumber(c.kind)
	case !c.takes(token.Kind):
		return nil, false
	}
	for i := at + 1; i < int(token.End); i = int(t.tokens[i].End) {
		if token.Kind == tape.Map {
			i++ // Past the key.
		}
		numbers, ok = t.appendNumbers(numbers, c.children[len(c.children)-1], i)
		if !ok {
			return nil, false
		}
	}
	return numbers, true
}

// convert changes the type of a column of numbers, unless that would change one of them.
func (t *Table) convert(c *column, to NumberType) bool {
	from, old := c.numberType(), c.data
	data := make([]byte, 0, c.slots*widths[to.kind])
	for raw := range slices.Chunk(old, widths[from.kind]) {
		token := from.decode(raw)
		value := numberOf(&token)
		low, high, ok := to.encode(&value)
		if !ok {
			return false
		}
		var words [16]byte
		binary.LittleEndian.PutUint64(words[:], low)
		binary.LittleEndian.PutUint64(words[8:], high)
		data = append(data, words[:widths[to.kind]]...)
	}
	c.kind, c.precision, c.scale, c.data = to.kind, to.precision, to.scale, data
	t.changed(func() {
		// The values that came since are gone, but the gap before them may have stayed.
		c.kind, c.precision, c.scale = from.kind, from.precision, from.scale
		c.data = make([]byte, c.slots*widths[from.kind])
		copy(c.data, old)
	})
	return true
}

// decode reads one value in the type's layout.
func (n NumberType) decode(raw []byte) tape.Token {
	token := tape.Token{Kind: n.kind}
	switch n.kind {
	case tape.Int:
		token.Int = int64(int32(binary.LittleEndian.Uint32(raw)))
	case tape.Float:
		token.Int = int64(math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(raw)))))
	case tape.Decimal:
		token.Bytes, token.Int = raw, int64(n.scale)
	default:
		token.Int = int64(binary.LittleEndian.Uint64(raw))
	}
	return token
}
