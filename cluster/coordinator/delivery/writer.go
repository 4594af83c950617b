package delivery

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// fullWriteBytes is the size at which a write takes no further record.
const fullWriteBytes = 512 << 10

var errNotStored = refusal.New(kerr.CoordinatorNotAvailable, "the partition of __share_group_state refused the write")

// entry is a share-partition, and how far the log has caught up with it.
type entry struct {
	key    Key
	queue  *queue // Nil while it is being deleted.
	stored []byte // Its value in the log, or nil.

	changed bool            // Since it was last put into a write.
	waiting []journal.Reply // For the next write.

	writing bool
	written []byte
	covered []journal.Reply // These wait for the write in flight.
}

// writer has one write in flight at a time. The changes that are made meanwhile share the next.
type writer struct {
	changed     []*entry
	inFlight    []*entry
	lastWriteID journal.WriteID
}

func (w *writer) markChanged(e *entry) {
	if !e.changed {
		e.changed = true
		w.changed = append(w.changed, e)
	}
}

// replyOnceStored holds a reply back until the log has the state that it was made from.
func (m *Machine) replyOnceStored(e *entry, reply journal.Reply) {
	switch {
	case e.changed:
		e.waiting = append(e.waiting, reply)
	case e.writing:
		e.covered = append(e.covered, reply)
	default:
		m.effects.Replies = append(m.effects.Replies, reply)
	}
}

func (m *Machine) flush() {
	if len(m.inFlight) > 0 || len(m.changed) == 0 {
		return
	}
	m.lastWriteID++
	write, bytes := journal.Write{ID: m.lastWriteID}, 0
	for _, e := range m.changed {
		e.changed, e.writing, e.written = false, true, nil
		e.covered, e.waiting = e.waiting, nil
		if e.queue != nil {
			e.written = e.queue.encode()
		}
		record := journal.Record{Key: encodeKey(e.key), Value: e.written}
		write.Records = append(write.Records, record)
		m.inFlight = append(m.inFlight, e)
		bytes += record.SizeBytes()
		if bytes >= fullWriteBytes {
			break
		}
	}
	m.changed = slices.Delete(m.changed, 0, len(m.inFlight))
	m.effects.Writes = append(m.effects.Writes, write)
}

// Written reports the outcome of the write in flight.
func (m *Machine) Written(_ time.Time, _ journal.WriteID, outcome journal.Outcome) journal.Effects {
	if outcome == journal.Unknown {
		return journal.Effects{Reload: true}
	}
	for _, e := range m.inFlight {
		if outcome == journal.Stored {
			e.stored = e.written
			m.effects.Replies = append(m.effects.Replies, e.covered...)
		} else {
			m.revert(e)
		}
		e.writing, e.written, e.covered = false, nil, nil
		if e.queue == nil && !e.changed {
			delete(m.entries, e.key)
		}
	}
	m.inFlight = nil
	m.changed = slices.DeleteFunc(m.changed, func(e *entry) bool { return !e.changed })
	return m.takeEffects()
}

// revert takes a share-partition back to what the log has, and fails all that were told otherwise.
func (m *Machine) revert(e *entry) {
	for _, reply := range slices.Concat(e.covered, e.waiting) {
		m.effects.Replies = append(m.effects.Replies, journal.Reply{Ticket: reply.Ticket, Err: errNotStored})
	}
	e.queue, e.changed, e.waiting = nil, false, nil
	if e.stored == nil {
		return
	}
	q, err := decodeQueue(e.stored)
	if err != nil {
		panic(fmt.Sprintf("delivery: cannot read a record a second time: %v", err))
	}
	e.queue = q
}
