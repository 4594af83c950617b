// Package journal is what the state machines that keep their state in a partition of an internal
// topic, those of groups and of transactions, have in common with the actor that runs them.
//
// Such a machine has no I/O, goroutine or clock. Each call takes the time and returns Effects.
package journal

import (
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// recordOverheadBytes is the most that a batch spends on framing one record.
const recordOverheadBytes = 32

// A Ticket is the caller's name for a request whose answer may come later. Each ticket gets exactly
// one Reply, unless the machine is discarded first. Zero is not a ticket.
type Ticket uint64

// Reply answers a request. The method that took the ticket documents the type of Result, which may
// be nil when Err is not.
type Reply struct {
	Ticket Ticket
	Result any
	Err    error
}

// Effects is what the caller must do after a call.
type Effects struct {
	Replies []Reply
	// Writes are to be appended in this order, and each reported to Written.
	Writes []Write
	// Errands are any further work, of types that the machine documents.
	Errands []any
	// Deadline is when to call Tick, replacing any earlier one. Zero means never.
	Deadline time.Time
	// Reload says that the machine no longer knows what the log holds. The caller must discard it,
	// fail the tickets still open and build another from the log.
	Reload bool
}

// Record is a record of the log. A nil Value is a tombstone.
type Record struct {
	Key, Value []byte
}

// SizeBytes is the most that the record adds to a batch.
func (r Record) SizeBytes() int { return len(r.Key) + len(r.Value) + recordOverheadBytes }

// WriteID names a Write among those of one machine.
type WriteID uint64

// Write is one batch to append: records, or a marker.
type Write struct {
	ID      WriteID
	Records []Record
	// Producer is set if the records belong to its transaction.
	Producer *batch.Producer
	Marker   *batch.Marker
	Terms    producer.Terms
}

// Batch encodes the write.
func (w Write) Batch(nowMs int64) (batch.Batch, error) {
	if w.Marker != nil {
		return w.Marker.Batch(nowMs), nil
	}
	records := make([]batch.Record, len(w.Records))
	for i, record := range w.Records {
		records[i] = batch.Record{Timestamp: nowMs, Key: record.Key, Value: record.Value}
	}
	return batch.Build(records, batch.Options{Producer: w.Producer})
}

// EachRecord applies the records of a batch, unless it is a marker.
func EachRecord(b batch.Batch, apply func(Record) error) error {
	if b.Control() {
		return nil
	}
	var applyErr error
	err := b.Each(func(record batch.Record) bool {
		applyErr = apply(Record{Key: record.Key, Value: record.Value})
		return applyErr == nil
	})
	if err := errors.Join(err, applyErr); err != nil {
		return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
	}
	return nil
}

// Outcome is what became of a Write.
type Outcome int

// The outcomes of a write. Only one with a producer or a marker can be stale.
const (
	Stored           Outcome = iota + 1 // It is durable.
	NotStored                           // It is not in the log, and never will be.
	Unknown                             // It may yet turn up in the log.
	StaleProducer                       // Not stored, as the log has seen a later epoch of its producer.
	StaleCoordinator                    // Not stored, as the log has a marker from a later coordinator.
)
