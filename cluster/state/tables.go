package state

import (
	"math"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// StoredIndex is Index for a table: it has the deleted records that are kept for the table to read,
// those of a deleted topic too.
func (s *State) StoredIndex(id metadata.PartitionID) (sequencer.Index, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	topic := s.Image().StoredTopic(id.Topic)
	return s.sequencer.StoredIndex(id), topic != nil && topic.Has(id.Index)
}

// releaseRecords makes the sequencer let go of the deleted records that no table is waiting for after a
// change, and returns the image to publish. s.applying and s.mu are held.
func (s *State) releaseRecords(index uint64, change metadata.Change, before, after *metadata.Image) *metadata.Image {
	switch c := change.(type) {
	case *metadata.DeleteTopic:
		after = s.beginProgress(after, c.Topic)
		return s.releaseTopic(index, c.Topic, before, after)
	case *metadata.CheckDeletedTopic:
		return s.releaseTopic(index, c.Topic, before, after)
	case *metadata.ReportTable:
		return s.releaseTopic(index, c.Topic, before, after)
	case *metadata.SetTopicConfigs:
		after = s.dropBodies(index, c.Topic, after)
		// Records that were deleted under one table are not for another to read.
		if topic := after.Topics.Get(c.Topic); topic.Table != before.Topics.Get(c.Topic).Table {
			s.sequencer.DropHidden(index, after, topic, func(int32) batch.Offset { return math.MaxInt64 })
		}
	}
	return after
}

// dropBodies has the sequencer forget the bodies of a topic's partitions that are no longer copied.
func (s *State) dropBodies(index uint64, topic metadata.TopicID, image *metadata.Image) *metadata.Image {
	edit, edited := image.Edit(index), false
	for id, p := range image.Topics.Get(topic).Classic() {
		if p.HasBody() {
			continue
		}
		if body := s.sequencer.Index(id); body.Copying.Begun {
			edit.NoteFormerBody(id, metadata.Span{Start: body.Start, End: max(body.Start, body.End)})
			edited = true
		}
		s.sequencer.ForgetPartition(index, id)
	}
	if !edited {
		return image
	}
	return edit.Finish()
}

// beginProgress gives a topic that is kept for its table cursors, if it has none, to count a loss from.
func (s *State) beginProgress(image *metadata.Image, id metadata.TopicID) *metadata.Image {
	deleted := image.Deleted.Get(id)
	if _, begun := image.Progress.Lookup(id); begun || deleted == nil {
		return image
	}
	progress := metadata.TableProgress{Table: deleted.Topic.Table}
	for i := range int32(len(deleted.Topic.Partitions)) {
		progress.Cursors = append(progress.Cursors, s.sequencer.StoredIndex(deleted.Topic.PartitionID(i)).Start)
	}
	return image.WithProgress(id, progress)
}

// releaseTopic drops what a topic's table has read of its deleted records. If the topic has gone from
// the image it drops them all, and tells the table what it may have missed.
func (s *State) releaseTopic(index uint64, id metadata.TopicID, before, after *metadata.Image) *metadata.Image {
	if topic := after.StoredTopic(id); topic != nil {
		s.sequencer.DropHidden(index, after, topic, after.Progress.Get(id).Cursor)
		return after
	}
	gone := before.StoredTopic(id)
	if gone == nil {
		return after
	}
	var ends []batch.Offset
	for i := range int32(len(gone.Partitions)) {
		ends = append(ends, s.sequencer.StoredIndex(gone.PartitionID(i)).End)
	}
	s.sequencer.Forget(index, gone)
	return after.WithFinalOffsets(id, ends)
}
