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
	var state shareStateCall
	for _, topic := range request.Topics {
		answers := make([]kmsg.DeleteShareGroupStateResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.DeleteShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
		for i, p := range topic.Partitions {
			key := delivery.Key{Group: request.GroupID, Topic: topic.TopicID, Partition: p.Partition}
			answer := &answers[i]
			answer.Default()
			answer.Partition = p.Partition
			state.add(delivery.Request{Key: key, Action: delivery.Delete}, func(outcome shares.Outcome) {
				answer.ErrorCode, answer.ErrorMessage = refusal.Code(outcome.Err), refusal.Message(outcome.Err)
			})
		}
	}
	state.run(c)
	return response
}
