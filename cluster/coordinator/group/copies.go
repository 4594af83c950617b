package group

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// CopyOffsets returns the durable offsets as records, from which a new log can begin if this one is lost.
// Equal offsets give equal records, whenever they were committed. needed is false while the log has never
// held an offset, so that no earlier copy can be out of date.
//
// keepsOffsets says whether a topic's offsets will still name the same records after such a loss. Another
// topic may begin again at 0. A consumer that committed its leader epoch finds that out by itself; any
// other is put back to 0, as it would otherwise skip the new records below its offset.
func (m *Machine) CopyOffsets(keepsOffsets func(topic string) bool) (records []journal.Record, needed bool) {
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		offsets := m.groups[id].offsets
		for _, partition := range slices.SortedFunc(maps.Keys(offsets), TopicPartition.compare) {
			offset := offsets[partition]
			offset.committedAtMs = 0
			if offset.LeaderEpoch < 0 && !keepsOffsets(partition.Topic) {
				offset.Offset = min(offset.Offset, 0)
			}
			records = append(records, offsetRecord(id, partition, offset))
		}
	}
	return records, m.sawOffset
}

// FirstRecords turns a copy into the records that a new log begins with. Its offsets count as committed
// now, so that none expires before its group is back. The result is never empty, which lets a log that
// has been through this be told from one that has not.
func FirstRecords(copied []journal.Record, nowMs int64) ([]journal.Record, error) {
	records := []journal.Record{ClassicTombstone("")} // No group with members has this name.
	for _, record := range copied {
		offset, err := decodeOffset(record.Value)
		if err != nil {
			return nil, err
		}
		offset.committedAtMs = nowMs
		records = append(records, journal.Record{Key: record.Key, Value: encodeOffset(offset)})
	}
	return records, nil
}
