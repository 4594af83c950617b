package transcode

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
)

// Encoder encodes JSON by one schema. It is not safe for concurrent use.
type Encoder struct {
	Schema Origin
	codec  codec
}

// NewEncoder returns an encoder for a subject's latest schema. The message is for Protobuf: its name, with or without
// the package, or "" for the first. The error is a schemas.ErrNoSubject if the registry lacks the subject, and an
// ErrRegistry if it does not say.
func NewEncoder(ctx context.Context, registry *schemas.Registry, subject, message string) (*Encoder, error) {
	id, written, err := registry.LatestWritten(ctx, subject)
	if errors.Is(err, schemas.ErrNoSubject) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRegistry, err)
	}
	e := &Encoder{Schema: Origin{ID: &id}}
	e.codec, e.Schema.Type, err = newCodec(written)
	if err == nil {
		err = e.prepare(message)
	}
	if err != nil {
		return nil, fmt.Errorf("schema %d, the latest of subject %.300q: %w", id, subject, err)
	}
	return e, nil
}

func (e *Encoder) prepare(message string) (err error) {
	if c, ok := e.codec.(*protobufCodec); ok {
		e.Schema.Message, err = c.choose(message)
		return err
	}
	if message != "" {
		return fmt.Errorf("its type is %s, and only Protobuf has messages to choose from", e.Schema.Type)
	}
	if c, ok := e.codec.(*jsonCodec); ok {
		return c.compile()
	}
	return nil
}

// Encode checks a JSON text against the schema, and returns it in the wire format, with the id in front.
// As in Confluent's serializers, null stays null.
func (e *Encoder) Encode(text []byte) ([]byte, error) {
	if string(bytes.TrimSpace(text)) == "null" {
		return nil, nil
	}
	const magicByte = 0
	return e.codec.encode(binary.BigEndian.AppendUint32([]byte{magicByte}, *e.Schema.ID), text)
}
