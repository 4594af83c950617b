package txn

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
)

// Delivery is the errand of writing a marker to partitions. The caller keeps trying for as long as
// it keeps the machine, and then calls Delivered.
type Delivery struct {
	ID         string
	Marker     batch.Marker
	Bumped     bool // As in producer.Terms.
	Partitions []Partition
}

// TimedOut is an errand that only tells of a transaction which the machine has decided to abort.
type TimedOut struct {
	ID      string
	Timeout time.Duration
}

// Delivered reports that every partition of an id's Delivery has its marker, or no longer exists.
func (m *Machine) Delivered(now time.Time, id string) journal.Effects {
	m.now = now
	e := m.entries[id]
	e.delivered = true
	m.advance(e)
	return m.takeEffects()
}

// settle moves on a transaction that is decided or has timed out. It reports whether there is such
// a one, for which requests must wait.
func (m *Machine) settle(e *entry) bool {
	s := e.stored
	if s == nil || !s.Open() {
		e.timeoutAt = time.Time{}
		return false
	}
	if e.timeoutAt.IsZero() {
		left := time.UnixMilli(s.StartMs).Add(s.Timeout).Sub(m.now)
		e.timeoutAt = m.now.Add(min(left, s.Timeout))
	}
	timeoutAt := e.timeoutAt
	if s.StartMs < m.config.AbortedMs {
		timeoutAt = m.now
	}
	switch {
	case s.State == Ongoing && m.now.Before(timeoutAt):
		m.wakeBy(timeoutAt)
		return false
	case m.now.Before(e.notBefore):
		m.wakeBy(e.notBefore)
	case s.State == Ongoing:
		m.write(e, s.fence(s.Producer), func(err error) {
			if err == nil {
				m.effects.Errands = append(m.effects.Errands, TimedOut{e.id, s.Timeout})
			}
		})
	case e.delivered:
		m.write(e, s.complete(), func(error) {})
	case !e.delivering:
		e.delivering = true
		marker := batch.Marker{ProducerID: s.Producer.ID, ProducerEpoch: s.Producer.Epoch, Commit: s.State == PrepareCommit, CoordinatorEpoch: m.config.Epoch}
		m.effects.Errands = append(m.effects.Errands, Delivery{ID: e.id, Marker: m.withSerial(marker, s), Bumped: s.Bumps, Partitions: s.Partitions})
	}
	return true
}

// fence aborts an ongoing transaction at a new epoch, which shuts its producer out of every partition.
// Only previous may then take that epoch up.
func (s *Status) fence(previous Producer) *Status {
	next := *s
	next.State, next.Previous, next.Producer.Epoch = PrepareAbort, previous, s.Producer.Epoch+1
	return &next
}

func (s *Status) complete() *Status {
	next := *s
	if next.State, next.Partitions = CompleteAbort, nil; s.State == PrepareCommit {
		next.State = CompleteCommit
	}
	if s.NextID >= 0 {
		next.Producer, next.NextID = Producer{ID: s.NextID}, -1
	}
	return &next
}

// ByTopic yields each run of partitions that share a topic.
func ByTopic(partitions []Partition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var indexes []int32
		for i, p := range partitions {
			if indexes = append(indexes, p.Index); i+1 < len(partitions) && partitions[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, indexes) {
				return
			}
			indexes = nil
		}
	}
}

// Unfinished returns the markers that end the open transactions of a log which has lost its last records.
//
// Each may have ended since, and its producer begun another. A commit in KIP-890's flow can end only the transaction that
// it was decided for. In the older flow it could commit a part of the next, so there even a decided commit is aborted
// wherever it is still open.
func (m *Machine) Unfinished() (deliveries []Delivery) {
	for _, id := range slices.Sorted(maps.Keys(m.entries)) {
		s := m.entries[id].stored
		if s == nil || !s.Open() {
			continue
		}
		marker := batch.Marker{ProducerID: s.Producer.ID, ProducerEpoch: s.Producer.Epoch, CoordinatorEpoch: m.config.Epoch}
		marker.Commit = s.State == PrepareCommit && s.Bumps
		if !s.Bumps || !s.decided() {
			marker.ProducerEpoch = min(marker.ProducerEpoch, lastEpoch-1) + 1
		}
		deliveries = append(deliveries, Delivery{ID: id, Marker: m.withSerial(marker, s), Bumped: marker.Commit, Partitions: s.Partitions})
	}
	return deliveries
}
