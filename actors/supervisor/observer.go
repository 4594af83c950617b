package supervisor

import (
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
)

// observer hears from the replicated state, on raft's goroutine.
type observer struct {
	*Supervisor
	reader *bucket.Reader // Nil if diskless storage is off.
}

// Committed tells the reader what the consumers at the tail will want of another broker's object, before any of them
// wakes. The first to ask then downloads that much, for all.
func (o observer) Committed(commit *sequencer.Commit) {
	if o.reader == nil || commit.Object.Node == int32(o.id) {
		return
	}
	var wanted []object.Range
	view, now := o.View(), time.Now()
	for i := range commit.Batches {
		b := &commit.Batches[i]
		p, err := view.TopicByID(b.Partition.Topic).Partition(b.Partition.Index)
		if err == nil && p.Slot.IsTailed(now) {
			wanted = append(wanted, object.Range{Offset: int64(b.Position), Length: int64(b.Length)})
		}
	}
	o.reader.Expect(commit.Object, wanted...)
}

func (o observer) IndexMoved(id metadata.PartitionID) {
	p, err := o.View().TopicByID(id.Topic).Partition(id.Index)
	switch {
	case err != nil:
	case p.Mode() == metadata.Classic:
		p.Send(msg.BodyMoved{})
	default:
		p.Slot.Committed.Signal()
	}
}

func (o observer) MetadataChanged(image *metadata.Image) {
	o.behind.Add(1)
	o.ref.Send(image)
}
