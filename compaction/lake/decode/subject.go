package decode

import (
	"context"
	"errors"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/decode/debezium"
	"github.com/tarnlog/tarn/compaction/lake/decode/plainjson"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// subjectAge is how long a subject's schema is used before it is looked up again. New Rows always look it up.
const subjectAge = 30 * time.Second

// subject gives plain JSON the types of a subject's latest schema.
type subject struct {
	registry *schemas.Registry
	name     string
	// isOfEvents says that the values are Debezium's envelopes. The schema may be theirs, or that of their rows.
	isOfEvents bool

	due   time.Time // When to ask the registry next.
	fault error     // Why there is no schema yet.
	// parse puts a value on an empty tape, and returns its type.
	parse func(text []byte, tokens *tape.Tape) (*tape.Type, error)
}

// refresh fails only if there has been no schema so far.
func (s *subject) refresh(ctx context.Context) error {
	if time.Until(s.due) > 0 {
		return s.fault
	}
	schema, err := s.registry.Latest(ctx, s.name)
	switch {
	case err == nil:
		s.use(schema)
	case s.parse != nil:
	case isOutage(err):
		return err
	default:
		advice := ". Mend it in the registry, or change iceberg.value.subject"
		if errors.Is(err, schemas.ErrUnknown) {
			advice = ". Register a schema under it, or change iceberg.value.subject"
		}
		s.fault, s.due = &Blocked{Reason: undecodable(err).Error() + advice}, time.Now().Add(failureTime)
		return s.fault
	}
	s.fault, s.due = nil, time.Now().Add(subjectAge)
	return nil
}

func (s *subject) use(schema schemas.Schema) {
	row := schema.Row()
	if s.isOfEvents {
		row = debezium.TypeOfEnvelope(row)
	}
	if schema.IsJSON() {
		s.parse = func(text []byte, tokens *tape.Tape) (*tape.Type, error) {
			_, err := schema.Parse(schemas.Frame{Body: text}, tokens)
			return row, err
		}
		return
	}
	plain := plainjson.NewSchema(row)
	s.parse = func(text []byte, tokens *tape.Tape) (*tape.Type, error) {
		return plain.Type(), plain.Parse(text, tokens)
	}
}
