package identity

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// A Lineage remembers this many bytes of names and defaults, each counted with some overhead. Past that, a new
// field is spelt as it is sent.
const maxLineageBytes, overheadBytes = 64 << 10, 32

// Lineage is what a table remembers of its keys' schemas, so that a key keeps its identity when one of its fields is
// renamed, or when one with a default is added or removed. It only grows. Tables store its JSON.
type Lineage struct {
	Families []*family `json:"families"`
	Bytes    int       `json:"bytes"`
	// Changed says that it has learnt something since it was read.
	Changed bool `json:"-"`

	placed placement
}

// family is the versions of one kind of key. They have the same type's name, and each shares a field with an earlier one.
type family struct {
	Type   string   `json:"type,omitempty"`
	Fields []*field `json:"fields"`
}

// field is one field of a family, under all its names.
type field struct {
	// As is its name in identities, and Names has those in keys, of which the latest is last.
	As     string   `json:"as"`
	Names  []string `json:"names"`
	Number int32    `json:"number,omitempty"`
	// Default is spelt as in an identity. It is left out of those if the field IsAdded, which says that the family's
	// first key lacked it. Otherwise it is put in for a key that lacks the field.
	Default string `json:"default,omitempty"`
	IsAdded bool   `json:"added,omitempty"`
	// Table is the database's table whose key first had it.
	Table string `json:"table,omitempty"`
}

// Sender is what the rest of a record says about its key.
type Sender struct {
	Topic string
	// IsDebezium says that the key is a database table's primary key, which IsTombstone has nothing more on.
	IsDebezium, IsTombstone bool
	// Source is that of Debezium's event. Row has the database's present columns, if the record does.
	Source, Row tape.Value
}

// placement is a key's family, which may be nil, and for each of its parts the field of that family, or nil.
type placement struct {
	family *family
	fields []*field
}

func (p *placement) fieldOf(part int) *field {
	if p.family == nil {
		return nil
	}
	return p.fields[part]
}

// place finds the fields of the speller's parts, and learns those that are new. The result is valid until the next call.
func (l *Lineage) place(s *Speller, declared *tape.Type, from Sender) *placement {
	p, typeName := &l.placed, ""
	p.family = nil
	if declared != nil && !from.IsDebezium {
		typeName = declared.Name
	}
	if typeName == "" && !from.IsDebezium { // Nothing tells how such a key evolves.
		return p
	}
	p.fields = slices.Grow(p.fields[:0], len(s.parts))[:len(s.parts)]
	clear(p.fields)
	for _, f := range l.Families {
		if f.Type == typeName && p.match(f, s.parts) {
			p.family = f
			break
		}
	}
	if l.Bytes >= maxLineageBytes || from.IsTombstone {
		return p
	}
	if slices.Contains(p.fields, nil) {
		unknown := p.unknown(s.parts)
		if !l.followRenaming(unknown, typeName, from) {
			l.learnFields(s, unknown, typeName, from)
		}
	}
	l.learnNames(s.parts)
	return p
}

// matchers are the ways in which a part is known for a field, the surest first.
var matchers = []func(*field, part) bool{
	func(f *field, p part) bool {
		return f.Number != 0 && p.declared != nil && p.declared.Number == f.Number
	},
	func(f *field, p part) bool { return len(f.Names) > 0 && f.Names[len(f.Names)-1] == string(p.name) },
	func(f *field, p part) bool { return f.hasName(p.name) },
	func(f *field, p part) bool {
		return p.declared != nil && slices.ContainsFunc(f.Names, func(name string) bool { return slices.Contains(p.declared.Aliases, name) })
	},
}

func (f *field) hasName(name []byte) bool {
	return slices.ContainsFunc(f.Names, func(known string) bool { return known == string(name) })
}

