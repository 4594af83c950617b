// Package schema parses the schemas that a registry stores, and judges whether one may follow another.
//
// It accepts and refuses what Confluent's registry does. It reads nothing but the texts that it is given.
package schema

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tarnlog/tarn/compaction/lake/schema/avro"
	"github.com/tarnlog/tarn/compaction/lake/schema/jsonschema"
	"github.com/tarnlog/tarn/compaction/lake/schema/protobuf"
)

// Limits on a schema together with all that it refers to, directly or not.
const (
	MaxBytes      = 4 << 20
	MaxReferences = 1000
)

// Type is a schema's language, as the registry's API names it.
type Type string

// The types of schema. An empty Type means Avro, as it does in the API.
const (
	Avro     Type = "AVRO"
	Protobuf Type = "PROTOBUF"
	JSON     Type = "JSON"
)

// Source is a schema's text, with the texts that it refers to.
type Source struct {
	Type       Type
	Text       string
	References []Reference
}

// Reference is another schema, under the name by which its referrer imports it. References may share a Source.
type Reference struct {
	Name   string
	Source *Source
}

// Schema is a parsed schema. It is safe for concurrent use.
type Schema struct {
	typ       Type
	sizeBytes int // With its references.
	parsed    interface {
		Text() string
		Normalized() string
	}
}

// Parse checks a schema. A Protobuf schema may also be a FileDescriptorProto in base64.
func Parse(source *Source) (*Schema, error) {
	all := gathering{states: map[*Source]visit{}, named: map[string]string{}}
	if err := all.add(source); err != nil {
		return nil, err
	}
	s := &Schema{typ: source.Type, sizeBytes: all.sizeBytes}
	var err error
	switch text := source.text(); source.Type {
	case Avro, "":
		s.typ = Avro
		s.parsed, err = avro.Parse(text, all.ordered[:len(all.ordered)-1])
	case Protobuf:
		s.parsed, err = protobuf.Parse(text, all.named)
	case JSON:
		s.parsed, err = jsonschema.Parse(text, all.named)
	default:
		err = fmt.Errorf("the schema's type is %.40q, and must be AVRO, PROTOBUF or JSON", source.Type)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Type returns the schema's language.
func (s *Schema) Type() Type { return s.typ }

// Text returns what a registry stores and compares. White space and comments leave no trace in it.
func (s *Schema) Text() string { return s.parsed.Text() }

// Normalized returns the text for normalize=true, in which order that has no meaning leaves no trace either.
func (s *Schema) Normalized() string { return s.parsed.Normalized() }

// Serialized returns a Protobuf schema as a FileDescriptorProto in base64.
func (s *Schema) Serialized() (string, error) {
	if s.typ != Protobuf {
		return "", fmt.Errorf("a schema of the type %s has no serialized format", s.typ)
	}
	return s.Protobuf().Serialized()
}

// Avro returns the parsed form of an Avro schema, and nil for any other.
func (s *Schema) Avro() *avro.Schema {
	parsed, _ := s.parsed.(*avro.Schema)
	return parsed
}

// Protobuf returns the parsed form of a Protobuf schema, and nil for any other.
func (s *Schema) Protobuf() *protobuf.Schema {
	parsed, _ := s.parsed.(*protobuf.Schema)
	return parsed
}

// JSON returns the parsed form of a JSON Schema, and nil for any other.
func (s *Schema) JSON() *jsonschema.Schema {
	parsed, _ := s.parsed.(*jsonschema.Schema)
	return parsed
}

// text drops the byte order mark with which some editors start a file.
func (s *Source) text() string { return strings.TrimPrefix(s.Text, "\ufeff") }

type visit int

const (
	unvisited visit = iota
	entered
	finished
)

// gathering flattens a graph of references. It visits each source once, however many paths lead to it.
type gathering struct {
	states    map[*Source]visit
	ordered   []string          // Each text comes after those that it refers to.
	named     map[string]string // Texts by the name of a reference. A referrer's choice replaces its references'.
	sizeBytes int
}

func (g *gathering) add(source *Source) error {
	switch g.states[source] {
	case finished:
		return nil
	case entered:
		return errors.New("the schema's references form a cycle")
	}
	g.states[source] = entered
	g.sizeBytes += len(source.Text)
	switch {
	case len(g.states) > MaxReferences+1:
		return fmt.Errorf("the schema has more than %d references", MaxReferences)
	case g.sizeBytes > MaxBytes:
		return fmt.Errorf("with its references the schema takes more than %d MiB", MaxBytes>>20)
	case strings.TrimSpace(source.text()) == "":
		return errors.New("the schema is empty")
	case !utf8.ValidString(source.Text):
		return errors.New("the schema is not UTF-8")
	}
	for _, reference := range source.References {
		if reference.Source == nil {
			return fmt.Errorf("the reference %q has no schema", reference.Name)
		}
		if err := g.add(reference.Source); err != nil {
			return err
		}
	}
	for _, reference := range source.References {
		g.named[reference.Name] = reference.Source.text()
	}
	g.states[source] = finished
	g.ordered = append(g.ordered, source.text())
	return nil
}
