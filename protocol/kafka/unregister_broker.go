package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/admin"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(unregisterBroker), versions{0, 0}, onCluster(acl.Alter, refuseAtTop)) }

func unregisterBroker(c *call, request *kmsg.UnregisterBrokerRequest) *kmsg.UnregisterBrokerResponse {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	err := admin.Unregister(ctx, c.system.Node, metadata.NodeID(request.BrokerID))
	return &kmsg.UnregisterBrokerResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
}
