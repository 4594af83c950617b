package fetch

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// AppendAround encodes a Fetch reply, version 4 or later, less the records themselves: kmsg's
// encoder would copy them. gaps[i] is the position in dst where reply.Parts[i] belongs.
func (reply *Reply) AppendAround(dst []byte) (_ []byte, gaps []int) {
	e := encoder{dst: dst, version: reply.Version, flexible: reply.IsFlexible()}
	e.int32(reply.ThrottleMillis)
	if e.version >= 7 {
		e.dst = kbin.AppendInt16(e.dst, reply.ErrorCode)
		e.int32(reply.SessionID)
	}
	parts := reply.Parts
	e.length(len(reply.Topics))
	for i := range reply.Topics {
		topic := &reply.Topics[i]
		switch {
		case e.version >= 13:
			e.dst = append(e.dst, topic.TopicID[:]...)
		case e.flexible:
			e.dst = kbin.AppendCompactString(e.dst, topic.Topic)
		default:
			e.dst = kbin.AppendString(e.dst, topic.Topic)
		}
		e.length(len(topic.Partitions))
		for j := range topic.Partitions {
			e.partitionHead(&topic.Partitions[j])
			if len(parts) > 0 && parts[0].Topic == i && parts[0].Partition == j {
				e.length(parts[0].Records.Size())
				gaps, parts = append(gaps, len(e.dst)), parts[1:]
			} else {
				e.length(0)
			}
			e.partitionTags(&topic.Partitions[j])
		}
		e.tags()
	}
	e.tags(brokersField(reply.Brokers))
	return e.dst, gaps
}

type encoder struct {
	dst      []byte
	version  int16
	flexible bool
}

func (e *encoder) partitionHead(p *kmsg.FetchResponseTopicPartition) {
	e.int32(p.Partition)
	e.dst = kbin.AppendInt16(e.dst, p.ErrorCode)
	e.int64(p.HighWatermark)
	e.int64(p.LastStableOffset)
	if e.version >= 5 {
		e.int64(p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		e.length(-1)
	} else {
		e.length(len(p.AbortedTransactions))
	}
	for _, aborted := range p.AbortedTransactions {
		e.int64(aborted.ProducerID)
		e.int64(aborted.FirstOffset)
		e.tags()
	}
	if e.version >= 11 {
		e.int32(p.PreferredReadReplica)
	}
}

func (e *encoder) partitionTags(p *kmsg.FetchResponseTopicPartition) {
	var diverging, leader []byte // Each ends with its own, empty, tags.
	if at := p.DivergingEpoch; at.Epoch != -1 || at.EndOffset != -1 {
		diverging = append(kbin.AppendInt64(kbin.AppendInt32(nil, at.Epoch), at.EndOffset), 0)
	}
	if current := p.CurrentLeader; current.LeaderID != -1 || current.LeaderEpoch != -1 {
		leader = append(kbin.AppendInt32(kbin.AppendInt32(nil, current.LeaderID), current.LeaderEpoch), 0)
	}
	e.tags(diverging, leader)
}

func brokersField(brokers []kmsg.FetchResponseBroker) []byte {
	if len(brokers) == 0 {
		return nil
	}
	field := kbin.AppendCompactArrayLen(nil, len(brokers))
	for _, broker := range brokers {
		field = kbin.AppendCompactString(kbin.AppendInt32(field, broker.NodeID), broker.Host)
		field = append(kbin.AppendCompactNullableString(kbin.AppendInt32(field, broker.Port), broker.Rack), 0)
	}
	return field
}

// tags writes a struct's tagged fields. Each field's tag is its position, and nil ones are left out.
func (e *encoder) tags(fields ...[]byte) {
	if !e.flexible {
		return
	}
	countAt := len(e.dst)
	e.dst = append(e.dst, 0)
	for tag, field := range fields {
		if field != nil {
			e.dst[countAt]++
			e.dst = append(kbin.AppendUvarint(kbin.AppendUvarint(e.dst, uint32(tag)), uint32(len(field))), field...)
		}
	}
}

// length writes the length of an array or of bytes; -1 is null.
func (e *encoder) length(n int) {
	if e.flexible {
		e.dst = kbin.AppendUvarint(e.dst, uint32(n+1))
	} else {
		e.int32(int32(n))
	}
}

func (e *encoder) int32(n int32) { e.dst = kbin.AppendInt32(e.dst, n) }
func (e *encoder) int64(n int64) { e.dst = kbin.AppendInt64(e.dst, n) }
