package kafka

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Kafka treats an admin request's timeout of 0 as "do not wait". We wait, but not for long.
const minAdminTimeout = 5 * time.Second

// adminTimeoutMillis bounds the admin requests that have no timeout of their own. It is below the
// 30 s after which clients give up, so that they hear the cause.
const adminTimeoutMillis = int32(20 * time.Second / time.Millisecond)

// call is what a handler knows of its request, besides the request itself.
type call struct {
	// ctx ends soon after the client hangs up or the server begins to shut down.
	ctx      context.Context
	system   *actors.System
	client   acl.Client
	clientID string

	wire      *conn.Call
	peer      *peer
	produce   *producing  // Set for a Produce request.
	consulted atomic.Bool // The authorizer has been asked.
}

func newCall(from *peer, wire *conn.Call) call {
	return call{
		ctx: wire.Conn.Ctx, system: from.server.System, client: wire.Client, clientID: wire.ClientID,
		wire: wire, peer: from,
	}
}

// within bounds an admin request by its own timeout.
func (c *call) within(timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.ctx, max(time.Duration(timeoutMillis)*time.Millisecond, minAdminTimeout))
}

// endpoint returns where this connection's client can reach a node, which may be nil.
func (c *call) endpoint(node *metadata.Node) (metadata.Endpoint, bool) {
	if node == nil {
		return metadata.Endpoint{}, false
	}
	return node.Endpoint(c.wire.Conn.Listener)
}

// NewLeader returns the leader to name beside an error that says "not here" (KIP-951).
func (c *call) NewLeader(id metadata.PartitionID, err error) (leader kmsg.FetchResponseBroker, epoch int32, known bool) {
	if !errors.Is(err, kerr.NotLeaderForPartition) && !errors.Is(err, kerr.FencedLeaderEpoch) {
		return leader, -1, false
	}
	// A change of mode refuses requests a moment before the view has its result. This fails only when the connection closes.
	_ = c.system.Supervisor.CatchUp(c.ctx)
	view := c.system.View()
	topic := view.TopicByID(id.Topic)
	if topic == nil || !topic.Has(id.Index) {
		return leader, -1, false
	}
	// After such a change, the client gains from the new epoch even if this broker still serves the partition.
	p := topic.Leadership(id.Index, ownersFor(c, view))
	moved := p.Leader != c.system.ID || errors.Is(err, sequencer.ErrClassic)
	if topic.Partitions[id.Index].Mode() == metadata.Diskless {
		moved = p.LeaderEpoch > 0
	}
	if moved {
		node := view.Nodes[p.Leader]
		if at, reachable := c.endpoint(node); reachable {
			leader = kmsg.FetchResponseBroker{NodeID: int32(node.ID), Host: at.Host, Port: at.Port, Rack: rackOf(node)}
			return leader, int32(p.LeaderEpoch), true
		}
	}
	return leader, -1, false
}

var errUnknownTopicID = refusal.New(kerr.UnknownTopicID, "no topic has that id")

// rackOf returns a node's rack as replies carry it.
func rackOf(node *metadata.Node) *string {
	if node.Rack == "" {
		return nil
	}
	return &node.Rack
}

// clientHost returns the client's address as Java prints one, which tools expect.
func clientHost(c *call) string {
	host, _, _ := net.SplitHostPort(c.wire.Conn.RemoteAddr().String())
	return "/" + host
}
