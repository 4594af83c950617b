package kafka

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(readShareGroupStateSummary, versions{0, 1}, onCluster(acl.ClusterAction, refuseThroughout))
}

func readShareGroupStateSummary(c *call, request *kmsg.ReadShareGroupStateSummaryRequest) *kmsg.ReadShareGroupStateSummaryResponse {
	response := kmsg.NewPtrReadShareGroupStateSummaryResponse()
	state := shareStateCall{group: request.GroupID}
	for _, topic := range request.Topics {
		answers := addShareTopic(&state, topic.TopicID, topic.Partitions, shareLook, answerShareLook)
		response.Topics = append(response.Topics, kmsg.ReadShareGroupStateSummaryResponseTopic{TopicID: topic.TopicID, Partitions: answers})
	}
	state.run(c)
	return response
}

func shareLook(p kmsg.ReadShareGroupStateSummaryRequestTopicPartition) (int32, delivery.Request) {
	return p.Partition, delivery.Request{Action: delivery.Look}
}

func answerShareLook(partition int32, outcome shares.Outcome) kmsg.ReadShareGroupStateSummaryResponseTopicPartition {
	if errors.Is(outcome.Err, delivery.ErrUninitialized) {
		outcome = shares.Outcome{Result: delivery.Result{Start: delivery.Unset}}
	}
	answer := kmsg.NewReadShareGroupStateSummaryResponseTopicPartition()
	answer.Partition, answer.StartOffset = partition, int64(outcome.Start)
	answer.ErrorCode, answer.ErrorMessage = refusal.Code(outcome.Err), refusal.Message(outcome.Err)
	answer.StateEpoch, answer.LeaderEpoch = outcome.StateEpoch, max(int32(outcome.LeaderEpoch), 0)
	if outcome.Err == nil && outcome.Start != delivery.Unset {
		answer.DeliveryCompleteCount = int32(min(outcome.Finished, math.MaxInt32))
	}
	return answer
}
