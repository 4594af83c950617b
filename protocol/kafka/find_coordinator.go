package kafka

import (
	"cmp"
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(findCoordinator, versions{0, 6}, perResource) }

const groupCoordinator, transactionCoordinator, shareCoordinator = 0, 1, 2

func findCoordinator(c *call, request *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := context.WithTimeout(c.ctx, autoCreateTimeout)
	defer cancel()
	response := kmsg.NewPtrFindCoordinatorResponse()
	if request.Version < 4 {
		found := coordinatorFor(ctx, c, request, request.CoordinatorKey)
		response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
		response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
	}
	for _, key := range request.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, coordinatorFor(ctx, c, request, key))
	}
	return response
}

func coordinatorFor(ctx context.Context, c *call, request *kmsg.FindCoordinatorRequest, key string) kmsg.FindCoordinatorResponseCoordinator {
	refuse := func(err error) kmsg.FindCoordinatorResponseCoordinator {
		return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	}
	topic, err := coordinatorTopic(c, request, key)
	if err != nil {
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

// shareKey matches a group, a topic's id and a partition.
var shareKey = regexp.MustCompile(`(?s)^.+:[\w-]{22}:\d+$`)

// coordinatorTopic returns the internal topic that holds a key, if the client may ask for its coordinator.
func coordinatorTopic(c *call, request *kmsg.FindCoordinatorRequest, key string) (string, error) {
	switch kind := request.CoordinatorType; {
	case kind == groupCoordinator:
		return metadata.OffsetsTopic, c.Authorize(acl.Describe, acl.Group(key))
	case kind == transactionCoordinator:
		return metadata.TransactionsTopic, c.Authorize(acl.Describe, acl.TransactionalID(key))
	case kind != shareCoordinator || request.Version < 6:
		return "", refusal.New(kerr.InvalidRequest, "version %d has no coordinator of type %d", request.Version, kind)
	}
	err := c.Authorize(acl.ClusterAction, acl.Cluster())
	if err == nil && !shareKey.MatchString(key) {
		err = refusal.New(kerr.InvalidRequest, "the key of a share coordinator has the form group:topicId:partition")
	}
	return metadata.ShareStateTopic, cmp.Or(err, c.system.View().Require(metadata.Format2, "a share group"))
}
