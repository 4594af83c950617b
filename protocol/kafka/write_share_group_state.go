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
	state := shareStateCall{group: request.GroupID}
	for _, topic := range request.Topics {
		answers := addShareTopic(&state, topic.TopicID, topic.Partitions, shareAmendment, answerShareAmendment)
		response.Topics = append(response.Topics, kmsg.WriteShareGroupStateResponseTopic{TopicID: topic.TopicID, Partitions: answers})
	}
	state.run(c)
	c.system.Shares.AnswerRelayed(c.ctx, &request.UnknownTags, &response.UnknownTags)
	return response
}

func shareAmendment(p kmsg.WriteShareGroupStateRequestTopicPartition) (int32, delivery.Request) {
	r := delivery.Request{Action: delivery.Amend, Start: batch.Offset(p.StartOffset), StateEpoch: p.StateEpoch}
	for _, b := range p.StateBatches {
		offsets := delivery.Range{First: batch.Offset(b.FirstOffset), End: batch.Offset(b.LastOffset) + 1}
		r.Restored = append(r.Restored, delivery.Span{Range: offsets, State: delivery.State(b.DeliveryState), Deliveries: b.DeliveryCount})
	}
	return p.Partition, r
}

func answerShareAmendment(partition int32, outcome shares.Outcome) kmsg.WriteShareGroupStateResponseTopicPartition {
	err := whenInitialized(outcome.Err)
	return kmsg.WriteShareGroupStateResponseTopicPartition{
		Partition: partition, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
	}
}
