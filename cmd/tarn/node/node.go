// Package node wires settings into a running node. Several can share a process.
package node

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/admin"
	"github.com/tarnlog/tarn/cluster/client"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/protocol/kafka"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

const (
	handOverTimeout = 5 * time.Second
	drainTimeout    = 10 * time.Second
	raftFolder      = "raft"
)

var errNotServing = errors.New("starting or stopping")

// Dialer opens a connection, as net.Dialer.DialContext does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Options are what a node takes besides its settings.
type Options struct {
	Log zerolog.Logger
	// Dev marks a node of `tarn dev` or of a test, whose internal topics fit any number of brokers.
	Dev bool
	// Listen, if set, replaces net.Listen, for a caller that has bound the addresses already.
	Listen func(address string) (net.Listener, error)
	// Dial, if set, replaces TCP for the connections to other nodes and to a bucket.
	Dial Dialer
	// WrapStore, if set, stands between the node and its object store.
	WrapStore func(object.Store) object.Store
}

// Node is one running node.
type Node struct {
	values   *settings.Values
	options  Options
	metrics  *prometheus.Registry
	findings *findings.Book
	logLevel *admin.LogLevel

	disks   *disks
	ports   *ports
	http    *http.Server
	system  *actors.System
	kafka   *kafka.Server
	serving atomic.Bool

	httpSecurity settings.HTTPSecurity
	courier      client.Courier // For the API.
}

// Start returns once the node serves. It waits for a quorum for as long as ctx lasts, and answers
// on HTTP meanwhile.
func Start(ctx context.Context, values *settings.Values, options Options) (*Node, error) {
	n := &Node{values: values, options: options, metrics: prometheus.NewRegistry()}
	n.logLevel, n.options.Log = admin.NewLogLevel(options.Log, firstLogLevel(values, options.Log))
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	n.findings = findings.NewBook(n.metrics)
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(err, n.close(), n.forgetIfRefused(err))
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) (err error) {
	self := n.values.Node()
	if n.disks, err = claimDisks(self, n.options.Log); err != nil {
		return err
	}
	n.disks.mend(n.findings, n.options.Log)
	n.hideSecrets()
	if n.ports, err = bindPorts(n.values, n.options.Listen, n.options.Log); err != nil {
		return err
	}
	if err := n.serveHTTP(); err != nil {
		return err
	}
	store, err := n.openStore()
	if err != nil {
		return err
	}
	tables, err := n.tablesConfig(store)
	if err != nil {
		return err
	}
	n.system, err = actors.Open(ctx, actors.Config{
		Settings: n.values, Endpoints: n.ports.endpoints, Quorum: n.quorumConfig(self, store), Dial: n.options.Dial,
		Dirs: n.disks.logs, MetadataDir: n.disks.metadata,
		Store: store, Tables: tables, Dev: n.options.Dev, Log: n.options.Log, Metrics: n.metrics,
		Findings: n.findings, RegistryURL: n.RegistryURL, LogLevel: n.logLevel,
	})
	if err != nil {
		return err
	}
	if err := n.system.CatchUp(ctx); err != nil {
		return err
	}
	if err := n.awaitNotForgotten(ctx, store, n.system.State.Image()); err != nil {
		return err
	}
	if err := n.disks.bindTo(n.system.ClusterID()); err != nil {
		return err
	}
	if err := n.system.Join(ctx); err != nil {
		return err
	}

	n.kafka = kafka.NewServer(kafka.Config{System: n.system, Log: n.options.Log, Metrics: n.metrics})
	var addresses []string
	for i, endpoint := range n.ports.endpoints {
		n.kafka.Serve(endpoint.Listener, n.ports.kafka[i])
		addresses = append(addresses, endpoint.Listener+"://"+endpoint.Address())
	}
	n.serving.Store(true)
	n.options.Log.Info().Str("cluster", n.system.ClusterID()).Strs("listeners", addresses).Str("http", n.HTTPAddr()).Msg("serving")
	return nil
}

