package streams

import (
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
)

// The types of a streams group's records. The formats are Kafka's, and docs/reference/formats/offsets.md
// describes them. Each has one version of its value, 0.
const (
	epochType            = 17
	memberType           = 19
	targetEpochType      = 20
	memberTargetType     = 21
	memberAssignmentType = 22
	topologyType         = 23
)

// The tagged fields of the epoch's record. Kafka has only the first two.
const (
	readyTag          = 0
	configsTag        = 1
	emptySinceTag     = 10000
	endpointsEpochTag = 10001
	stopperTag        = 10002
)

// standbysConfig is the one entry under configsTag.
const standbysConfig = "num.standby.replicas"

var records = epochs.Records{
	Types:  []int16{epochType, topologyType, memberType, memberTargetType, targetEpochType, memberAssignmentType},
	Single: []int16{epochType, topologyType, targetEpochType},
}

// encodeValue returns a record's value as it should be, or nil if there should be none.
func (s *membership) encodeValue(key group.RecordKey) []byte {
	value := kbin.AppendInt16(nil, 0)
	var tags kmsg.Tags
	switch m := s.members[key.Name]; {
	case key.Type == topologyType:
		return s.topology.Value()
	case key.Type == epochType:
		value = kbin.AppendInt64(kbin.AppendInt32(value, s.Epoch), s.basis.topicsHash)
		s.setEpochTags(&tags)
	case key.Type == targetEpochType:
		value = s.AppendTargetEpoch(value, &tags)
	case m == nil:
		return nil
	case key.Type == memberType:
		value = m.appendProfile(value)
	case key.Type == memberTargetType:
		value = appendRoles(value, m.Target, nil)
	default:
		value = m.AppendProgress(value)
		value = appendRoles(value, m.Assigned.Sorted(), m.Assigned)
		value = appendRoles(value, m.Revoking.Sorted(), m.Revoking)
	}
	return flexible.AppendTags(value, &tags)
}

func (s *membership) setEpochTags(tags *kmsg.Tags) {
	if s.basis.ready {
		tags.Set(readyTag, kbin.AppendInt32(nil, s.topology.Epoch))
	}
	tags.Set(configsTag, appendPairs(nil, map[string]string{standbysConfig: strconv.Itoa(s.basis.standbys)}))
	if len(s.members) == 0 {
		flexible.SetNumber(tags, emptySinceTag, flexible.MillisOf(s.emptySince))
	}
	flexible.SetNumber(tags, endpointsEpochTag, int64(s.endpoints.epoch))
	if s.stopper != "" {
		tags.Set(stopperTag, kbin.AppendCompactString(nil, s.stopper))
	}
}

func (p *Profile) appendProfile(value []byte) []byte {
	const absent, present = -1, 1
	value = kbin.AppendCompactNullableString(value, nil) // No member has an instance id.
	value = kbin.AppendCompactNullableString(value, p.Rack)
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, p.ClientID), p.ClientHost)
	value = kbin.AppendInt32(kbin.AppendInt32(value, int32(p.RebalanceTimeout.Milliseconds())), p.TopologyEpoch)
	value = kbin.AppendCompactString(value, p.Process)
	if p.Endpoint == nil {
		value = kbin.AppendInt8(value, absent)
	} else {
		value = kbin.AppendCompactString(kbin.AppendInt8(value, present), p.Endpoint.Host)
		value = flexible.AppendTags(kbin.AppendUint16(value, p.Endpoint.Port), nil)
	}
	return appendPairs(value, p.Tags)
}

func appendPairs(value []byte, pairs map[string]string) []byte {
	return flexible.AppendArray(value, slices.Sorted(maps.Keys(pairs)), func(value []byte, key string) []byte {
		return flexible.AppendPair(value, key, pairs[key])
	})
}

// appendRoles encodes sorted roles as active, standby and warm-up tasks, of which the last are always none.
// The active ones have their epochs unless held is nil.
func appendRoles(value []byte, sorted []role, held roles) []byte {
	assignment := assignmentOf(sorted)
	value = appendTasks(value, assignment.Active, held)
	value = appendTasks(value, assignment.Standby, nil)
	return appendTasks(value, nil, nil)
}

func appendTasks(value []byte, list []kmsg.TaskIDs, held roles) []byte {
	return flexible.AppendArray(value, list, func(value []byte, ids kmsg.TaskIDs) []byte {
		value = kbin.AppendCompactString(value, ids.SubtopologyID)
		value = flexible.AppendArray(value, ids.Partitions, kbin.AppendInt32)
		var tags kmsg.Tags
		if held != nil {
			tags.Set(0, flexible.AppendArray(nil, ids.Partitions, func(since []byte, partition int32) []byte {
				task := tasks.Task{Subtopology: ids.SubtopologyID, Partition: partition}
				return kbin.AppendInt32(since, held[role{Task: task, as: active}])
			}))
		}
		return flexible.AppendTags(value, &tags)
	})
}
