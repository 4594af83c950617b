package columns

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/compaction/decode/tape"
)

// Past these limits a JSON field gets no column, and is kept in its object's _rest.
const (
	maxInferredColumns = 1000 // In the table, at any depth.
	maxInferredMembers = 250  // In a nested object, so that one with endless keys leaves room.
	maxKeyBytes        = 255
)

// errMisfit says that a value is of the right JSON type for a column, which yet cannot hold it.
var errMisfit = errors.New("the value does not fit its column")

// wrongType says that a value is of another JSON type than its column.
type wrongType struct {
	path        string
	value, want tape.Kind
}

func (e *wrongType) Error() string {
	names := map[tape.Kind]string{tape.Struct: "an object", tape.List: "an array"}
	value, ok := names[e.value]
	if !ok {
		value = "a " + e.value.String()
	}
	return fmt.Sprintf("field %q is %s, but its column's type is %s", e.path, value, e.want)
}

// within puts a step in front of an error's path.
func within(step string, err error) error {
	if wrong, ok := errors.AsType[*wrongType](err); ok {
		if wrong.path != "" && wrong.path[0] != '[' {
			step += "."
		}
		wrong.path = step + wrong.path
	}
	return err
}

func repeatedKey(key []byte) error {
	return fmt.Errorf("an object has the key %.100q twice", key)
}

// AddJSON adds a JSON object as a row, and infers columns for its new fields. If a plan is given,
// its columns are made first.
func (t *Table) AddJSON(tokens tape.Tape, declared *Plan) error {
	if tokens[0].Kind != tape.Struct {
		return errors.New("the JSON value is not an object")
	}
	return t.add(tokens, func(row int) error {
		if declared != nil {
			if _, err := t.bound(declared); err != nil {
				return err
			}
		}
		return t.putObject(t.root, row, 0)
	})
}

// putValue stores the token at an index. After an error, the caller rewinds.
func (t *Table) putValue(c *column, slot, at int) error {
	token := &t.tokens[at]
	switch {
	case token.Kind == tape.Null:
		return nil
	case c.foreign != nil:
		return errMisfit
	case c.kind == tape.JSON:
		t.putJSON(c, slot, at)
		return nil
	case token.Kind == tape.Number:
		return t.putNumber(c, slot, token.Bytes)
	case c.kind == tape.Null:
		if token.Kind >= tape.Struct && c.depth >= maxDepth {
			return errMisfit
		}
		t.infer(c, token.Kind)
	}
	switch {
	case token.Kind == tape.String && c.kind == tape.String:
		t.putBytes(c, slot, token.Bytes)
	case token.Kind == tape.String && (c.kind == tape.TimestampTz || c.kind == tape.Date):
		return putTime(c, slot, string(token.Bytes))
	case token.Kind == tape.Bool && c.kind == tape.Bool:
		c.putBits(slot, uint64(token.Int))
	case token.Kind == tape.Struct && c.kind == tape.Struct:
		return t.putObject(c, slot, at)
	case token.Kind == tape.Struct && c.kind == tape.Map && c.children[0].kind == tape.String:
		base := len(t.homeless)
		for i := at + 1; i < int(token.End); i = int(t.tokens[i].End) {
			t.homeless = append(t.homeless, i)
		}
		return t.putEntries(c, slot, base)
	case token.Kind == tape.List && c.kind == tape.List:
		return t.putArray(c, slot, at)
	case token.Kind == tape.String && slices.Contains([]tape.Kind{tape.Binary, tape.UUID, tape.Time, tape.Timestamp}, c.kind):
		return errMisfit // Another format made the column, and JSON would write its values as strings.
	default:
		return &wrongType{value: token.Kind, want: c.kind}
	}
	return nil
}

// infer gives a column the kind of its first value.
func (t *Table) infer(c *column, kind tape.Kind) {
	c.become(kind)
	t.changed(func() { *c = column{depth: c.depth, name: c.name} })
}

func putTime(c *column, slot int, text string) error {
	if c.kind == tape.Date {
		day, err := time.Parse(time.DateOnly, text)
		if err != nil {
			return errMisfit
		}
		c.putBits(slot, uint64(day.Unix()/(24*60*60)))
		return nil
	}
	instant, err := time.Parse(time.RFC3339Nano, text)
	if err != nil || instant.Nanosecond()%1000 != 0 || len(text) > len(time.RFC3339Nano) {
		return errMisfit
	}
	c.putBits(slot, uint64(instant.UnixMicro()))
	return nil
}

func (t *Table) putArray(c *column, slot, at int) error {
	next, err := t.putElements(c, slot, int(t.tokens[at].Len))
	if err != nil {
		return err
	}
	for i := at + 1; i < int(t.tokens[at].End); i, next = int(t.tokens[i].End), next+1 {
		if err := t.putValue(c.children[0], next, i); err != nil {
			return within("[]", err)
		}
	}
	return nil
}