func (n *Node) quorumConfig(self settings.Node, store object.Store) quorum.Config {
	config := quorum.Config{
		Node: quorum.NodeID(self.ID), Controller: self.Controller,
		Dir: filepath.Join(n.disks.metadata.Path, raftFolder), ClusterID: n.disks.clusterID(),
		Voters: map[quorum.NodeID]string{}, Bootstrap: self.Bootstrap,
		Listener: n.ports.controller, Advertised: n.ports.controllerAddress,
		SnapshotBytes:   settings.MetadataLogMaxRecordBytesBetweenSnapshots.Of(n.values),
		ElectionTimeout: settings.ControllerQuorumElectionTimeout.Of(n.values),
		MayForm:         func(ctx context.Context) error { return n.checkForgotten(ctx, store) },
		Log:             n.options.Log, Metrics: n.metrics, Findings: n.findings,
	}
	for id, address := range self.Voters {
		config.Voters[quorum.NodeID(id)] = address
	}
	return config
}

// openStore returns nil if the node has no use for one.
func (n *Node) openStore() (object.Store, error) {
	if self := n.values.Node(); !settings.UrsaStorageEnable.Of(n.values) || (!self.Broker && !self.Compactor) {
		return nil, nil
	}
	store, err := OpenStore(n.values, n.options.Dial)
	if err != nil {
		return nil, err
	}
	if n.options.WrapStore != nil {
		store = n.options.WrapStore(store)
	}
	// A call to a directory cannot be given up, so a second one would gain nothing.
	inBucket := settings.UrsaStorageBackendType.Of(n.values) != settings.LocalBackend
	hedges := func(key string) bool { return inBucket && holdsRecords(key) }
	return object.Measured(object.Hedged(store, hedges, n.metrics), n.metrics), nil
}

// holdsRecords reports whether a key is that of a WAL object or a compacted one. Neither is ever written with other bytes.
func holdsRecords(key string) bool {
	_, _, err := wal.ParseKey(key)
	return err == nil || packed.IsKey(key)
}

func (n *Node) ready() error {
	if !n.serving.Load() {
		return errNotServing
	}
	if !n.system.Ready() {
		return errors.New("out of touch with the metadata quorum")
	}
	return nil
}

func (n *Node) digest() (uint64, []byte, error) {
	if !n.serving.Load() {
		return 0, nil, errNotServing
	}
	return n.system.State.Digest()
}

func (n *Node) survey() (string, *sequencer.Survey, error) {
	if !n.serving.Load() {
		return "", nil, errNotServing
	}
	return n.system.ClusterID(), n.system.State.Survey(), nil
}

// Addr returns the advertised address of a broker's first listener, or "" for another kind of node.
func (n *Node) Addr() string {
	if len(n.ports.endpoints) == 0 {
		return ""
	}
	return n.ports.endpoints[0].Address()
}

// HTTPAddr returns the address of the HTTP port, or "" if it is off.
func (n *Node) HTTPAddr() string {
	if n.ports.http == nil {
		return ""
	}
	return n.ports.http.Addr().String()
}

// Failed delivers a cause that the node cannot go on after. The caller should then Stop it.
func (n *Node) Failed() <-chan error { return n.system.Failed() }

// Stop hands the node's partitions to the other brokers, if settings allow, and then closes it.
func (n *Node) Stop() error {
	n.serving.Store(false)
	if settings.ControlledShutdownEnable.Of(n.values) && n.system.Ready() && len(n.system.View().Nodes) > 1 {
		ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
		defer cancel()
		if err := n.system.Leave(ctx); err != nil {
			n.options.Log.Warn().Err(err).Msg("stopping all the same")
		}
	}
	return n.Close()
}

// Close answers the requests under way, syncs the logs and lets go of ports and directories. It
// hands nothing over, so it suits a cluster that stops as a whole.
func (n *Node) Close() error {
	n.serving.Store(false)
	err := n.close()
	n.options.Log.Info().Msg("stopped")
	return err
}

func (n *Node) close() (err error) {
	if n.kafka != nil {
		n.system.Drain()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		n.kafka.Shutdown(ctx)
	}
	if n.system != nil {
		err = n.system.Close()
	}
	if n.http != nil {
		n.http.Close()
		n.courier.Close()
	}
	n.ports.close()
	return errors.Join(err, n.disks.release())
}
