package fetch

import (
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// maxProgress bounds what a connection remembers of partitions that it may long have stopped reading.
const maxProgress = 1 << 17

// Progress has, for each partition, the offset at which a connection's last fetch found records.
//
// A follower notices a damaged batch by itself, and a consumer's fetch fails on one. Both then ask again, on
// the same connection or on a new one. So a fetch that has not moved on from the last is cut down to the
// batches before the damage, and so is a connection's first.
type Progress map[metadata.PartitionID]batch.Offset

func (p Progress) movedOn(id metadata.PartitionID, offset batch.Offset) bool {
	last, served := p[id]
	return served && offset > last
}

func (p *Progress) note(id metadata.PartitionID, offset batch.Offset) {
	if *p == nil || len(*p) > maxProgress {
		*p = Progress{}
	}
	(*p)[id] = offset
}

func (e *entry) partitionID() metadata.PartitionID {
	return metadata.PartitionID{Topic: e.topicID, Index: e.key.partition}
}
