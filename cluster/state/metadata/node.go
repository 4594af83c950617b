package metadata

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// NodeID is a node's node.id.
type NodeID int32

// NoNode is the leader of a partition that has none.
const NoNode NodeID = -1

// NodeEpoch tells one run of a node from the next: the raft index of its registration.
type NodeEpoch int64

// Node is a registered process.
type Node struct {
	ID    NodeID    `cbor:"1,keyasint"`
	Epoch NodeEpoch `cbor:"2,keyasint,omitempty"`
	// Process is random for each run, so that a registration can be repeated.
	Process    uint64     `cbor:"3,keyasint,omitempty"`
	Broker     bool       `cbor:"4,keyasint,omitempty"`
	Controller bool       `cbor:"5,keyasint,omitempty"`
	Compactor  bool       `cbor:"6,keyasint,omitempty"`
	Rack       string     `cbor:"7,keyasint,omitempty"`
	Endpoints  []Endpoint `cbor:"8,keyasint,omitempty"`
	// Dirs holds the ids of the node's log directories. One that goes missing has been wiped.
	Dirs [][16]byte `cbor:"9,keyasint,omitempty"`
	// Format is the newest that the node reads, and that its settings let the cluster rise to.
	Format Format `cbor:"10,keyasint,omitempty"`
	// Fenced marks a node that has stopped or fallen silent. It leads nothing and is in no ISR.
	Fenced bool `cbor:"11,keyasint,omitempty"`
	// HasStore says that diskless storage is on at the node.
	HasStore bool `cbor:"12,keyasint,omitempty"`
}

// Endpoint is an advertised listener.
type Endpoint struct {
	Listener string `cbor:"1,keyasint"`
	Host     string `cbor:"2,keyasint"`
	Port     int32  `cbor:"3,keyasint"`
}

// Address returns host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// Endpoint returns where the node serves a listener.
func (n *Node) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range n.Endpoints {
		if endpoint.Listener == listener {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

// RegisterNode announces a run of a node, and what became of its replicas since the last one.
// Its result is the NodeEpoch.
type RegisterNode struct {
	Node Node `cbor:"1,keyasint"`
	// CleanEpoch is the run that last shut down with everything synced, or -1.
	CleanEpoch NodeEpoch `cbor:"2,keyasint"`
	// Missing lists the replicas that the node should hold and found nowhere.
	Missing []PartitionID `cbor:"3,keyasint,omitempty"`
	// Failed lists the replicas that are damaged, or may lie in a directory that failed.
	Failed []PartitionID `cbor:"4,keyasint,omitempty"`
}

func (r *RegisterNode) applyTo(d *draft) (any, error) {
	node, previous := r.Node, d.Nodes[r.Node.ID]
	if previous != nil && previous.Process == node.Process {
		return previous.Epoch, nil
	}
	node.Epoch, node.Fenced = NodeEpoch(d.raftIndex), false
	d.putNode(&node)

	clean := previous != nil && previous.Epoch == r.CleanEpoch
	lostDir := previous == nil || slices.ContainsFunc(previous.Dirs, func(dir [16]byte) bool {
		return !slices.Contains(node.Dirs, dir)
	})
	missing, failed := setOf(r.Missing), setOf(r.Failed)
	d.editReplicasOn(node.ID, func(id PartitionID, p *Partition) {
		hadFailed := p.Failed.Has(node.ID) // If it is missing now, the operator has deleted it.
		p.drop(node.ID)
		p.Failed = p.Failed.Without(node.ID)
		switch {
		case failed[id]:
			p.fail(node.ID)
		case missing[id] && (lostDir || hadFailed):
			p.disqualify(node.ID)
		case missing[id] || !clean:
			p.doubt(node.ID)
		}
		if missing[id] && !failed[id] && d.Format() >= Format2 {
			p.Emptied = p.Emptied.Without(node.ID).With(node.ID)
		}
	})
	return node.Epoch, nil
}

func setOf(ids []PartitionID) map[PartitionID]bool {
	set := make(map[PartitionID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// FenceNode takes a node out of service, or lets it back in.
type FenceNode struct {
	Node   NodeID    `cbor:"1,keyasint"`
	Epoch  NodeEpoch `cbor:"2,keyasint"`
	Fenced bool      `cbor:"3,keyasint,omitempty"`
}

func (f *FenceNode) applyTo(d *draft) (any, error) {
	if err := d.checkEpoch(f.Node, f.Epoch); err != nil {
		return nil, err
	}
	node := *d.Nodes[f.Node]
	if node.Fenced == f.Fenced {
		return nil, nil
	}
	node.Fenced = f.Fenced
	d.putNode(&node)
	d.editReplicasOn(node.ID, func(_ PartitionID, p *Partition) {
		if f.Fenced {
			p.drop(node.ID)
		}
	})
	return nil, nil
}

// UnregisterNode forgets a node. Its replicas stay assigned to it until they are moved.
type UnregisterNode struct {
	Node NodeID `cbor:"1,keyasint"`
}

func (u *UnregisterNode) applyTo(d *draft) (any, error) {
	node := d.Nodes[u.Node]
	if node == nil {
		return nil, refusal.New(kerr.BrokerIDNotRegistered, "broker %d is not registered", u.Node)
	}
	if _, err := (&FenceNode{Node: u.Node, Epoch: node.Epoch, Fenced: true}).applyTo(d); err != nil {
		return nil, err
	}
	delete(d.Nodes, u.Node)
	d.setVolumes(u.Node, nil)
	d.forgetDefaults(u.Node)
	return nil, nil
}

func (d *draft) putNode(node *Node) {
	d.Nodes[node.ID] = node
	if node.Broker {
		d.noteOwnersChanged()
	}
}

func (im *Image) checkEpoch(id NodeID, epoch NodeEpoch) error {
	if node := im.Nodes[id]; node == nil || node.Epoch != epoch {
		return refusal.New(kerr.StaleBrokerEpoch, "node %d is not registered at epoch %d", id, epoch)
	}
	return nil
}
