package columns

import (
	"slices"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// KeyColumn is the name of the column for decoded keys, unless a field had it before keys were decoded.
const KeyColumn = "_key_data"

// keyField stands for the key among a row's fields. It is not UTF-8, so no record has a field of that name.
const keyField = "\xffkey"

var keyFieldBytes = []byte(keyField)

// ReserveKeyColumn keeps KeyColumn from new fields.
func (t *Table) ReserveKeyColumn() {
	t.root.members.reserved = append(t.root.members.reserved, KeyColumn)
}

// NewKeyPlan returns the plan for keys of any type.
func NewKeyPlan(declared *tape.Type) *Plan {
	return NewPlan(&tape.Type{Kind: tape.Struct, Fields: []tape.Field{{Name: keyField, Type: declared}}})
}

func (c *column) isKey() bool { return c.field != nil && c.field.source == keyField }

// claimKeyColumn names the key's column.
func (m *members) claimKeyColumn(c *column) {
	if m.named[KeyColumn] != nil {
		m.claim(c, KeyColumn, restName)
		return
	}
	c.name = KeyColumn
	m.named[KeyColumn] = c
}

// putKey stores a key as one more field of a row, before any of the others.
func (t *Table) putKey(key Parsed, row int) (err error) {
	t.strayKey = nil
	if len(key.Tokens) == 0 || key.Tokens[0].Kind == tape.Null {
		return nil
	}
	t.tokens = key.Tokens
	t.tokens[0].Key, t.tokens[0].Field = keyFieldBytes, 0
	var root *binding
	if key.Plan != nil {
		root = t.bound(key.Plan)
		if key.Plan.reading != nil {
			t.rewrite(key.Plan.reading.members[keyField], 0, key.IsJSON)
		}
	}
	var whole bool
	o := t.newObject(t.root, row)
	if key.IsJSON {
		_, whole, err = t.putMember(&o, t.root.members.fields[keyField], 0)
	} else {
		whole, err = t.putDeclaredMember(root, &o, 0)
	}
	if err == nil && !whole {
		t.strayKey = t.tokens.AppendJSON(nil, 0)
	}
	return err
}

// addStrayKey adds a key that did not suit its column to the entries of the row's _rest, which start at base.
// Should a field of the value have the same name there, the key is still in _key.
func (t *Table) addStrayKey(base int) {
	isTaken := slices.ContainsFunc(t.homeless[base:], func(e entry) bool { return string(e.key) == KeyColumn })
	if t.strayKey == nil || isTaken {
		return
	}
	t.tokens = slices.Clip(t.tokens)
	at := t.tokens.Add(tape.Token{Kind: tape.JSON, Bytes: t.strayKey})
	t.homeless = append(t.homeless, entry{[]byte(KeyColumn), at})
}
