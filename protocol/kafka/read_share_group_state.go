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
	state := shareStateCall{group: request.GroupID}
	for _, topic := range request.Topics {
		answers := addShareTopic(&state, topic.TopicID, topic.Partitions, shareInspection, answerShareInspection)
		response.Topics = append(response.Topics, kmsg.ReadShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
	}
	state.run(c)
	return response
}

func shareInspection(p kmsg.ReadShareGroupStateRequestTopicPartition) (int32, delivery.Request) {
	return p.Partition, delivery.Request{Action: delivery.Inspect}
}

func answerShareInspection(partition int32, outcome shares.Outcome) kmsg.ReadShareGroupStateResponseTopicPartition {
	err := whenInitialized(outcome.Err)
	return kmsg.ReadShareGroupStateResponseTopicPartition{
		Partition: partition, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		StateEpoch: outcome.StateEpoch, StartOffset: int64(outcome.Start), StateBatches: each(outcome.Spans, describeSpan),
	}
}

func describeSpan(span delivery.Span) kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch {
	return kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch{
		FirstOffset: int64(span.Range.First), LastOffset: int64(span.Range.End - 1), DeliveryState: int8(span.State), DeliveryCount: span.Deliveries,
	}
}
