// Package lab runs the cluster that a chaos run abuses, in one of two worlds. On the machine it is real
// tarn processes, with every connection between them, from clients and to the object store going through
// a proxy that can be made to fail. In a simulation it is the same nodes inside this process, on virtual
// time, with the connections and the store in memory.
//
// Everything listens on loopback or not at all, keeps its files in one folder, and ends when the lab is
// closed. On Linux the processes also end if the harness is killed.
package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// The first nodes are the first voters. There is one broker more, so that replicas have somewhere to move.
const (
	Voters  = 3
	Brokers = 4
	Zones   = 3
)

// OffsetsPartitions is how many partitions the topic of groups' offsets has.
const OffsetsPartitions = 3

// shortTimers make what takes minutes or hours in production happen within a short run on the machine.
var shortTimers = map[string]string{
	"group.consumer.heartbeat.interval.ms":     "500",
	"group.consumer.min.heartbeat.interval.ms": "500",
	"group.consumer.min.session.timeout.ms":    "4000",
	"group.consumer.session.timeout.ms":        "4000",
	"group.initial.rebalance.delay.ms":         "0",
	"group.min.session.timeout.ms":             "1000",
	"leader.imbalance.check.interval.seconds":  "5",
	"log.flush.offset.checkpoint.interval.ms":  "6000",
	"log.roll.ms":                                 "15000",
	"replica.lag.time.max.ms":                     "2500",
	"tarn.compaction.interval.ms":                 "700",
	"tarn.compaction.purge.deadline.ms":           "5000",
	"tarn.object.delete.delay.ms":                 "500",
	"tarn.object.sweep.interval.ms":               "1300",
	"tarn.scrub.bytes.per.second":                 "33554432",
	"tarn.scrub.interval.ms":                      "4000",
	"ursa.storage.write.buffer.flush.interval.ms": "100",
}

// Config says how to build a lab.
type Config struct {
	Dir    string
	Binary string
	Store  Backend
	// Simulated runs the nodes in this process, with their default timers. The caller must be in a
	// testing/synctest bubble.
	Simulated bool
	// SmallDisks gives each node a volume of its own, which can be filled. See IsolateMounts.
	SmallDisks bool
	// SpareVoter makes a controller of the last broker too, so that it can be added to the voters.
	SpareVoter bool
	// Clocks gives each node a wall clock that can be set. Binary must follow it: see package skew.
	Clocks bool
	// Release, unless empty, is the older binary on which every node begins.
	Release string
	// Secure puts TLS and SASL on every listener, and the clients under ACLs.
	Secure bool
	// Timers go to every node on the machine, on top of the lab's own.
	Timers  map[string]string
	History *history.Recorder
}

// Lab is a running cluster and what surrounds it.
type Lab struct {
	*Tempo
	Nodes      []*Node // Node i has id i+1.
	Compactors []*Node
	Neighbour  *Lab // Nil until StartNeighbour.
	Source     *Lab // Nil until StartSource.
	Network    *Network
	Store      *Store
	History    *history.Recorder
	Switchable *Switchable // Nil unless a workload has set it, before the faults begin.

	config   Config
	security *security // Nil unless the lab is secure.
	roster   *roster
	world    world
	http     *http.Client
	stop     context.CancelFunc
	watching sync.WaitGroup

	// sourceTurn is held by whoever starts or kills the node of Source.
	sourceTurn chan struct{}

	clientProcesses sync.Map // From a process id to the Party of its clients.

	losses atomic.Int64           // How often every disk has been lost.
	damage atomic.Pointer[damage] // Nil once it has been seen repaired.

	mu     sync.Mutex
	harmed bool // A disk has lost data, and the cluster has not been seen whole since.
}

// Start returns once every node serves. The lab must be closed, even after an error.
func Start(ctx context.Context, config Config) (l *Lab, err error) {
	l = &Lab{config: config, History: config.History, Network: newNetwork(), stop: func() {}, sourceTurn: make(chan struct{}, 1)}
	l.Tempo = newTempo(config.Simulated)
	if config.Simulated {
		l.world = newSimulation(l.Network, l.Tempo)
	} else {
		l.world = newMachine(l.Network)
	}
	transport := &http.Transport{DialContext: l.world.dialer(Stranger), DisableCompression: true}
	l.http = &http.Client{Timeout: askTimeout, Transport: transport}
	if l.Store, err = startStore(ctx, l.world, config.Store, filepath.Join(config.Dir, "store")); err != nil {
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
	l.connect()
	if config.Release != "" {
		l.beginOnRelease()
	}
	if err := l.giveClocks(); err != nil {
		return l, err
	}
	if err := l.world.failure(); err != nil {
		return l, err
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
	n := l.newNode(id, "broker")
	n.Zone, n.direct = (id-1)%Zones+1, l.world.address()
	l.Nodes = append(l.Nodes, n)
	inside := l.world.address()
	client, follower := kafkaCaller, kafkaCaller
	if l.security != nil {
		client, follower = l.secureCaller, l.processCaller
	}
	clients, replicas := l.world.front(n, ClientLink, n.direct, client), l.world.front(n, ReplicaLink, inside, follower)
	n.Addr = clients
	n.settings = map[string]string{
		"node.id":                        fmt.Sprint(id),
		"process.roles":                  "broker",
		"broker.rack":                    ZoneName(n.Zone),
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

		// Small enough that a short run takes snapshots and misses the cache.
		"metadata.log.max.record.bytes.between.snapshots": "32768",
		"offsets.topic.num.partitions":                    fmt.Sprint(OffsetsPartitions),
		"share.coordinator.state.topic.num.partitions":    "2",
		"tarn.cache.bytes":                                "262144",
		"transaction.state.log.num.partitions":            "2",
	}
	if id <= Voters || l.config.SpareVoter {
		n.controller = l.world.address()
	}
	store, err := l.Store.settingsFor(id)
	maps.Copy(n.settings, store)
	if l.security != nil {
		maps.Copy(n.settings, l.security.settings)
	}
	if !l.Simulated() {
		maps.Copy(n.settings, shortTimers)
		maps.Copy(n.settings, l.config.Timers)
	}
	return errors.Join(err, n.prepareVolume())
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
	l.world.close()
	l.http.CloseIdleConnections()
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
