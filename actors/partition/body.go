package partition

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/diskless"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	barrierTimeout = 3 * time.Second
	lookupTimeout  = 9 * time.Second
)

var errDisklessOff = refusal.New(kerr.KafkaStorageError, "the topic is diskless, but ursa.storage.enable is false on this broker")

// disklessActor serves a partition whose records lie in the bucket. Whatever waits on the quorum or
// the bucket runs on a goroutine that answers the request itself, so the actor holds none.
type disklessActor struct {
	env  *Env
	slot *Slot
	self *shell.Self

	assigned       *Assignment
	unsettledUntil time.Time
}

func (a *disklessActor) Start(self *shell.Self) {
	a.self, a.assigned = self, &Assignment{}
	a.assign()
}

func (a *disklessActor) Stop() { a.slot.Committed.Signal() }

func (a *disklessActor) Receive(message any) {
	if request, ok := message.(shell.Request); ok && a.env.Flusher == nil {
		request.Fail(errDisklessOff)
		return
	}
	switch m := message.(type) {
	case msg.Assign:
		a.assign()
	case *msg.Append:
		a.env.Flusher.Send(msg.Flush{Append: m, Partition: a.slot.ID, UnsettledUntil: a.unsettledUntil})
	case *msg.Read:
		a.read(m)
	case *msg.Locate:
		go func() { m.Answer(a.locate(m)) }()
	case *msg.EndOfEpoch:
		go func() { m.Answer(a.endOfEpoch(m)) }()
	case *msg.Guard:
		a.guard(m)
	case *msg.Producers:
		go func() { m.Answer(a.producers()) }()
	case *msg.Trim:
		a.trim(m)
	case shell.Request:
		m.Fail(refusal.New(kerr.ReplicaNotAvailable, "a diskless partition has no replica on any disk"))
	}
}

func (a *disklessActor) assign() {
	assigned := a.slot.Assignment.Load()
	if assigned.OwnersChanged != a.assigned.OwnersChanged {
		a.unsettledUntil = time.Now().Add(unsettledPeriod)
	}
	a.assigned = assigned
}

func (a *disklessActor) read(m *msg.Read) {
	index, exists := a.env.State.Index(a.slot.ID)
	if err := checkEpoch(m.LeaderEpoch, sequencer.LeaderEpoch); err != nil {
		m.Fail(err)
	} else if m.Reader.Replica != metadata.NoNode || m.Reader.Salvages { // No quota would count it.
		m.Fail(refusal.New(kerr.NotLeaderForPartition, "a diskless partition has no followers, but the fetch names replica %d", m.Reader.Replica))
	} else if readable(m, index) <= m.Offset && m.Offset <= index.End && a.env.CutOff() { // An empty answer would keep the reader here.
		m.Fail(refusal.New(kerr.KafkaStorageError, "this broker is out of touch with the metadata quorum, and cannot see new records"))
	} else if exists && m.Offset <= index.End {
		m.Answer(a.plan(m, index))
	} else { // Another broker may have told the reader of records that this one has not heard of.
		go func() {
			index, err := a.currentIndex(m.LeaderEpoch, m.Reader.Deadline)
			if err != nil {
				m.Fail(err)
				return
			}
			m.Answer(a.plan(m, index))
		}()
	}
}

