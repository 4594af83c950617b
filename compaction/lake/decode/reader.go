package decode

import (
	"context"
	"errors"
	"fmt"

	"github.com/tarnlog/tarn/compaction/lake/decode/columns"
	"github.com/tarnlog/tarn/compaction/lake/decode/connect"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
	"github.com/tarnlog/tarn/storage/batch"
)

const maxPlans = 1000

// parsed is a key or a value, or a part of one. The zero parsed is a null, or bytes that are not decoded.
type parsed struct {
	tape.Value
	isJSON bool // Its tokens may stray from its type.
}

// reader parses a topic's keys, or its values. What it returns is valid until it parses the next.
type reader struct {
	part    schemas.Part
	format  string
	framed  *framed  // For the registry format.
	subject *subject // For the json format, if a subject gives its types.
	connect connect.Reader

	tokens tape.Tape
	plans  map[*tape.Type]*columns.Plan
}

func newReader(part schemas.Part, format string, f *framed) (*reader, error) {
	switch format {
	case rawFormat, jsonFormat, connectFormat:
	case registryFormat:
		if f.registry == nil {
			return nil, errors.New("the registry format needs tarn.schema.registry.url")
		}
	default:
		return nil, fmt.Errorf("unknown %s format %q: use raw, json, connect or registry", part, format)
	}
	return &reader{part: part, format: format, framed: f, plans: map[*tape.Type]*columns.Plan{}}, nil
}

func (r *reader) read(ctx context.Context, text []byte, headers []batch.Header) (parsed, error) {
	if text == nil || r.format == rawFormat {
		return parsed{}, nil
	}
	r.tokens = r.tokens[:0]
	var declared *tape.Type
	var err error
	switch {
	case r.format == registryFormat:
		return r.framed.read(ctx, r.part, text, headers, &r.tokens)
	case r.format == connectFormat:
		declared, err = r.connect.Parse(text, &r.tokens)
	case r.subject != nil:
		if err := r.subject.refresh(ctx); err != nil {
			return parsed{}, err
		}
		declared, err = r.subject.parse(text, &r.tokens)
	default:
		err = r.tokens.AddJSON(text)
	}
	if err != nil {
		return parsed{}, undecodable(r.notJSON(text, headers, err))
	}
	return parsed{Value: tape.Value{Tokens: r.tokens, Type: declared}, isJSON: true}, nil
}

// notJSON is the reason for text that did not parse. It names the format for text that seems to name a schema.
func (r *reader) notJSON(text []byte, headers []batch.Header, cause error) error {
	reason := fmt.Errorf("the %s is not valid JSON: %w", r.part, cause)
	if _, err := r.part.ReadFrame(text, headers); err == nil {
		return fmt.Errorf("%w; if a schema registry's serializer wrote it, set iceberg.%s.format=registry", reason, r.part)
	}
	if r.part == schemas.Key {
		return fmt.Errorf("%w; if keys are plain text or bytes, set iceberg.key.format=raw", reason)
	}
	return reason
}

// forColumns returns what the reader has parsed, or a part of that, as the columns take it. Nothing else on its
// tape can be read afterwards.
func (r *reader) forColumns(p parsed) columns.Parsed {
	if p.IsNull() {
		return columns.Parsed{}
	}
	return columns.Parsed{Tokens: p.Cut(), Plan: r.plan(p.Type), IsJSON: p.isJSON}
}

func (r *reader) plan(declared *tape.Type) *columns.Plan {
	if declared == nil || r.part == schemas.Value && declared.Kind != tape.Struct {
		return nil
	}
	plan := r.plans[declared]
	if plan != nil {
		return plan
	}
	if len(r.plans) >= maxPlans {
		clear(r.plans)
	}
	if r.part == schemas.Key {
		plan = columns.NewKeyPlan(declared)
	} else {
		plan = columns.NewPlan(declared)
	}
	r.plans[declared] = plan
	return plan
}

// unwrapped returns a key without the struct that makes a row of a scalar.
func (p parsed) unwrapped() parsed {
	if p.Type == nil || !p.Type.IsWrapper {
		return p
	}
	if p.Type.Fields[0].Rare { // The schema leaves the key's type open.
		p.Type = nil
	}
	if p.IsStruct() && p.Token().IsWrapper && len(p.Tokens) > 1 && p.Tokens[1].End == p.Tokens[0].End {
		p.Value = p.Inner(1)
	}
	return p
}
