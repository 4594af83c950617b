package transcode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema"
	"github.com/tarnlog/tarn/storage/batch"
)

// A Decoder forgets its schemas when their texts take more than this. An id that is unknown counts too.
const (
	cachedBytes    = 8 << 20
	bytesPerSchema = 1 << 10
)

var (
	// ErrNotFramed marks bytes that are not in the wire format.
	ErrNotFramed = errors.New("it names no schema")
	// ErrRegistry marks a registry's failure to answer, which says nothing about the record.
	ErrRegistry = errors.New("ask the schema registry")
)

// Origin names the schema of a key or a value. Its JSON is part of the commands' output and of the HTTP API.
type Origin struct {
	ID      *uint32     `json:"id,omitempty"`
	GUID    string      `json:"guid,omitempty"`
	Type    schema.Type `json:"type"`
	Message string      `json:"message,omitempty"` // Of Protobuf.
}

// Decoded is a key or a value as JSON, on one line.
type Decoded struct {
	JSON   json.RawMessage
	Schema Origin
}

// Decoder decodes the records of one topic. It is not safe for concurrent use.
type Decoder struct {
	registry  *schemas.Registry
	topic     string
	known     map[schemas.ID]loaded
	sizeBytes int
}

// loaded is a schema that is ready for use, or the lasting reason why it is not.
type loaded struct {
	codec codec
	typ   schema.Type
	err   error
}

// NewDecoder returns a decoder, which asks the registry for each schema when it first meets it.
func NewDecoder(registry *schemas.Registry, topic string) *Decoder {
	return &Decoder{registry: registry, topic: topic, known: map[schemas.ID]loaded{}}
}

// Key decodes a key that is not null.
func (d *Decoder) Key(ctx context.Context, key []byte, headers []batch.Header) (*Decoded, error) {
	frame, err := schemas.Key.ReadFrame(key, headers)
	if err != nil {
		return nil, ErrNotFramed
	}
	return d.Decode(ctx, frame)
}

// Value decodes a value that is not null.
func (d *Decoder) Value(ctx context.Context, value []byte, headers []batch.Header) (*Decoded, error) {
	frame, err := schemas.Value.ReadFrame(value, headers)
	if err != nil {
		return nil, ErrNotFramed
	}
	return d.Decode(ctx, frame)
}

// Decode decodes a key or a value whose frame has been read.
func (d *Decoder) Decode(ctx context.Context, frame schemas.Frame) (*Decoded, error) {
	found, err := d.load(ctx, frame.ID)
	if err != nil {
		return nil, err
	}
	text, message, err := found.codec.decode(frame)
	if err != nil {
		return nil, fmt.Errorf("it cannot be read by schema %s: %w", frame.ID, err)
	}
	if string(text) == "null" {
		return nil, errors.New("it is a null inside the wire format, which as JSON would be taken for a tombstone")
	}
	decoded := &Decoded{JSON: text, Schema: Origin{Type: found.typ, Message: message}}
	if number, ok := frame.ID.Number(); ok {
		decoded.Schema.ID = &number
	} else {
		decoded.Schema.GUID = frame.ID.String()
	}
	return decoded, nil
}

func (d *Decoder) load(ctx context.Context, id schemas.ID) (loaded, error) {
	if found, ok := d.known[id]; ok {
		return found, found.err
	}
	if d.sizeBytes > cachedBytes {
		clear(d.known)
		d.sizeBytes = 0
	}
	var found loaded
	written, err := d.registry.Written(ctx, id, d.topic)
	switch {
	case errors.Is(err, schemas.ErrUnknown), errors.Is(err, schemas.ErrImpossible), errors.Is(err, schemas.ErrUnusable):
		found.err = err
	case err != nil:
		return found, fmt.Errorf("%w: %w", ErrRegistry, err)
	default:
		d.sizeBytes += len(written.Text)
		for _, ref := range written.References {
			d.sizeBytes += len(ref.Text)
		}
		found.codec, found.typ, err = newCodec(written)
		if err != nil {
			found.err = fmt.Errorf("schema %s cannot be used: %w", id, err)
		}
	}
	d.sizeBytes += bytesPerSchema
	d.known[id] = found
	return found, found.err
}
