package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/lab"
	"github.com/tarnlog/tarn/test/internal/wire"
)

const (
	// requestTimeout is what a request allows the broker, and replyTimeout what the client waits.
	requestTimeout = 2 * time.Second
	replyTimeout   = 3 * time.Second
	retryPause     = 150 * time.Millisecond
)

// errNotSent marks a request of which no byte left the client.
var errNotSent = errors.New("not sent")

// caller is a client that sends each request exactly once, and so knows what became of it. It
// belongs to one goroutine.
type caller struct {
	lab      *lab.Lab
	clientID string
	conns    map[int32]*wire.Conn
}

// newCaller returns a client in a zone. No network fault touches one in zone 0.
func (e *Env) newCaller(name string, zone int) *caller {
	return &caller{lab: e.Lab, clientID: clientID(name, zone), conns: map[int32]*wire.Conn{}}
}

func clientID(name string, zone int) string {
	if zone == 0 {
		return name
	}
	return name + ",zone_id=" + lab.ZoneName(zone)
}

func (c *caller) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
	clear(c.conns)
}

func (c *caller) anyBroker() int32 { return 1 + rand.Int32N(int32(len(c.lab.Nodes))) }

// call sends a request to a broker. After an error other than errNotSent, it may yet take effect.
func call[R kmsg.Response](c *caller, broker int32, request kmsg.Request) (response R, err error) {
	if broker < 1 {
		return response, fmt.Errorf("%w: no broker is known for it", errNotSent)
	}
	conn := c.conns[broker]
	if conn == nil {
		if conn, err = c.lab.Dial(c.lab.Nodes[broker-1].Addr, c.clientID, replyTimeout); err != nil {
			return response, fmt.Errorf("%w: %w", errNotSent, err)
		}
		c.conns[broker] = conn
	}
	reply, err := conn.Do(request)
	if err != nil {
		conn.Close()
		delete(c.conns, broker)
		return response, fmt.Errorf("no answer from broker %d: %w", broker, err)
	}
	return reply.(R), nil
}

// describe asks some broker about a topic. The answer may be stale.
func (c *caller) describe(name string) (topic kmsg.MetadataResponseTopic, err error) {
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	response, err := call[*kmsg.MetadataResponse](c, c.anyBroker(), request)
	if err != nil {
		return topic, err
	}
	return response.Topics[0], kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// locate returns a partition of exactly this incarnation of a topic, as some broker sees it.
func (c *caller) locate(topic Topic, index int32) (p kmsg.MetadataResponseTopicPartition, err error) {
	described, err := c.describe(topic.Name)
	if err != nil {
		return p, err
	}
	if described.TopicID != topic.id || int(index) >= len(described.Partitions) {
		return p, errors.New("the broker's metadata is stale")
	}
	return described.Partitions[index], nil
}

// The timestamps with which ListOffsets asks for a partition's bounds.
const latest, earliest, earliestLocal, earliestPendingUpload int64 = -1, -2, -4, -6

// listOffset asks a broker for one of a partition's bounds.
func (c *caller) listOffset(broker int32, topic Topic, index int32, bound int64) (int64, error) {
	wanted := kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, Timestamp: bound}
	request := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted},
	}}}
	if bound < earliest { // Only these need a version that the release may lack.
		request.Version, request.TimeoutMillis = 11, millis(requestTimeout)
	}
	response, err := call[*kmsg.ListOffsetsResponse](c, broker, request)
	if err != nil {
		return 0, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// The kinds of coordinator.
const ofGroup, ofTransactions int8 = 0, 1

// findCoordinator asks some broker, which may name a deposed one.
func (c *caller) findCoordinator(kind int8, key string) (int32, error) {
	found, err := call[*kmsg.FindCoordinatorResponse](c, c.anyBroker(), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind, CoordinatorKey: key})
	if err != nil {
		return 0, err
	}
	return found.NodeID, kerr.ErrorForCode(found.ErrorCode)
}
