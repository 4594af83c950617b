package kafka

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(heartbeat, versions{0, 4}, onGroup[*kmsg.HeartbeatRequest](acl.Read, refuseAtTop))
}

func heartbeat(c *call, request *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	beat := group.HeartbeatRequest{
		Group: request.Group, Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation,
	}
	_, err := coordinator.Look(c.ctx, c.system.Groups.ToChange(beat.Group), func(m *group.Machine) (struct{}, error) {
		return struct{}{}, m.Heartbeat(time.Now(), beat)
	})
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = nil // Clients do not expect that code here, and sessions start only after the load.
	}
	return &kmsg.HeartbeatResponse{ErrorCode: refusal.Code(err)}
}
