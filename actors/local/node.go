// Package local is how the code on one node reaches the cluster: it reads the node's view, proposes records,
// waits for what other nodes have committed, and asks other brokers.
package local

import (
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/client"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Node is this node's part in the cluster. It is safe for concurrent use.
type Node struct {
	ID         metadata.NodeID
	Log        zerolog.Logger
	State      *state.State
	Quorum     *quorum.Quorum
	Supervisor *supervisor.Supervisor
	Membership *controller.Membership
	Controller controller.Address
	Courier    client.Courier
	// InterBrokerListener names the listener at which other brokers are asked.
	InterBrokerListener string
	// Dev says that the node belongs to `tarn dev`, whose internal topics fit any number of brokers.
	Dev bool

	barrierBegan atomic.Pointer[time.Time] // Of the last barrier that CaughtUpSince passed.
}

// ClusterID returns the cluster's id, once the node has caught up with the quorum.
func (n *Node) ClusterID() string { return n.Quorum.ClusterID() }

// View returns the cluster as this node sees it now.
func (n *Node) View() *supervisor.View { return n.Supervisor.View() }

// Settings returns the settings in force now.
func (n *Node) Settings() *settings.Values { return n.View().Settings }

// Held reports whether the cluster was recovered, and the operator has yet to confirm.
func (n *Node) Held() bool { return n.State.Summary().Held }

// InTouch reports whether the node knows the quorum's leader.
func (n *Node) InTouch() bool {
	_, inTouch := n.Quorum.Leader()
	return inTouch
}

// Ready reports whether the node is registered, not fenced, and in touch with the quorum's leader.
func (n *Node) Ready() bool {
	return n.InTouch() && n.Membership.Active(n.View().Image) && !n.Supervisor.Broken()
}

// TopicID returns the id of the topic that has a name in the replicated state, which the view may lag.
func (n *Node) TopicID(name string) (id [16]byte, exists bool) {
	if topic := n.State.Image().Topic(name); topic != nil {
		return topic.ID, true
	}
	return id, false
}
