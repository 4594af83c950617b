package columns

import (
	"bytes"
	"errors"
	"math"
	"time"
	"unicode/utf8"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

var (
	// errMisfit says that a column cannot hold a value.
	errMisfit = errors.New("the value does not fit its column")
	// errNarrow says that a column of numbers cannot hold one with the type that it has.
	errNarrow = errors.New("the number does not fit its column")
)

// putOrWiden stores a struct's member in its column, which may get a wider type for it. It reports
// false, and leaves the column null, for a value that does not suit the column.
func (t *Table) putOrWiden(c *column, slot, at int) (bool, error) {
	err := t.tryValue(c, slot, at)
	if err == nil {
		return true, nil
	}
	if errors.Is(err, errNarrow) && !t.frozen && t.widen(c, at) {
		err = t.tryValue(c, slot, at)
	}
	if errors.Is(err, errNarrow) || errors.Is(err, errMisfit) {
		return false, nil
	}
	return err == nil, err
}

// tryValue stores all of a value or nothing.
func (t *Table) tryValue(c *column, slot, at int) error {
	t.cut = remainder{}
	if t.tokens[at].Kind < tape.Struct {
		return t.putValue(c, slot, at)
	}
	before := t.mark()
	err := t.putValue(c, slot, at)
	if err != nil {
		t.rewind(before, c, slot)
	}
	return err
}

// takes reports whether a column holds some values of a kind.
func (c *column) takes(kind tape.Kind) bool {
	switch {
	case kind == tape.Null, c.kind == tape.JSON:
		return true
	case kind == tape.Unfit:
		return false
	case kind == c.kind, c.kind == tape.String:
		return true
	case kind == tape.String:
		return c.kind == tape.TimestampTz || c.kind == tape.Date
	case kind == tape.Struct:
		return c.kind == tape.Map && c.children[0].kind == tape.String
	}
	return isNumber(kind) && isNumber(c.kind)
}

// putValue stores the token at an index, whatever its kind. After an error in a container, the
// caller rewinds.
func (t *Table) putValue(c *column, slot, at int) error {
	token := &t.tokens[at]
	if token.Kind == tape.Null {
		return nil
	}
	if token.Kind != c.kind && !c.takes(token.Kind) {
		return errMisfit
	}
	switch c.kind {
	case tape.String:
		return t.putText(c, slot, at)
	case tape.Int, tape.Long, tape.Float, tape.Double, tape.Decimal:
		return putNumber(c, slot, token)
	case tape.Struct:
		return t.putObject(c, slot, at)
	case tape.List:
		return t.putArray(c, slot, at)
	case tape.Map:
		return t.putMap(c, slot, at)
	case tape.JSON:
		t.putJSON(c, slot, at)
	case tape.Binary, tape.UUID:
		t.putBytes(c, slot, token.Bytes)
	default:
		if token.Kind == tape.String {
			return t.putTime(c, slot, token.Bytes)
		}
		c.putBits(slot, uint64(token.Int))
		if token.Nanos != 0 {
			t.cut = remainder{nanos: int(token.Nanos)}
		}
	}
	return nil
}

// putText stores any value in a column of strings. What is not a string is stored as JSON writes it.
func (t *Table) putText(c *column, slot, at int) error {
	switch token := &t.tokens[at]; token.Kind {
	case tape.String:
		t.putBytes(c, slot, token.Bytes)
	case tape.Binary:
		if !utf8.Valid(token.Bytes) {
			return errMisfit
		}
		t.putBytes(c, slot, token.Bytes)
	case tape.JSON, tape.Struct, tape.List, tape.Map:
		t.putJSON(c, slot, at)
	default:
		// Times, UUIDs and NaN are written in quotes, and have no escapes.
		t.text = t.tokens.AppendJSON(t.text[:0], at)
		t.putBytes(c, slot, bytes.Trim(t.text, `"`))
	}
	return nil
}

// remainder is what a time has past the microsecond, where Iceberg's end.
type remainder struct {
	nanos int
	finer bool // It has digits past the nanosecond.
}

func (t *Table) putTime(c *column, slot int, text []byte) error {
	if c.kind == tape.Date {
		day, err := time.Parse(time.DateOnly, string(text))
		if err != nil {
			return errMisfit
		}
		c.putBits(slot, uint64(day.Unix()/(24*60*60)))
		return nil
	}
	instant, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil {
		return errMisfit
	}
	c.putBits(slot, uint64(instant.UnixMicro()))
	cut := remainder{nanos: instant.Nanosecond() % 1000, finer: tape.IsFinerThanNanos(text)}
	if cut != (remainder{}) {
		t.cut = cut
	}
	return nil
}

func (t *Table) putArray(c *column, slot, at int) error {
	element, end := c.children[0], int(t.tokens[at].End)
	if element.kind >= tape.Struct {
		// Storing an element may widen a column, which is costly to take back for a later one.
		for i := at + 1; i < end; i = int(t.tokens[i].End) {
			if !element.takes(t.tokens[i].Kind) {
				return errMisfit
			}
		}
	}
	next, err := t.putElements(c, slot, int(t.tokens[at].Len))
	if err != nil {
		return err
	}
	for i := at + 1; i < end; i, next = int(t.tokens[i].End), next+1 {
		if err := t.putValue(element, next, i); err != nil {
			return err
		}
	}
	return nil
}

// putMap stores a map, or an object as one.
func (t *Table) putMap(c *column, slot, at int) error {
	token := &t.tokens[at]
	if token.Kind == tape.Struct {
		base := len(t.homeless)
		for i := at + 1; i < int(token.End); i = int(t.tokens[i].End) {
			t.homeless = append(t.homeless, entry{t.tokens[i].Key, i})
		}
		if hasRepeatedKey(t.homeless[base:]) {
			return errMisfit
		}
		return t.putEntries(c, slot, base)
	}
	next, err := t.putElements(c, slot, int(token.Len))
	if err != nil {
		return err
	}
	for key := at + 1; key < int(token.End); key, next = int(t.tokens[key+1].End), next+1 {
		if t.putValue(c.children[0], next, key) != nil {
			return errMisfit // Keys are not widened.
		}
		if err := t.putValue(c.children[1], next, key+1); err != nil {
			return err
		}
	}
	return nil
}

// entry is a value on its way to a map.
type entry struct {
	key []byte
	at  int
}

func hasRepeatedKey(entries []entry) bool {
	if len(entries) < 2 {
		return false
	}
	seen := make(map[string]bool, len(entries))
	for _, e := range entries {
		if seen[string(e.key)] {
			return true
		}
		seen[string(e.key)] = true
	}
	return false
}

// putEntries pops the entries from base on off the homeless stack, into a map.
func (t *Table) putEntries(c *column, slot, base int) error {
	count := len(t.homeless) - base
	first, err := t.putElements(c, slot, count)
	if err != nil {
		return err
	}
	for n := range count {
		e := t.homeless[base+n]
		t.putBytes(c.children[0], first+n, e.key)
		if err := t.putValue(c.children[1], first+n, e.at); err != nil {
			return err
		}
	}
	t.homeless = t.homeless[:base]
	return nil
}

// putRest pops the entries from base on off the homeless stack, into a struct's _rest.
func (t *Table) putRest(c *column, slot, base int) error {
	if c == t.root {
		t.addStrayKey(base)
	}
	if len(t.homeless) == base {
		return nil
	}
	if t.frozen && c.members.rest == nil {
		return errMisfit
	}
	t.restValues += int64(len(t.homeless) - base)
	if c == t.root {
		t.maxBytes = math.MaxInt // There is nowhere else to go, and the text is about as large as the record.
	}
	return t.putEntries(t.restOf(c), slot, base)
}