// putEntries pops the members from base on off the homeless stack, into a map.
func (t *Table) putEntries(c *column, slot, base int) error {
	count := len(t.homeless) - base
	first, err := t.putElements(c, slot, count)
	if err != nil {
		return err
	}
	seen := make(map[string]bool, count)
	for n := range count {
		at := t.homeless[base+n]
		key := t.tokens[at].Key
		if seen[string(key)] {
			return repeatedKey(key)
		}
		seen[string(key)] = true
		t.putBytes(c.children[0], first+n, key)
		if err := t.putValue(c.children[1], first+n, at); err != nil {
			return within("[]", err)
		}
	}
	t.homeless = t.homeless[:base]
	return nil
}

func (t *Table) putObject(c *column, slot, at int) error {
	c.open(slot)
	t.objects++
	object, base, guess := t.objects, len(t.homeless), &c.members.first
	for i := at + 1; i < int(t.tokens[at].End); i = int(t.tokens[i].End) {
		token := &t.tokens[i]
		if token.Kind == tape.Null {
			continue
		}
		f := *guess
		if f == nil || f.source != string(token.Key) || len(f.columns) == 0 {
			f = c.members.fields[string(token.Key)]
			*guess = f
		}
		if f != nil && f.seenIn == object {
			return repeatedKey(token.Key)
		}
		f, err := t.putMember(c, f, slot, i)
		if err != nil {
			return within(string(token.Key[:min(len(token.Key), maxKeyBytes)]), err)
		}
		if f == nil {
			t.homeless = append(t.homeless, i)
			continue
		}
		f.seenIn, guess = object, &f.next
	}
	if len(t.homeless) == base {
		return nil
	}
	for _, i := range t.homeless[base:] {
		if f := c.members.fields[string(t.tokens[i].Key)]; f != nil && f.seenIn == object {
			return repeatedKey(t.tokens[i].Key)
		}
	}
	return t.putRest(c, slot, base)
}

// putRest pops the members from base on off the homeless stack, into a struct's _rest.
func (t *Table) putRest(c *column, slot, base int) error {
	if len(t.homeless) == base {
		return nil
	}
	t.restValues += int64(len(t.homeless) - base)
	return t.putEntries(t.restOf(c), slot, base)
}

// putMember stores a member in the first of its field's columns that holds it, or in a new one. It
// returns the field, or nil if the member is to go to _rest.
func (t *Table) putMember(parent *column, f *field, slot, at int) (*field, error) {
	var (
		token  = &t.tokens[at]
		spill  *column
		wrong  error // From a column of another JSON type.
		misfit bool  // There is a column of its JSON type.
	)
	if f != nil {
		for _, c := range f.columns {
			if c.spill {
				spill = c
				continue
			}
			before := t.mark()
			err := t.putValue(c, slot, at)
			if err == nil {
				return f, nil
			}
			t.rewind(before, c, slot)
			switch {
			case errors.Is(err, errMisfit):
				misfit = true
			case !isAboutType(err):
				return nil, err
			case wrong == nil:
				wrong = err
			}
		}
	}
	if token.Blank {
		return nil, nil
	}
	if misfit {
		wrong = nil
	}
	if wrong != nil && token.Kind != tape.List {
		return nil, wrong
	}
	// An array that contradicts its column is refused, but one that contradicts itself is kept as
	// text. A column of its own tells which it is.
	room := t.hasRoom(parent, slot, token.Key)
	if room || wrong != nil {
		before := t.mark()
		c := t.addMember(parent)
		err := t.putValue(c, slot, at)
		switch {
		case err == nil && wrong != nil:
			return nil, wrong
		case err == nil:
			return t.nameMember(parent, c, string(token.Key)), nil
		case !isAboutType(err):
			return nil, err
		}
		t.rewind(before, c, slot)
	}
	if spill == nil {
		if !room {
			return nil, nil
		}
		spill = t.addMember(parent)
		spill.become(tape.JSON)
		spill.spill = true
		f = t.nameMember(parent, spill, string(token.Key))
	}
	t.putJSON(spill, slot, at)
	return f, nil
}

func isAboutType(err error) bool {
	_, wrong := errors.AsType[*wrongType](err)
	return wrong || errors.Is(err, errMisfit)
}

// hasRoom says whether a struct may get another column, whose earlier slots will all be nulls.
func (t *Table) hasRoom(parent *column, slot int, key []byte) bool {
	now := t.measured()
	return now.columns < maxInferredColumns && len(key) <= maxKeyBytes &&
		(parent == t.root || len(parent.children) < maxInferredMembers) &&
		now.bytes+slot*widths[tape.Decimal] < t.maxBytes-maxGrowthBytes/2
}
