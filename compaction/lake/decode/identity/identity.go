// Package identity spells the values that identify a row as canonical text, which is the same however the
// values were encoded. Tables store that text, so its spelling is a stored format:
// docs/reference/value-formats.md gives it.
package identity

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"github.com/go-faster/jx"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// Speller makes identities. Each is valid until it makes the next. It is not safe for concurrent use.
type Speller struct {
	parts   []part
	members []member // Of a key.
	text    []byte   // Of one part.
	whole   jx.Writer
	scratch tape.Scratch
}

// part is a field of an identity. Its value may be null or missing.
type part struct {
	name  []byte
	value tape.Value
	// declared is set for a struct's member that its schema has.
	declared *tape.Field
}

// KeyFields appends the names of the fields that OfKey last used. It reports false if one was null or had no name.
func (s *Speller) KeyFields(names [][]byte) ([][]byte, bool) {
	for _, p := range s.parts {
		if p.name == nil || p.value.IsNull() {
			return names, false
		}
		names = append(names, p.name)
	}
	return names, true
}

// OfFields returns the identity that a struct's fields make, or else the name of one that is missing or null.
// The names are dotted, and sorted.
func (s *Speller) OfFields(row tape.Value, names []string) (identity []byte, missing string) {
	s.parts = s.parts[:0]
	for _, name := range names {
		value := Find(row, name)
		if value.IsNull() {
			return nil, name
		}
		s.parts = append(s.parts, part{value: value})
	}
	return s.join(), ""
}

// OfText returns the identity whose one part has that text.
func (s *Speller) OfText(text []byte) []byte {
	w := s.begin()
	if bytes.HasPrefix(text, []byte("[")) { // It could be mistaken for several parts.
		w.ArrStart()
		w.ByteStr(text)
		w.ArrEnd()
	} else {
		w.Raw(text)
	}
	return w.Buf
}

// Text returns the text of one value, which is not null.
func (s *Speller) Text(value tape.Value) []byte {
	s.scratch = s.scratch[:0]
	s.text = s.appendText(s.text[:0], value)
	return s.text
}

// begin starts an identity. Its buffer is never nil, since the empty string is an identity too.
func (s *Speller) begin() *jx.Writer {
	s.whole.Buf = slices.Grow(s.whole.Buf[:0], 1)
	return &s.whole
}

func (s *Speller) join() []byte {
	if len(s.parts) == 1 {
		return s.OfText(s.Text(s.parts[0].value))
	}
	w := s.begin()
	w.ArrStart()
	for i, p := range s.parts {
		if i > 0 {
			w.Comma()
		}
		w.ByteStr(s.Text(p.value))
	}
	w.ArrEnd()
	return w.Buf
}

// Find returns the value that a dotted name leads to, or the zero Value. A field with a dot in its name comes first.
func Find(row tape.Value, dotted string) tape.Value {
	found := row.Member(dotted)
	for end := strings.LastIndexByte(dotted, '.'); end >= 0 && found.IsNull(); end = strings.LastIndexByte(dotted[:end], '.') {
		if outer := row.Member(dotted[:end]); outer.IsStruct() {
			found = Find(outer, dotted[end+1:])
		}
	}
	return found
}

// appendMembers appends a struct's members to an empty list, by name. A declared field that the record leaves
// out is among them.
func appendMembers(parts []part, of tape.Value) []part {
	byName := func(a, b part) int { return bytes.Compare(a.name, b.name) }
	for at := of.At + 1; at < int(of.Token().End); at = int(of.Tokens[at].End) {
		parts = append(parts, part{name: of.Tokens[at].Key, value: tape.Value{Tokens: of.Tokens, At: at}})
	}
	slices.Reverse(parts) // Of a repeated key the last counts, and compacting keeps the first.
	slices.SortStableFunc(parts, byName)
	parts = slices.CompactFunc(parts, func(a, b part) bool { return bytes.Equal(a.name, b.name) })
	if of.Type == nil {
		return parts
	}
	present := len(parts)
	for i := range of.Type.Fields {
		field := &of.Type.Fields[i]
		at := sort.Search(present, func(i int) bool { return string(parts[i].name) >= field.Name })
		if at < present && string(parts[at].name) == field.Name {
			parts[at].value.Type, parts[at].declared = field.Type, field
		} else if !field.Rare {
			parts = append(parts, part{name: []byte(field.Name), declared: field})
		}
	}
	if of.Type.Kind == tape.Map { // JSON writes it as an object.
		for i := range parts {
			parts[i].value.Type = of.Type.Element
		}
	}
	slices.SortFunc(parts, byName)
	return parts
}
