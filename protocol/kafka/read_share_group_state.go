package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(readShareGroupState, versions{0, 0}, onCluster(acl.ClusterAction, refuseThroughout))
}

func readShareGroupState(c *call, request *kmsg.ReadShareGroupStateRequest) *kmsg.ReadShareGroupStateResponse {
	response := kmsg.NewPtrReadShareGroupStateResponse()
	var state shareStateCall
	for _, topic := range request.Topics {
		answers := make([]kmsg.ReadShareGroupStateResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ReadShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
		for i, p := range topic.Partitions {
			key := delivery.Key{Group: request.GroupID, Topic: topic.TopicID, Partition: p.Partition}
			answer := &answers[i]
			answer.Default()
			answer.Partition = p.Partition
			state.add(delivery.Request{Key: key, Action: delivery.Inspect}, func(outcome shares.Outcome) {
				err := whenInitialized(outcome.Err)
				answer.ErrorCode, answer.ErrorMessage = refusal.Code(err), refusal.Message(err)
				answer.StateEpoch, answer.StartOffset = outcome.StateEpoch, int64(outcome.Start)
				answer.StateBatches = each(outcome.Spans, describeSpan)
			})
		}
	}
	state.run(c)
	return response
}

func describeSpan(span delivery.Span) kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch {
	return kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch{
		FirstOffset: int64(span.Range.First), LastOffset: int64(span.Range.End - 1), DeliveryState: int8(span.State), DeliveryCount: span.Deliveries,
	}
}
