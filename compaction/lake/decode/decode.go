// Package decode turns records' values and keys into the columns of a table, and says which row each record
// is about. There are four formats: raw bytes, plain JSON, Kafka Connect's JSON, and schemas from a registry.
// docs/reference/value-formats.md gives the rules.
//
// It keeps no state of its own: given a table's columns and its keys' lineage, it carries on where any other left off.
package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnlog/tarn/compaction/lake/decode/columns"
	"github.com/tarnlog/tarn/compaction/lake/decode/identity"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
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

// Rows gathers records into columns. It is not safe for concurrent use.
type Rows struct {
	*columns.Table
	mode         string
	values, keys *reader
	framed       *framed
	putRaw       func(value []byte) // Nil unless the values are raw.

	ids identifier
	// idFields has the row's fields that identify it: the id columns, or under debezium those of the key.
	idFields []string

	// These are reused from one record to the next.
	unavailable []string
	former      []byte
	fields      fieldLister
}

// NewRows returns an empty batch. Known is the table's columns, without those of ReservedUnder.
func NewRows(options Options, known []arrow.Field) (*Rows, error) {
	r := &Rows{
		Table:    columns.New(known, ReservedUnder(options.Mode)),
		mode:     cmp.Or(options.Mode, appendMode),
		framed:   newFramed(options.Registry, options.Topic),
		idFields: options.IDColumns,
	}
	if !slices.Contains([]string{appendMode, upsertMode, debeziumMode}, r.mode) {
		return nil, fmt.Errorf("unknown mode %q: use append, upsert or debezium", r.mode)
	}
	if err := r.openReaders(options); err != nil {
		return nil, err
	}
	r.ids = identifier{
		columns: slices.Sorted(slices.Values(options.IDColumns)), isKeyRaw: r.keys.format == rawFormat,
		topic: options.Topic, lineage: cmp.Or(options.Lineage, new(identity.Lineage)),
	}
	r.SetTimeFields(options.TimeFields)
	if r.keys.format != rawFormat {
		r.ReserveKeyColumn()
	}
	return r, nil
}

func (r *Rows) openReaders(options Options) (err error) {
	r.values, err = newReader(schemas.Value, options.ValueFormat, r.framed)
	if err != nil {
		return err
	}
	r.keys, err = newReader(schemas.Key, cmp.Or(options.KeyFormat, rawFormat), r.framed)
	if err != nil {
		return err
	}
	if options.ValueSubject != "" {
		if options.Registry == nil {
			return errors.New("iceberg.value.subject needs a schema registry")
		}
		r.values.subject = &subject{registry: options.Registry, name: options.ValueSubject, isOfEvents: r.mode == debeziumMode}
	}
	if r.values.format == rawFormat {
		r.putRaw, err = r.Binary(rawColumn)
	}
	return err
}

// Add says what a record does to the table, and adds a row if that is Put. It copies what it needs of the record.
// In append mode, a null value is a row of nulls.
//
// After an error there is no new row and the schema is as it was. An *Undecodable is final; any other error
// is ErrFull or the registry's, and the record is to be added again later.
func (r *Rows) Add(ctx context.Context, record batch.Record) (Change, error) {
	value, err := r.values.read(ctx, record.Value, record.Headers)
	if err != nil {
		return Change{}, err
	}
	switch r.mode {
	case upsertMode:
		return r.upsert(ctx, record, value)
	case debeziumMode:
		return r.applyEvent(ctx, record, value)
	}
	return Change{Op: Put}, r.appendRow(ctx, record, value)
}

// IdentityColumns returns the top-level columns that hold the identity's parts, or nil if the rows have none.
func (r *Rows) IdentityColumns() (names []string) {
	for _, field := range r.idFields {
		name, ok := r.ColumnOf(field)
		if !ok {
			return nil
		}
		names = append(names, name)
	}
	return names
}

// ColumnPath returns the names of the columns that lead to a dotted field, or to a column of that name.
func ColumnPath(fields []arrow.Field, dottedField string) (path []string, ok bool) {
	return columns.Path(fields, dottedField)
}

// Finish returns the rows and starts a new batch with the same schema. The fields begin with the
// known ones, and differ from them by additions, wider numbers and renaming. There are none
// if no value has had a field yet. The caller releases the arrays.
func (r *Rows) Finish() ([]arrow.Field, []arrow.Array) {
	r.values.tokens, r.keys.tokens = nil, nil
	return r.Table.Finish()
}

// Discard throws the rows away. What they changed in the schema stays, for the next Finish to return.
func (r *Rows) Discard() {
	r.values.tokens, r.keys.tokens = nil, nil
	r.Table.Discard()
}
