// Package metadata is the cluster's map: nodes, topics, and who holds and leads each partition.
//
// An Image never changes. Applying a Change yields a new Image that shares what the change left
// alone, so readers need no lock and a change costs only what it touches. Apply is
// deterministic, checks every precondition, and rejects rather than panics.
//
// The types carry their stored field numbers (see docs/reference/formats/metadata.md). Never reuse one.
package metadata

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/registry"
)

// ClusterWide stands for every broker in Image.Configs.
const ClusterWide NodeID = -1

// Image is the metadata as of one raft index.
type Image struct {
	Nodes  map[NodeID]*Node
	Topics ByTopic[*Topic]
	Globals

	Catalog Catalog
	// Progress has an entry for each topic whose table has been worked on.
	Progress ByTopic[TableProgress]
	// Deleted has the topics that only their tables can still read.
	Deleted ByTopic[*DeletedTopic]
	// Registry is the built-in schema registry.
	Registry registry.State

	index topicIndex
	delta delta
}

// Globals is the part of an Image that belongs to no node, topic or table. StoredTables has taken the
// field numbers 12, 13 and 55.
type Globals struct {
	// Configs holds the broker settings changed at run time, by broker or ClusterWide.
	Configs        map[NodeID]map[string]string `cbor:"1,keyasint,omitempty"`
	NextProducerID int64                        `cbor:"2,keyasint,omitempty"`
	// OwnersChanged is the raft index at which a broker last joined or left others, or their format rose.
	OwnersChanged    uint64 `cbor:"3,keyasint,omitempty"`
	UncleanElections int64  `cbor:"4,keyasint,omitempty"`
	// ClientQuotas is sorted by user, then by client id, then by address.
	ClientQuotas []ClientQuota       `cbor:"10,keyasint,omitempty"`
	Volumes      map[NodeID][]Volume `cbor:"11,keyasint,omitempty"`
	// GroupConfigs holds the settings of consumer groups, by group. They outlive the group.
	GroupConfigs map[string]map[string]string `cbor:"8,keyasint,omitempty"`

	Users auth.Users `cbor:"30,keyasint,omitempty"`
	ACLs  acl.Set    `cbor:"32,keyasint,omitempty"`

	// TokenKey seals HTTP's bearer tokens. It is nil until one is asked for.
	TokenKey []byte `cbor:"36,keyasint,omitempty"`

	// RaisedFormat is the cluster's format, or 0 while that is Format1. Read it through Format.
	RaisedFormat Format `cbor:"40,keyasint,omitempty"`
	// Store is empty until a node has written to the object store in format 2.
	Store StoreMark `cbor:"41,keyasint,omitempty"`

	// Defaults has an entry for each registered node that has published its own. It needs Format2.
	Defaults map[NodeID]NodeDefaults `cbor:"45,keyasint,omitempty"`

	// OwnerOrder has the live brokers of each zone, and of allZones, in the order from which the leaders of diskless
	// partitions follow. It needs Format2. Read it through Owners.
	OwnerOrder map[string]NodeSet `cbor:"70,keyasint,omitempty"`

	// Mirrors is by name. It needs Format2.
	Mirrors map[string]*Mirror `cbor:"80,keyasint,omitempty"`
}

// NewImage assembles an image from its parts.
func NewImage(globals Globals, nodes []*Node, topics []*Topic) *Image {
	im := &Image{Nodes: make(map[NodeID]*Node, len(nodes)), Globals: globals}
	for _, node := range nodes {
		im.Nodes[node.ID] = node
	}
	for _, topic := range topics {
		im.Topics = im.Topics.With(topic.ID, topic)
		im.index.replace(nil, topic)
	}
	return im
}

// Partition returns a partition, or nil.
func (im *Image) Partition(id PartitionID) *Partition {
	if topic := im.Topics.Get(id.Topic); topic != nil && topic.Has(id.Index) {
		return topic.Partitions[id.Index]
	}
	return nil
}

// SortedNodes lists the nodes by id.
func (im *Image) SortedNodes() []*Node {
	return slices.SortedFunc(maps.Values(im.Nodes), func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
}

// Brokers lists the registered brokers by id, fenced ones included.
func (im *Image) Brokers() []*Node {
	return slices.DeleteFunc(im.SortedNodes(), func(n *Node) bool { return !n.Broker })
}

// LiveBrokers lists the brokers that are not fenced, by id.
func (im *Image) LiveBrokers() []*Node {
	return slices.DeleteFunc(im.Brokers(), func(n *Node) bool { return n.Fenced })
}

// IsLive reports whether id is a broker that is not fenced.
func (im *Image) IsLive(id NodeID) bool {
	node := im.Nodes[id]
	return node != nil && node.Broker && !node.Fenced
}

// CanServe reports whether a replica is on a live broker and on a working disk.
func (im *Image) CanServe(p *Partition, id NodeID) bool {
	return im.IsLive(id) && p.Replicas.Has(id) && !p.Failed.Has(id)
}
