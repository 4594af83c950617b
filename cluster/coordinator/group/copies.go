package group

import (
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// CommittedPartitions returns the partitions in which any group has an offset.
func (m *Machine) CommittedPartitions() map[TopicPartition]bool {
	partitions := map[TopicPartition]bool{}
	for _, g := range m.groups {
		for partition := range g.offsets {
			partitions[partition] = true
		}
	}
	return partitions
}

// RenewOffsets returns a record for each committed offset, for a log that has come back from the bucket. They count as
// committed now, so that none expires before its group is back. An offset past its partition's limit, if that has one,
// goes back to there.
func (m *Machine) RenewOffsets(now time.Time, limits map[TopicPartition]int64) (records []journal.Record) {
	for id, g := range m.groups {
		for partition, offset := range g.offsets {
			offset.committedAtMs = now.UnixMilli()
			if limit, limited := limits[partition]; limited && offset.Offset > limit {
				offset.Offset, offset.LeaderEpoch = limit, -1
			}
			records = append(records, offsetRecord(id, partition, offset))
		}
	}
	return records
}
