// Package debezium reads Debezium's change events, whichever format they were parsed from.
package debezium

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
	"github.com/tarnlog/tarn/storage/batch"
)

// Op is an event's `op`.
type Op byte

// The operations. Heartbeat is not one of Debezium's: it stands for a record that has only a time.
const (
	Read      Op = 'r'
	Create    Op = 'c'
	Update    Op = 'u'
	Delete    Op = 'd'
	Truncate  Op = 't'
	Message   Op = 'm'
	Heartbeat Op = 'h'
)

var errNoEnvelope = errors.New("the value is not one of Debezium's change events, which have `op` and `before`, " +
	"`after` or `source`. If ExtractNewRecordState has unwrapped it, the table needs iceberg.mode=upsert")

// Event is a change event. Its values lie on the envelope's tape.
type Event struct {
	Op                    Op
	Before, After, Source tape.Value
	// Nanos is when the connector made the event, or 0.
	Nanos int64
}

// ReadEvent finds the parts of an envelope.
func ReadEvent(envelope tape.Value) (Event, error) {
	e := Event{Before: envelope.Member("before"), After: envelope.Member("after"), Source: envelope.Member("source")}
	op := envelope.Member("op")
	switch {
	case op.IsNull() && isHeartbeat(envelope):
		return Event{Op: Heartbeat}, nil
	case op.IsNull(), op.Token().Kind != tape.String:
		return e, errNoEnvelope
	}
	name := op.Token().Bytes
	if len(name) == 1 {
		e.Op = Op(name[0])
	}
	switch e.Op {
	case Read, Create, Update:
		if !e.After.IsStruct() {
			return e, fmt.Errorf("the value has the op %q of one of Debezium's change events, but no row as its `after`", name)
		}
	case Delete, Truncate, Message:
		// An ordinary row that has a field `op` must not be able to empty the table.
		if e.Before.Tokens == nil && e.After.Tokens == nil && !e.Source.IsStruct() {
			return e, errNoEnvelope
		}
	default:
		return e, fmt.Errorf("the value has the op %.20q, and Debezium's change events have r, c, u, d, t or m", name)
	}
	e.Nanos = nanosOf(envelope)
	return e, nil
}

func isHeartbeat(value tape.Value) bool {
	at := value.Member("ts_ms")
	return !at.IsNull() && at.At == value.At+1 && at.Token().End == value.Token().End
}

// clocks are the envelope's own times, the finest first.
var clocks = []struct {
	name string
	unit time.Duration
}{{"ts_ns", time.Nanosecond}, {"ts_us", time.Microsecond}, {"ts_ms", time.Millisecond}}

func nanosOf(envelope tape.Value) int64 {
	for _, clock := range clocks {
		value := envelope.Member(clock.name)
		if value.IsNull() {
			continue
		}
		count, ok := value.Token().Integer()
		if ok && count > 0 && count <= math.MaxInt64/int64(clock.unit) {
			return count * int64(clock.unit)
		}
	}
	return 0
}

// Move returns the same number for the two events that stand for a changed primary key, and 0 for any other.
// They come from one place in the database's log, which their `source` names.
func (e *Event) Move(headers []batch.Header) uint64 {
	mark := "__debezium.oldkey"
	if e.Op == Delete {
		mark = "__debezium.newkey"
	}
	for _, header := range headers {
		if string(header.Key) == mark && !e.Source.IsNull() {
			hash := fnv.New64a()
			hash.Write(e.Source.Tokens.AppendJSON(nil, e.Source.At))
			return max(hash.Sum64(), 1)
		}
	}
	return 0
}

// IsFromPostgres reports whether the event's `before` may have stand-ins for the columns outside the key.
func (e *Event) IsFromPostgres() bool {
	connector := e.Source.Member("connector")
	return !connector.IsNull() && string(connector.Token().Bytes) == "postgresql"
}

// IsDeleted reports whether ExtractNewRecordState has marked a row as deleted.
func IsDeleted(row tape.Value) bool {
	mark := row.Member("__deleted")
	if mark.IsNull() {
		return false
	}
	token := mark.Token()
	return token.Kind == tape.Bool && token.Int != 0 || token.Kind == tape.String && string(token.Bytes) == "true"
}

// TypeOfEnvelope returns a type that is an envelope's as it is, and takes any other for that of the row inside.
func TypeOfEnvelope(declared *tape.Type) *tape.Type {
	for _, field := range declared.Fields {
		if field.Name == "after" && field.Type.Kind == tape.Struct {
			return declared
		}
	}
	return &tape.Type{Kind: tape.Struct, Fields: []tape.Field{{Name: "before", Type: declared}, {Name: "after", Type: declared}}}
}
