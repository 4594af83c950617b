package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
	"github.com/tarnlog/tarn/storage/findings"
)

const (
	defaultElectionTimeout = time.Second
	minElectionTimeout     = 20 * time.Millisecond
	defaultSnapshotBytes   = 20 << 20
)

// ErrMustNotForm is the final refusal of Config.MayForm.
var ErrMustNotForm = errors.New("refusing to form a new cluster")

// NodeID is a node's node.id.
type NodeID = peer.NodeID

// StateMachine is the replicated state. Its methods are called one at a time.
type StateMachine interface {
	// Apply is called on every node, in log order, at most once for each proposal. It may keep
	// payload but not change it. The result goes to the proposer, if that is this process.
	Apply(index uint64, payload []byte) any
	// Snapshot captures the state and must be cheap. The function it returns runs on another
	// goroutine, while Apply goes on.
	Snapshot() func(io.Writer) error
	// Restore replaces the state with what a Snapshot function wrote. Open may call it.
	Restore(io.Reader) error
}

// Config describes one node. Its callbacks may be nil, and may be called before Open returns.
type Config struct {
	Node       NodeID
	Controller bool   // whether the node may be a voter
	Dir        string // for the log and snapshots alone; the caller has locked it
	ClusterID  string // from this node's disk; "" at first boot
	Process    uint64 // what ProcessOf tells other nodes

	Voters    map[NodeID]string // controller.quorum.voters, as host:port
	Bootstrap []string          // controller.quorum.bootstrap.servers; used when Voters is empty

	// Listener is for controllers; nil for a sole voter that takes no peers. The quorum closes it,
	// also when Open fails.
	Listener   net.Listener
	Advertised string    // how others reach Listener
	Door       peer.Door // guards Listener
	// Dial opens a connection to a controller. nil means TCP, resolving the name each time.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	SnapshotBytes   int64         // log bytes between snapshots; 0 means 20 MiB
	ElectionTimeout time.Duration // how long a leader may be silent; 0 means 1 s

	// MayForm is asked, and may block, while this voter and all that it reaches are empty. No cluster
	// forms until it returns nil on the voter with the lowest id. ErrMustNotForm stops the node once all
	// voters are known to be empty. Any other error completes "waiting for", and it is asked again.
	MayForm func(context.Context) error
	// Answer is called on the leader for each Ask, possibly on several goroutines at once. It must
	// not block; reply may be called later, from anywhere.
	Answer func(from NodeID, question []byte, reply func([]byte))
	// Gone hints that a node may have died: the last link to it has closed. It must not block.
	Gone func(node NodeID)
	// LeaderChanged is called after Leader's answer, or the leader's term, has changed. It must not
	// block.
	LeaderChanged func()

	Log      zerolog.Logger
	Metrics  prometheus.Registerer // may be nil
	Findings *findings.Book        // told of damage to the log and the snapshot; may be nil
}

// complete checks the configuration and fills in its defaults.
func (c Config) complete() (Config, error) {
	c.SnapshotBytes = cmp.Or(c.SnapshotBytes, defaultSnapshotBytes)
	if c.Findings == nil {
		c.Findings = findings.NewBook(nil)
	}
	c.ElectionTimeout = max(cmp.Or(c.ElectionTimeout, defaultElectionTimeout), minElectionTimeout)
	if len(c.Voters) == 0 && len(c.Bootstrap) == 0 {
		if !c.Controller {
			return c, errors.New("set controller.quorum.voters or controller.quorum.bootstrap.servers: this node is not a controller")
		}
		c.Voters = map[NodeID]string{c.Node: c.Advertised}
	}
	own, listed := c.Voters[c.Node]
	if listed && !c.Controller {
		return c, fmt.Errorf("node.id %d is in controller.quorum.voters, but process.roles does not include controller", c.Node)
	}
	if listed && len(c.Voters) > 1 && c.Listener == nil {
		return c, fmt.Errorf("node %d is one of several voters, but has no controller listener", c.Node)
	}
	c.Advertised = cmp.Or(c.Advertised, own)
	return c, nil
}

// seeds returns the addresses of the other controllers that the settings name.
func (c Config) seeds() []string {
	if len(c.Voters) == 0 {
		return slices.Compact(slices.Sorted(slices.Values(c.Bootstrap)))
	}
	others := maps.Clone(c.Voters)
	delete(others, c.Node)
	return slices.Sorted(maps.Values(others))
}

// dialAddress returns where this node dials a voter whose address in the log is recorded.
func (c Config) dialAddress(voter NodeID, recorded string) string {
	return cmp.Or(c.Voters[voter], recorded)
}
