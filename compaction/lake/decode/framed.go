package decode

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// The registry is not asked again for a moment about a schema that is unknown or unusable, so that a
	// flood of bad records is not a flood of requests.
	failureTime = time.Second
	maxFailures = 1000
)

// Blocked is the error for a value whose schema cannot be used, though the record may be sound. Every record
// of that schema would fail alike, so the table waits, and the reason says what the operator can do.
type Blocked struct {
	Reason string
	// Unknown says that the registry does not have the schema. Either the record is garbage or the registry
	// is the wrong one, and Vouch can show which.
	Unknown bool
}

func (e *Blocked) Error() string { return e.Reason }

// framed is what the registry format remembers from one record to the next.
type framed struct {
	registry *schemas.Registry
	topic    string
	failures map[schemas.ID]failure
	// vouched says that a schema from the registry has read one of the topic's records, so it is the right registry.
	vouched bool
}

// failure is why a schema could not be had.
type failure struct {
	at  time.Time
	err error
}

func newFramed(registry *schemas.Registry, topic string) *framed {
	return &framed{registry: registry, topic: topic, failures: map[schemas.ID]failure{}}
}

// Vouch reports whether the registry has read any of the topic's records, after it has tried this one. It adds no
// row. Once it has, an id that the registry does not know makes a dead letter.
func (r *Rows) Vouch(ctx context.Context, record batch.Record) (bool, error) {
	if r.values.format == registryFormat {
		if err := r.framed.try(ctx, schemas.Value, record.Value, record.Headers); err != nil {
			return false, err
		}
	}
	if r.keys.format == registryFormat {
		if err := r.framed.try(ctx, schemas.Key, record.Key, record.Headers); err != nil {
			return false, err
		}
	}
	return r.framed.vouched, nil
}

// try notes whether the registry reads a key or a value. It fails only in an outage.
func (f *framed) try(ctx context.Context, part schemas.Part, text []byte, headers []batch.Header) error {
	frame, err := part.ReadFrame(text, headers)
	if f.vouched || text == nil || err != nil {
		return nil //nolint:nilerr // A record without a frame says nothing about the registry.
	}
	schema, err := f.schema(ctx, frame.ID)
	if err == nil {
		_, mismatch := schema.Parse(frame, new(tape.Tape))
		f.vouched = mismatch == nil
	}
	if isOutage(err) {
		return err
	}
	return nil
}

// read parses a key or a value on to an empty tape.
func (f *framed) read(ctx context.Context, part schemas.Part, text []byte, headers []batch.Header, tokens *tape.Tape) (parsed, error) {
	frame, err := part.ReadFrame(text, headers)
	if err != nil {
		return parsed{}, undecodable(err)
	}
	schema, err := f.schema(ctx, frame.ID)
	if err != nil {
		return parsed{}, f.judge(part, frame.ID, err)
	}
	declared, err := schema.Parse(frame, tokens)
	if err != nil {
		return parsed{}, undecodable(fmt.Errorf("the %s does not match schema %s: %w", part, frame.ID, err))
	}
	f.vouched = true
	return parsed{Value: tape.Value{Tokens: *tokens, Type: declared}, isJSON: schema.IsJSON()}, nil
}

func (f *framed) schema(ctx context.Context, id schemas.ID) (schemas.Schema, error) {
	if failed, ok := f.failures[id]; ok && time.Since(failed.at) < failureTime {
		return nil, failed.err
	}
	schema, err := f.registry.Schema(ctx, id, f.topic)
	if err != nil && !isOutage(err) {
		if len(f.failures) >= maxFailures {
			clear(f.failures)
		}
		f.failures[id] = failure{at: time.Now(), err: err}
	}
	return schema, err
}

func isOutage(err error) bool {
	isAbsent := errors.Is(err, schemas.ErrImpossible) || errors.Is(err, schemas.ErrUnknown)
	return err != nil && !isAbsent && !errors.Is(err, schemas.ErrUnusable)
}

// judge decides whether a record whose schema cannot be had is a dead letter, or the table waits.
func (f *framed) judge(part schemas.Part, id schemas.ID, err error) error {
	unknown := errors.Is(err, schemas.ErrUnknown)
	switch {
	case isOutage(err):
		return err
	case errors.Is(err, schemas.ErrImpossible), unknown && f.vouched, f.registry.Skips(id):
		return undecodable(err)
	}
	advice := fmt.Sprintf(". Mend the schema in the registry, or set iceberg.%s.format=raw to keep the %[1]ss as bytes", part)
	if unknown {
		advice = ", nor the schema of any other record that was tried. Check tarn.schema.registry.url, " +
			"which may need /contexts/.NAME at its end"
	}
	reason := fmt.Sprintf("%s%s. To make dead letters of this schema's records, add %s to tarn.schema.registry.skip.ids",
		undecodable(err), advice, id)
	return &Blocked{Reason: reason, Unknown: unknown}
}
