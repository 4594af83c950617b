package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(consumerGroupHeartbeat, versions{0, 1}, whole(mayConsume, refuseAtTop)) }

func consumerGroupHeartbeat(c *call, request *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	heartbeat := consumer.HeartbeatRequest{
		Group: request.Group, Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Epoch: request.MemberEpoch, ClientID: c.clientID, ClientHost: clientHost(c), Client: c.client, Rack: request.RackID,
		Topics: request.SubscribedTopicNames, Regex: request.SubscribedTopicRegex, Assignor: request.ServerAssignor,
		MayLackMemberID: request.Version == 0,
	}
	if request.RebalanceTimeoutMillis >= 0 {
		heartbeat.RebalanceTimeout = new(time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond)
	}
	if request.Topics != nil {
		heartbeat.Owned = make([]group.TopicPartitions, len(request.Topics))
	}
	for i, topic := range request.Topics {
		heartbeat.Owned[i] = group.TopicPartitions{ID: topic.TopicID, Partitions: topic.Partitions}
	}

	result, err := c.system.Groups.ConsumerHeartbeat(c.ctx, heartbeat)
	response := &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	if err != nil {
		return response
	}
	response.MemberID, response.MemberEpoch = &result.MemberID, result.Epoch
	response.HeartbeatIntervalMillis = int32(result.Interval.Milliseconds())
	if result.Assignment != nil {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{Topics: each(*result.Assignment, consumerAssignment)}
	}
	return response
}

func consumerAssignment(topic group.TopicPartitions) kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic {
	return kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic.ID, Partitions: topic.Partitions}
}

// mayConsume judges only the topics that a member names. Its group leaves those that it may not describe
// out of a regular expression's matches.
func mayConsume(c *call, r *kmsg.ConsumerGroupHeartbeatRequest) error {
	return maySubscribe(c, r.Group, r.SubscribedTopicNames)
}
