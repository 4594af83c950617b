// Package lab runs the cluster that a chaos run abuses: real tarn processes, with every connection
// between them, from clients and to the object store going through a proxy that can be made to fail.
//
// Everything listens on loopback, keeps its files in one folder, and ends when the lab is closed. On
// Linux the processes also end if the harness is killed.
package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// The first nodes vote, and the last is only a broker, so that replicas have somewhere to move.
const (
	Voters  = 3
	Brokers = 4
	Zones   = 3
)

// Config says how to build a lab.
type Config struct {
	Dir    string
	Binary string
	Store  Backend
	// SmallDisks gives each node a volume of its own, which can be filled. See IsolateMounts.
	SmallDisks bool
	// Secure puts TLS and SASL on every listener, and the clients under ACLs.
	Secure bool
	// Settings go to every node, on top of the lab's own.
	Settings map[string]string
	History  *history.Recorder
}

// Lab is a running cluster and what surrounds it.
type Lab struct {
	Nodes      []*Node // Node i has id i+1.
	Compactors []*Node
	Neighbour  *Lab // Nil until StartNeighbour.
	Network    *Network
	Store      *Store
	History    *history.Recorder

	config   Config
	security *security // Nil unless the lab is secure.
	ports    ports
	stop     context.CancelFunc
	watching sync.WaitGroup

	losses atomic.Int64 // How often every disk has been lost.

	mu     sync.Mutex
	harmed bool // A disk has lost data, and the cluster has not been seen whole since.
}

// Start returns once every node serves. The lab must be closed, even after an error.
func Start(ctx context.Context, config Config) (l *Lab, err error) {
	l = &Lab{config: config, History: config.History, Network: newNetwork(), stop: func() {}}
	if l.Store, err = startStore(ctx, config.Store, filepath.Join(config.Dir, "store")); err != nil {
		return l, err
	}
	if config.Secure {
		if l.security, err = newSecurity(config.Dir); err != nil {
			return l, err
		}
	}
	for id := 1; id <= Brokers; id++ {
		if err := l.addNode(id); err != nil {
			return l, err
		}
	}
	if err := l.addCompactors(); err != nil {
		return l, err
	}
	for _, n := range l.Members() {
		l.connect(n)
	}
	if l.ports.err != nil {
		return l, l.ports.err
	}
	watchCtx, stop := context.WithCancel(ctx)
	l.stop = stop
	for _, n := range l.Members() {
		if err := n.Start(); err != nil {
			return l, err
		}
	}
	l.watching.Go(func() { l.watch(watchCtx) })
	if err := l.AwaitWhole(ctx); err != nil {
		return l, err
	}
	return l, l.admitClients(ctx, l.Nodes...)
}

func (l *Lab) addNode(id int) error {
	n := &Node{
		ID: id, Zone: (id-1)%Zones + 1, command: "broker", lab: l,
		volume: filepath.Join(l.config.Dir, fmt.Sprint("node-", id)), http: l.ports.take(), direct: l.ports.take(),
	}
	l.Nodes = append(l.Nodes, n)
	inside := l.ports.take()
	client, follower := kafkaCaller, kafkaCaller
	if l.security != nil {
		client, follower = helloCaller, l.processCaller
	}
	clients, replicas := n.addGate(ClientLink, n.direct, client), n.addGate(ReplicaLink, inside, follower)
	n.Addr = clients
	n.settings = map[string]string{
		"node.id":                        fmt.Sprint(id),
		"process.roles":                  "broker",
		"broker.rack":                    ZoneName(n.Zone),
		"log.dirs":                       n.DataDir(),
		"tarn.http.listen":               n.http,
		"listeners":                      fmt.Sprintf("OUTSIDE://%s,INSIDE://%s", n.direct, inside),
		"advertised.listeners":           fmt.Sprintf("OUTSIDE://%s,INSIDE://%s", clients, replicas),
		"listener.security.protocol.map": "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name":     "INSIDE",
		"controller.listener.names":      "CONTROLLER",

		"auto.create.topics.enable":  "false",
		"default.replication.factor": "3",
		"min.insync.replicas":        "2",
		"replica.selector.class":     "org.apache.kafka.common.replica.RackAwareReplicaSelector",

		// What takes minutes or hours in production must happen within a short run.
		"group.consumer.heartbeat.interval.ms":     "500",
		"group.consumer.min.heartbeat.interval.ms": "500",
		"group.consumer.min.session.timeout.ms":    "4000",
		"group.consumer.session.timeout.ms":        "4000",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "1000",
		"leader.imbalance.check.interval.seconds":  "5",
		"log.flush.offset.checkpoint.interval.ms":  "6000",
		"log.roll.ms": "15000",
		"metadata.log.max.record.bytes.between.snapshots": "32768",
		"offsets.topic.num.partitions":                    "3",
		"replica.lag.time.max.ms":                         "2500",
		"tarn.cache.bytes":                                "262144",
		"tarn.compaction.interval.ms":                     "700",
		"tarn.compaction.purge.deadline.ms":               "5000",
		"tarn.object.delete.delay.ms":                     "500",
		"tarn.object.sweep.interval.ms":                   "1300",
		"transaction.state.log.num.partitions":            "2",
		"ursa.storage.write.buffer.flush.interval.ms":     "100",
	}
	if id <= Voters {
		n.controller = l.ports.take()
		n.settings["process.roles"] += ",controller"
		n.settings["listeners"] += ",CONTROLLER://" + n.controller
	}
	store, err := l.Store.settingsFor(id)
	maps.Copy(n.settings, store)
	if l.security != nil {
		maps.Copy(n.settings, l.security.settings)
	}
	maps.Copy(n.settings, l.config.Settings)
	return errors.Join(err, n.prepareVolume())
}

// connect gives a node a gate of its own to each other voter, which tells the network who calls.
func (l *Lab) connect(n *Node) {
	var voters []string
	for _, voter := range l.Nodes[:Voters] {
		address := voter.controller
		if voter != n {
			address = voter.addGate(QuorumLink, voter.controller, knownCaller(n.Party()))
		}
		voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, address))
	}
	n.settings["controller.quorum.voters"] = strings.Join(voters, ",")
}

// ZoneName returns the broker.rack of a zone, counted from 1.
func ZoneName(zone int) string { return fmt.Sprint("z", zone) }

// Addrs returns the addresses at which clients reach the brokers.
func (l *Lab) Addrs() (addrs []string) {
	for _, n := range l.Nodes {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// Close kills the nodes, and records the panics in their logs. Their files stay.
func (l *Lab) Close() (err error) {
	l.stop()
	l.watching.Wait()
	Kill(l.processes()...)
	for _, n := range l.processes() {
		err = errors.Join(err, n.searchLog(), n.releaseVolume())
	}
	l.Network.close()
	l.Store.close()
	l.ports.release()
	return err
}

// RemoveData deletes the disks and the object store of a lab that is closed, but not the logs.
func (l *Lab) RemoveData() error {
	paths := []string{filepath.Join(l.config.Dir, "store")}
	for _, n := range l.processes() {
		paths = append(paths, n.volume)
	}
	return removeAll(paths...)
}
