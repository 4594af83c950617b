package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(leaveGroup, versions{0, 5}, onGroup[*kmsg.LeaveGroupRequest](acl.Read, refuseAtTop))
}

func leaveGroup(c *call, request *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	leave, single := group.LeaveRequest{Group: request.Group}, request.Version < 3
	if single {
		leave.Members = []group.Identity{{MemberID: request.MemberID}}
	}
	for _, member := range request.Members {
		leave.Members = append(leave.Members, group.Identity{MemberID: member.MemberID, InstanceID: member.InstanceID})
	}
	outcomes, err := coordinator.Ask[[]error](c.ctx, c.system.Groups.ToChange(leave.Group), (*group.Machine).Leave, leave)
	if err == nil && single {
		err = outcomes[0]
	}
	response := &kmsg.LeaveGroupResponse{ErrorCode: refusal.Code(err)}
	if err == nil {
		for i, member := range request.Members {
			response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
				MemberID: member.MemberID, InstanceID: member.InstanceID, ErrorCode: refusal.Code(outcomes[i]),
			})
		}
	}
	return response
}
