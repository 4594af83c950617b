package group

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The formats are Kafka's, and docs/reference/formats/offsets.md describes them. A key starts with its kind
// and a value with its version.
const (
	legacyOffsetKind = 0
	offsetKind       = 1
	groupKind        = 2

	offsetValueVersion = 3 // The last that Burrow decodes.
	groupValueVersion  = 3
	newestValueVersion = 4

	// An offset of version 3 has no room for its topic's id or its expiry time. They follow its
	// fields as a trailer, which other readers pass over.
	offsetFixedBytes   = 2 + 8 + 4 + 2 + 8
	offsetTrailerBytes = 16 + 8

	// maxStringBytes is the longest string that a record can hold.
	maxStringBytes = math.MaxInt16
)

// Apply takes in a record that is durable in the log, keeping none of its bytes. It skips records of
// other kinds, such as those of share groups, and fails on one that it ought to understand.
func (m *Machine) Apply(r Record) error {
	if len(r.Key) < 2 {
		return errors.New("the record's key is too short to name a kind")
	}
	switch binary.BigEndian.Uint16(r.Key) {
	case legacyOffsetKind, offsetKind:
		return m.applyOffset(r)
	case groupKind:
		return m.applyGroup(r)
	case epochKind, memberKind, targetEpochKind, memberTargetKind, memberAssignmentKind, patternKind:
		return m.applyConsumer(r)
	default:
		return nil
	}
}

func (m *Machine) applyOffset(r Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("decode an offset's key: %w", err)
	}
	m.sawOffset = true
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
	m.groupOrNew(key.Group).offsets[partition] = offset
	return nil
}

func (m *Machine) applyGroup(r Record) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("decode a group's key: %w", err)
	}
	if r.Value == nil {
		if g := m.groups[key.Group]; g != nil {
			g.settled = nil
			m.forgetIfUnused(g)
		}
		return nil
	}
	value := new(kmsg.GroupMetadataValue)
	if err := decodeValue(bytes.Clone(r.Value), value.ReadFrom); err != nil {
		return fmt.Errorf("decode group %q: %w", key.Group, err)
	}
	m.groupOrNew(key.Group).settled = value
	return nil
}

func decodeValue(value []byte, read func([]byte) error) error {
	if len(value) >= 2 {
		if version := binary.BigEndian.Uint16(value); version > newestValueVersion {
			return fmt.Errorf("value version %d is unknown: this Tarn reads 0 to %d", version, newestValueVersion)
		}
	}
	return read(value)
}

func decodeOffset(encoded []byte) (storedOffset, error) {
	var value kmsg.OffsetCommitValue
	if err := decodeValue(encoded, value.ReadFrom); err != nil {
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

func offsetTombstone(groupID string, partition TopicPartition) Record {
	key := kmsg.OffsetCommitKey{Version: offsetKind, Group: groupID, Topic: partition.Topic, Partition: partition.Partition}
	return Record{Key: key.AppendTo(nil)}
}

func offsetRecord(groupID string, partition TopicPartition, offset storedOffset) Record {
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

func groupTombstone(groupID string) Record {
	key := kmsg.GroupMetadataKey{Version: groupKind, Group: groupID}
	return Record{Key: key.AppendTo(nil)}
}

// record describes the current generation, for restore to read back.
func (g *group) record(now time.Time) Record {
	value := kmsg.GroupMetadataValue{
		Version:               groupValueVersion,
		ProtocolType:          g.protocolType,
		Generation:            g.generation,
		CurrentStateTimestamp: g.emptySince.UnixMilli(),
	}
	if g.state != Empty {
		value.Protocol, value.Leader, value.CurrentStateTimestamp = &g.protocol, &g.leader.MemberID, now.UnixMilli()
	}
	for _, member := range g.members {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID:               member.MemberID,
			InstanceID:             member.InstanceID,
			ClientID:               member.clientID,
			ClientHost:             member.clientHost,
			RebalanceTimeoutMillis: int32(member.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(member.sessionTimeout.Milliseconds()),
			Subscription:           member.metadata(g.protocol),
			Assignment:             member.assignment,
		})
	}
	record := groupTombstone(g.id)
	record.Value = value.AppendTo(nil)
	return record
}

// restore makes the settled generation the current one.
func (g *group) restore() {
	settled := g.settled
	if settled == nil {
		return
	}
	g.generation, g.protocolType = settled.Generation, settled.ProtocolType
	if len(settled.Members) == 0 || settled.Protocol == nil {
		if settled.CurrentStateTimestamp >= 0 {
			g.emptySince = time.UnixMilli(settled.CurrentStateTimestamp)
		}
		return
	}
	g.state, g.protocol = Stable, *settled.Protocol
	for _, stored := range settled.Members {
		member := &member{
			Identity:         Identity{stored.MemberID, stored.InstanceID},
			clientID:         stored.ClientID,
			clientHost:       stored.ClientHost,
			sessionTimeout:   time.Duration(stored.SessionTimeoutMillis) * time.Millisecond,
			rebalanceTimeout: time.Duration(stored.RebalanceTimeoutMillis) * time.Millisecond,
			assignment:       stored.Assignment,
		}
		if settled.Version == 0 {
			member.rebalanceTimeout = member.sessionTimeout
		}
		g.add(member, []Protocol{{g.protocol, stored.Subscription}})
		if settled.Leader != nil && *settled.Leader == member.MemberID {
			g.leader = member
		}
	}
}
