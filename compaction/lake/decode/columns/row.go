package columns

import (
	"errors"
	"fmt"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// errRepeated ends the first try at a record, which takes each object to have a key only once.
var errRepeated = errors.New("an object has a key twice")

// Parsed is a record's value or key. Storing it may change its tokens.
type Parsed struct {
	Tokens tape.Tape // Empty for a null.
	// Plan has the declared types. It may be nil for JSON.
	Plan *Plan
	// IsJSON says that the tokens may stray from the plan, and that columns are inferred for their other fields.
	IsJSON bool
}

// Add adds the row of a value and its key, or else nothing.
func (t *Table) Add(value, key Parsed) error {
	switch {
	case len(value.Tokens) == 0 && len(key.Tokens) == 0:
		t.AddNulls()
		return nil
	case len(value.Tokens) == 0:
		t.noFields[0] = tape.Token{Kind: tape.Struct, End: 1}
		value = Parsed{Tokens: t.noFields[:], IsJSON: true}
	case value.Tokens[0].Kind == tape.Struct:
	case value.IsJSON:
		value.Tokens = asMember(value.Tokens)
	default:
		return fmt.Errorf("the record is %s, not a struct", value.Tokens[0].Kind)
	}
	t.scratch = t.scratch[:0]
	write := func(row int) error {
		if err := t.putKey(key, row); err != nil {
			return err
		}
		return t.putRow(value, row)
	}
	err := t.add(value.Tokens, write)
	if errors.Is(err, errRepeated) {
		t.repeats = true
		err = t.add(value.Tokens, write)
		t.repeats = false
	}
	return err
}

func (t *Table) putRow(value Parsed, row int) error {
	t.tokens = value.Tokens
	if value.Plan == nil {
		return t.putObject(t.root, row, 0)
	}
	root := t.bound(value.Plan)
	t.rewrite(value.Plan.reading, 0, value.IsJSON)
	if value.IsJSON {
		return t.putObject(t.root, row, 0)
	}
	return t.putFields(root, row, 0)
}
