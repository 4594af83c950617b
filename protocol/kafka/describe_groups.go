package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeGroups, versions{0, 6}, perResource) }

func describeGroups(c *call, request *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	response := kmsg.NewPtrDescribeGroupsResponse()
	for _, id := range distinct(request.Groups) {
		var description group.Description
		err := c.Authorize(acl.Describe, acl.Group(id))
		if err == nil {
			description, err = c.system.Groups.Describe(c.ctx, id)
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			if description.State = group.Dead; request.Version < 6 {
				err = nil
			}
		}
		described := kmsg.NewDescribeGroupsResponseGroup()
		described.Group, described.ErrorCode, described.ErrorMessage = id, refusal.Code(err), refusal.Message(err)
		described.State, described.ProtocolType, described.Protocol = string(description.State), description.ProtocolType, description.Protocol
		if err == nil && request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = operationsOn(c, acl.Group(id))
		}
		for _, member := range description.Members {
			described.Members = append(described.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID, ClientHost: member.ClientHost,
				ProtocolMetadata: member.Metadata, MemberAssignment: member.Assignment,
			})
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}
