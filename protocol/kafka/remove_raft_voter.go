package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(removeRaftVoter, versions{0, 0}, onCluster(acl.Alter, refuseAtTop)) }

// removeRaftVoter ignores the directory id, like addRaftVoter.
func removeRaftVoter(c *call, request *kmsg.RemoveRaftVoterRequest) *kmsg.RemoveRaftVoterResponse {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	err := checkClusterID(c, request.ClusterID)
	if err == nil {
		err = c.system.Quorum.RemoveVoter(ctx, quorum.NodeID(request.VoterID))
	}
	return &kmsg.RemoveRaftVoterResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
}
