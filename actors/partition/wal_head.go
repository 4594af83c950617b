package partition

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var errDisklessOff = refusal.New(kerr.KafkaStorageError,
	"the topic is diskless, but ursa.storage.enable is false on this broker")

// walHead is a diskless partition's head. It passes batches to the flusher, and asks the sequencer about
// producers. A batch is in the bucket by the time it is acknowledged, so every read is the body's.
type walHead struct {
	*common
	body           body
	unsettledUntil time.Time
}

func (h *walHead) start() {
	// With a leader epoch, it may just have been classic.
	if h.assigned.OwnersChanged != 0 || h.assigned.Partition.LeaderEpoch > 0 {
		h.unsettledUntil = time.Now().Add(unsettledPeriod)
	}
}

func (h *walHead) stop() { h.slot.Committed.Signal() }

func (h *walHead) receive(message any) bool {
	if h.env.Flusher == nil {
		if request, ok := message.(shell.Request); ok {
			request.Fail(errDisklessOff)
			return true
		}
	}
	switch m := message.(type) {
	case *msg.Append:
		h.countUntilAnswered(m)
		h.env.Flusher.Send(msg.Flush{Append: m, Partition: h.slot.ID, UnsettledUntil: h.unsettledUntil, Interval: h.flushInterval()})
	case *msg.Read, *msg.Locate, *msg.EndOfEpoch, *msg.Trim:
		return false
	case msg.Assign:
		before := h.assigned
		h.assigned = h.slot.Assignment.Load()
		h.noteOwners(before)
	case *msg.Guard:
		h.guard(m)
	case *msg.Producers:
		answerOffActor(h.self, &m.Reply, h.producers)
	case shell.Request:
		m.Fail(refusal.New(kerr.ReplicaNotAvailable, "a diskless partition has no replica on any disk"))
	}
	return true
}

func (h *walHead) countUntilAnswered(m *msg.Append) {
	answer, flushing := m.To, &h.slot.Flushing
	flushing.Add(1)
	m.To = func(appended msg.Appended, err error) {
		defer flushing.Done()
		answer(appended, err)
	}
}

// flushInterval is the broker's, unless the topic asks for a shorter one.
func (h *walHead) flushInterval() time.Duration {
	return min(settings.UrsaStorageWriteBufferFlushInterval.Of(h.assigned.Broker), h.assigned.Topic.FlushInterval)
}

func (h *walHead) noteOwners(before *Assignment) {
	if h.assigned.OwnersChanged != before.OwnersChanged || h.assigned.Partitions != before.Partitions {
		h.unsettledUntil = time.Now().Add(unsettledPeriod)
	}
}

// guard answers from this broker's copy, which may lag. That is safe, but the commit would refuse a
// batch guarded before its producer's last marker. So if one is plainly due, the copy catches up first.
func (h *walHead) guard(m *msg.Guard) {
	look := func() (answer msg.Guarded, markerDue bool) {
		h.env.State.WithProducers(h.slot.ID, func(index sequencer.Index, table *producer.Table) {
			answer = guarded(m, table, index.End)
			markerDue = m.Verified && table.IsOpen(m.ProducerID, m.ProducerEpoch-1)
		})
		return answer, markerDue
	}
	if answer, markerDue := look(); !markerDue {
		m.Answer(answer, nil)
		return
	}
	answerOffActor(h.self, &m.Reply, func() (msg.Guarded, error) {
		_, err := h.body.currentIndex(msg.AnyEpoch, time.Now().Add(barrierTimeout))
		answer, _ := look()
		return answer, err
	})
}

func (h *walHead) producers() (all []producer.Description, err error) {
	if _, err := h.body.currentIndex(msg.AnyEpoch, time.Now().Add(barrierTimeout)); err != nil {
		return nil, err
	}
	h.env.State.WithProducers(h.slot.ID, func(_ sequencer.Index, table *producer.Table) { all = table.Describe() })
	return all, nil
}
