package sharefetch

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/storage/refusal"
)

// answer is what a reply says of one partition.
type answer struct {
	id          metadata.PartitionID
	err, ackErr error
	records     *portion // Nil if none were acquired.
	acquired    []delivery.Span
}

// answers is the partitions that a reply names.
type answers struct {
	all    []*answer
	places map[metadata.PartitionID]*answer
}

func (as *answers) of(id metadata.PartitionID) *answer {
	if as.places[id] == nil {
		as.places[id] = &answer{id: id}
		as.all = append(as.all, as.places[id])
	}
	return as.places[id]
}

// byTopic returns the answers of each topic, in order of partition.
func (as *answers) byTopic() (topics [][]*answer) {
	slices.SortFunc(as.all, func(a, b *answer) int { return metadata.ComparePartitions(a.id, b.id) })
	for i, a := range as.all {
		if i == 0 || a.id.Topic != as.all[i-1].id.Topic {
			topics = append(topics, nil)
		}
		topics[len(topics)-1] = append(topics[len(topics)-1], a)
	}
	return topics
}

func (as *answers) release() {
	for _, a := range as.all {
		if a.records != nil {
			a.records.Release()
		}
	}
}

func (r *request) acknowledgeResponse() *kmsg.ShareAcknowledgeResponse {
	response := &kmsg.ShareAcknowledgeResponse{AcquisitionLockTimeoutMillis: int32(r.shares().Settings(r.group).LockDuration.Milliseconds())}
	for _, some := range r.answers.byTopic() {
		topic := kmsg.ShareAcknowledgeResponseTopic{TopicID: some[0].id.Topic}
		for _, a := range some {
			topic.Partitions = append(topic.Partitions, kmsg.ShareAcknowledgeResponseTopicPartition{
				Partition: a.id.Index, ErrorCode: refusal.Code(a.ackErr), ErrorMessage: refusal.Message(a.ackErr),
			})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

// Reply is a ShareFetch response whose records stay where they lie until they are sent.
type Reply struct {
	kmsg.ShareFetchResponse
	conn.Payload
}

// describe moves the answers into the reply.
func (f *fetching) describe() {
	reply := f.reply
	reply.Version = f.asked.Version
	reply.AcquisitionLockTimeoutMillis = int32(f.configs.LockDuration.Milliseconds())
	for i, some := range f.answers.byTopic() {
		topic := kmsg.ShareFetchResponseTopic{TopicID: some[0].id.Topic}
		for j, a := range some {
			topic.Partitions = append(topic.Partitions, f.describePartition(a))
			if a.records != nil {
				reply.Parts = append(reply.Parts, conn.Part{Topic: i, Partition: j, Records: a.records, InMemory: true})
			}
		}
		reply.Topics = append(reply.Topics, topic)
	}
}

func (f *fetching) describePartition(a *answer) kmsg.ShareFetchResponseTopicPartition {
	p := kmsg.ShareFetchResponseTopicPartition{
		Partition: a.id.Index, ErrorCode: refusal.Code(a.err), ErrorMessage: refusal.Message(a.err),
		AcknowledgeErrorCode: refusal.Code(a.ackErr), AcknowledgeErrorMessage: refusal.Message(a.ackErr),
	}
	for _, span := range a.acquired {
		p.AcquiredRecords = append(p.AcquiredRecords, kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{
			FirstOffset: int64(span.Range.First), LastOffset: int64(span.Range.End - 1), DeliveryCount: span.Deliveries,
		})
	}
	if !errors.Is(a.err, kerr.NotLeaderForPartition) && !errors.Is(a.err, kerr.FencedLeaderEpoch) {
		return p
	}
	p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = -1, -1
	if leader, epoch, known := f.NewLeader(a.id, a.err); known {
		p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = leader.NodeID, epoch
		sameNode := func(named kmsg.ShareFetchResponseNodeEndpoint) bool { return named.NodeID == leader.NodeID }
		if !slices.ContainsFunc(f.reply.NodeEndpoints, sameNode) {
			endpoint := kmsg.ShareFetchResponseNodeEndpoint{NodeID: leader.NodeID, Host: leader.Host, Port: leader.Port, Rack: leader.Rack}
			f.reply.NodeEndpoints = append(f.reply.NodeEndpoints, endpoint)
		}
	}
	return p
}

// noTags ends a structure that has no tagged fields.
const noTags = 0

// AppendAround encodes a reply of version 1 or 2, less the records themselves: kmsg's encoder would copy them.
// gaps[i] is the position in dst where reply.Parts[i] belongs.
func (reply *Reply) AppendAround(dst []byte) (_ []byte, gaps []int) {
	dst = kbin.AppendInt32(dst, reply.ThrottleMillis)
	dst = appendError(dst, reply.ErrorCode, reply.ErrorMessage)
	dst = kbin.AppendInt32(dst, reply.AcquisitionLockTimeoutMillis)
	dst = kbin.AppendCompactArrayLen(dst, len(reply.Topics))
	parts := reply.Parts
	for i, topic := range reply.Topics {
		dst = kbin.AppendCompactArrayLen(kbin.AppendUuid(dst, topic.TopicID), len(topic.Partitions))
		for j, p := range topic.Partitions {
			dst = appendError(kbin.AppendInt32(dst, p.Partition), p.ErrorCode, p.ErrorMessage)
			dst = appendError(dst, p.AcknowledgeErrorCode, p.AcknowledgeErrorMessage)
			dst = append(kbin.AppendInt32(kbin.AppendInt32(dst, p.CurrentLeader.LeaderID), p.CurrentLeader.LeaderEpoch), noTags)
			if len(parts) > 0 && parts[0].Topic == i && parts[0].Partition == j {
				dst = kbin.AppendCompactArrayLen(dst, parts[0].Records.Size())
				gaps, parts = append(gaps, len(dst)), parts[1:]
			} else {
				dst = kbin.AppendCompactArrayLen(dst, 0)
			}
			dst = kbin.AppendCompactArrayLen(dst, len(p.AcquiredRecords))
			for _, acquired := range p.AcquiredRecords {
				dst = kbin.AppendInt64(kbin.AppendInt64(dst, acquired.FirstOffset), acquired.LastOffset)
				dst = append(kbin.AppendInt16(dst, acquired.DeliveryCount), noTags)
			}
			dst = append(dst, noTags)
		}
		dst = append(dst, noTags)
	}
	dst = kbin.AppendCompactArrayLen(dst, len(reply.NodeEndpoints))
	for _, node := range reply.NodeEndpoints {
		dst = kbin.AppendCompactString(kbin.AppendInt32(dst, node.NodeID), node.Host)
		dst = append(kbin.AppendCompactNullableString(kbin.AppendInt32(dst, node.Port), node.Rack), noTags)
	}
	return append(dst, noTags), gaps
}

func appendError(dst []byte, code int16, message *string) []byte {
	return kbin.AppendCompactNullableString(kbin.AppendInt16(dst, code), message)
}
