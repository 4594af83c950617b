package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// RenewOffsets returns a record for each committed offset, for a log that has come back from the bucket. They count as
// committed now, so that none expires before its group is back. The lasting records of each kind of group come with them.
func (m *Machine) RenewOffsets(now time.Time) (records []journal.Record) {
	for id, g := range m.groups {
		for partition, offset := range g.offsets {
			position, awaitedMs := m.resumed(partition, offset)
			if offset.LeaderEpoch == mirroredEpoch {
				position.LeaderEpoch = mirroredEpoch
			}
			offset.Position, offset.committedAtMs = position, now.UnixMilli()
			if awaitedMs != 0 { // It must go on counting as committed before that recovery.
				offset.committedAtMs = awaitedMs - 1
			}
			records = append(records, offsetRecord(id, partition, offset))
		}
		for _, kind := range m.kinds {
			for _, key := range g.StoredKeys(kind.LastingTypes) {
				records = append(records, journal.Record{Key: kind.EncodeKey(id, key), Value: g.stored[key]})
			}
		}
	}
	return records
}

// resumed returns a committed position, taken back to the end of what has survived later recoveries. awaitedMs is as
// for Config.ResumeAt.
func (m *Machine) resumed(partition TopicPartition, stored storedOffset) (position Position, awaitedMs int64) {
	position = m.asCopied(partition, stored.Position)
	if m.config.ResumeAt == nil {
		return position, 0
	}
	position.Offset, awaitedMs = m.config.ResumeAt(partition, position.Offset, stored.committedAtMs)
	if position.Offset != stored.Offset {
		position.LeaderEpoch = -1
	}
	return position, awaitedMs
}

// checkResumable makes a consumer wait that asks for an offset which may turn out to lie past its partition's end.
func (m *Machine) checkResumable(r FetchRequest) error {
	g := m.groups[r.Group]
	if g == nil {
		return nil
	}
	for _, partition := range r.Partitions {
		stored, found := g.offsets[partition]
		if !found {
			continue
		}
		if _, awaitedMs := m.resumed(partition, stored); awaitedMs != 0 {
			return refusal.New(kerr.CoordinatorLoadInProgress,
				"%s-%d has had no leader since the recovery, so it is not known where the group goes on", partition.Topic, partition.Partition)
		}
	}
	return nil
}
