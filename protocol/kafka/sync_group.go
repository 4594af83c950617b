package kafka

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(syncGroup, versions{0, 5}, onGroup[*kmsg.SyncGroupRequest](acl.Read, refuseAtTop))
}

func syncGroup(c *call, request *kmsg.SyncGroupRequest) kmsg.Response {
	response := kmsg.NewPtrSyncGroupResponse()
	if request.Version >= 5 && (request.ProtocolType == nil || request.Protocol == nil) {
		return refuseAtTop(request, kerr.InconsistentGroupProtocol)
	}
	assignments := make(map[string][]byte, len(request.GroupAssignment))
	for _, assigned := range request.GroupAssignment {
		assignments[assigned.MemberID] = bytes.Clone(assigned.MemberAssignment)
	}
	sync := group.SyncRequest{
		Group: request.Group, Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation, ProtocolType: request.ProtocolType, Protocol: request.Protocol, Assignments: assignments,
	}
	*request = kmsg.SyncGroupRequest{Version: request.Version}
	c.wire.LeaveBudget()

	synced, err := coordinator.Ask[group.SyncResult](c.ctx, c.system.Groups.ToChange(sync.Group), (*group.Machine).Sync, sync)
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // Clients do not expect that code here. This one makes them rejoin.
	}
	if response.ErrorCode = refusal.Code(err); err == nil {
		response.ProtocolType, response.Protocol, response.MemberAssignment = &synced.ProtocolType, &synced.Protocol, synced.Assignment
	}
	return response
}
