package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tarnlog/tarn/compaction/lake/decode/connect"
	"github.com/tarnlog/tarn/compaction/lake/decode/identity"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

var errNoKey = errors.New("the record has no key, or one of only nulls, so it belongs to no row: give records keys, " +
	"or name the fields that identify a row in iceberg.id.columns")

// recordKey is a record's key in each of its forms.
type recordKey struct {
	raw     []byte
	decoded parsed
	fault   error // Why it did not decode.
}

// identifier decides which row a record is about. An identity is valid until it gives the next.
type identifier struct {
	columns   []string // iceberg.id.columns, sorted.
	isKeyRaw  bool
	topic     string
	speller   identity.Speller
	lineage   *identity.Lineage
	keyFields [][]byte // Of the last key that ofKey was given, if each had a value.

	// These read the fields of a raw key that is JSON.
	connect connect.Reader
	tokens  tape.Tape
}

// ofKey is for a table without id columns.
func (d *identifier) ofKey(key recordKey, from identity.Sender) ([]byte, error) {
	d.keyFields = d.keyFields[:0]
	switch {
	case key.raw == nil:
		return nil, errNoKey
	case d.isKeyRaw:
		return key.raw, nil
	case key.fault != nil:
		return nil, key.fault
	}
	from.Topic = d.topic
	id, ok := d.speller.OfKey(key.decoded.Value, d.lineage, from)
	if !ok {
		return nil, errNoKey
	}
	d.keyFields, ok = d.speller.KeyFields(d.keyFields)
	if !ok {
		d.keyFields = d.keyFields[:0]
	}
	return id, nil
}

// ofRow is for a table with id columns.
func (d *identifier) ofRow(row tape.Value) ([]byte, error) {
	id, missing := d.speller.OfFields(row, d.columns)
	if id == nil {
		return nil, fmt.Errorf("the field %q is missing or null, and iceberg.id.columns needs it to identify the row: "+
			"send it in every record, or name other fields", missing)
	}
	return id, nil
}

// fromKeyFields returns the identity that a key's fields make, or nil if it lacks one of the id columns.
func (d *identifier) fromKeyFields(key recordKey) []byte {
	id, _ := d.speller.OfFields(d.asFields(key), d.columns)
	return id
}

// asFields returns a decoded key, or a raw one that is a JSON object. Taken as text, that would match no row.
func (d *identifier) asFields(key recordKey) tape.Value {
	if !d.isKeyRaw {
		return key.decoded.Value
	}
	if !bytes.HasPrefix(bytes.TrimLeft(key.raw, "\uFEFF \t\r\n"), []byte("{")) {
		return tape.Value{}
	}
	d.tokens = d.tokens[:0]
	declared, err := d.connect.Parse(key.raw, &d.tokens)
	if err != nil {
		return tape.Value{}
	}
	return parsed{Value: tape.Value{Tokens: d.tokens, Type: declared}}.unwrapped().Value
}

// ofTombstone is for a table with id columns, and a delete that has only its key to give them.
func (d *identifier) ofTombstone(key recordKey) ([]byte, error) {
	fields := d.asFields(key)
	id, _ := d.speller.OfFields(fields, d.columns)
	isScalar := !fields.IsNull() && (!fields.IsStruct() || fields.Type != nil && fields.Type.Logical != nil)
	switch {
	case id != nil:
		return id, nil
	case key.fault != nil:
		return nil, key.fault
	case len(d.columns) == 1 && isScalar:
		return d.speller.OfText(d.speller.Text(fields)), nil
	case len(d.columns) == 1 && d.isKeyRaw && fields.IsNull() && isText(key.raw):
		return d.speller.OfText(key.raw), nil
	}
	return nil, fmt.Errorf("the record deletes a row, but its key does not say which: it needs the fields %q of "+
		"iceberg.id.columns, in the format that iceberg.key.format names", d.columns)
}

// isText is false for a null key, and for one that looks like a number in binary or like a registry's frame.
func isText(key []byte) bool {
	return key != nil && utf8.Valid(key) && !slices.ContainsFunc(key, func(b byte) bool { return b < '\t' })
}

// hasStandIns reports whether a `before` from Postgres seems to have only the key's columns. Debezium fills the
// others with nulls, or with the zero of their type, which would identify the wrong row.
func (d *identifier) hasStandIns(before tape.Value, key recordKey) bool {
	if key.raw == nil { // A table without a key logs whole rows.
		return false
	}
	keyFields := d.asFields(key)
	isSuspect := func(name string) bool {
		return keyFields.Member(name).IsNull() && d.isZero(identity.Find(before, name))
	}
	if !slices.ContainsFunc(d.columns, isSuspect) {
		return false
	}
	// An id may really be 0. It is taken for a stand-in only if most of the other columns look like one too:
	// a column with a default has that instead.
	zeros, others := 0, 0
	for at := before.At + 1; at < int(before.Token().End); at = int(before.Tokens[at].End) {
		switch {
		case !keyFields.Member(string(before.Tokens[at].Key)).IsNull():
		case d.isZero(before.Inner(at)):
			zeros++
		default:
			others++
		}
	}
	return zeros >= others
}

func (d *identifier) isZero(value tape.Value) bool {
	if value.IsNull() {
		return true
	}
	text := d.speller.Text(value)
	return len(bytes.Trim(text, "0-")) == 0 || string(text) == "false" || bytes.HasPrefix(text, []byte("1970-01-01"))
}
