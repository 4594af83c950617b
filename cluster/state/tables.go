package state

import (
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// endTable tells the table of a topic that is being deleted what it may have missed. s.applying is held.
func (s *State) endTable(image *metadata.Image, deleted *metadata.Topic) *metadata.Image {
	var ends []batch.Offset
	for i := range deleted.Partitions {
		ends = append(ends, s.sequencer.Index(deleted.PartitionID(int32(i))).End)
	}
	return image.WithFinalOffsets(deleted.ID, ends)
}
