package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(streamsGroupDescribe, versions{0, 0}, perResource) }

func streamsGroupDescribe(c *call, request *kmsg.StreamsGroupDescribeRequest) *kmsg.StreamsGroupDescribeResponse {
	response := kmsg.NewPtrStreamsGroupDescribeResponse()
	for _, id := range distinct(request.Groups) {
		description, err := visibleStreamsGroup(c, id)
		described := kmsg.NewStreamsGroupDescribeResponseGroup()
		described.Group, described.ErrorCode, described.ErrorMessage = id, refusal.Code(err), refusal.Message(err)
		if err == nil {
			described.State, described.Epoch, described.AssignmentEpoch = string(description.State), description.Epoch, description.TargetEpoch
			described.Topology = &kmsg.StreamsGroupDescribeResponseGroupTopology{
				Epoch: description.TopologyEpoch, Subtopologies: each(description.Subtopologies, describeSubtopology),
			}
			described.Members = each(description.Members, describeStreamsMember)
		}
		if err == nil && request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = operationsOn(c, acl.Group(id))
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// visibleStreamsGroup refuses a group whose topology names a topic that the client may not describe.
func visibleStreamsGroup(c *call, id string) (none streams.Description, err error) {
	if err := c.Authorize(acl.Describe, acl.Group(id)); err != nil {
		return none, err
	}
	to := c.system.Groups.ToRead(id)
	if id == "" {
		to.Err = kerr.InvalidGroupID
	}
	description, err := coordinator.Ask[streams.Description](c.ctx, to, streams.Describe, id)
	for _, topic := range topology.Topics(description.Subtopologies) {
		if c.Authorize(acl.Describe, acl.Topic(topic)) != nil {
			return none, refusal.New(kerr.TopicAuthorizationFailed, "the group uses a topic that %s may not describe", c.client.Principal)
		}
	}
	return description, err
}

func describeSubtopology(s topology.Subtopology) kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology {
	return kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology{
		SubtopologyID: s.SubtopologyID, SourceTopics: s.SourceTopics, RepartitionSinkTopics: s.RepartitionSinkTopics,
		StateChangelogTopics: s.StateChangelogTopics, RepartitionSourceTopics: s.RepartitionSourceTopics,
	}
}

func describeStreamsMember(member streams.MemberDescription) kmsg.StreamsGroupDescribeResponseGroupMember {
	described := kmsg.StreamsGroupDescribeResponseGroupMember{
		MemberID: member.ID, MemberEpoch: member.Epoch, RackID: member.Rack, ClientID: member.ClientID, ClientHost: member.ClientHost,
		TopologyEpoch: member.TopologyEpoch, ProcessID: member.Process,
		Assignment:       kmsg.StreamsAssignment{ActiveTasks: member.Assignment.Active, StandbyTasks: member.Assignment.Standby},
		TargetAssignment: kmsg.StreamsAssignment{ActiveTasks: member.Target.Active, StandbyTasks: member.Target.Standby},
	}
	if member.Endpoint != nil {
		described.UserEndpoint = &kmsg.StreamsGroupDescribeResponseGroupMemberUserEndpoint{Host: member.Endpoint.Host, Port: member.Endpoint.Port}
	}
	for _, key := range slices.Sorted(maps.Keys(member.Tags)) {
		described.ClientTags = append(described.ClientTags, kmsg.StreamsGroupDescribeResponseGroupMemberClientTag{Key: key, Value: member.Tags[key]})
	}
	return described
}
