package columns

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// column holds values in Arrow's layout. Arrow's own builders cannot take a row back, gain a field
// or change type. Nulls are never written: they are the gaps, which are filled when a later value
// comes, or at the end.
type column struct {
	kind             tape.Kind // Null while no value has shown it, and for a foreign column.
	precision, scale int32
	foreign          arrow.DataType // A type that is not ours to fill.
	depth            int
	limits           Limits // Of a column of numbers.

	// Of a member of a struct.
	parent     *column
	name, doc  string
	field      *field // Nil for a column that no field of the records goes to.
	formerName string // What the table calls it, if it was renamed since the last Finish.

	children []*column // A struct's members, a list's element, or a map's key and value.
	members  *members  // Of a struct.

	slots   int     // How many values and gaps the buffers hold.
	valid   []byte  // A bit for each slot.
	data    []byte  // Fixed-width values, a bit for each boolean, or the bytes that offsets cut up.
	offsets []int32 // Where each slot ends, after a leading 0.

	slotBytes int // What a slot costs, with its members' slots. Set by measure.
}

// widths gives the bytes of each kind of fixed width, but booleans.
var widths = [tape.Map + 1]int{
	tape.Int: 4, tape.Float: 4, tape.Date: 4,
	tape.Long: 8, tape.Double: 8, tape.Time: 8, tape.Timestamp: 8, tape.TimestampTz: 8,
	tape.Decimal: 16, tape.UUID: 16,
}

func (c *column) hasBytes() bool {
	return c.kind == tape.String || c.kind == tape.Binary || c.kind == tape.JSON
}

func (c *column) repeats() bool { return c.kind == tape.List || c.kind == tape.Map }

// become gives a new column its kind. A list's or map's children are left without one.
func (c *column) become(kind tape.Kind) {
	c.kind = kind
	switch kind {
	case tape.Struct:
		c.members = newMembers()
	case tape.List:
		c.children = []*column{{depth: c.depth + 1}}
	case tape.Map:
		c.children = []*column{{depth: c.depth + 1}, {depth: c.depth + 1}}
	}
	if c.hasBytes() || c.repeats() {
		c.offsets = []int32{0}
	}
}

// leaf returns what lies inside any lists and maps.
func (c *column) leaf() *column {
	for c.repeats() {
		c = c.children[len(c.children)-1]
	}
	return c
}

// end returns how many bytes or elements the slots hold.
func (c *column) end() int { return int(c.offsets[len(c.offsets)-1]) }

// pad adds nulls until there are that many slots.
func (c *column) pad(slots int) {
	gap := slots - c.slots
	c.slots = slots
	c.valid = append(c.valid, make([]byte, (slots+7)/8-len(c.valid))...)
	switch {
	case c.offsets != nil:
		end := int32(c.end())
		for range gap {
			c.offsets = append(c.offsets, end)
		}
	case c.kind == tape.Bool:
		c.data = append(c.data, make([]byte, len(c.valid)-len(c.data))...)
	default:
		c.data = append(c.data, make([]byte, gap*widths[c.kind])...)
	}
}

// open marks a slot, which lies past the last, as not null. The caller then appends its value.
func (c *column) open(slot int) {
	if slot > c.slots {
		c.pad(slot)
	}
	if slot&7 == 0 {
		c.valid = append(c.valid, 0)
	}
	c.valid[slot>>3] |= 1 << (slot & 7)
	c.slots++
}

// putBits stores a boolean, or a value of four or eight bytes.
func (c *column) putBits(slot int, bits uint64) {
	c.open(slot)
	switch widths[c.kind] {
	case 8:
		c.data = binary.LittleEndian.AppendUint64(roomFor(c.data, 8), bits)
	case 4:
		c.data = binary.LittleEndian.AppendUint32(roomFor(c.data, 4), uint32(bits))
	default:
		if slot&7 == 0 {
			c.data = append(c.data, 0)
		}
		c.data[slot>>3] |= byte(bits) << (slot & 7)
	}
}

func (c *column) putBytes(slot int, value []byte) {
	c.open(slot)
	c.data = append(roomFor(c.data, len(value)), value...)
	if c.offsets != nil {
		c.offsets = append(roomFor(c.offsets, 1), int32(len(c.data)))
	}
}

// putElements stores a list or map, and returns the slot of its first element.
func (c *column) putElements(slot, count int) int {
	c.open(slot)
	first := c.end()
	c.offsets = append(roomFor(c.offsets, 1), int32(first+count))
	return first
}

// roomFor doubles a buffer that is full. Append's smaller steps would copy each byte five times.
func roomFor[T any](buffer []T, more int) []T {
	if cap(buffer)-len(buffer) >= more {
		return buffer
	}
	return slices.Grow(buffer, len(buffer)+more)
}

// truncate takes back the slots from that one on.
func (c *column) truncate(slots int) {
	if slots >= c.slots {
		return
	}
	c.slots = slots
	c.valid = truncateBits(c.valid, slots)
	switch {
	case c.hasBytes():
		c.offsets = c.offsets[:slots+1]
		c.data = c.data[:c.end()]
	case c.repeats():
		c.offsets = c.offsets[:slots+1]
		slots = c.end()
	case c.kind == tape.Bool:
		c.data = truncateBits(c.data, slots)
	default:
		c.data = c.data[:slots*widths[c.kind]]
	}
	for _, child := range c.children {
		child.truncate(slots)
	}
}

func truncateBits(bitmap []byte, bits int) []byte {
	bitmap = bitmap[:(bits+7)/8]
	if bits&7 != 0 {
		bitmap[bits>>3] &= 1<<(bits&7) - 1
	}
	return bitmap
}

// measure returns the bytes that the column will hold once padded to that many slots, and how many
// columns it is made of.
func (c *column) measure(slots int) (bytes, columns int) {
	c.slotBytes = 1 + widths[c.kind]
	if c.offsets != nil {
		c.slotBytes += 4
	}
	bytes, columns = slots*c.slotBytes, 1
	if c.hasBytes() {
		bytes += len(c.data)
	}
	if c.repeats() {
		slots = c.end()
	}
	for _, child := range c.children {
		childBytes, childColumns := child.measure(slots)
		bytes, columns = bytes+childBytes, columns+childColumns
		if c.kind == tape.Struct {
			c.slotBytes += child.slotBytes
		}
	}
	return bytes, columns
}
