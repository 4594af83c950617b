package sequencer

import (
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// Records that a user has deleted stay in the index, hidden from consumers, until the topic's table has
// read them or retention ends its hold. Compaction treats them like any others, so they keep no other
// topic's deleted records in the store.

// Index returns a partition's index as consumers see it now.
func (s *Sequencer) Index(id metadata.PartitionID) Index {
	if p := s.partitions.Get(id); p != nil {
		return p.visible()
	}
	return Index{}
}

// StoredIndex returns a partition's index as it is now, with the records that are hidden.
func (s *Sequencer) StoredIndex(id metadata.PartitionID) Index {
	if p := s.partitions.Get(id); p != nil {
		return p.Index
	}
	return Index{}
}

// TableCursor is where a topic's table stands in one partition.
type TableCursor struct {
	// Next is the first stored offset that the table may have yet to read.
	Next batch.Offset
	// Committed is the offset of the group that stands for the table. It lies before the start that consumers
	// see by as many offsets as the table has lost, so it passes over the hidden ones, which are not lost.
	Committed batch.Offset
}

// TableCursor sets a partition's stored index against the tables' progress. A table that has yet to begin
// stands at the start.
func (x Index) TableCursor(tables metadata.ByTopic[metadata.TableProgress], id metadata.PartitionID) TableCursor {
	reported := x.Start
	if progress, begun := tables.Lookup(id.Topic); begun {
		reported = progress.Cursor(id.Index)
	}
	next := max(reported, x.Start)
	return TableCursor{Next: next, Committed: reported + max(x.Hidden-next, 0)}
}

func (p *partition) visible() Index {
	index := p.Index
	if p.Hidden > p.Start {
		index.Start, index.StartTimestamp = p.Hidden, 0
		index.Extents = p.Extents.From(p.Hidden)
		index.Bytes -= p.hiddenBytes
	}
	return index
}

// hide takes the records before an offset out of consumers' sight.
func (p *partition) hide(start batch.Offset) {
	if start <= max(p.Hidden, p.Start) {
		return
	}
	for _, extent := range p.Extents.Between(p.Hidden, start) {
		p.hiddenBytes += int64(extent.Length)
	}
	p.Hidden = start
}

// DropHidden lets go of a topic's hidden records that lie before the offsets which owedFrom gives for its
// partitions. All the records of a deleted topic count as hidden.
func (s *Sequencer) DropHidden(
	index uint64, image *metadata.Image, topic *metadata.Topic, owedFrom func(int32) batch.Offset,
) {
	for i := range int32(len(topic.Partitions)) {
		p := s.edit(topic.PartitionID(i))
		if p == nil {
			continue
		}
		hidden := p.Hidden
		if image.Deleted.Get(topic.ID) != nil {
			hidden = p.End
		}
		if start := min(hidden, owedFrom(i)); start > p.Start {
			s.Applied = index
			s.cut(p, start, 0)
		}
	}
}
