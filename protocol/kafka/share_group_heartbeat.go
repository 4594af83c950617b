package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(shareGroupHeartbeat, versions{1, 1}, whole(mayShare, refuseAtTop)) }

func shareGroupHeartbeat(c *call, request *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	result, err := c.system.Groups.ShareHeartbeat(c.ctx, share.HeartbeatRequest{
		Group: request.GroupID, MemberID: request.MemberID, Epoch: request.MemberEpoch,
		ClientID: c.clientID, ClientHost: clientHost(c), Rack: request.RackID, Topics: request.SubscribedTopicNames,
	})
	response := &kmsg.ShareGroupHeartbeatResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	if err != nil {
		return response
	}
	response.MemberID, response.MemberEpoch = &request.MemberID, result.Epoch
	response.HeartbeatIntervalMillis = int32(result.Interval.Milliseconds())
	if result.Assignment != nil {
		response.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{TopicPartitions: each(*result.Assignment, shareAssignment)}
	}
	return response
}

func shareAssignment(topic group.TopicPartitions) kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition {
	return kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: topic.ID, Partitions: topic.Partitions}
}

func mayShare(c *call, r *kmsg.ShareGroupHeartbeatRequest) error {
	return maySubscribe(c, r.GroupID, r.SubscribedTopicNames)
}
