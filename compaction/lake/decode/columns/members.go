package columns

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

const maxNameRunes = 100

// engineNames are top-level names that Iceberg's readers, or its partition fields, use.
var engineNames = []string{
	"_file", "_pos", "_spec_id", "_deleted", "_row_id", "_last_updated_sequence_number",
	"_timestamp_hour", "_timestamp_day", "_timestamp_month", "_timestamp_year",
}

// sparkNames are top-level names that Spark adds to a table's own when it changes rows or lists the
// changes. It then overwrites the table's column, or fails. A column that has such a name keeps it.
var sparkNames = []string{
	"__row_operation", "__row_id", "__row_from_source", "__row_from_target",
	"_change_type", "_change_ordinal", "_commit_snapshot_id",
}

// members maps a struct's fields, as records name them, to its columns.
type members struct {
	fields map[string]*field
	// named has the columns by their folded names.
	named map[string]*column
	// spoken counts the fields by their folded names. No other field's column gets such a name.
	spoken   map[string]int
	reserved []string // Names that no field gets.
	first    *field   // What the last object began with.
	rest     *column
}

// field is a name in the records.
type field struct {
	source string
	column *column // Nil once the field has been taken back.
	next   *field  // What followed it last time, which saves most lookups.
	seenIn uint64  // The last object that had it.
}

func newMembers() *members {
	return &members{fields: map[string]*field{}, named: map[string]*column{}, spoken: map[string]int{}}
}

// adoptMember adds a column that the table has, and reads from its comment what it is for.
func (c *column) adoptMember(known arrow.Field) {
	child := &column{depth: c.depth + 1, name: known.Name}
	child.doc, _ = known.Metadata.GetValue(docKey)
	child.adopt(known.Type)
	c.attach(child)
	m, leaf, origin := c.members, child.leaf(), OriginOf(child.name, child.doc)
	if origin.IsText() && leaf.kind == tape.String {
		leaf.kind = tape.JSON
	}
	isTextMap := child.kind == tape.Map && child.children[0].kind == tape.String && leaf.kind == tape.JSON
	switch {
	case origin.Role == Rest && isTextMap:
		m.rest = child
	case origin.Role != Values && origin.Role != Text:
	case origin.Field == child.name && slices.Contains(m.reserved, child.name):
	case m.fields[origin.Field] == nil: // A field's later columns are waiting to be folded into its first.
		m.assign(origin.Field, child)
	}
}

func (c *column) attach(child *column) {
	child.parent = c
	c.children = append(c.children, child)
	c.members.named[fold(child.name)] = child
}

func (m *members) assign(source string, c *column) *field {
	c.field = &field{source: source, column: c}
	m.fields[source] = c.field
	m.spoken[fold(source)]++
	return c.field
}

// addMember adds a nameless column to a struct. Once it has a type, it is given to nameMember.
func (t *Table) addMember(parent *column) *column {
	child := &column{parent: parent, depth: parent.depth + 1}
	parent.children = append(parent.children, child)
	t.changed(func() {
		parent.children = parent.children[:len(parent.children)-1]
		delete(parent.members.named, fold(child.name))
	})
	return child
}

// nameMember makes a new column a field's.
func (t *Table) nameMember(parent, child *column, source string) *field {
	m := parent.members
	// SQL ignores case, so a query for this field would get the other one's values. With neither
	// column under the name, it gets an error.
	other := m.named[fold(source)]
	if source == keyField {
		m.claimKeyColumn(child)
	} else {
		m.claim(child, identifier(source), restName)
	}
	if other != nil && other.field != nil && !other.isKey() {
		t.rename(m, other)
	}
	if child.leaf().kind == tape.JSON {
		child.doc = Origin{Field: source, Role: Text}.Comment()
	} else if child.name != source {
		child.doc = Origin{Field: source, Role: Values}.Comment()
	}
	f := m.assign(source, child)
	t.changed(func() {
		f.column = nil
		delete(m.fields, source)
		m.spoken[fold(source)]--
	})
	return f
}

// renameAmbiguous renames the columns, within c, that a query for another field would get. A node of
// format 1 leaves such columns. One that the table's owner has given its field's name back keeps it.
func (t *Table) renameAmbiguous(c *column) {
	for _, child := range c.children {
		t.renameAmbiguous(child)
		if child.field == nil || child.isKey() {
			continue
		}
		others := c.members.spoken[fold(child.name)]
		if fold(child.field.source) == fold(child.name) {
			others--
		}
		givenBack := child.name == child.field.source && strings.HasPrefix(child.doc, docSource)
		if others > 0 && !givenBack {
			t.rename(c.members, child)
		}
	}
}

// rename puts a number after the name of a field's column.
func (t *Table) rename(m *members, c *column) {
	name, formerName, doc := c.name, c.formerName, c.doc
	delete(m.named, fold(name))
	m.claim(c, name+"_1", restName)
	c.formerName = cmp.Or(formerName, name)
	if !strings.HasPrefix(doc, docSource) {
		c.doc = Origin{Field: c.field.source, Role: Values}.Comment()
		if doc != "" {
			c.doc += ": " + doc
		}
	}
	t.changed(func() {
		delete(m.named, fold(c.name))
		c.name, c.formerName, c.doc = name, formerName, doc
		m.named[fold(name)] = c
	})
}

// restOf returns the map for the values of a struct that have no column.
func (t *Table) restOf(parent *column) *column {
	if m := parent.members; m.rest == nil {
		m.rest = t.addMember(parent)
		m.claim(m.rest, restName, "")
		m.rest.doc = Origin{Role: Rest}.Comment()
		m.rest.become(tape.Map)
		m.rest.children[0].become(tape.String)
		m.rest.children[1].become(tape.JSON)
		t.changed(func() { m.rest = nil })
	}
	return parent.members.rest
}

// claim gives a column the name, or else the first that is free of name_2, name_3 and so on.
func (m *members) claim(c *column, wanted, avoid string) {
	isFree := func(name string) bool {
		spoken := m.spoken[name] > 0 && name != restName
		sparks := c.depth == 1 && slices.Contains(sparkNames, name)
		return m.named[name] == nil && !spoken && !sparks && name != avoid && !slices.Contains(m.reserved, name)
	}
	c.name = wanted
	for n := 2; !isFree(fold(c.name)); n++ {
		c.name = wanted + "_" + strconv.Itoa(n)
	}
	m.named[fold(c.name)] = c
}

// identifier returns the nearest name that has only letters, digits and underscores.
func identifier(source string) string {
	var name []rune
	for _, r := range source {
		if len(name) == 0 && unicode.IsDigit(r) {
			name = append(name, '_')
		}
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			r = '_'
		}
		if name = append(name, r); len(name) >= maxNameRunes {
			break
		}
	}
	if len(name) == 0 {
		return "_empty"
	}
	return string(name)
}

// fold makes names equal that an engine which ignores case would confuse.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }
