package partition

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	barrierTimeout = 3 * time.Second
	lookupTimeout  = 9 * time.Second
)

var errCutOff = refusal.New(kerr.KafkaStorageError,
	"this broker is out of touch with the metadata quorum, and cannot see new records")

// body is what the bucket holds of a partition, found through the sequencer's index. It answers for a diskless
// partition; a classic one's head knows more, and asks it only for lookups by time. Whatever waits on the quorum or the bucket runs on a goroutine that answers the request itself.
type body struct{ *common }

func (b body) receive(message any) {
	switch m := message.(type) {
	case *msg.Read:
		b.read(m)
	case *msg.Locate:
		answerOffActor(b.self, &m.Reply, func() (msg.Located, error) { return b.locate(m) })
	case *msg.EndOfEpoch:
		answerOffActor(b.self, &m.Reply, func() (replica.EpochEnd, error) { return b.endOfEpoch(m) })
	case *msg.Trim:
		b.trim(m)
	}
}

// answerOffActor answers a request with the result of work that may wait. If work panics, the request
// fails and the actor restarts.
func answerOffActor[T any](self *shell.Self, reply *msg.Reply[T], work func() (T, error)) {
	self.Go(func(context.Context) func() {
		var answer T
		err := ErrNotLeader
		defer func() { reply.Answer(answer, err) }()
		answer, err = work()
		return func() {}
	})
}

// epoch is the leader epoch of a diskless partition, whoever owns it. It changes only with the mode, or at a recovery.
func (b body) epoch() batch.LeaderEpoch { return b.slot.Assignment.Load().Partition.LeaderEpoch }

// index returns a diskless partition's index, unless the partition has gone or has become classic meanwhile. Its end
// would then no longer be the partition's.
func (b body) index() (sequencer.Index, error) {
	index, exists := b.env.State.Index(b.slot.ID)
	switch {
	case !exists:
		return index, refusal.New(kerr.UnknownTopicOrPartition, "topic %q was deleted", b.slot.Topic)
	case index.Copying.Begun:
		return index, sequencer.ErrClassic
	}
	return index, nil
}

func (b body) read(m *msg.Read) {
	index, gone := b.index()
	switch err := checkEpoch(m.LeaderEpoch, b.epoch()); {
	case err != nil:
		m.Fail(err)
	case m.Reader.Replica != metadata.NoNode || m.Reader.Salvages: // No quota would count it.
		m.Fail(refusal.New(kerr.NotLeaderForPartition,
			"a diskless partition has no followers, but the fetch names replica %d", m.Reader.Replica))
	case readable(m, index) <= m.Offset && m.Offset <= index.End && b.env.CutOff():
		m.Fail(errCutOff) // An empty answer would keep the reader here.
	case gone == nil && m.Offset <= index.End:
		m.Answer(b.plan(m, index))
	default: // Another broker may have told the reader of records that this one has not heard of.
		answerOffActor(b.self, &m.Reply, func() (msg.Batches, error) {
			index, err := b.currentIndex(m.LeaderEpoch, m.Reader.Deadline)
			if err != nil {
				return msg.Batches{}, err
			}
			return b.plan(m, index)
		})
	}
}

func (b body) plan(m *msg.Read, index sequencer.Index) (msg.Batches, error) {
	answer := msg.Batches{Start: index.Start, HighWatermark: index.End, Stable: index.Stable()}
	if m.Offset > index.End && b.slot.Assignment.Load().Origin.IsMirrored() {
		return answer, errNotCopiedYet
	}
	if m.Offset < index.Start || m.Offset > index.End {
		return answer, outOfRange(m.Offset, index.Start, index.End)
	}
	plan := b.env.Reader.Plan
	if m.Reader.Committed {
		plan = b.env.Reader.PlanCommitted
	}
	run := plan(index, m.Offset, m.MaxBytes, m.AtLeastOne)
	if run != nil {
		answer.Records = run
	} else {
		answer.Withheld = m.Offset < readable(m, index)
	}
	if !answer.Withheld && (run == nil || !run.More()) {
		b.slot.tailedMs.Store(time.Now().UnixMilli())
	}
	return answer, nil
}

// readable is the end of what a reader may see.
func readable(m *msg.Read, index sequencer.Index) batch.Offset {
	if m.Reader.Committed {
		return index.Stable()
	}
	return index.End
}

// currentIndex returns an index that holds every commit acknowledged, by any broker, before the call.
func (b body) currentIndex(epoch batch.LeaderEpoch, deadline time.Time) (sequencer.Index, error) {
	if err := checkEpoch(epoch, b.epoch()); err != nil {
		return sequencer.Index{}, err
	}
	ctx, cancel := context.WithDeadline(b.self.Context(), deadline)
	defer cancel()
	if err := b.env.Barrier(ctx); err != nil {
		return sequencer.Index{}, refusal.New(kerr.KafkaStorageError,
			"the metadata quorum cannot confirm the partition's end: %v", err)
	}
	return b.index()
}

