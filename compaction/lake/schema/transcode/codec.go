// Package transcode converts keys and values between Confluent's wire format and JSON, for the commands and the
// console. docs/reference/records-as-json.md describes the JSON.
//
// What a Decoder returns, an Encoder of the same schema takes back without loss. A record for which that cannot
// hold is not decoded.
package transcode

import (
	"errors"
	"fmt"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema"
)

// MaxJSONBytes returns how much JSON a record of this size may become. Names and defaults take no room on the wire,
// so without a limit a few bytes could become any amount.
func MaxJSONBytes(recordBytes int) int { return min(4<<20+64*recordBytes, 256<<20) }

var errTooLarge = errors.New("as JSON it would be too large")

// maxSteps bounds the work on a JSON text, in which unions can have one value tried in very many ways.
func maxSteps(text []byte) int { return 200_000 + 50*len(text) }

var errTooManySteps = errors.New("the schema has too many ways to match it")

// codec converts the records of one schema.
type codec interface {
	// decode also returns the name of a Protobuf record's message.
	decode(frame schemas.Frame) (text []byte, message string, err error)
	// encode appends what follows the schema's id.
	encode(record, text []byte) ([]byte, error)
}

func newCodec(written *schemas.Written) (codec, schema.Type, error) {
	source := &schema.Source{Type: schema.Type(written.Type), Text: written.Text}
	for _, ref := range written.References {
		source.References = append(source.References, schema.Reference{Name: ref.Name, Source: &schema.Source{Text: ref.Text}})
	}
	parsed, err := schema.Parse(source)
	if err != nil {
		return nil, "", err
	}
	switch parsed.Type() {
	case schema.Protobuf:
		find, err := written.MessageFinder()
		return &protobufCodec{schema: parsed.Protobuf(), find: find}, schema.Protobuf, err
	case schema.JSON:
		return &jsonCodec{schema: parsed.JSON()}, schema.JSON, nil
	}
	return avroCodec{root: parsed.Avro().Root}, schema.Avro, nil
}

// fieldError is a fault in one part of a value.
type fieldError struct {
	path  string // Such as .lines[2].sku
	cause error
}

func (e *fieldError) Error() string {
	if e.path[0] == '.' {
		return fmt.Sprintf("field %s: %v", e.path[1:], e.cause)
	}
	return fmt.Sprintf("element %s: %v", e.path, e.cause)
}

func (e *fieldError) Unwrap() error { return e.cause }

// inField returns an error as it looks from the object around a field.
func inField(name string, err error) error { return under(fmt.Sprintf(".%.100s", name), err) }

// inElement returns an error as it looks from the array around an element.
func inElement(index int, err error) error { return under(fmt.Sprintf("[%d]", index), err) }

func under(step string, err error) error {
	const maxPathBytes = 1000
	inner, ok := errors.AsType[*fieldError](err)
	switch {
	case !ok:
		return &fieldError{path: step, cause: err}
	case len(inner.path) > maxPathBytes:
		return inner
	}
	return &fieldError{path: step + inner.path, cause: inner.cause}
}
