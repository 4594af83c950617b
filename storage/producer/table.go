// Package producer remembers the recent batches of one partition's idempotent producers, so that a
// retry is stored once and nothing is stored out of order. It also knows their open transactions.
//
// A Table does no I/O and reads no clock: the same calls give the same state and the same encoded
// bytes on every node, which lets raft replicate it.
package producer

import (
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// windowBatches is how many requests a Kafka producer may have in flight.
const windowBatches = 5

// MaxProducers is how many producers a partition remembers before it refuses new ones. It is no
// setting, because every node must come to the same decision.
const MaxProducers = 500_000

// Stamp is what a batch says about its producer. A negative ID means that it has none.
type Stamp struct {
	ID            int64
	Epoch         int16
	FirstSequence int32
	LastSequence  int32
	Transactional bool
}

// StampOf reads the stamp from a batch's header.
func StampOf(b batch.Batch) Stamp {
	return Stamp{
		ID:            b.ProducerID(),
		Epoch:         b.ProducerEpoch(),
		FirstSequence: b.BaseSequence(),
		LastSequence:  b.LastSequence(),
		Transactional: b.Transactional(),
	}
}

// Written says where a batch was stored, and with what latest timestamp.
type Written struct {
	Base      batch.Offset
	Last      batch.Offset
	Timestamp int64
}

// Table holds the producers of one partition. The zero value is empty and ready for use.
type Table struct {
	producers map[int64]*state
	open      map[int64]batch.Offset // Where each open transaction begins. Nil if there is none.
}

type state struct {
	epoch       int16
	held        uint8 // How much of window is in use, oldest first.
	lastWriteMs int64
	window      [windowBatches]remembered

	coordinatorEpoch int32        // That of its latest marker, or -1.
	markedEnd        batch.Offset // The offset after that marker, or 0.
}

type remembered struct {
	firstSequence, lastSequence int32
	written                     Written
}

// Knows reports whether the table remembers a producer.
func (t *Table) Knows(id int64) bool { return t.producers[id] != nil }

// Len is the number of producers remembered.
func (t *Table) Len() int { return len(t.producers) }

// Check decides about a batch and changes nothing. For a duplicate it returns where the first copy
// went; for a batch that must not be stored, a refusal. An unknown producer may start anywhere,
// because its state may have expired.
func (t *Table) Check(s Stamp) (first Written, duplicate bool, err error) {
	p := t.producers[s.ID]
	if p == nil && len(t.producers) >= MaxProducers && s.FirstSequence >= 0 {
		return Written{}, false, refusal.New(kerr.PolicyViolation,
			"the partition remembers %d producers, which is the limit: reuse producers, or lower producer.id.expiration.ms", MaxProducers)
	}
	if p == nil {
		return Written{}, false, nil
	}
	if s.Epoch < p.epoch {
		return Written{}, false, refusal.New(kerr.InvalidProducerEpoch,
			"producer %d sent epoch %d, but has already written with epoch %d", s.ID, s.Epoch, p.epoch)
	}
	if _, open := t.open[s.ID]; open && !s.Transactional {
		return Written{}, false, refusal.New(kerr.InvalidTxnState, "producer %d has a transaction open, but sent a batch outside it", s.ID)
	}
	if s.FirstSequence < 0 { // A coordinator wrote it on the producer's behalf.
		return Written{}, false, nil
	}
	if first, found := t.Find(s); found {
		if s.Transactional && first.Base < p.markedEnd {
			return Written{}, false, errSequenceReused
		}
		return first, true, nil
	}
	expected := int32(0)
	if s.Epoch == p.epoch && p.held > 0 {
		expected = (p.window[p.held-1].lastSequence + 1) & math.MaxInt32
	}
	if s.FirstSequence != expected {
		return Written{}, false, refusal.New(kerr.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d in epoch %d, where %d comes next", s.ID, s.FirstSequence, s.Epoch, expected)
	}
	return Written{}, false, nil
}

// Find returns where a batch with the same stamp was stored, if it is among the last few of its producer.
func (t *Table) Find(s Stamp) (Written, bool) {
	p := t.producers[s.ID]
	if p == nil || p.epoch != s.Epoch {
		return Written{}, false
	}
	for _, r := range p.window[:p.held] {
		if r.firstSequence == s.FirstSequence && r.lastSequence == s.LastSequence {
			return r.written, true
		}
	}
	return Written{}, false
}

// IsAhead reports whether a batch comes after all that the table knows of its producer, be it next or not.
func (t *Table) IsAhead(s Stamp) bool {
	known, ok := t.DescribeOne(s.ID)
	if !ok || s.Epoch != known.Epoch {
		return s.ID >= 0 && s.Epoch >= known.Epoch
	}
	ahead := (s.FirstSequence - known.LastSequence) & math.MaxInt32 // Sequences wrap.
	return 0 < ahead && ahead < math.MaxInt32/2
}

// Record notes that a batch was stored. It checks nothing, so it also serves to replay a log. A
// stamp without a sequence takes no place in the window.
func (t *Table) Record(s Stamp, w Written, nowMs int64) {
	if s.ID < 0 {
		return
	}
	p := t.touch(s.ID, s.Epoch, nowMs)
	if s.Transactional {
		t.begin(s.ID, w.Base)
	}
	if s.FirstSequence < 0 {
		return
	}
	if p.held == windowBatches {
		copy(p.window[:], p.window[1:])
		p.held--
	}
	p.window[p.held] = remembered{s.FirstSequence, s.LastSequence, w}
	p.held++
}

// touch returns the state of a producer that has just written in an epoch.
func (t *Table) touch(id int64, epoch int16, nowMs int64) *state {
	p := t.producers[id]
	if p == nil {
		if t.producers == nil {
			t.producers = make(map[int64]*state)
		}
		p = &state{coordinatorEpoch: -1}
		t.producers[id] = p
	}
	if epoch != p.epoch {
		*p = state{epoch: epoch, coordinatorEpoch: p.coordinatorEpoch, markedEnd: p.markedEnd}
	}
	p.lastWriteMs = nowMs
	return p
}

func (t *Table) idle(id int64, beforeMs int64) bool {
	_, open := t.open[id]
	return !open && t.producers[id].lastWriteMs < beforeMs
}

// Expire forgets the producers whose last write was before the given time, and counts them. It spares
// those with an open transaction.
func (t *Table) Expire(beforeMs int64) int {
	before := len(t.producers)
	for id := range t.producers {
		if t.idle(id, beforeMs) {
			delete(t.producers, id)
		}
	}
	return before - len(t.producers)
}

// HasExpired reports whether Expire would forget any producer.
func (t *Table) HasExpired(beforeMs int64) bool {
	for id := range t.producers {
		if t.idle(id, beforeMs) {
			return true
		}
	}
	return false
}

// Truncate forgets the batches at or after end, and the producers that are left with none. Only a
// replay can bring back what they had pushed out, or a transaction that they had ended.
func (t *Table) Truncate(end batch.Offset) {
	for id, p := range t.producers {
		for p.held > 0 && p.window[p.held-1].written.Last >= end {
			p.held--
			p.window[p.held] = remembered{}
		}
		if p.markedEnd > end {
			p.coordinatorEpoch, p.markedEnd = -1, 0
		}
		if t.transactionStart(id) >= end {
			t.close(id)
		}
		if p.held == 0 {
			delete(t.producers, id)
			t.close(id)
		}
	}
}

// Clone returns a copy that shares nothing with t.
func (t *Table) Clone() *Table {
	if len(t.producers) == 0 {
		return new(Table)
	}
	clone := &Table{producers: make(map[int64]*state, len(t.producers)), open: maps.Clone(t.open)}
	for id, p := range t.producers {
		clone.producers[id] = new(*p)
	}
	return clone
}

// Replay enters a stored batch in the table, and returns the transaction that it ends, if any. Of a
// batch that is not a control batch it needs only the header.
func (t *Table) Replay(b batch.Batch, nowMs int64) (txn Transaction, ended, aborted bool) {
	if marker, ok := b.Marker(); ok {
		txn, ended = t.Mark(marker, b.BaseOffset(), nowMs)
		return txn, ended, ended && !marker.Commit
	}
	stamp := StampOf(b)
	stamp.Transactional = stamp.Transactional && !b.Control() && b.Count() > 0 // An emptied batch may outlive its marker.
	t.Record(stamp, Written{Base: b.BaseOffset(), Last: b.LastOffset(), Timestamp: b.MaxTimestamp()}, nowMs)
	return txn, false, false
}
