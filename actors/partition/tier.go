package partition

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// A classic partition that is copied has two parts, which overlap:
//
//	           start          local          body's end   high watermark
//	body         [──────────────┼───────────────)
//	log                     [───┼───────────────┼─────────────┼────)
//
// Consumers read the log from local on, and the body before that. Unless the partition is offloaded, local is
// its start, and only tables and a recovery read the body.

var errNoStore = refusal.New(kerr.KafkaStorageError, "the records are in the bucket, but ursa.storage.enable is false on this broker")

// bodySpan is what a replica remembers of its partition's body, so that appends and followers' fetches need
// not look at the replicated state. It is zero unless the body has begun.
type bodySpan struct {
	begun      bool
	start, end batch.Offset // The start is the one that consumers see, and may lie past the end.
	cleanedTo  batch.Offset
	// outdated says that the partition has been handed over or its body dropped, and that the replica is about to be told.
	outdated bool
}

func (r *localReplica) isCopied() bool    { return r.assigned.Partition.Copy != metadata.NotCopied }
func (r *localReplica) isOffloaded() bool { return r.assigned.Partition.Copy == metadata.Offloaded }

// lookAtBody returns the body's index as it is now, with any hidden records, and brings r.body up to date.
func (r *localReplica) lookAtBody() (index sequencer.Index) {
	if r.isCopied() {
		index, _ = r.env.State.StoredIndex(r.slot.ID)
		if now := r.env.State.Image().Partition(r.slot.ID); now == nil || now.Copy == metadata.NotCopied {
			r.body.outdated = true
			return index
		}
	}
	r.body = bodySpan{}
	if index.Copying.Begun {
		r.body = bodySpan{begun: true, start: max(index.Start, index.Hidden), end: index.End, cleanedTo: index.Cleaned.To}
	}
	return index
}

// partitionStart is the first offset that consumers can read, from either part.
func (r *localReplica) partitionStart() batch.Offset {
	if r.isOffloaded() && r.body.begun {
		return r.body.start
	}
	return max(r.log.Start(), r.body.start, r.assigned.Partition.FormerBody.Start)
}

// localStart is the first offset that consumers read from the log. An offloaded log gets no log compaction, and
// is not read where the body has had it. So a consumer never sees a value in one part whose tombstone has gone
// from the other.
func (r *localReplica) localStart() batch.Offset {
	if r.isOffloaded() {
		return max(r.log.Start(), r.body.start, r.body.cleanedTo)
	}
	return r.partitionStart()
}

// trimmableTo is how far the replicas should trim their logs. It lies before the partition's start while deleted
// records have yet to be uploaded for a table.
func (r *localReplica) trimmableTo() batch.Offset {
	deleted := min(r.body.start, r.body.end)
	if r.isOffloaded() && r.body.begun {
		return deleted
	}
	return max(r.log.Start(), deleted)
}

// deletableTo is how far retention may delete the log: a segment goes only when the body holds it.
func (r *localReplica) deletableTo() batch.Offset {
	if r.isCopied() {
		return r.body.end
	}
	return math.MaxInt64
}

// producersAt returns the producers for a log that begins at an offset, as far as the body knows them. It is safe
// on any goroutine.
func (c *common) producersAt(offset batch.Offset) *producer.Table {
	known := new(producer.Table)
	c.env.State.WithProducers(c.slot.ID, func(index sequencer.Index, table *producer.Table) {
		if index.Copying.Begun && offset <= index.End {
			known = table.Before(offset)
		}
	})
	return known
}

// EndOfEpoch implements replica.Epochs for both parts together.
func (r *localReplica) EndOfEpoch(asked batch.LeaderEpoch) (batch.LeaderEpoch, batch.Offset) {
	epoch, end := r.log.EndOfEpoch(asked)
	if !r.isOffloaded() || asked < 0 || asked >= r.log.FirstEpoch() {
		return epoch, end
	}
	index := r.lookAtBody()
	if !r.body.begun {
		return epoch, end
	}
	epoch, bodyEnd := index.Epochs.EndOf(asked, index.End)
	return epoch, min(end, bodyEnd)
}

