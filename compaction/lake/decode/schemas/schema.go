package schemas

import (
	"errors"
	"fmt"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// Schema parses the records that name it. It is safe for concurrent use.
type Schema interface {
	// Parse appends a record's value as a struct, and returns its type.
	Parse(frame Frame, tokens *tape.Tape) (*tape.Type, error)
	// IsJSON says that the tokens are plain JSON, which may stray from the type.
	IsJSON() bool
}

func compile(root source, references []source) (Schema, error) {
	switch root.Type {
	case "", "AVRO":
		return compileAvro(root, references)
	case "PROTOBUF":
		return compileProtobuf(root, references)
	case "JSON":
		return compileJSONSchema(root, references)
	}
	return nil, fmt.Errorf("its type is %q, and Tarn reads AVRO, PROTOBUF and JSON", root.Type)
}

var errTooManyValues = errors.New("it holds over a million values that take no bytes")

// maxTokens bounds a record's tape. Nulls, defaults and empty structs take no room on the wire.
func maxTokens(body []byte) int { return 1<<20 + 2*len(body) }

// wholeValue names the one column of a schema that is not a struct.
const wholeValue = "value"

func wrapType(whole *tape.Type) *tape.Type {
	return &tape.Type{Kind: tape.Struct, Fields: []tape.Field{{Name: wholeValue, Type: whole}}}
}

// wrapValue appends a struct of wrapType, whose member is what parse appends.
func wrapValue(tokens *tape.Tape, parse func() error) error {
	at := tokens.Add(tape.Token{Kind: tape.Struct})
	if err := parse(); err != nil {
		return err
	}
	(*tokens)[at+1].Key = []byte(wholeValue)
	tokens.Close(at, 1)
	return nil
}
