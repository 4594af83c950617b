package kafka

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(joinGroup, versions{0, 9}, onGroup[*kmsg.JoinGroupRequest](acl.Read, refuseAtTop))
}

func joinGroup(c *call, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	join := group.JoinRequest{
		Group:             request.Group,
		Identity:          group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		ClientID:          c.clientID,
		ClientHost:        clientHost(c),
		SessionTimeout:    time.Duration(request.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      request.ProtocolType,
		RequireMemberID:   request.Version >= 4,
		CanSkipAssignment: request.Version >= 9,
	}
	if request.RebalanceTimeoutMillis < 0 { // Version 0 has no such field.
		join.RebalanceTimeout = join.SessionTimeout
	}
	for _, protocol := range request.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: protocol.Name, Metadata: bytes.Clone(protocol.Metadata)})
	}
	*request = kmsg.JoinGroupRequest{Version: request.Version}
	c.wire.LeaveBudget()

	joined, err := coordinator.Ask[group.JoinResult](c.ctx, c.system.Groups.ToChange(join.Group), (*group.Machine).Join, join)
	response := kmsg.NewPtrJoinGroupResponse()
	response.ErrorCode, response.MemberID = refusal.Code(err), joined.MemberID
	if err != nil {
		return response
	}
	response.Generation, response.LeaderID, response.SkipAssignment = joined.Generation, joined.LeaderID, joined.SkipAssignment
	response.ProtocolType, response.Protocol = &joined.ProtocolType, &joined.Protocol
	for _, member := range joined.Members {
		response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
			MemberID: member.MemberID, InstanceID: member.InstanceID, ProtocolMetadata: member.Metadata,
		})
	}
	return response
}
