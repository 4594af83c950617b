package group

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
)

// The formats are Kafka's, and docs/reference/formats/offsets.md describes them. A key starts with its type
// and a value with its version.
const (
	legacyOffsetType = 0
	offsetType       = 1
	// ClassicRecordType is that of a classic group's one record.
	ClassicRecordType = 2

	offsetValueVersion = 3 // The last that Burrow decodes.
	newestValueVersion = 4

	// An offset of version 3 has no room for its topic's id or its expiry time. They follow its
	// fields as a trailer, which other readers pass over.
	offsetFixedBytes   = 2 + 8 + 4 + 2 + 8
	offsetTrailerBytes = 16 + 8

	// MaxStringBytes is the longest string that a record can hold.
	MaxStringBytes = math.MaxInt16
)

// RecordKey names a record within its group.
type RecordKey struct {
	Type int16
	Name string // Such as a member id, in the types of which a group has many.
}

// Replay takes in a batch that is durable in the log.
func (m *Machine) Replay(b batch.Batch) error {
	if marker, ok := b.Marker(); ok {
		m.applyMarker(marker)
	}
	if b.Transactional() {
		return journal.EachRecord(b, func(r journal.Record) error { return m.applyPending(b.ProducerID(), r) })
	}
	return journal.EachRecord(b, m.Apply)
}

// Apply takes in a record that is durable in the log, keeping none of its bytes. It skips records that
// belong to no kind of group that it has, and fails on one that it ought to understand.
func (m *Machine) Apply(r journal.Record) error {
	if len(r.Key) < 2 {
		return errors.New("the record's key is too short to name a kind")
	}
	recordType := int16(binary.BigEndian.Uint16(r.Key))
	if recordType == legacyOffsetType || recordType == offsetType {
		return m.applyOffset(r)
	}
	for _, kind := range m.kinds {
		if slices.Contains(kind.RecordTypes, recordType) {
			return m.store(kind, r)
		}
	}
	return nil
}

func (m *Machine) applyOffset(r journal.Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("decode an offset's key: %w", err)
	}
	partition := TopicPartition{key.Topic, key.Partition}
	m.setPending(offsetKey{key.Group, partition}, nil)
	if r.Value == nil {
		if g := m.groups[key.Group]; g != nil {
			delete(g.offsets, partition)
		}
		return nil
	}
	offset, err := decodeOffset(r.Value)
	if err != nil {
		return fmt.Errorf("decode the offset of group %q in %s-%d: %w", key.Group, key.Topic, key.Partition, err)
	}
	m.group(key.Group).keep().offsets[partition] = offset
	return nil
}

// store keeps the last value of each key, and no more. So it does not matter in which order log
// compaction has left a group's records.
func (m *Machine) store(kind Kind, r journal.Record) error {
	id, key, err := kind.Check(r)
	if err != nil {
		return err
	}
	g := m.group(id)
	if r.Value == nil {
		delete(g.stored, key)
		g.forgetIfUnused()
		return nil
	}
	if g.stored == nil {
		g.stored = map[RecordKey][]byte{}
	}
	g.stored[key] = bytes.Clone(r.Value)
	g.keep()
	return nil
}

// Stored returns the value that the log holds for one of the group's records, or nil. It must not be changed.
func (g *Group) Stored(key RecordKey) []byte { return g.stored[key] }

// StoredKeys lists the group's records of some types, in order of type and name.
func (g *Group) StoredKeys(types []int16) (keys []RecordKey) {
	for key := range g.stored {
		if slices.Contains(types, key.Type) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b RecordKey) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	})
	return keys
}

// DecodeValue reads the value of an offset or of a classic group, unless its version is too new.
func DecodeValue(value []byte, read func([]byte) error) error {
	if len(value) >= 2 {
		if version := binary.BigEndian.Uint16(value); version > newestValueVersion {
			return fmt.Errorf("value version %d is unknown: this Tarn reads 0 to %d", version, newestValueVersion)
		}
	}
	return read(value)
}

func decodeOffset(encoded []byte) (storedOffset, error) {
	var value kmsg.OffsetCommitValue
	if err := DecodeValue(encoded, value.ReadFrom); err != nil {
		return storedOffset{}, err
	}
	offset := storedOffset{
		Position:      Position{Offset: value.Offset, LeaderEpoch: value.LeaderEpoch, Metadata: value.Metadata},
		topicID:       value.TopicID,
		committedAtMs: value.CommitTimestamp,
		expiresAtMs:   noExpiry,
	}
	if value.Version < 3 {
		offset.LeaderEpoch = -1
	}
	if value.Version == 1 {
		offset.expiresAtMs = value.ExpireTimestamp
	}
	if value.Version == offsetValueVersion && len(encoded) == offsetFixedBytes+len(value.Metadata)+offsetTrailerBytes {
		trailer := encoded[len(encoded)-offsetTrailerBytes:]
		offset.topicID, offset.expiresAtMs = [16]byte(trailer), int64(binary.BigEndian.Uint64(trailer[16:]))
	}
	return offset, nil
}

func offsetTombstone(groupID string, partition TopicPartition) journal.Record {
	key := kmsg.OffsetCommitKey{Version: offsetType, Group: groupID, Topic: partition.Topic, Partition: partition.Partition}
	return journal.Record{Key: key.AppendTo(nil)}
}

func offsetRecord(groupID string, partition TopicPartition, offset storedOffset) journal.Record {
	record := offsetTombstone(groupID, partition)
	record.Value = encodeOffset(offset)
	return record
}

func encodeOffset(offset storedOffset) []byte {
	value := kmsg.OffsetCommitValue{
		Version:         offsetValueVersion,
		Offset:          offset.Offset,
		LeaderEpoch:     offset.LeaderEpoch,
		Metadata:        offset.Metadata,
		CommitTimestamp: offset.committedAtMs,
	}
	encoded := append(value.AppendTo(make([]byte, 0, 64)), offset.topicID[:]...)
	return binary.BigEndian.AppendUint64(encoded, uint64(offset.expiresAtMs))
}

// ClassicTombstone deletes a classic group's record.
func ClassicTombstone(groupID string) journal.Record {
	key := kmsg.GroupMetadataKey{Version: ClassicRecordType, Group: groupID}
	return journal.Record{Key: key.AppendTo(nil)}
}
