package group

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Transaction is the one in which offsets are committed.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	Guard         batch.Offset // See producer.Terms.
}

type offsetKey struct {
	group string
	TopicPartition
}

type pendingOffset struct {
	producerID int64
	storedOffset
}

// transactions holds the offsets that await a marker. Each also counts as unsettled in its group.
//
// Of the records for one offset that are not aborted, the last in the log wins, whenever its marker
// comes. That is also the one which key cleaning keeps.
type transactions struct {
	pending  map[offsetKey][]pendingOffset // In log order, one for each producer.
	written  map[int64]map[offsetKey]bool  // What each producer has pending, or had until it was superseded.
	inFlight Counts[offsetKey]
}

func newTransactions() transactions {
	return transactions{
		pending: map[offsetKey][]pendingOffset{}, written: map[int64]map[offsetKey]bool{}, inFlight: Counts[offsetKey]{},
	}
}

// unstable reports whether an open transaction may yet change an offset.
func (t *transactions) unstable(key offsetKey) bool {
	return len(t.pending[key]) > 0 || t.inFlight[key] > 0
}

// admitInTransaction is admitCommit for a producer, which need not say for which member it acts.
func (g *Group) admitInTransaction(r CommitRequest) error {
	if g.exists() && !g.dead && r.Generation < 0 && r.Identity == (Identity{}) && !g.membership.Status().Offsetless {
		return nil
	}
	switch err := g.admitCommit(r); {
	case errors.Is(err, kerr.RebalanceInProgress):
		return nil
	case errors.Is(err, kerr.GroupIDNotFound), errors.Is(err, kerr.StaleMemberEpoch):
		return kerr.IllegalGeneration
	default:
		return err
	}
}

// write returns a write with no records that is part of the transaction, or of none if that is nil.
func (t *Transaction) write() journal.Write {
	if t == nil {
		return journal.Write{}
	}
	return journal.Write{
		Producer: &batch.Producer{ID: t.ProducerID, Epoch: t.ProducerEpoch, BaseSequence: -1, Transactional: true},
		Terms:    producer.Terms{Guard: t.Guard},
	}
}

// Mark appends the marker in w, and replies once the transaction's offsets have taken effect or are gone.
// Its reply has no result.
func (m *Machine) Mark(now time.Time, ticket journal.Ticket, w journal.Write) journal.Effects {
	m.now = now
	m.enqueue(w, &change{done: func(err error) { m.reply(ticket, nil, err) }})
	return m.takeEffects()
}

// applyPending is Apply for a record of a producer's transaction.
func (m *Machine) applyPending(producerID int64, r journal.Record) error {
	var stored kmsg.OffsetCommitKey
	if err := stored.ReadFrom(r.Key); err != nil || stored.Version > offsetType {
		return fmt.Errorf("producer %d has a record in its transaction that is not an offset", producerID)
	}
	offset, err := decodeOffset(r.Value)
	if err != nil {
		return fmt.Errorf("decode the pending offset of group %q in %s-%d: %w", stored.Group, stored.Topic, stored.Partition, err)
	}
	t, key := &m.transactions, offsetKey{stored.Group, TopicPartition{stored.Topic, stored.Partition}}
	others := slices.DeleteFunc(slices.Clone(t.pending[key]), func(p pendingOffset) bool { return p.producerID == producerID })
	m.setPending(key, append(others, pendingOffset{producerID, offset}))
	if t.written[producerID] == nil {
		t.written[producerID] = map[offsetKey]bool{}
	}
	t.written[producerID][key] = true
	return nil
}

// applyMarker takes in a marker that is durable in the log.
func (m *Machine) applyMarker(marker batch.Marker) {
	t := &m.transactions
	for key := range t.written[marker.ProducerID] {
		pending := t.pending[key]
		i := slices.IndexFunc(pending, func(p pendingOffset) bool { return p.producerID == marker.ProducerID })
		if i < 0 {
			continue
		}
		g := m.group(key.group).keep()
		if marker.Commit {
			g.offsets[key.TopicPartition] = pending[i].storedOffset
			m.setPending(key, pending[i+1:])
			continue
		}
		m.setPending(key, slices.Delete(slices.Clone(pending), i, i+1))
		if g.onlyStoresOffsets() {
			g.forgetIfUnused()
		}
	}
	delete(t.written, marker.ProducerID)
}

func (m *Machine) setPending(key offsetKey, pending []pendingOffset) {
	t := &m.transactions
	if delta := len(pending) - len(t.pending[key]); delta != 0 {
		m.group(key.group).keep().unsettled.Add(key.TopicPartition, delta)
	}
	if len(pending) == 0 {
		delete(t.pending, key)
	} else {
		t.pending[key] = pending
	}
}

// applyWrite takes in one of this machine's writes, as recovery would.
func (m *Machine) applyWrite(w journal.Write) (err error) {
	if w.Marker != nil {
		m.applyMarker(*w.Marker)
	}
	for i := 0; i < len(w.Records) && err == nil; i++ {
		if w.Producer != nil {
			err = m.applyPending(w.Producer.ID, w.Records[i])
		} else {
			err = m.Apply(w.Records[i])
		}
	}
	return err
}