func (b body) locate(m *msg.Locate) (msg.Located, error) {
	index, err := b.currentIndex(m.LeaderEpoch, time.Now().Add(barrierTimeout))
	if err != nil {
		return msg.Nowhere, err
	}
	end := index.End
	if m.Committed {
		end = index.Stable()
	}
	switch {
	case m.Timestamp == msg.Latest:
		return msg.Located{Offset: end, Timestamp: -1, Epoch: b.epoch()}, nil
	case m.Timestamp == msg.Earliest || m.Timestamp == msg.EarliestLocal:
		return msg.Located{Offset: index.Start, Timestamp: -1, Epoch: index.Epochs.At(index.Start)}, nil
	case m.Timestamp < 0 && m.Timestamp != msg.MaxTimestamp:
		return msg.Nowhere, nil
	}
	found, err := b.findByTime(index, m.Timestamp)
	if found.Offset >= end {
		return msg.Nowhere, nil
	}
	return found, err
}

// findByTime takes a time, or msg.MaxTimestamp. It waits on the bucket.
func (b body) findByTime(index sequencer.Index, timestamp int64) (msg.Located, error) {
	if b.env.Reader == nil {
		return msg.Nowhere, errNoStore
	}
	ctx, cancel := context.WithTimeout(b.self.Context(), lookupTimeout)
	defer cancel()
	var found bucket.Found
	var ok bool
	var err error
	if timestamp == msg.MaxTimestamp {
		found, ok, err = b.env.Reader.MaxTimestamp(ctx, index)
	} else {
		found, ok, err = b.env.Reader.FindTime(ctx, index, timestamp)
	}
	if err != nil {
		b.env.Log.Error().Err(err).Str("topic", b.slot.Topic).Int32("partition", b.slot.ID.Index).Msg("lookup by time failed")
		return msg.Nowhere, refusal.New(kerr.KafkaStorageError, "%v", err)
	}
	if !ok {
		return msg.Nowhere, nil
	}
	return msg.Located{Offset: found.Offset, Timestamp: found.Timestamp, Epoch: index.Epochs.At(found.Offset)}, nil
}

func (b body) endOfEpoch(m *msg.EndOfEpoch) (replica.EpochEnd, error) {
	index, err := b.currentIndex(m.LeaderEpoch, time.Now().Add(barrierTimeout))
	if err != nil || m.Epoch < 0 || m.Epoch > b.epoch() {
		return replica.EpochEnd{Epoch: -1, End: -1}, err
	}
	epoch, end := index.Epochs.EndOf(m.Epoch, index.End)
	return replica.EpochEnd{Epoch: epoch, End: end}, nil
}

func (b body) trim(m *msg.Trim) {
	if err := checkTrimmable(m, b.assigned.Topic); err != nil {
		m.Fail(err)
		return
	}
	record := &sequencer.Trim{Partition: b.slot.ID, Start: m.Start, TimeMs: time.Now().UnixMilli()}
	answerOffActor(b.self, &m.Reply, func() (batch.Offset, error) {
		b.noteBlankBefore(m.Start, min(notePatience, time.Until(m.Deadline)/2))
		proposal := &msg.Propose{Record: record, Timeout: time.Until(m.Deadline)}
		result, err := msg.Ask(context.Background(), b.env.Controller, proposal, &proposal.Reply)
		start, _ := result.(batch.Offset)
		return start, err
	})
}

// noteBlankBefore tells the metadata if the offsets before a new start, or with -1 the end, have no
// record. It gives up soon, as deleting records must work while the store is down.
func (b body) noteBlankBefore(start batch.Offset, patience time.Duration) {
	ctx, cancel := context.WithTimeout(b.self.Context(), patience)
	defer cancel()
	deadline, _ := ctx.Deadline()
	index, err := b.currentIndex(msg.AnyEpoch, deadline)
	if err != nil {
		return
	}
	if start == -1 {
		start = index.End
	}
	image := b.env.State.Image()
	blank, err := b.env.Reader.BlankBefore(ctx, image, index, start)
	stored, _ := b.env.State.StoredIndex(b.slot.ID) // The notes of records that are kept for a table must stay.
	note := metadata.RetentionNote{Start: stored.Start, Blank: blank}
	if err != nil || !image.WantsNote(b.slot.ID, note) {
		return
	}
	record := &metadata.NoteRetention{Notes: []metadata.PartitionNote{{Partition: b.slot.ID, Note: note}}}
	proposal := &msg.Propose{Record: record}
	proposal.To = func(any, error) {} // A node's proposals apply in order, so the trim need not wait.
	b.env.Controller.Send(proposal)
}
