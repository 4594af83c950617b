package producer

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// ErrOvertaken refuses a batch that its producer's marker has passed. The batch may also be sound,
// and have met a broker that had yet to hear of that marker, so the code invites a retry. That is
// verified afresh.
var ErrOvertaken = refusal.New(kerr.NotEnoughReplicas, "a transaction of the producer ended while the batch was on its way")

// errSequenceReused refuses a batch that has the sequence numbers of one in a transaction that has ended.
//
// Nobody waits for the answer to so late a retry. But when librdkafka aborts, it takes back the sequence
// numbers of batches that await a retry, even if they were stored, and gives them to other records. To
// acknowledge those as duplicates would lose them. This code makes it abort, and go on in a new epoch.
var errSequenceReused = refusal.New(kerr.UnknownProducerID, "the batch has sequence numbers that a finished transaction of its producer has used")

// Terms are the conditions of a transactional write that its batch does not state.
type Terms struct {
	// Guard is the partition's high watermark from before the transaction was seen to be open. A
	// marker at or after it may have ended that transaction.
	Guard batch.Offset
	// Bumped says that a marker's epoch is one above its transaction's (KIP-890).
	Bumped bool
}

// Transaction is one that has ended in a partition.
type Transaction struct {
	ProducerID int64
	// First is the offset of its first record, and Last that of its marker.
	First, Last batch.Offset
	// Stable is an offset below which every transaction had ended by then.
	Stable batch.Offset
}

// IsOpen reports whether a producer has a transaction open in an epoch.
func (t *Table) IsOpen(id int64, epoch int16) bool {
	_, open := t.open[id]
	return open && t.producers[id].epoch == epoch
}

// FirstOpen returns where the oldest open transaction begins, if there is one.
func (t *Table) FirstOpen() (first batch.Offset, found bool) {
	for _, start := range t.open {
		if !found || start < first {
			first, found = start, true
		}
	}
	return first, found
}

// CheckGuard decides about a batch that has passed Check.
func (t *Table) CheckGuard(s Stamp, guard batch.Offset) error {
	if s.Transactional && guard < t.MarkedEnd(s.ID) {
		return ErrOvertaken
	}
	return nil
}

// MarkedEnd is the offset after a producer's latest marker, or 0.
func (t *Table) MarkedEnd(id int64) batch.Offset {
	if p := t.producers[id]; p != nil {
		return p.markedEnd
	}
	return 0
}

// CheckMarker decides about a marker and changes nothing. One that finds nothing open is stored too,
// as it still fences the producer.
func (t *Table) CheckMarker(m batch.Marker, bumped bool) error {
	switch p := t.producers[m.ProducerID]; {
	case m.ProducerID < 0 || m.ProducerEpoch < 0:
		return refusal.New(kerr.InvalidRequest, "a marker needs a producer id and an epoch, not %d and %d", m.ProducerID, m.ProducerEpoch)
	case p == nil:
		return nil
	case m.ProducerEpoch < p.epoch, bumped && t.IsOpen(m.ProducerID, m.ProducerEpoch):
		return refusal.New(kerr.InvalidProducerEpoch, "the marker is for an earlier transaction of producer %d, which has reached epoch %d", m.ProducerID, p.epoch)
	case m.CoordinatorEpoch < p.coordinatorEpoch:
		return refusal.New(kerr.TransactionCoordinatorFenced, "the marker has coordinator epoch %d, but one with %d has been written", m.CoordinatorEpoch, p.coordinatorEpoch)
	}
	return nil
}

// Mark notes that a marker was stored at an offset, and returns the transaction that it ends, if
// one was open. Like Record, it checks nothing.
func (t *Table) Mark(m batch.Marker, at batch.Offset, nowMs int64) (ended Transaction, wasOpen bool) {
	p := t.touch(m.ProducerID, m.ProducerEpoch, nowMs)
	p.coordinatorEpoch, p.markedEnd = m.CoordinatorEpoch, at+1
	first, wasOpen := t.open[m.ProducerID]
	t.close(m.ProducerID)
	stable, othersOpen := t.FirstOpen()
	if !othersOpen {
		stable = at + 1
	}
	return Transaction{ProducerID: m.ProducerID, First: first, Last: at, Stable: stable}, wasOpen
}

func (t *Table) begin(id int64, at batch.Offset) {
	if t.open == nil {
		t.open = map[int64]batch.Offset{}
	}
	if _, open := t.open[id]; !open {
		t.open[id] = at
	}
}

func (t *Table) close(id int64) {
	if delete(t.open, id); len(t.open) == 0 {
		t.open = nil
	}
}

// Description is what a partition knows of a producer. What it lacks is -1.
type Description struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastWriteMs      int64
	CoordinatorEpoch int32
	TransactionStart batch.Offset
}

// Describe lists the producers in order of id.
func (t *Table) Describe() (all []Description) {
	for _, id := range slices.Sorted(maps.Keys(t.producers)) {
		d, _ := t.DescribeOne(id)
		all = append(all, d)
	}
	return all
}

// DescribeOne describes a producer, if the table knows it.
func (t *Table) DescribeOne(id int64) (d Description, known bool) {
	p := t.producers[id]
	if p == nil {
		return d, false
	}
	d = Description{id, p.epoch, -1, p.lastWriteMs, p.coordinatorEpoch, t.transactionStart(id)}
	if p.held > 0 {
		d.LastSequence = p.window[p.held-1].lastSequence
	}
	return d, true
}

func (t *Table) transactionStart(id int64) batch.Offset {
	if start, open := t.open[id]; open {
		return start
	}
	return noTransaction
}
