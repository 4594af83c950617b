package columns

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// This file has what it takes to carry values from a finished row to its successor.

// Large is a top-level column of text, bytes or containers, whose values may be of any size.
type Large struct {
	// Column is its name, and Field that of its field in the records.
	Column, Field string

	column *column
}

// LargeColumns lists the columns of that kind, without the key's and _rest.
func (t *Table) LargeColumns() (large []Large) {
	for _, c := range t.root.children {
		isLarge := c.kind == tape.String || c.kind == tape.Binary || c.kind == tape.JSON || c.kind >= tape.Struct
		if isLarge && c.field != nil && !c.isKey() && c.foreign == nil {
			large = append(large, Large{Column: c.name, Field: c.field.source, column: c})
		}
	}
	return large
}

// Text returns one of the column's values as _rest would have it.
func (l Large) Text(values arrow.Array, row int) string {
	var tokens tape.Tape
	appendStored(&tokens, l.column, values, row)
	return string(tokens.AppendJSON(nil, 0))
}

// RestColumn returns the name of the top-level _rest, or "" if there is none yet.
func (t *Table) RestColumn() string {
	if rest := t.root.members.rest; rest != nil {
		return rest.name
	}
	return ""
}

// AddRest gives a table that has no top-level _rest one, and returns it.
func (t *Table) AddRest() arrow.Field {
	t.restOf(t.root)
	t.undo = nil // No record's failure takes that back.
	fields := t.root.fields()
	return fields[len(fields)-1]
}
