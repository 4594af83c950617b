package identity

import (
	"bytes"
	"slices"

	"github.com/go-faster/jx"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// member is a field of a key as its identity has it.
type member struct {
	name  []byte
	value tape.Value
	text  string // Its JSON, if it has no value.
}

// OfKey returns the identity of a decoded key. That of a struct is a JSON object of its fields, without the null
// ones. It reports false if the key is null, or all its fields are.
func (s *Speller) OfKey(key tape.Value, lineage *Lineage, from Sender) ([]byte, bool) {
	s.parts, s.scratch = s.parts[:0], s.scratch[:0]
	if !key.IsStruct() || key.Type != nil && key.Type.Logical != nil {
		s.parts = append(s.parts, part{value: key})
		if key.IsNull() {
			return nil, false
		}
		return s.ofWholeKey(key), true
	}
	s.parts = appendMembers(s.parts, key)
	if !slices.ContainsFunc(s.parts, func(p part) bool { return !p.value.IsNull() }) {
		return nil, false
	}
	s.listMembers(lineage.place(s, key.Type, from))
	slices.SortStableFunc(s.members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
	w := s.begin()
	w.ObjStart()
	for i, m := range s.members {
		if i > 0 {
			w.Comma()
		}
		w.ByteStr(m.name)
		w.RawStr(":")
		if m.value.IsNull() {
			w.RawStr(m.text)
		} else {
			s.writeNested(w, m.value)
		}
	}
	w.ObjEnd()
	return w.Buf, true
}

// ofWholeKey is for a key without fields. A scalar is bare text, unless that could be mistaken for JSON.
func (s *Speller) ofWholeKey(key tape.Value) []byte {
	text, w := s.Text(key), s.begin()
	isScalar := key.Meant(&s.scratch).Kind < tape.Struct
	if isScalar && len(text) > 0 && (text[0] == '{' || text[0] == '[' || text[0] == '"') {
		w.ByteStr(text)
	} else {
		w.Raw(text)
	}
	return w.Buf
}

// listMembers makes the members of the parts: as the first key of their family would have had them.
func (s *Speller) listMembers(placed *placement) {
	s.members = s.members[:0]
	for i, p := range s.parts {
		known := placed.fieldOf(i)
		switch {
		case p.value.IsNull():
		case known == nil:
			s.members = append(s.members, member{name: p.name, value: p.value})
		case !known.IsAdded || known.Default == "" || known.Default != string(s.json(p.value)):
			s.members = append(s.members, member{name: s.keep(known.As), value: p.value})
		}
	}
	if placed.family == nil {
		return
	}
	for _, known := range placed.family.Fields {
		if !known.IsAdded && known.Default != "" && !slices.Contains(placed.fields, known) {
			s.members = append(s.members, member{name: s.keep(known.As), text: known.Default})
		}
	}
}

func (s *Speller) keep(name string) []byte { return s.scratch.Keep(append(s.scratch, name...)) }

// json returns a value as a member of an identity has it. It is valid until the next call.
func (s *Speller) json(value tape.Value) []byte {
	w := jx.Writer{Buf: s.text[:0]}
	s.writeNested(&w, value)
	s.text = w.Buf
	return s.text
}
