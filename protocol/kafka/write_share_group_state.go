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
	a := register(writeShareGroupState, versions{0, 1}, onCluster(acl.ClusterAction, refuseThroughout))
	a.fromBroker = func(*peer, kmsg.Request) bool { return true }
}

// writeShareGroupState also carries, in a tagged field, all that Tarn's own brokers ask of share coordinators.
func writeShareGroupState(c *call, request *kmsg.WriteShareGroupStateRequest) *kmsg.WriteShareGroupStateResponse {
	response := kmsg.NewPtrWriteShareGroupStateResponse()
	var state shareStateCall
	for _, topic := range request.Topics {
		answers := make([]kmsg.WriteShareGroupStateResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.WriteShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
		for i, p := range topic.Partitions {
			key := delivery.Key{Group: request.GroupID, Topic: topic.TopicID, Partition: p.Partition}
			answer := &answers[i]
			answer.Default()
			answer.Partition = p.Partition
			state.add(amendment(key, p), func(outcome shares.Outcome) {
				err := whenInitialized(outcome.Err)
				answer.ErrorCode, answer.ErrorMessage = refusal.Code(err), refusal.Message(err)
			})
		}
	}
	state.run(c)
	c.system.Shares.AnswerRelayed(c.ctx, &request.UnknownTags, &response.UnknownTags)
	return response
}

func amendment(key delivery.Key, p kmsg.WriteShareGroupStateRequestTopicPartition) delivery.Request {
	r := delivery.Request{Key: key, Action: delivery.Amend, Start: batch.Offset(p.StartOffset), StateEpoch: p.StateEpoch}
	for _, b := range p.StateBatches {
		offsets := delivery.Range{First: batch.Offset(b.FirstOffset), End: batch.Offset(b.LastOffset) + 1}
		r.Restored = append(r.Restored, delivery.Span{Range: offsets, State: delivery.State(b.DeliveryState), Deliveries: b.DeliveryCount})
	}
	return r
}
