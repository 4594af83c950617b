package controller_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// cluster is three controllers with the default timers, on a real quorum. Time is virtual and connections
// are pipes, so the speed of the machine decides nothing.
type cluster struct {
	t     *testing.T
	nodes []*node // Node i has id i.

	mu      sync.Mutex
	pipes   []pipe
	cutOff  *node
	backlog chan struct{} // While it is not nil, applying a record waits for it to close.
}

type pipe struct {
	net.Conn
	from, to *node
}

// node is a controller, and also its quorum's listener and its state's observer.
type node struct {
	*state.State
	cluster    *cluster
	id         metadata.NodeID
	quorum     *quorum.Quorum
	controller atomic.Pointer[shell.Ref]
	incoming   chan net.Conn
	closed     chan struct{}
	sawFencing atomic.Bool
	frozenView atomic.Pointer[metadata.Image] // While it is set, the view stays at this image.
}

func withCluster(t *testing.T, test func(*testing.T, *cluster)) {
	// yamux keeps timers in a sync.Pool, and those of one bubble must not reach the next. This empties it.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // Goroutines that wait for a timeout must end in the bubble.
		c := &cluster{t: t}
		for id := range metadata.NodeID(3) {
			c.nodes = append(c.nodes, &node{
				State: state.New(), cluster: c, id: id, incoming: make(chan net.Conn), closed: make(chan struct{}),
			})
		}
		var starting sync.WaitGroup
		for _, n := range c.nodes {
			n.open()
			starting.Go(n.join)
		}
		starting.Wait()
		time.Sleep(5 * time.Second)
		require.Len(t, c.leader().Image().Nodes, len(c.nodes))
		test(t, c)
	})
}

func (n *node) open() {
	t := n.cluster.t
	values, _, err := settings.Load(settings.Sources{})
	require.NoError(t, err)
	membership := controller.NewMembership(metadata.Node{ID: n.id, Controller: true, Format: metadata.Format1})
	membership.Join(nil, metadata.RegisterNode{CleanEpoch: -1})
	log := zerolog.New(zerolog.NewTestWriter(t)).Level(zerolog.InfoLevel).With().Int32("node", int32(n.id)).Logger()
	n.quorum, err = quorum.Open(quorum.Config{
		Node: quorum.NodeID(n.id), Controller: true, Dir: t.TempDir(), Process: membership.Process(), Log: log,
		Voters: map[quorum.NodeID]string{0: "0:1", 1: "1:1", 2: "2:1"}, Listener: n, Dial: n.dial,
		Answer: func(from quorum.NodeID, question []byte, reply func([]byte)) {
			n.tell(controller.Heartbeat{From: metadata.NodeID(from), Payload: question, Reply: reply})
		},
		LeaderChanged: func() { n.tell(controller.LeaderChanged{}) },
	}, n)
	require.NoError(t, err)
	stage := shell.NewStage(log, prometheus.NewRegistry())
	n.controller.Store(stage.Spawn("controller", controller.ErrStopped, func() shell.Behavior {
		return controller.New(controller.Config{
			Quorum: n.quorum, State: n.State, Membership: membership, Log: log,
			Views: views{n, values},
		})
	}))
	t.Cleanup(func() {
		<-n.controller.Load().Stop()
		stage.Close()
		require.NoError(t, n.quorum.Close())
	})
}

// views is a supervisor whose view is never behind the state, unless it is frozen.
type views struct {
	node   *node
	values *settings.Values
}

func (v views) Settled() plan.Cluster {
	return plan.Cluster{Image: cmp.Or(v.node.frozenView.Load(), v.node.Image()), Settings: v.values}
}

func (views) AfterApplied(done func()) { done() }

func (n *node) join() {
	if err := n.quorum.WaitReady(n.cluster.t.Context()); err != nil {
		n.cluster.t.Error(err)
	}
	n.Observe(n)
}

func (n *node) tell(message any) {
	if ref := n.controller.Load(); ref != nil {
		ref.Send(message)
	}
}

func (n *node) Apply(index uint64, payload []byte) any {
	n.cluster.mu.Lock()
	backlog := n.cluster.backlog
	n.cluster.mu.Unlock()
	if backlog != nil {
		<-backlog
	}
	return n.State.Apply(index, payload)
}

func (n *node) MetadataChanged(image *metadata.Image) {
	for _, other := range image.Nodes {
		if other.Fenced {
			n.sawFencing.Store(true)
		}
	}
	n.tell(controller.MetadataChanged{})
}

func (*node) Committed(*sequencer.Commit) {}

func (*node) IndexMoved(metadata.PartitionID) {}

func (n *node) dial(_ context.Context, address string) (net.Conn, error) {
	c, to := n.cluster, n.cluster.nodes[address[0]-'0']
	near, far := net.Pipe()
	c.mu.Lock()
	reachable := c.cutOff != n && c.cutOff != to
	c.pipes = append(c.pipes, pipe{Conn: near, from: n, to: to})
	c.mu.Unlock()
	if !reachable {
		return nil, errors.New("no route")
	}
	select {
	case to.incoming <- far:
		return near, nil
	case <-to.closed:
		return nil, net.ErrClosed
	}
}

func (n *node) Accept() (net.Conn, error) {
	select {
	case conn := <-n.incoming:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *node) Close() error {
	close(n.closed)
	return nil
}

func (n *node) Addr() net.Addr { return &net.UnixAddr{Name: fmt.Sprint(n.id)} }

// leader waits until a node leads.
func (c *cluster) leader() *node {
	for range 1000 {
		for _, n := range c.nodes {
			if n.quorum.IsLeader() {
				return n
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.t.Fatal("no node leads")
	return nil
}

// cut closes a node's connections and lets it make no others. Nil heals that.
func (c *cluster) cut(n *node) {
	c.mu.Lock()
	c.cutOff = n
	for _, p := range c.pipes {
		if p.from == n || p.to == n {
			p.Close()
		}
	}
	c.mu.Unlock()
	synctest.Wait()
}

// fallBehind leaves every node applying a record, as if it had a long backlog of them, until catchUp is called.
func (c *cluster) fallBehind() (catchUp func()) {
	backlog := make(chan struct{})
	c.mu.Lock()
	c.backlog = backlog
	c.mu.Unlock()
	c.leader().quorum.Propose(state.Encode(&metadata.ElectLeaders{}), time.Hour, func(any, error) {})
	synctest.Wait()
	return func() { close(backlog) }
}
