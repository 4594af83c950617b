// Package columns gathers records' values into Arrow columns, and grows their schema.
//
// A field has one column. The schema changes by new columns, by wider types for numbers, and by
// the renaming of a column whose name has become ambiguous. All that is known about it can be read
// back from its Arrow fields. A value that its column cannot hold is kept in _rest, as JSON text.
// docs/reference/value-formats.md gives the rules.
package columns

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

const (
	// maxDepth is how deep columns nest. What lies deeper is kept as JSON text.
	maxDepth = 16
	// maxGrowthBytes is how much one record may add. Nulls take room in Arrow, so a short list of
	// wide structs can be far larger than its record.
	maxGrowthBytes = 256 << 20
)

// ErrFull says that a record's new columns would take too much memory beside the rows that are
// there. It can be added once those are finished.
var ErrFull = errors.New("the batch has too many rows to take more columns")

// Table is a batch of rows, and the schema that outlives it. It is not safe for concurrent use.
type Table struct {
	root *column
	rows int
	// restValues counts the values that the rows have in a _rest, at any depth.
	restValues int64

	size
	stale bool // The schema has changed since size was measured.
	// widenings counts the changes of type that plans have to be bound again for.
	widenings int
	// frozen forbids changes to the schema.
	frozen bool
	// timeFields is what SetTimeFields was given.
	timeFields []string
	// aliases has the earlier names under which top-level fields have their columns.
	aliases map[string]string

	// Of the record that is being added.
	tokens   tape.Tape
	maxBytes int
	undo     []func()  // Takes back its changes to the schema.
	objects  uint64    // Numbers the JSON objects.
	homeless []entry   // A stack of the open objects' members that go to _rest.
	repeats  bool      // One of its objects has a key twice.
	cut      remainder // What the last time that was stored had past the microsecond.
	text     []byte
	scratch  tape.Scratch
	strayKey []byte        // Its key as JSON text, if that does not suit its column.
	noFields [1]tape.Token // Stands for its value, if that is null.
}

type size struct{ bytes, columns int }

// New returns an empty table with the known columns. No field gets a reserved name.
func New(known []arrow.Field, reserved []string) *Table {
	t := &Table{root: &column{}, stale: true, aliases: map[string]string{}}
	t.root.become(tape.Struct)
	t.root.members.reserved = slices.Concat(reserved, engineNames)
	for _, field := range known {
		t.root.adoptMember(field)
	}
	t.renameAmbiguous(t.root)
	t.undo = nil // No record's failure takes that back.
	return t
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.rows }

// Bytes returns the size of the arrays that Finish would return. Buffers double, so up to twice that is
// allocated. The caller calls Finish well before 1 GiB, as Arrow's offsets have 32 bits.
func (t *Table) Bytes() int { return t.measured().bytes }

// RestValues returns how many values the rows have in a _rest, at any depth. Finish resets it.
func (t *Table) RestValues() int64 { return t.restValues }

// AddNulls adds a row of nulls.
func (t *Table) AddNulls() {
	t.measured()
	t.rows++
	t.bytes += t.root.slotBytes
}

// Binary returns a function that gives the last row a value in the binary column of that name.
func (t *Table) Binary(name string) (func(value []byte), error) {
	at := slices.IndexFunc(t.root.children, func(c *column) bool { return c.name == name })
	if at < 0 {
		at, t.stale = len(t.root.children), true
		t.root.attach(&column{name: name, depth: 1})
		t.root.children[at].become(tape.Binary)
	}
	c := t.root.children[at]
	if c.kind != tape.Binary {
		return nil, fmt.Errorf("the table's column %s is %s, not binary", name, c.dataType())
	}
	return func(value []byte) {
		t.putBytes(c, t.rows-1, value)
	}, nil
}

// Finish returns the schema and the rows, and keeps only the schema. The caller releases the arrays.
func (t *Table) Finish() ([]arrow.Field, []arrow.Array) {
	fields, arrays := t.takeRows()
	t.root.forgetFormerNames()
	return fields, arrays
}

// Discard throws the rows away. The schema stays, and the next Finish still tells which columns were renamed.
func (t *Table) Discard() {
	_, arrays := t.takeRows()
	for _, values := range arrays {
		values.Release()
	}
}

func (c *column) forgetFormerNames() {
	c.formerName = ""
	for _, child := range c.children {
		child.forgetFormerNames()
	}
}

func (t *Table) takeRows() ([]arrow.Field, []arrow.Array) {
	fields := t.root.fields()
	arrays := make([]arrow.Array, len(fields))
	for i, child := range t.root.children {
		data := child.take(fields[i].Type, t.rows)
		arrays[i] = array.MakeFromData(data)
		data.Release()
	}
	t.root.slots, t.root.valid = 0, nil
	t.rows, t.restValues, t.stale, t.text, t.homeless = 0, 0, true, nil, nil
	t.scratch = nil
	return fields, arrays
}

// add adds the row that write fills, or nothing.
func (t *Table) add(tokens tape.Tape, write func(row int) error) error {
	t.tokens, t.maxBytes = tokens, t.measured().bytes+maxGrowthBytes
	row, before := t.rows, t.mark()
	t.AddNulls()
	err := write(row)
	if err != nil {
		t.rows--
		t.root.pad(row + 1) // Its key may have been stored before the row was opened.
		t.rewind(before, t.root, row)
	}
	t.tokens, t.undo = nil, nil
	return err
}

// checkpoint is a state to go back to.
type checkpoint struct {
	size
	changes, homeless int
	restValues        int64
}

func (t *Table) mark() checkpoint {
	return checkpoint{t.measured(), len(t.undo), len(t.homeless), t.restValues}
}

// rewind takes back what was done since a checkpoint, which was all in one slot of one column.
func (t *Table) rewind(to checkpoint, c *column, slot int) {
	c.truncate(slot)
	for _, undo := range slices.Backward(t.undo[to.changes:]) {
		undo()
		t.stale = true
	}
	t.undo, t.homeless, t.size = t.undo[:to.changes], t.homeless[:to.homeless], to.size
	t.restValues = to.restValues
}

// changed notes a change to the schema, and how to take it back.
func (t *Table) changed(undo func()) {
	t.undo, t.stale = append(t.undo, undo), true
}

func (t *Table) measured() size {
	if t.stale {
		t.bytes, t.columns = t.root.measure(t.rows)
		t.columns-- // The root is none.
		t.stale = false
	}
	return t.size
}

func (t *Table) putBytes(c *column, slot int, value []byte) {
	c.putBytes(slot, value)
	if c.offsets != nil {
		t.bytes += len(value)
	}
}

func (t *Table) putJSON(c *column, slot, at int) {
	if token := &t.tokens[at]; token.Kind == tape.JSON {
		t.putBytes(c, slot, token.Bytes)
		return
	}
	t.text = t.tokens.AppendJSON(t.text[:0], at)
	t.putBytes(c, slot, t.text)
}

// putElements stores a list or map, and returns the slot of its first element.
func (t *Table) putElements(c *column, slot, count int) (int, error) {
	t.measured()
	for _, child := range c.children {
		t.bytes += count * child.slotBytes
	}
	if t.bytes > t.maxBytes {
		return 0, errMisfit
	}
	return c.putElements(slot, count), nil
}
