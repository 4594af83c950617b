// Package plainjson fits JSON to the types that some other kind of schema declares for it: Avro's, Protobuf's or
// Kafka Connect's. Whatever does not fit is left as it was sent, for the rules of the json format to store.
package plainjson

import (
	"github.com/tarnlog/tarn/compaction/lake/decode/logical"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// Schema reads the JSON of one declared type. It is not safe for concurrent use.
type Schema struct {
	root *shape
	// rearranges says that the JSON may be laid out otherwise than its columns, so its tokens have to be copied.
	rearranges bool
	sent       tape.Tape
}

// shape is a declared type, and those inside it.
type shape struct {
	declared *tape.Type
	// asJSON is the declared type, with a logical type in place of each that JSON lacks.
	asJSON  *tape.Type
	members map[string]member // Of a struct, by each name that JSON may use.
	element *shape
}

type member struct {
	name  []byte
	shape *shape
}

// NewSchema returns the reader for a row's type.
func NewSchema(row *tape.Type) *Schema {
	s := &Schema{}
	s.root = s.shapeOf(row, map[*tape.Type]*shape{})
	return s
}

// Type returns the type of the tokens that Parse appends.
func (s *Schema) Type() *tape.Type { return s.root.asJSON }

func (s *Schema) shapeOf(declared *tape.Type, made map[*tape.Type]*shape) *shape {
	if known := made[declared]; known != nil {
		return known
	}
	sh := &shape{declared: declared, asJSON: new(*declared)}
	made[declared] = sh
	hasOtherKeys := declared.Kind == tape.Map && declared.Key.Kind != tape.String
	s.rearranges = s.rearranges || hasOtherKeys || declared.IsChoice || declared.Branch != ""
	switch {
	case declared.Kind == tape.Struct:
		s.addMembers(sh, made)
	case declared.Element != nil:
		sh.element = s.shapeOf(declared.Element, made)
		sh.asJSON.Element = sh.element.asJSON
	case declared.Logical == nil:
		if spelling := logical.FromJSON(declared); spelling != nil {
			*sh.asJSON = tape.Type{Kind: tape.JSON, Logical: spelling}
		}
	}
	return sh
}

func (s *Schema) addMembers(sh *shape, made map[*tape.Type]*shape) {
	sh.members, sh.asJSON.Fields = map[string]member{}, nil
	for _, field := range sh.declared.Fields {
		if field.Rare { // It is for what only a binary encoding can hold.
			continue
		}
		m := member{name: []byte(field.Name), shape: s.shapeOf(field.Type, made)}
		sh.members[field.Name] = m
		if _, isTaken := sh.members[field.JSONName]; field.JSONName != "" && !isTaken {
			sh.members[field.JSONName] = m
			s.rearranges = true
		}
		field.Type = m.shape.asJSON
		sh.asJSON.Fields = append(sh.asJSON.Fields, field)
	}
}

// Parse puts a JSON document on an empty tape, as a struct unless it is null or strays from the type.
func (s *Schema) Parse(text []byte, tokens *tape.Tape) error {
	isWrapped := s.root.declared.IsWrapper
	if !s.rearranges && !isWrapped {
		return tokens.AddJSON(text)
	}
	s.sent = s.sent[:0]
	if err := s.sent.AddJSON(text); err != nil {
		return err
	}
	c := copier{from: s.sent, to: tokens}
	if !isWrapped || s.sent[0].Kind == tape.Null {
		c.value(0, s.root, nil)
		return nil
	}
	return tokens.Wrap(func() error {
		c.value(0, s.root.members[tape.WholeValue].shape, nil)
		return nil
	})
}
