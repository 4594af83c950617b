package kafka

import (
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// maxFetchProgress bounds what a connection remembers of partitions that it may long have stopped reading.
const maxFetchProgress = 1 << 17

// fetchProgress has, for each partition, the offset from which a connection was last sent records.
//
// Records go from a file to the socket unseen, so it is the reader that notices a damaged batch. Consumers
// and followers alike then ask for it again, on the same connection or on a new one. So a fetch that has
// not moved on from the last is verified, and so is a connection's first.
type fetchProgress map[metadata.PartitionID]batch.Offset

func (p fetchProgress) movedOn(id metadata.PartitionID, offset batch.Offset) bool {
	last, served := p[id]
	return served && offset > last
}

func (p *fetchProgress) note(id metadata.PartitionID, offset batch.Offset) {
	if *p == nil || len(*p) > maxFetchProgress {
		*p = fetchProgress{}
	}
	(*p)[id] = offset
}

func (e *fetchEntry) partitionID() metadata.PartitionID {
	return metadata.PartitionID{Topic: e.topicID, Index: e.key.partition}
}
