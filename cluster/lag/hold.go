package lag

import (
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/retention"
)

// HoldOn returns what retention must leave of a partition for the groups that its topic names, or nil.
func HoldOn(image *metadata.Image, id metadata.PartitionID, topic *settings.Topic, nowMs int64) *retention.Hold {
	described := image.Topics.Get(id.Topic)
	if described == nil || len(topic.Hold.Groups) == 0 {
		return nil
	}
	return &retention.Hold{
		From:     described.HeldFrom(id.Index, topic.Hold.Groups),
		Caps:     topic.Held(topic.Hold.Max, topic.Hold.MaxBytes).Retention(),
		ServedTo: image.NotesOf(id).OverdueBy(nowMs - topic.Hold.Max.Milliseconds()),
	}
}
