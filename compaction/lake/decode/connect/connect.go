// Package connect reads what Kafka Connect's JsonConverter writes: a `payload` with its `schema`, or plain JSON.
package connect

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-faster/jx"

	"github.com/tarnlog/tarn/compaction/lake/decode/plainjson"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// A Reader forgets its schemas once their text takes this much.
const maxSchemaBytes = 4 << 20

const jsonSpace = " \t\r\n"

// Reader reads one topic's keys, or its values. The zero Reader is ready. It is not safe for concurrent use.
//
// Every record repeats its schema, which is often several times as long as the payload. A schema is parsed once,
// and from then on known by its bytes.
type Reader struct {
	schemas     map[string]*plainjson.Schema // By their text.
	schemaBytes int

	// opening is all that came before the payload in the last record that had its schema first.
	opening []byte
	last    *plainjson.Schema
}

// Parse puts a record's payload on an empty tape, and returns its type, which is nil if the record has no schema.
func (r *Reader) Parse(text []byte, tokens *tape.Tape) (*tape.Type, error) {
	if r.last != nil && bytes.HasPrefix(text, r.opening) {
		payload, isClosed := bytes.CutSuffix(bytes.TrimRight(text[len(r.opening):], jsonSpace), []byte("}"))
		if isClosed && r.last.Parse(payload, tokens) == nil {
			return r.last.Type(), nil
		}
		*tokens = (*tokens)[:0]
	}
	e, ok := split(text)
	if !ok {
		return nil, tokens.AddJSON(text)
	}
	if string(e.schema) == "null" {
		return nil, tokens.AddJSON(e.payload)
	}
	schema := r.schema(e.schema)
	if schema == nil { // The record's own fields happen to have those two names.
		return nil, tokens.AddJSON(text)
	}
	if e.isSchemaFirst {
		schemaEnd := bytes.Index(text, e.schema) + len(e.schema)
		colon := schemaEnd + bytes.IndexByte(text[schemaEnd:], ':')
		r.opening = append(r.opening[:0], text[:colon+1]...)
		r.last = schema
	}
	return schema.Type(), schema.Parse(e.payload, tokens)
}

// schema returns nil for text that is no schema.
func (r *Reader) schema(text []byte) *plainjson.Schema {
	if known := r.schemas[string(text)]; known != nil {
		return known
	}
	row := parseSchema(text)
	if row == nil {
		return nil
	}
	if r.schemas == nil || r.schemaBytes > maxSchemaBytes {
		r.schemas, r.schemaBytes = map[string]*plainjson.Schema{}, 0
	}
	schema := plainjson.NewSchema(row)
	r.schemas[string(text)] = schema
	r.schemaBytes += len(text)
	return schema
}

// envelope is the text of a record's two members.
type envelope struct {
	schema, payload []byte
	isSchemaFirst   bool
}

var errOtherMember = errors.New("the object has another member")

// split reports false unless the text is an object of a `schema` and a `payload`, and nothing else.
func split(text []byte) (e envelope, ok bool) {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(bytes.TrimPrefix(text, []byte("\uFEFF")))
	members, err := d.ObjIter()
	for err == nil && members.Next() {
		switch key := string(members.Key()); {
		case key == "schema" && e.schema == nil:
			e.isSchemaFirst = e.payload == nil
			e.schema, err = d.Raw()
		case key == "payload" && e.payload == nil:
			e.payload, err = d.Raw()
		default:
			err = errOtherMember
		}
	}
	if err != nil || members.Err() != nil || e.schema == nil || e.payload == nil {
		return e, false
	}
	e.schema = bytes.Trim(e.schema, jsonSpace)
	return e, d.Skip() == io.EOF //nolint:errorlint // A wrapped EOF is a second value that is cut short.
}
