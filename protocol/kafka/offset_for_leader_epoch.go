package kafka

import (
	"cmp"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/outline"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(offsetForLeaderEpoch, versions{0, 4}, perResource) }

func offsetForLeaderEpoch(c *call, request *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	view, response := c.system.View(), kmsg.NewPtrOffsetForLeaderEpochResponse()
	var answers sync.WaitGroup
	for _, topic := range request.Topics {
		partitions := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: partitions})
		var denied error
		if request.ReplicaID < 0 {
			denied = c.authorizeUnless(acl.ClusterAction, acl.Describe, acl.Topic(topic.Topic))
		} else if c.Authorize(acl.ClusterAction, acl.Cluster()) != nil {
			denied = kerr.TopicAuthorizationFailed
		}
		for i, asked := range topic.Partitions {
			m := &msg.EndOfEpoch{Epoch: batch.LeaderEpoch(asked.LeaderEpoch), LeaderEpoch: batch.LeaderEpoch(asked.CurrentLeaderEpoch)}
			answers.Add(1)
			m.To = func(at replica.EpochEnd, err error) {
				if err != nil {
					at = replica.EpochEnd{Epoch: -1, End: -1}
				}
				partitions[i] = kmsg.OffsetForLeaderEpochResponseTopicPartition{
					ErrorCode: refusal.Code(err), Partition: asked.Partition, LeaderEpoch: int32(at.Epoch), EndOffset: int64(at.End),
				}
				answers.Done()
			}
			if actor, err := view.TopicByName(topic.Topic).Partition(asked.Partition); denied != nil || err != nil {
				m.Fail(cmp.Or(denied, err))
			} else {
				actor.EndOfEpoch(m)
			}
		}
	}
	answers.Wait()
	if request.ReplicaID >= 0 { // Only brokers are answered without an error.
		outline.Answer(c.ctx, view, request, response)
	}
	return response
}
