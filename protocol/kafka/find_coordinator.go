package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(findCoordinator, versions{0, 6}, perResource) }

const groupCoordinator, transactionCoordinator = 0, 1

func findCoordinator(c *call, request *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := context.WithTimeout(c.ctx, autoCreateTimeout)
	defer cancel()
	response := kmsg.NewPtrFindCoordinatorResponse()
	if request.Version < 4 {
		found := coordinatorFor(ctx, c, request.CoordinatorType, request.CoordinatorKey)
		response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
		response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
	}
	for _, key := range request.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, coordinatorFor(ctx, c, request.CoordinatorType, key))
	}
	return response
}

func coordinatorFor(ctx context.Context, c *call, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	refuse := func(err error) kmsg.FindCoordinatorResponseCoordinator {
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	}
	topic, resource := metadata.OffsetsTopic, acl.Group(key)
	if kind == transactionCoordinator {
		topic, resource = metadata.TransactionsTopic, acl.TransactionalID(key)
	} else if kind != groupCoordinator {
		return refuse(refusal.New(kerr.InvalidRequest, "share groups are not supported"))
	}
	if err := c.Authorize(acl.Describe, resource); err != nil {
		return refuse(err)
	}
	node, err := c.system.FindCoordinator(ctx, topic, key)
	if err != nil {
		return refuse(err)
	}
	at, reachable := c.endpoint(node)
	if !reachable {
		return refuse(refusal.New(kerr.CoordinatorNotAvailable, "broker %d does not advertise the listener %s", node.ID, c.wire.Conn.Listener))
	}
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: int32(node.ID), Host: at.Host, Port: at.Port}
}
