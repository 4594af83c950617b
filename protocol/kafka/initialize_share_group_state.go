package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(initializeShareGroupState, versions{0, 0}, onCluster(acl.ClusterAction, refuseThroughout))
}

func initializeShareGroupState(c *call, request *kmsg.InitializeShareGroupStateRequest) *kmsg.InitializeShareGroupStateResponse {
	response := kmsg.NewPtrInitializeShareGroupStateResponse()
	state := shareStateCall{group: request.GroupID}
	for _, topic := range request.Topics {
		answers := addShareTopic(&state, topic.TopicID, topic.Partitions, shareReset, answerShareReset)
		response.Topics = append(response.Topics, kmsg.InitializeShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
	}
	state.run(c)
	return response
}

func shareReset(p kmsg.InitializeShareGroupStateRequestTopicPartition) (int32, delivery.Request) {
	return p.Partition, delivery.Request{Action: delivery.Reset, Start: batch.Offset(p.StartOffset), StateEpoch: p.StateEpoch}
}

func answerShareReset(partition int32, outcome shares.Outcome) kmsg.InitializeShareGroupStateResponseTopicPartition {
	return kmsg.InitializeShareGroupStateResponseTopicPartition{
		Partition: partition, ErrorCode: refusal.Code(outcome.Err), ErrorMessage: refusal.Message(outcome.Err),
	}
}
