package consumer

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// The types of a consumer group's records. Each has one version of its value, 0.
const (
	epochType            = 3
	memberType           = 5
	targetEpochType      = 6
	memberTargetType     = 7
	memberAssignmentType = 8
	patternType          = 16

	// emptySinceTag holds when the last member went. Kafka does not keep that.
	emptySinceTag = 10000
)

// The states in a member's assignment record.
const (
	memberStable = iota
	memberRevoking
	memberAwaiting
)

// recordTypes is in the order in which changes are written.
var recordTypes = []int16{epochType, memberType, patternType, memberTargetType, targetEpochType, memberAssignmentType}

var epochKey = group.RecordKey{Type: epochType}

// named reports whether a key ends with a name: a member id or a regular expression.
func named(key group.RecordKey) bool { return key.Type != epochType && key.Type != targetEpochType }

func encodeKey(groupID string, key group.RecordKey) []byte {
	encoded := kbin.AppendString(kbin.AppendInt16(nil, key.Type), groupID)
	if named(key) {
		encoded = kbin.AppendString(encoded, key.Name)
	}
	return encoded
}

// record returns a record as it should be, which is a tombstone if there should be none.
func (c *membership) record(key group.RecordKey) journal.Record {
	return journal.Record{Key: encodeKey(c.host.ID, key), Value: c.encodeValue(key)}
}

func (c *membership) encodeValue(key group.RecordKey) []byte {
	value := kbin.AppendInt16(nil, 0)
	var tags kmsg.Tags
	switch member := c.members[key.Name]; {
	case key.Type == epochType:
		value = kbin.AppendInt32(value, c.Epoch)
		setNumber(&tags, 0, c.topicsHash)
		if len(c.members) == 0 {
			setNumber(&tags, emptySinceTag, millisOf(c.emptySince))
		}
	case key.Type == targetEpochType:
		value = kbin.AppendInt32(value, c.TargetEpoch)
		setNumber(&tags, 0, millisOf(c.AssignedAt))
	case key.Type == patternType:
		p := c.patterns[key.Name]
		if p == nil {
			return nil
		}
		value = kbin.AppendInt64(kbin.AppendInt64(appendTexts(value, p.topics), 0), millisOf(p.resolvedAt))
	case member == nil:
		return nil
	case key.Type == memberType:
		value = member.appendDescription(value)
		if member.classic != nil {
			tags.Set(0, member.classic.encode())
		}
	case key.Type == memberTargetType:
		value = appendPartitions(value, member.Target, nil)
	default:
		value = member.appendAssignment(value)
	}
	return appendTags(value, &tags)
}

func (m *member) appendDescription(value []byte) []byte {
	value = kbin.AppendCompactNullableString(kbin.AppendCompactNullableString(value, m.InstanceID), m.rack)
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, m.clientID), m.clientHost)
	value = kbin.AppendCompactString(appendTexts(value, m.topics), m.regex)
	return kbin.AppendCompactNullableString(kbin.AppendInt32(value, int32(m.rebalanceTimeout.Milliseconds())), m.assignor)
}

func (t *classicTerms) encode() []byte {
	const present = 1
	value := kbin.AppendInt32([]byte{present}, int32(t.sessionTimeout.Milliseconds()))
	value = kbin.AppendCompactArrayLen(value, len(t.protocols))
	for _, p := range t.protocols {
		value = appendTags(kbin.AppendCompactBytes(kbin.AppendCompactString(value, p.Name), p.Metadata), new(kmsg.Tags))
	}
	return appendTags(value, new(kmsg.Tags))
}

func (m *member) appendAssignment(value []byte) []byte {
	state := int8(memberStable)
	if len(m.Revoking) > 0 {
		state = memberRevoking
	} else if m.Awaiting {
		state = memberAwaiting
	}
	value = kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(value, m.Epoch), m.PreviousEpoch), state)
	return appendPartitions(appendPartitions(value, m.Assigned.Sorted(), m.Assigned), m.Revoking.Sorted(), m.Revoking)
}

// appendPartitions encodes sorted partitions, with their epochs unless held is nil.
func appendPartitions(value []byte, partitions []assignor.Partition, held epochs.Holdings) []byte {
	topics := group.ByTopic(partitions)
	value = kbin.AppendCompactArrayLen(value, len(topics))
	for _, topic := range topics {
		value = kbin.AppendCompactArrayLen(kbin.AppendUuid(value, topic.ID), len(topic.Partitions))
		since := kbin.AppendCompactArrayLen(nil, len(topic.Partitions))
		for _, index := range topic.Partitions {
			value = kbin.AppendInt32(value, index)
			since = kbin.AppendInt32(since, held[assignor.Partition{Topic: topic.ID, Index: index}])
		}
		var tags kmsg.Tags
		if held != nil {
			tags.Set(0, since)
		}
		value = appendTags(value, &tags)
	}
	return value
}

func appendTexts(value []byte, texts []string) []byte {
	value = kbin.AppendCompactArrayLen(value, len(texts))
	for _, text := range texts {
		value = kbin.AppendCompactString(value, text)
	}
	return value
}

func appendTags(value []byte, tags *kmsg.Tags) []byte {
	return tags.AppendEach(kbin.AppendUvarint(value, uint32(tags.Len())))
}

// setNumber sets a tagged field whose default is 0.
func setNumber(tags *kmsg.Tags, tag uint32, number int64) {
	if number != 0 {
		tags.Set(tag, binary.BigEndian.AppendUint64(nil, uint64(number)))
	}
}

func millisOf(moment time.Time) int64 {
	if moment.IsZero() {
		return 0
	}
	return moment.UnixMilli()
}
