package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"
)

// These name the other clusters' nodes to the proxies. In its own cluster each is node 1, so that only the
// cluster's id tells its keys from those of the lab's node 1.
const neighbourID, sourceID = 201, 202

// StartNeighbour starts a second cluster, of one node, on the same bucket and prefixes. No fault
// touches it, and it has no cache to hide a lost object. It is closed with the lab.
func (l *Lab) StartNeighbour(ctx context.Context) (err error) {
	l.Neighbour, err = l.startOther(ctx, neighbourID)
	return err
}

// StartSource starts another such cluster, for the lab's own to mirror. Only CrashSource harms it.
func (l *Lab) StartSource(ctx context.Context) (err error) {
	l.Source, err = l.startOther(ctx, sourceID)
	return err
}

// startOther returns the cluster even with an error, as it must be closed.
func (l *Lab) startOther(ctx context.Context, id int) (*Lab, error) {
	n, err := l.derive(id, "broker")
	other := &Lab{
		Tempo: l.Tempo, Nodes: []*Node{n}, Store: l.Store, History: l.History, security: l.security, world: l.world,
	}
	n.Addr, n.controller = l.world.address(), l.world.address()
	n.direct = n.Addr
	maps.Copy(n.settings, map[string]string{
		"inter.broker.listener.name": "OUTSIDE",
		"node.id":                    "1",
		"process.roles":              "broker,controller",
		"listeners":                  fmt.Sprintf("OUTSIDE://%s,CONTROLLER://%s", n.Addr, n.controller),
		"controller.quorum.voters":   "1@" + n.controller,
		"default.replication.factor": "1",
		"min.insync.replicas":        "1",
		"tarn.cache.bytes":           "0",
		"tarn.store.shared":          "true",

		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.replication.factor": "1",
	})
	if err := errors.Join(err, l.world.failure()); err != nil {
		return other, err
	}
	if err := n.Start(); err != nil {
		return other, err
	}
	if err := Await(ctx, n.Ready); err != nil {
		return other, err
	}
	return other, l.admitClients(ctx, n)
}

// CrashSource kills the source's node, and starts it again after some time, or as soon as ctx ends.
func (l *Lab) CrashSource(ctx context.Context, downtime time.Duration) error {
	defer l.claimSource()()
	n := l.Source.Nodes[0]
	Kill(n)
	Sleep(ctx, downtime)
	return n.Start()
}

// claimSource waits until nobody else is starting or killing the source's node.
func (l *Lab) claimSource() (release func()) {
	l.sourceTurn <- struct{}{}
	return func() { <-l.sourceTurn }
}

// processes returns every node of every cluster.
func (l *Lab) processes() []*Node {
	nodes := l.Members()
	for _, other := range []*Lab{l.Neighbour, l.Source} {
		if other != nil {
			nodes = append(nodes, other.Nodes...)
		}
	}
	return nodes
}
