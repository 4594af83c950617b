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
	var state shareStateCall
	for _, topic := range request.Topics {
		answers := make([]kmsg.ReadShareGroupStateSummaryResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ReadShareGroupStateSummaryResponseTopic{TopicID: topic.TopicID, Partitions: answers})
		for i, p := range topic.Partitions {
			key := delivery.Key{Group: request.GroupID, Topic: topic.TopicID, Partition: p.Partition}
			answer := &answers[i]
			answer.Default()
			answer.Partition = p.Partition
			state.add(delivery.Request{Key: key}, func(outcome shares.Outcome) {
				if errors.Is(outcome.Err, delivery.ErrUninitialized) {
					outcome = shares.Outcome{Result: delivery.Result{Start: delivery.Unset}}
				}
				answer.ErrorCode, answer.ErrorMessage = refusal.Code(outcome.Err), refusal.Message(outcome.Err)
				answer.StateEpoch, answer.LeaderEpoch = outcome.StateEpoch, max(int32(outcome.LeaderEpoch), 0)
				answer.StartOffset = int64(outcome.Start)
				if outcome.Err == nil && outcome.Start != delivery.Unset {
					answer.DeliveryCompleteCount = int32(min(outcome.Finished, math.MaxInt32))
				}
			})
		}
	}
	state.run(c)
	return response
}