// match gives parts their fields in a family, each to only one, and reports whether any has one.
func (p *placement) match(in *family, parts []part) (found bool) {
	for _, matches := range matchers {
		for i := range parts {
			for _, f := range in.Fields {
				if p.fields[i] == nil && matches(f, parts[i]) && !slices.Contains(p.fields, f) {
					p.fields[i], found = f, true
				}
			}
		}
	}
	return found
}

// unknown returns the indexes of the parts without a field, in the key's own order.
func (p *placement) unknown(parts []part) (indexes []int) {
	for i, f := range p.fields {
		if isRare := parts[i].declared != nil && parts[i].declared.Rare; f == nil && !isRare {
			indexes = append(indexes, i)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(parts[a].value.At, parts[b].value.At) })
	return indexes
}

// followRenaming reports whether the unknown parts are renamed columns of a primary key: as many of the same table's
// have gone both from the key and from the row.
func (l *Lineage) followRenaming(unknown []int, typeName string, from Sender) bool {
	if len(unknown) == 0 || !from.IsDebezium && !isDebeziumsKey(typeName, from.Topic) {
		return false
	}
	p, table := &l.placed, from.table()
	for _, f := range l.Families {
		if f.Type != typeName || p.family != nil && f != p.family {
			continue
		}
		gone := slices.DeleteFunc(slices.Clone(f.Fields), func(known *field) bool {
			isInRow := len(known.Names) > 0 && from.Row.Member(known.Names[len(known.Names)-1]).Tokens != nil
			return known.Table != table || isInRow || slices.Contains(p.fields, known)
		})
		if len(gone) == len(unknown) {
			for n, i := range unknown {
				p.fields[i] = gone[n]
			}
			p.family = f
			return true
		}
	}
	return false
}

// isDebeziumsKey knows the keys of records that have been unwrapped. Debezium names their type after the topic, and
// each converter spells that in its own way.
func isDebeziumsKey(typeName, topic string) bool {
	plain := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}
	return strings.HasSuffix(typeName, ".Key") && strings.Map(plain, typeName) == strings.Map(plain, topic)+"Key"
}

func (from Sender) table() string {
	var names []string
	for _, member := range []string{"schema", "table"} {
		if name := from.Source.Member(member); !name.IsNull() {
			names = append(names, string(name.Token().Bytes))
		}
	}
	return strings.Join(names, ".")
}

func (l *Lineage) learnFields(s *Speller, unknown []int, typeName string, from Sender) {
	p := &l.placed
	isAdded := p.family != nil
	if !isAdded && l.hasRoom(typeName) {
		p.family = &family{Type: typeName}
		l.Families = append(l.Families, p.family)
	}
	for _, i := range unknown {
		f := &field{As: string(s.parts[i].name), IsAdded: isAdded, Table: from.table()}
		if declared := s.parts[i].declared; declared != nil {
			f.Number, f.Names = declared.Number, slices.Clone(declared.Aliases)
			if len(declared.Default) > 0 {
				f.Default = string(s.json(tape.Value{Tokens: declared.Default, Type: declared.Type}))
			}
		}
		f.Names = append(f.Names, f.As)
		if !l.hasRoom(slices.Concat(f.Names, []string{f.As, f.Default, f.Table})...) {
			return
		}
		for slices.ContainsFunc(p.family.Fields, func(other *field) bool { return other.As == f.As }) {
			f.As += "#"
		}
		p.family.Fields, p.fields[i] = append(p.family.Fields, f), f
	}
}

func (l *Lineage) learnNames(parts []part) {
	for i, f := range l.placed.fields {
		if f != nil && !f.hasName(parts[i].name) && l.hasRoom(string(parts[i].name)) {
			f.Names = append(f.Names, string(parts[i].name))
		}
	}
}

// hasRoom counts some texts in. Once it has refused any it refuses all, so no field changes its spelling later.
func (l *Lineage) hasRoom(texts ...string) bool {
	for _, text := range texts {
		l.Bytes += overheadBytes + len(text)
	}
	l.Changed = true
	return l.Bytes < maxLineageBytes
}
