package decode

import (
	"bytes"
	"context"
	"errors"

	"github.com/tarnlog/tarn/compaction/lake/decode/debezium"
	"github.com/tarnlog/tarn/compaction/lake/decode/identity"
	"github.com/tarnlog/tarn/storage/batch"
)

var errNoBefore = errors.New("the event deletes a row, but neither its key nor its `before` has the fields of " +
	"iceberg.id.columns: have the database log whole rows, as Postgres does with REPLICA IDENTITY FULL")

func (r *Rows) appendRow(ctx context.Context, record batch.Record, value parsed) error {
	key, err := r.readKey(ctx, record)
	if err != nil {
		return err
	}
	return r.put(record, value, key)
}

func (r *Rows) upsert(ctx context.Context, record batch.Record, value parsed) (Change, error) {
	key, err := r.readKey(ctx, record)
	if err != nil {
		return Change{}, err
	}
	change := Change{Op: Put}
	r.unavailable = debezium.ClearUnavailable(r.unavailable[:0], value.Value)
	if record.Value == nil || r.values.format != rawFormat && value.IsNull() || debezium.IsDeleted(value.Value) {
		change.Op = Delete
	}
	switch {
	case len(r.ids.columns) == 0:
		change.Identity, err = r.ids.ofKey(key, identity.Sender{Row: value.Value})
	case change.Op == Put:
		change.Identity, err = r.ids.ofRow(value.Value)
	default:
		change.Identity, err = r.deletedRow(value, key)
	}
	if err != nil {
		return Change{}, undecodable(err)
	}
	if change.Op == Delete {
		return change, nil
	}
	return r.finishPut(change, record, value, key)
}

// deletedRow returns the identity that id columns give a tombstone, or a row that is marked as deleted.
func (r *Rows) deletedRow(row parsed, key recordKey) ([]byte, error) {
	if row.IsNull() {
		return r.ids.ofTombstone(key)
	}
	if id := r.ids.fromKeyFields(key); id != nil {
		return id, nil
	}
	return r.ids.ofRow(row.Value)
}

func (r *Rows) applyEvent(ctx context.Context, record batch.Record, envelope parsed) (Change, error) {
	if envelope.IsNull() {
		return r.applyTombstone(ctx, record)
	}
	event, err := debezium.ReadEvent(envelope.Value)
	switch {
	case err != nil:
		return Change{}, undecodable(err)
	case event.Op == debezium.Message, event.Op == debezium.Heartbeat:
		return Change{Op: Skip}, nil
	case event.Op == debezium.Truncate:
		return Change{Op: Truncate, EventNs: event.Nanos}, nil
	}
	key, err := r.readKey(ctx, record)
	if err != nil {
		return Change{}, err
	}
	change := Change{Op: Put, EventNs: event.Nanos, Move: event.Move(record.Headers)}
	if event.Op == debezium.Delete {
		change.Op = Delete
	}
	r.unavailable = debezium.ClearUnavailable(r.unavailable[:0], event.After)
	if err := r.identifyEvent(&change, &event, key); err != nil {
		return Change{}, undecodable(err)
	}
	if change.Op == Delete {
		return change, nil
	}
	return r.finishPut(change, record, parsed{Value: event.After, isJSON: envelope.isJSON}, key)
}

// applyTombstone matters where log compaction has removed the delete that came before it. One whose key gives no
// identity is no dead letter, since that delete has normally been seen.
func (r *Rows) applyTombstone(ctx context.Context, record batch.Record) (Change, error) {
	key, err := r.readKey(ctx, record)
	if err != nil {
		return Change{}, err
	}
	change := Change{Op: Delete, IsTombstone: true}
	if len(r.ids.columns) == 0 {
		change.Identity, _ = r.ids.ofKey(key, identity.Sender{IsDebezium: true, IsTombstone: true})
	} else {
		change.Identity = r.ids.fromKeyFields(key)
	}
	if change.Identity == nil {
		return Change{Op: Skip}, nil
	}
	return change, nil
}

func (r *Rows) identifyEvent(change *Change, event *debezium.Event, key recordKey) (err error) {
	switch {
	case len(r.ids.columns) == 0:
		from := identity.Sender{IsDebezium: true, Source: event.Source, Row: event.After}
		if change.Op == Delete {
			from.Row = event.Before
		}
		change.Identity, err = r.ids.ofKey(key, from)
		return err
	case change.Op == Delete:
		change.Identity = r.ids.fromKeyFields(key)
		if change.Identity == nil {
			change.Identity = r.identityBefore(event, key)
		}
		if change.Identity == nil {
			return errNoBefore
		}
		return nil
	}
	var before []byte
	if event.Op == debezium.Update {
		before = r.identityBefore(event, key)
	}
	r.former = append(r.former[:0], before...) // The next identity is spelt over it.
	change.Identity, err = r.ids.ofRow(event.After)
	if err == nil && before != nil && !bytes.Equal(r.former, change.Identity) {
		change.Former = append([]byte{}, r.former...)
	}
	return err
}

// identityBefore returns the identity that id columns give an event's `before`, or nil if that lacks them.
func (r *Rows) identityBefore(event *debezium.Event, key recordKey) []byte {
	if !event.Before.IsStruct() || event.IsFromPostgres() && r.ids.hasStandIns(event.Before, key) {
		return nil
	}
	debezium.ClearUnavailable(nil, event.Before)
	id, _ := r.ids.speller.OfFields(event.Before, r.ids.columns)
	return id
}

// readKey fails only if the table has to wait. A key that does not decode costs its row only if it is the identity.
func (r *Rows) readKey(ctx context.Context, record batch.Record) (recordKey, error) {
	decoded, err := r.keys.read(ctx, record.Key, record.Headers)
	if _, isFinal := errors.AsType[*Undecodable](err); err != nil && !isFinal {
		return recordKey{}, err
	}
	return recordKey{raw: record.Key, decoded: decoded.unwrapped(), fault: err}, nil
}

func (r *Rows) finishPut(change Change, record batch.Record, row parsed, key recordKey) (Change, error) {
	if len(r.unavailable) > 0 {
		change.Unavailable, change.Fields = r.unavailable, r.fields.of(row.Value)
	}
	if err := r.put(record, row, key); err != nil {
		return Change{}, err
	}
	if r.mode == debeziumMode && len(r.ids.columns) == 0 {
		r.noteKeyFields()
	}
	return change, nil
}

// noteKeyFields keeps the names of the last key's fields, which lie in its record's bytes.
func (r *Rows) noteKeyFields() {
	isSame := len(r.idFields) == len(r.ids.keyFields)
	for i := 0; isSame && i < len(r.idFields); i++ {
		isSame = r.idFields[i] == string(r.ids.keyFields[i])
	}
	if isSame {
		return
	}
	r.idFields = nil
	for _, name := range r.ids.keyFields {
		r.idFields = append(r.idFields, string(name))
	}
}

// put adds the row.
func (r *Rows) put(record batch.Record, row parsed, key recordKey) error {
	if err := r.Table.Add(r.values.forColumns(row), r.keys.forColumns(key.decoded)); err != nil {
		return undecodable(err)
	}
	if r.putRaw != nil && record.Value != nil {
		r.putRaw(record.Value)
	}
	return nil
}
