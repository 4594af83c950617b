package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

const (
	compactors, firstCompactorID = 2, 101
	// neighbourID names the neighbour's node to the proxies. In its own cluster it is node 1, so that
	// only the cluster's id tells its keys from those of the lab's node 1.
	neighbourID = 201
)

// Members returns the brokers and the compactors.
func (l *Lab) Members() []*Node { return slices.Concat(l.Nodes, l.Compactors) }

// derive returns a node with a broker's settings, but its own id, disk, ports and store proxy.
func (l *Lab) derive(id int, command string) (*Node, error) {
	n := l.newNode(id, command)
	n.settings = maps.Clone(l.Nodes[Brokers-1].settings)
	for _, key := range []string{"process.roles", "listeners", "advertised.listeners", "inter.broker.listener.name"} {
		delete(n.settings, key)
	}
	store, err := l.Store.settingsFor(id)
	maps.Copy(n.settings, store)
	maps.Copy(n.settings, map[string]string{"node.id": fmt.Sprint(id), "tarn.http.listen": n.http})
	return n, errors.Join(err, n.prepareVolume())
}

func (l *Lab) addCompactors() error {
	for i := range compactors {
		n, err := l.derive(firstCompactorID+i, "compactor")
		if l.Compactors = append(l.Compactors, n); err != nil {
			return err
		}
	}
	return nil
}

// StartNeighbour starts a second cluster, of one node, on the same bucket and prefixes. No fault
// touches it, and it has no cache to hide a lost object. It is closed with the lab.
func (l *Lab) StartNeighbour(ctx context.Context) error {
	n, err := l.derive(neighbourID, "broker")
	l.Neighbour = &Lab{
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
	})
	if err := errors.Join(err, l.world.failure()); err != nil {
		return err
	}
	if err := n.Start(); err != nil {
		return err
	}
	if err := Await(ctx, n.Ready); err != nil {
		return err
	}
	return l.admitClients(ctx, n)
}

// processes returns every node of both clusters.
func (l *Lab) processes() []*Node {
	if l.Neighbour == nil {
		return l.Members()
	}
	return slices.Concat(l.Members(), l.Neighbour.Nodes)
}