func (a *disklessActor) plan(m *msg.Read, index sequencer.Index) (msg.Batches, error) {
	answer := msg.Batches{Start: index.Start, HighWatermark: index.End, Stable: index.Stable()}
	if m.Offset < index.Start || m.Offset > index.End {
		return answer, outOfRange(m.Offset, index.Start, index.End)
	}
	plan := a.env.Reader.Plan
	if m.Reader.Committed {
		plan = a.env.Reader.PlanCommitted
	}
	if run := plan(index, m.Offset, m.MaxBytes, m.AtLeastOne); run != nil {
		answer.Records = run
	} else {
		answer.Withheld = m.Offset < readable(m, index)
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
func (a *disklessActor) currentIndex(epoch batch.LeaderEpoch, deadline time.Time) (sequencer.Index, error) {
	if err := checkEpoch(epoch, sequencer.LeaderEpoch); err != nil {
		return sequencer.Index{}, err
	}
	ctx, cancel := context.WithDeadline(a.self.Context(), deadline)
	defer cancel()
	if err := a.env.Barrier(ctx); err != nil {
		return sequencer.Index{}, refusal.New(kerr.KafkaStorageError, "the metadata quorum cannot confirm the partition's end: %v", err)
	}
	index, exists := a.env.State.Index(a.slot.ID)
	if !exists {
		return index, refusal.New(kerr.UnknownTopicOrPartition, "topic %q was deleted", a.slot.Topic)
	}
	return index, nil
}

func (a *disklessActor) locate(m *msg.Locate) (msg.Located, error) {
	index, err := a.currentIndex(m.LeaderEpoch, time.Now().Add(barrierTimeout))
	if err != nil {
		return msg.Nowhere, err
	}
	ctx, cancel := context.WithTimeout(a.self.Context(), lookupTimeout)
	defer cancel()
	found, ok := diskless.Found{Timestamp: -1}, true
	end := index.End
	if m.Committed {
		end = index.Stable()
	}
	switch {
	case m.Timestamp == msg.Latest:
		found.Offset = end
	case m.Timestamp == msg.Earliest || m.Timestamp == msg.EarliestLocal:
		found.Offset = index.Start
	case m.Timestamp == msg.MaxTimestamp:
		found, ok, err = a.env.Reader.MaxTimestamp(ctx, index)
	case m.Timestamp >= 0:
		found, ok, err = a.env.Reader.FindTime(ctx, index, m.Timestamp)
	default:
		ok = false
	}
	if err != nil {
		a.env.Log.Error().Err(err).Str("topic", a.slot.Topic).Int32("partition", a.slot.ID.Index).Msg("lookup by time failed")
		return msg.Nowhere, refusal.New(kerr.KafkaStorageError, "%v", err)
	}
	if !ok || (found.Timestamp >= 0 && found.Offset >= end) {
		return msg.Nowhere, nil
	}
	return msg.Located{Offset: found.Offset, Timestamp: found.Timestamp, Epoch: sequencer.LeaderEpoch}, nil
}

func (a *disklessActor) endOfEpoch(m *msg.EndOfEpoch) (replica.EpochEnd, error) {
	index, err := a.currentIndex(m.LeaderEpoch, time.Now().Add(barrierTimeout))
	if err != nil || m.Epoch != sequencer.LeaderEpoch {
		return replica.EpochEnd{Epoch: -1, End: -1}, err
	}
	return replica.EpochEnd{Epoch: sequencer.LeaderEpoch, End: index.End}, nil
}

func (a *disklessActor) trim(m *msg.Trim) {
	if err := checkTrimmable(a.assigned.Topic); err != nil {
		m.Fail(err)
		return
	}
	record := &sequencer.Trim{Partition: a.slot.ID, Start: m.Start, TimeMs: time.Now().UnixMilli()}
	proposal := &msg.Propose{Record: record}
	proposal.To = func(result any, err error) {
		start, _ := result.(batch.Offset)
		m.Answer(start, err)
	}
	go func() {
		a.noteBlankBefore(m.Start, min(notePatience, time.Until(m.Deadline)/2))
		proposal.Timeout = time.Until(m.Deadline)
		a.env.Controller.Send(proposal)
	}()
}

// noteBlankBefore tells the metadata if the offsets before a new start, or with -1 the end, have no
// record. It gives up soon, as deleting records must work while the store is down.
func (a *disklessActor) noteBlankBefore(start batch.Offset, patience time.Duration) {
	ctx, cancel := context.WithTimeout(a.self.Context(), patience)
	defer cancel()
	deadline, _ := ctx.Deadline()
	index, err := a.currentIndex(msg.AnyEpoch, deadline)
	if err != nil {
		return
	}
	if start == -1 {
		start = index.End
	}
	image := a.env.State.Image()
	blank, err := a.env.Reader.BlankBefore(ctx, image, index, start)
	stored, _ := a.env.State.StoredIndex(a.slot.ID) // The notes of records that are kept for a table must stay.
	note := metadata.RetentionNote{Start: stored.Start, Blank: blank}
	if err != nil || !image.WantsNote(a.slot.ID, note) {
		return
	}
	record := &metadata.NoteRetention{Notes: []metadata.PartitionNote{{Partition: a.slot.ID, Note: note}}}
	proposal := &msg.Propose{Record: record}
	proposal.To = func(any, error) {} // A node's proposals apply in order, so the trim need not wait.
	a.env.Controller.Send(proposal)
}
