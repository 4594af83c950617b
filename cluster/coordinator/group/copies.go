package group

import (
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// RenewOffsets returns a record for each committed offset, for a log that has come back from the bucket. They count as
// committed now, so that none expires before its group is back.
//
// A partition for which keepsOffsets is false may have begun again at 0. A consumer notices that by the leader epoch of its
// offset. An offset without one becomes 0, or its consumer would skip the new records before it.
func (m *Machine) RenewOffsets(now time.Time, keepsOffsets func(TopicPartition) bool) (records []journal.Record) {
	for id, g := range m.groups {
		for partition, offset := range g.offsets {
			offset.committedAtMs = now.UnixMilli()
			if offset.LeaderEpoch < 0 && !keepsOffsets(partition) {
				offset.Offset = min(offset.Offset, 0)
			}
			records = append(records, offsetRecord(id, partition, offset))
		}
	}
	return records
}