// readBody plans a consumer's read of records that the log lacks.
func (h *localHead) readBody(m *msg.Read, index sequencer.Index) (msg.Batches, error) {
	answer := h.bounds()
	if h.env.Reader == nil {
		return answer, errNoStore
	}
	plan := h.env.Reader.Plan
	if m.Reader.Committed {
		// A transaction that is open where the body ends may have ended in the log.
		aborted, err := h.log.Aborted(index.End, index.End)
		if err != nil {
			return answer, h.diskError(err)
		}
		index, plan = index.Knowing(answer.Stable, aborted), h.env.Reader.PlanCommitted
	}
	if run := plan(index, m.Offset, m.MaxBytes, m.AtLeastOne); run != nil {
		answer.Records = run
	} else {
		answer.Withheld = m.Offset < readable(m, index)
	}
	return answer, nil
}

func (h *localHead) unsent(m *msg.Unsent) (msg.Committed, error) {
	l, err := h.leader(msg.AnyEpoch)
	if err != nil {
		return msg.Committed{}, err
	}
	if !h.isCopied() {
		return msg.Committed{}, sequencer.ErrDeposed
	}
	answer := msg.Committed{LeaderEpoch: h.assigned.Partition.LeaderEpoch, LogStart: h.log.Start(), HighWatermark: l.HighWatermark()}
	answer.Unsure = !l.Established()
	if m.MaxBytes == 0 {
		return answer, nil
	}
	section, err := h.log.Read(max(m.From, answer.LogStart), answer.HighWatermark, m.MaxBytes, true)
	if err != nil {
		return answer, h.diskError(err)
	}
	if section != nil {
		answer.Records, answer.AppendedMs = &fileRecords{Section: section, repairer: &h.repairer}, section.AppendedMs()
	}
	return answer, nil
}

// advance makes an offset the start of a copied partition, and then trims the log. It calls then with the outcome,
// in the actor. The replicated state holds such a partition's start, so no replica has to confirm it.
func (l *leadership) advance(start batch.Offset, patience time.Duration, then func(error)) {
	leader := sequencer.Leader{Partition: l.slot.ID, Epoch: l.assigned.Partition.LeaderEpoch}
	proposal := &msg.Propose{Timeout: patience, Record: &sequencer.Advance{
		TimeMs: time.Now().UnixMilli(), Starts: []sequencer.NewStart{{Leader: leader, Start: start, LogStart: l.log.Start()}},
	}}
	proposal.To = func(result any, err error) {
		if err == nil {
			err = result.([]error)[0]
		}
		l.later(func() {
			l.head.bodyMoved()
			then(err)
		})
	}
	l.env.Controller.Send(proposal)
}

// bodyMoved has a leader follow the partition's start, and any replica let go of what has been uploaded.
func (h *localHead) bodyMoved() {
	before := h.body.start
	h.lookAtBody()
	if h.log == nil {
		return
	}
	if h.leading != nil {
		h.trimLog(h.trimmableTo())
	}
	if h.body.start != before {
		h.signal()
	}
	if h.isOffloaded() {
		h.retainer.check()
	}
}

// dirsCrowded has a replica in one of the directories give up what it can.
func (h *localHead) dirsCrowded(dirs []string) {
	switch {
	case h.log == nil || !slices.Contains(dirs, h.dir):
	case h.isOffloaded():
		h.retainer.offload(time.Now(), true)
	default:
		h.cleaner.crowded(time.Now())
	}
}

// trimLog has a leader's log start no earlier than an offset. Its followers hear of that, and do the same.
func (h *localHead) trimLog(start batch.Offset) {
	if start <= h.log.Start() || start > h.log.End() {
		return
	}
	if err := h.log.TrimTo(start); err != nil {
		_ = h.diskError(err)
		return
	}
	h.syncer.consider(time.Now())
}
