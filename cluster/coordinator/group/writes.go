package group

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// maxWriteBytes keeps a batch, header and all, under 1 MiB. Only a lone record exceeds it.
const maxWriteBytes = 1000 << 10

var errNotStored = refusal.New(kerr.CoordinatorNotAvailable, "the group's partition of __consumer_offsets refused the write")

type pendingWrite struct {
	journal.Write
	outcome journal.Outcome // Zero while in flight.
	change  *change
}

// change is a set of records that may span several writes.
type change struct {
	writesLeft int
	err        error
	done       func(error)
}

// Written reports the outcome of a write. Reports may come in any order; records take effect in the
// order of the log.
func (m *Machine) Written(now time.Time, id journal.WriteID, outcome journal.Outcome) journal.Effects {
	m.now = now
	if outcome == journal.Unknown {
		return journal.Effects{Reload: true}
	}
	m.writes[id-m.writes[0].ID].outcome = outcome
	for len(m.writes) > 0 && m.writes[0].outcome != 0 {
		head := m.writes[0]
		m.writes[0], m.writes = nil, m.writes[1:]
		m.settle(head)
	}
	return m.takeEffects()
}

func (m *Machine) settle(w *pendingWrite) {
	switch w.outcome {
	case journal.Stored:
		if err := m.applyWrite(w.Write); err != nil {
			panic(fmt.Sprintf("group: cannot read a record that this machine wrote: %v", err))
		}
	case journal.StaleProducer:
		w.change.err = kerr.InvalidProducerEpoch
	case journal.StaleCoordinator:
		w.change.err = kerr.TransactionCoordinatorFenced
	default:
		w.change.err = errNotStored
	}
	w.change.writesLeft--
	if w.change.writesLeft == 0 {
		w.change.done(w.change.err)
	}
}

// Write asks for records to be appended, and calls done once they have all been applied. If done
// gets an error, some of them may have been.
func (g *Group) Write(records []journal.Record, done func(error)) {
	g.machine.writeLike(journal.Write{}, records, done)
}

// writeLike is Write for records whose writes take all else from like.
func (m *Machine) writeLike(like journal.Write, records []journal.Record, done func(error)) {
	if len(records) == 0 {
		done(nil)
		return
	}
	change := &change{done: done}
	for len(records) > 0 {
		count := countFitting(records)
		like.Records, records = records[:count:count], records[count:]
		m.enqueue(like, change)
	}
}

func (m *Machine) enqueue(w journal.Write, change *change) {
	m.lastWriteID++
	w.ID = m.lastWriteID
	m.writes = append(m.writes, &pendingWrite{Write: w, change: change})
	m.effects.Writes = append(m.effects.Writes, w)
	change.writesLeft++
}

// countFitting returns how many of the leading records go into one write: at least one.
func countFitting(records []journal.Record) int {
	total := 0
	for i, record := range records {
		if total += record.SizeBytes(); total > maxWriteBytes && i > 0 {
			return i
		}
	}
	return len(records)
}
