package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Kafka treats an admin request's timeout of 0 as "do not wait". We wait, but not for long.
const minAdminTimeout = 5 * time.Second

// adminTimeoutMillis bounds the admin requests that have no timeout of their own. It is below the
// 30 s after which clients give up, so that they hear the cause.
const adminTimeoutMillis = int32(20 * time.Second / time.Millisecond)

// call is one request on its way through a connection.
type call struct {
	// ctx ends soon after the client hangs up or the server begins to shut down.
	ctx      context.Context
	system   *actors.System
	conn     *connection
	clientID string
	client   acl.Client

	route         *route
	correlationID int32
	received      time.Time
	request       kmsg.Request
	frame         frame
	share         share
	produce       *produceCall // Set once a Produce request has been started.
	piece         *piece       // Set if the call is only a part of its request.
	consulted     atomic.Bool  // The authorizer has been asked.
	metering
}

// parse decodes a frame. An error closes the connection, as there is no way to say what was wrong.
func (c *connection) parse(f frame) (*call, error) {
	r := kbin.Reader{Src: f.bytes}
	key, version := kmsg.Key(r.Int16()), r.Int16()
	in := &call{
		ctx: c.ctx, system: c.server.System, conn: c, route: c.server.apis[key],
		correlationID: r.Int32(), received: time.Now(), frame: f,
		client: acl.Client{Principal: c.principal, Host: c.host},
	}
	if version < in.route.minVersion || version > in.route.maxVersion {
		if key != kmsg.ApiVersions {
			return nil, fmt.Errorf("%s version %d is not supported", key.Name(), version)
		}
		in.request = &kmsg.ApiVersionsRequest{Version: math.MaxInt16}
		return in, nil
	}
	if length := r.Int16(); length > 0 {
		if id := r.Span(int(length)); string(id) != c.lastClientID {
			c.lastClientID = string(id)
		}
		in.clientID = c.lastClientID
	}
	in.request = key.Request()
	if in.request.SetVersion(version); in.request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	err := r.Complete()
	if err == nil {
		err = in.reserveElements(r.Src)
	}
	if err == nil {
		err = in.request.ReadFrom(r.Src)
	}
	if err != nil {
		in.releaseShare()
		return nil, fmt.Errorf("malformed %s request, version %d: %w", key.Name(), version, err)
	}
	return in, nil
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
	return node.Endpoint(c.conn.listener)
}

// newLeader returns the leader to name beside an error that says "not here" (KIP-951), or nil.
func (c *call) newLeader(view *actors.View, id metadata.PartitionID, err error) (*metadata.Node, int32) {
	if !errors.Is(err, kerr.NotLeaderForPartition) && !errors.Is(err, kerr.FencedLeaderEpoch) {
		return nil, -1
	}
	if p := view.Partition(id); p != nil && p.Leader != c.system.NodeID() {
		if _, reachable := c.endpoint(view.Nodes[p.Leader]); reachable {
			return view.Nodes[p.Leader], int32(p.LeaderEpoch)
		}
	}
	return nil, -1
}

var errUnknownTopicID = refusal.New(kerr.UnknownTopicID, "no topic has that id")

// rackOf returns a node's rack as replies carry it.
func rackOf(node *metadata.Node) *string {
	if node.Rack == "" {
		return nil
	}
	return &node.Rack
}
