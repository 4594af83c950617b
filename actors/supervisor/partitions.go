package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Partition is the way to a partition's actor, of either mode. A call that takes a message does not
// wait for the answer, which goes to the message's Reply.
type Partition struct {
	Slot *partition.Slot

	ref  *shell.Ref
	gate *flusher.Gate // For a diskless partition.
}

// Send implements msg.Receiver. An append to a diskless partition must go through Append instead.
func (p *Partition) Send(message any) { p.ref.Send(message) }

// Append stores a batch. It blocks while too many bytes are waiting for the object store.
func (p *Partition) Append(m *msg.Append) {
	if p.enterGate(m) {
		p.ref.Send(m)
	}
}

// Produce is Append for a connection, which does the actor's work itself if that is idle.
func (p *Partition) Produce(m *msg.Append) {
	if p.enterGate(m) {
		p.ref.Hand(m)
	}
}

// Copy stores a mirror's batches at the offsets that they have, if the partition ends at after. It returns once they
// are committed, or with the first error. Some may have been stored even then.
func (p *Partition) Copy(batches []byte, after batch.Offset, epoch batch.LeaderEpoch, withinLimit bool, deadline time.Time) error {
	appends := []batch.Batch{batches}
	if p.gate != nil { // The flusher takes one batch at a time.
		appends = slices.Collect(batch.All(batches))
	}
	outcomes, origin := make(chan error, len(appends)), new(msg.Origin)
	for _, b := range appends {
		m := &msg.Append{
			Batch: b, CopiedAfter: new(after), AllReplicas: true, LeaderEpoch: epoch, WithinLimit: withinLimit, Deadline: deadline,
			Stream: msg.Stream{Origin: origin},
		}
		m.To = func(_ msg.Appended, err error) { outcomes <- err }
		after = b.EndOffset()
		p.Append(m)
	}
	var first error
	for range appends {
		first = cmp.Or(first, <-outcomes)
	}
	return first
}

// enterGate answers the request if it is turned away.
func (p *Partition) enterGate(m *msg.Append) bool {
	if gate := p.gate; gate != nil {
		size, answer := len(m.Batch), m.To
		if err := gate.Enter(size, m.Deadline); err != nil {
			m.Stream.Origin.Break()
			m.Fail(err)
			return false
		}
		m.To = func(appended msg.Appended, err error) {
			gate.Leave(size)
			answer(appended, err)
		}
	}
	return true
}

// Read asks for batches. Like Produce, it may do the actor's work.
func (p *Partition) Read(m *msg.Read) { p.ref.Hand(m) }

// Locate finds an offset by time.
func (p *Partition) Locate(m *msg.Locate) { p.ref.Send(m) }

// EndOfEpoch asks where a leader epoch ends.
func (p *Partition) EndOfEpoch(m *msg.EndOfEpoch) { p.ref.Send(m) }

// Trim deletes the oldest records.
func (p *Partition) Trim(m *msg.Trim) { p.ref.Send(m) }

// Watch tells a consumer, or a follower, when a Read may get a different answer.
func (p *Partition) Watch(follower bool, wake chan<- struct{}) *msg.Watch {
	if follower {
		return p.Slot.Appended.Watch(wake)
	}
	return p.Slot.Committed.Watch(wake)
}

// Inspect describes a classic replica's files.
func (p *Partition) Inspect(ctx context.Context) (msg.ReplicaFiles, error) {
	m := &msg.Inspect{}
	return msg.Ask(ctx, p.ref, m, &m.Reply)
}

// Producers lists the producers that a partition remembers.
func (p *Partition) Producers(ctx context.Context) ([]producer.Description, error) {
	m := &msg.Producers{}
	return msg.Ask(ctx, p.ref, m, &m.Reply)
}

// AfterCommit calls done once the in-sync replicas of a classic partition hold all that its leader
// has now, or that cannot be waited for. It does not block.
func (p *Partition) AfterCommit(deadline time.Time, done func()) {
	m := &msg.AwaitCommit{LeaderEpoch: msg.AnyEpoch, Deadline: deadline}
	m.To = func(msg.Span, error) { done() }
	p.ref.Send(m)
}

func (p *Partition) folder() string { return fmt.Sprintf("%s-%d", p.Slot.Topic, p.Slot.ID.Index) }
