package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(deleteShareGroupState, versions{0, 0}, onCluster(acl.ClusterAction, refuseThroughout))
}

func deleteShareGroupState(c *call, request *kmsg.DeleteShareGroupStateRequest) *kmsg.DeleteShareGroupStateResponse {
	response := kmsg.NewPtrDeleteShareGroupStateResponse()
	state := shareStateCall{group: request.GroupID}
	for _, topic := range request.Topics {
		answers := addShareTopic(&state, topic.TopicID, topic.Partitions, shareDeletion, answerShareDeletion)
		response.Topics = append(response.Topics, kmsg.DeleteShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
	}
	state.run(c)
	return response
}

func shareDeletion(p kmsg.DeleteShareGroupStateRequestTopicPartition) (int32, delivery.Request) {
	return p.Partition, delivery.Request{Action: delivery.Delete}
}

func answerShareDeletion(partition int32, outcome shares.Outcome) kmsg.DeleteShareGroupStateResponseTopicPartition {
	return kmsg.DeleteShareGroupStateResponseTopicPartition{
		Partition: partition, ErrorCode: refusal.Code(outcome.Err), ErrorMessage: refusal.Message(outcome.Err),
	}
}
