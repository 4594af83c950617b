package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(consumerGroupDescribe, versions{0, 1}, perResource) }

// The protocol that a member speaks.
const classicMemberType, consumerMemberType = 0, 1

func consumerGroupDescribe(c *call, request *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	response := kmsg.NewPtrConsumerGroupDescribeResponse()
	for _, id := range distinct(request.Groups) {
		description, err := visibleConsumerGroup(c, id)
		described := kmsg.NewConsumerGroupDescribeResponseGroup()
		described.Group, described.ErrorCode, described.ErrorMessage = id, refusal.Code(err), refusal.Message(err)
		described.State, described.AssignorName = string(description.State), description.Assignor
		described.Epoch, described.AssignmentEpoch = description.Epoch, description.TargetEpoch
		if err == nil && request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = operationsOn(c, acl.Group(id))
		}
		for _, member := range description.Members {
			described.Members = append(described.Members, describeConsumer(member))
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// visibleConsumerGroup refuses a group whose assignments name a topic that the client may not describe.
func visibleConsumerGroup(c *call, id string) (none consumer.Description, err error) {
	if err := c.Authorize(acl.Describe, acl.Group(id)); err != nil {
		return none, err
	}
	to := c.system.Groups.ToRead(id)
	if id == "" {
		to.Err = kerr.InvalidGroupID
	}
	description, err := coordinator.Ask[consumer.Description](c.ctx, to, consumer.Describe, id)
	for _, member := range description.Members {
		for _, topic := range slices.Concat(member.Assignment, member.Target) {
			if c.Authorize(acl.Describe, acl.Topic(topic.Name)) != nil {
				return none, refusal.New(kerr.TopicAuthorizationFailed, "the group reads a topic that %s may not describe", c.client.Principal)
			}
		}
	}
	return description, err
}

func describeConsumer(member consumer.MemberDescription) kmsg.ConsumerGroupDescribeResponseGroupMember {
	described := kmsg.ConsumerGroupDescribeResponseGroupMember{
		MemberID: member.MemberID, InstanceID: member.InstanceID, RackID: member.Rack, MemberEpoch: member.Epoch,
		ClientID: member.ClientID, ClientHost: member.ClientHost, SubscribedTopics: member.Topics, SubscribedTopicRegex: &member.Regex,
		Assignment: describeAssignment(member.Assignment), TargetAssignment: describeAssignment(member.Target), MemberType: consumerMemberType,
	}
	if member.Classic {
		described.MemberType = classicMemberType
	}
	return described
}

func describeAssignment(topics []group.TopicPartitions) (assignment kmsg.Assignment) {
	for _, topic := range topics {
		assignment.TopicPartitions = append(assignment.TopicPartitions,
			kmsg.AssignmentTopicPartition{TopicID: topic.ID, Topic: topic.Name, Partitions: topic.Partitions})
	}
	return assignment
}
