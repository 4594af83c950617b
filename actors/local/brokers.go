package local

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// spreadTimeout bounds how long a broker that is stuck, and not yet fenced, can hold up a change's answer.
const spreadTimeout = time.Second

// AddressOf returns where other brokers reach a broker.
func (n *Node) AddressOf(broker metadata.NodeID) (string, error) {
	if node := n.State.Image().Nodes[broker]; node != nil {
		if endpoint, ok := node.Endpoint(n.InterBrokerListener); ok {
			return endpoint.Address(), nil
		}
	}
	return "", fmt.Errorf("broker %d does not advertise the listener %s", broker, n.InterBrokerListener)
}

// AskBroker sends another broker a request, as client.Courier does.
func (n *Node) AskBroker(ctx context.Context, broker metadata.NodeID, request kmsg.Request) (kmsg.Response, error) {
	address, err := n.AddressOf(broker)
	if err != nil {
		return nil, err
	}
	return n.Courier.Ask(ctx, address, request)
}

// Spread returns once every other live broker has applied the metadata that this one has, or has had
// spreadTimeout to. A client that is told of its change only then finds it at whichever broker it
// asks next, and the requests that only read need not ask the quorum.
func (n *Node) Spread(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	asked := parallel.Unlimited()
	for _, broker := range n.View().LiveBrokers() {
		if broker.ID == n.ID {
			continue
		}
		asked.Run(func() {
			// A broker passes a read barrier before it describes configs, and describing none needs no ACL.
			// The change stands even if the broker does not answer.
			_, _ = n.AskBroker(ctx, broker.ID, &kmsg.DescribeConfigsRequest{Version: 4})
		})
	}
	asked.Join()
}
