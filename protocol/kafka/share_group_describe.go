package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(shareGroupDescribe, versions{1, 1}, perResource) }

func shareGroupDescribe(c *call, request *kmsg.ShareGroupDescribeRequest) *kmsg.ShareGroupDescribeResponse {
	response := kmsg.NewPtrShareGroupDescribeResponse()
	for _, id := range distinct(request.GroupIDs) {
		description, err := visibleShareGroup(c, id)
		described := kmsg.NewShareGroupDescribeResponseGroup()
		described.GroupID, described.ErrorCode, described.ErrorMessage = id, refusal.Code(err), refusal.Message(err)
		if err == nil {
			described.GroupState, described.Assignor = string(description.State), share.Assignor
			described.GroupEpoch, described.AssignmentEpoch = description.Epoch, description.TargetEpoch
			described.Members = each(description.Members, describeSharer)
		}
		if err == nil && request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = operationsOn(c, acl.Group(id))
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// visibleShareGroup refuses a group whose assignments name a topic that the client may not describe.
func visibleShareGroup(c *call, id string) (none share.Description, err error) {
	if err := c.Authorize(acl.Describe, acl.Group(id)); err != nil {
		return none, err
	}
	if id == "" {
		return none, kerr.InvalidGroupID
	}
	description, err := coordinator.Ask[share.Description](c.ctx, c.system.Groups.ToRead(id), share.Describe, id)
	for _, member := range description.Members {
		for _, topic := range member.Assignment {
			if c.Authorize(acl.Describe, acl.Topic(topic.Name)) != nil {
				return none, refusal.New(kerr.TopicAuthorizationFailed, "the group reads a topic that %s may not describe", c.client.Principal)
			}
		}
	}
	return description, err
}

func describeSharer(member share.MemberDescription) kmsg.ShareGroupDescribeResponseGroupMember {
	described := kmsg.ShareGroupDescribeResponseGroupMember{
		MemberID: member.ID, RackID: member.Rack, MemberEpoch: member.Epoch,
		ClientID: member.ClientID, ClientHost: member.ClientHost, SubscribedTopicNames: member.Topics,
	}
	for _, topic := range member.Assignment {
		described.Assignment.TopicPartitions = append(described.Assignment.TopicPartitions,
			kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: topic.ID, Topic: topic.Name, Partitions: topic.Partitions})
	}
	return described
}
