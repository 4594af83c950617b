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
	// Row returns the type of a record that does not say which message it is. It is nil if there is no message.
	Row() *tape.Type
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
