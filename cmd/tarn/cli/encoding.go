package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/transcode"
)

// encoding does the work of `tarn produce --encode`.
type encoding struct {
	wanted                 bool
	registry               *registryTarget
	subject, message       string
	keySubject, keyMessage string

	key, value *transcode.Encoder // Keys stay plain text if key is nil.
}

func newEncoding(cmd *cobra.Command) *encoding {
	e, flags := &encoding{registry: newRegistryTarget(cmd)}, cmd.Flags()
	flags.BoolVar(&e.wanted, "encode", false, "take JSON, and write it in the wire format by the subject's latest schema")
	flags.StringVar(&e.subject, "subject", "", "the values' `subject`, if it is not TOPIC-value")
	flags.StringVar(&e.message, "message", "", "the values' Protobuf `message`, if it is not the first")
	flags.StringVar(&e.keySubject, "key-subject", "", "the keys' `subject`, if it is not TOPIC-key")
	flags.StringVar(&e.keyMessage, "key-message", "", "the keys' Protobuf `message`, if it is not the first")
	return e
}

// checkFlags refuses flags that would have no effect.
func (e *encoding) checkFlags(cmd *cobra.Command, hasKeys bool) error {
	flags := cmd.Flags()
	for _, name := range []string{"registry-url", "subject", "message", "key-subject", "key-message"} {
		if flags.Changed(name) && !e.wanted {
			return fmt.Errorf("--%s needs --encode", name)
		}
	}
	if e.wanted && flags.Changed("raw") {
		return errors.New("--encode cannot be used with --raw")
	}
	if e.insistsOnKeys() && !hasKeys {
		return errors.New("--key-subject and --key-message need --key-separator")
	}
	return nil
}

func (e *encoding) insistsOnKeys() bool { return e.keySubject != "" || e.keyMessage != "" }

// fetchSchemas gets the latest schemas. Keys are encoded if they have a subject.
func (e *encoding) fetchSchemas(ctx context.Context, s *session, topic string, hasKeys bool) error {
	link, err := e.registry.open(ctx, s)
	if err != nil {
		return err
	}
	registry := link.reader()
	e.value, err = transcode.NewEncoder(ctx, registry, cmp.Or(e.subject, topic+"-value"), e.message)
	if errors.Is(err, schemas.ErrNoSubject) {
		return fmt.Errorf("%w: register a schema there, or name another with --subject", err)
	}
	if err != nil || !hasKeys {
		return err
	}
	e.key, err = transcode.NewEncoder(ctx, registry, cmp.Or(e.keySubject, topic+"-key"), e.keyMessage)
	if errors.Is(err, schemas.ErrNoSubject) && !e.insistsOnKeys() {
		return nil
	}
	return err
}

// cut splits a line into key and value. A key in JSON may itself hold the separator.
func (e *encoding) cut(line, separator []byte) (key, value []byte, found bool) {
	if e.key != nil && !bytes.HasPrefix(line, separator) {
		decoder := json.NewDecoder(bytes.NewReader(line))
		if decoder.Decode(new(json.RawMessage)) == nil {
			end := decoder.InputOffset()
			rest, value, found := bytes.Cut(line[end:], separator)
			return line[:int(end)+len(rest)], value, found
		}
	}
	return bytes.Cut(line, separator)
}

// encode returns a line's key and value in the wire format. An empty key in place of JSON is no key.
func (e *encoding) encode(number int, keyText, valueText []byte) (key, value []byte, err error) {
	switch {
	case e.key == nil:
		key = bytes.Clone(keyText) // So that the record does not keep the whole line alive.
	case len(keyText) > 0:
		key, err = e.key.Encode(keyText)
		if err != nil {
			return nil, nil, fmt.Errorf("the key of line %d does not suit schema %d: %w", number, *e.key.Schema.ID, err)
		}
	}
	value, err = e.value.Encode(valueText)
	if err != nil {
		return nil, nil, fmt.Errorf("line %d does not suit schema %d: %w", number, *e.value.Schema.ID, err)
	}
	return key, value, nil
}
