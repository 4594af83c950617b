package consumer

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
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

var records = epochs.Records{
	Types:  []int16{epochType, memberType, patternType, memberTargetType, targetEpochType, memberAssignmentType},
	Single: []int16{epochType, targetEpochType},
}

// encodeValue returns a record's value as it should be, or nil if there should be none.
func (c *membership) encodeValue(key group.RecordKey) []byte {
	value := kbin.AppendInt16(nil, 0)
	var tags kmsg.Tags
	switch member := c.members[key.Name]; {
	case key.Type == epochType:
		value = kbin.AppendInt32(value, c.Epoch)
		flexible.SetNumber(&tags, 0, c.topicsHash)
		if len(c.members) == 0 {
			flexible.SetNumber(&tags, emptySinceTag, flexible.MillisOf(c.emptySince))
		}
	case key.Type == targetEpochType:
		value = c.AppendTargetEpoch(value, &tags)
	case key.Type == patternType:
		p := c.patterns[key.Name]
		if p == nil {
			return nil
		}
		value = kbin.AppendInt64(kbin.AppendInt64(flexible.AppendTexts(value, p.topics), 0), flexible.MillisOf(p.resolvedAt))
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
	return flexible.AppendTags(value, &tags)
}

func (m *member) appendDescription(value []byte) []byte {
	value = kbin.AppendCompactNullableString(kbin.AppendCompactNullableString(value, m.InstanceID), m.rack)
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, m.clientID), m.clientHost)
	value = kbin.AppendCompactString(flexible.AppendTexts(value, m.topics), m.regex)
	return kbin.AppendCompactNullableString(kbin.AppendInt32(value, int32(m.rebalanceTimeout.Milliseconds())), m.assignor)
}

func (t *classicTerms) encode() []byte {
	const present = 1
	value := kbin.AppendInt32([]byte{present}, int32(t.sessionTimeout.Milliseconds()))
	value = kbin.AppendCompactArrayLen(value, len(t.protocols))
	for _, p := range t.protocols {
		value = flexible.AppendTags(kbin.AppendCompactBytes(kbin.AppendCompactString(value, p.Name), p.Metadata), nil)
	}
	return flexible.AppendTags(value, nil)
}

func (m *member) appendAssignment(value []byte) []byte {
	value = m.AppendProgress(value)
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
		value = flexible.AppendTags(value, &tags)
	}
	return value
}
