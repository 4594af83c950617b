// Package decode turns records' values into the columns of a table, in one of three formats: raw
// bytes, plain JSON, or schemas from a registry. docs/reference/value-formats.md gives the rules.
//
// It keeps no state of its own: given a table's columns, it carries on where any other left off.
package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnlog/tarn/compaction/lake/decode/columns"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
	"github.com/tarnlog/tarn/storage/batch"
)

// ErrFull is the error for a value that can be added only after Finish.
var ErrFull = columns.ErrFull

// Undecodable is the error for a value that can never be a row, and so is a dead letter.
type Undecodable struct{ Reason string }

func (e *Undecodable) Error() string { return e.Reason }

func undecodable(err error) error {
	if err == nil || errors.Is(err, ErrFull) {
		return err
	}
	return &Undecodable{Reason: string([]rune(fmt.Sprintf("%.1000s", err.Error())))} // Short, and valid UTF-8.
}

// Rows gathers values into columns. It is not safe for concurrent use.
type Rows struct {
	*columns.Table
	mode   string
	add    func(ctx context.Context, value []byte, headers []batch.Header) error
	tokens tape.Tape

	framed framed // For the registry format.
}

// NewRows returns an empty batch. Known is the table's columns, without those of ReservedUnder.
func NewRows(options Options, known []arrow.Field) (*Rows, error) {
	format, registry := options.ValueFormat, options.Registry
	r := &Rows{Table: columns.New(known, ReservedUnder(options.Mode)), mode: cmp.Or(options.Mode, appendMode)}
	if r.mode == debeziumMode || len(options.IDColumns) > 0 || cmp.Or(options.KeyFormat, rawFormat) != rawFormat || options.ValueSubject != "" {
		return nil, errors.New("only raw keys, in the modes append and upsert, can be decoded")
	}
	switch format {
	case rawFormat:
		add, err := r.Binary(rawColumn)
		if err != nil {
			return nil, err
		}
		r.add = func(_ context.Context, value []byte, _ []batch.Header) error {
			add(value)
			return nil
		}
	case jsonFormat:
		r.add = r.addJSON
	case registryFormat:
		if registry == nil {
			return nil, errors.New("the registry format needs tarn.schema.registry.url")
		}
		r.add, r.framed = r.addFramed, newFramed(registry, options.Topic)
	default:
		return nil, fmt.Errorf("unknown value format %q: use raw, json or registry", format)
	}
	return r, nil
}

// Add adds a row, which for a nil value is all nulls. It copies what it needs of the value. After an
// error there is no new row and the schema is as it was. An *Undecodable is final; any other error
// is ErrFull or the registry's, and the value is to be added again later. The record's headers may name its schema.
func (r *Rows) Add(ctx context.Context, record batch.Record) (Change, error) {
	if r.mode == appendMode {
		return Change{}, r.addValue(ctx, record.Value, record.Headers)
	}
	if record.Key == nil {
		return Change{}, &Undecodable{Reason: "the record has no key"}
	}
	if record.Value == nil {
		return Change{Op: Delete, Identity: record.Key}, nil
	}
	return Change{Identity: record.Key}, r.addValue(ctx, record.Value, record.Headers)
}

// IdentityColumns returns the top-level columns that hold the identity's parts, or nil if the rows have none.
func (r *Rows) IdentityColumns() []string { return nil }

// ColumnPath returns the names of the columns that lead to a dotted field, or to a column of that name.
func ColumnPath(fields []arrow.Field, dottedField string) (path []string, ok bool) {
	return columns.Path(fields, dottedField)
}

func (r *Rows) addValue(ctx context.Context, value []byte, headers []batch.Header) error {
	if value == nil {
		r.AddNulls()
		return nil
	}
	r.tokens = r.tokens[:0]
	return r.add(ctx, value, headers)
}

// Finish returns the rows and starts a new batch with the same schema. The fields begin with the
// known ones, and differ from them by additions, wider numbers and renaming. There are none
// if no value has had a field yet. The caller releases the arrays.
func (r *Rows) Finish() ([]arrow.Field, []arrow.Array) {
	r.tokens = nil
	return r.Table.Finish()
}

// Discard throws the rows away. What they changed in the schema stays, for the next Finish to return.
func (r *Rows) Discard() {
	r.tokens = nil
	r.Table.Discard()
}

func (r *Rows) addJSON(_ context.Context, value []byte, headers []batch.Header) error {
	if err := r.tokens.AddJSON(value); err != nil {
		return undecodable(notJSON(value, headers, err))
	}
	return undecodable(r.AddJSON(r.tokens, nil))
}

// notJSON is the reason for a value that did not parse. It names the format for one that seems to name a schema.
func notJSON(value []byte, headers []batch.Header, cause error) error {
	reason := fmt.Errorf("the value is not valid JSON: %w", cause)
	if _, err := schemas.ReadFrame(value, headers); err != nil {
		return reason
	}
	return fmt.Errorf("%w; if a schema registry's serializer wrote it, set iceberg.value.format=registry", reason)
}
