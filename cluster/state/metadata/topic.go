package metadata

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"iter"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/persistent"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// MaxTopicNameLength is the most characters in a topic's name.
const MaxTopicNameLength = 249

// TopicID tells a topic from an earlier one of the same name.
type TopicID [16]byte

// NewTopicID returns a random id whose text no tool mistakes for a flag.
func NewTopicID() TopicID {
	for {
		var id TopicID
		rand.Read(id[:])
		if id.String()[0] != '-' {
			return id
		}
	}
}

// String spells the id as Kafka does.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// TopicOrder sorts topics by their ids.
type TopicOrder struct{}

// Rank implements persistent.Order.
func (TopicOrder) Rank(id TopicID) persistent.Rank {
	return persistent.Rank{Numbers: [4]uint64{binary.BigEndian.Uint64(id[:8]), binary.BigEndian.Uint64(id[8:])}}
}

// ByTopic is a map from topics' ids that never changes.
type ByTopic[V any] = persistent.Map[TopicID, V, TopicOrder]

// PartitionID names a partition.
type PartitionID struct {
	_     struct{} `cbor:",toarray"`
	Topic TopicID
	Index int32
}

// Topic is a topic of either mode.
type Topic struct {
	ID   TopicID `cbor:"1,keyasint"`
	Name string  `cbor:"2,keyasint"`
	// Diskless is the mode that new partitions get, and that the others change to. For that of a partition,
	// see Partition.Mode.
	Diskless bool              `cbor:"3,keyasint,omitempty"`
	Configs  map[string]string `cbor:"4,keyasint,omitempty"`
	// Partitions of a diskless topic have no replicas and no leader: see Owners.
	Partitions []*Partition `cbor:"5,keyasint"`
	// Created is the raft index that made the topic.
	Created uint64 `cbor:"6,keyasint,omitempty"`
	// GrowTo is the number of replicas that the controller adds up to as brokers join.
	GrowTo int `cbor:"7,keyasint,omitempty"`
	// Table is the Iceberg table that Configs ask for, as namespace.name.
	Table string `cbor:"8,keyasint,omitempty"`
	// Holds has the committed offsets, by partition, of the groups that retention waits for.
	Holds map[string][]batch.Offset `cbor:"9,keyasint,omitempty"`

	// These, with Diskless, are the topic's Storage.
	Tiered bool `cbor:"10,keyasint,omitempty"`
	Backup bool `cbor:"11,keyasint,omitempty"`
	Factor int  `cbor:"12,keyasint,omitempty"`

	// Origin is nil unless a mirror created the topic. It needs Format2.
	Origin *Origin `cbor:"13,keyasint,omitempty"`
}

// Has reports whether the topic has a partition of that index.
func (t *Topic) Has(index int32) bool { return 0 <= index && int(index) < len(t.Partitions) }

// PartitionID names one of the topic's partitions.
func (t *Topic) PartitionID(index int32) PartitionID { return PartitionID{Topic: t.ID, Index: index} }

// Classic yields the topic's classic partitions.
func (t *Topic) Classic() iter.Seq2[PartitionID, *Partition] { return t.InMode(Classic) }

// InMode yields the topic's partitions that have a mode.
func (t *Topic) InMode(mode Mode) iter.Seq2[PartitionID, *Partition] {
	return func(yield func(PartitionID, *Partition) bool) {
		for index, p := range t.Partitions {
			if p.Mode() == mode && !yield(t.PartitionID(int32(index)), p) {
				return
			}
		}
	}
}

// CheckTopicName refuses the names that Kafka refuses.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return !strings.ContainsRune("._-", r) && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}
	switch {
	case name == "":
		return refusal.New(kerr.InvalidTopicException, "a topic name cannot be empty")
	case name == "." || name == "..":
		return refusal.New(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > MaxTopicNameLength:
		return refusal.New(kerr.InvalidTopicException, "a topic name has at most %d characters, not %d", MaxTopicNameLength, len(name))
	case strings.ContainsFunc(name, illegal):
		return refusal.New(kerr.InvalidTopicException, "topic name %q may hold only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// QuorumTopic is what Kafka calls the quorum's log, whose only partition is 0.
const QuorumTopic = "__cluster_metadata"

// CheckNewTopicName also refuses a name that is taken, or that differs from a taken one only in
// '.' against '_', which Kafka's tools and metrics cannot tell apart.
func (im *Image) CheckNewTopicName(name string) error {
	if err := CheckTopicName(name); err != nil {
		return err
	}
	if im.Topic(name) != nil {
		return refusal.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name) // Scripts match on this.
	}
	if other, taken := im.index.byUnifiedName.Lookup(unifiedName(name)); taken {
		return refusal.New(kerr.InvalidTopicException, "topic %q collides with the existing topic %q", name, other)
	}
	return nil
}

// CreateTopic makes a topic.
type CreateTopic struct {
	ID       TopicID           `cbor:"1,keyasint"`
	Name     string            `cbor:"2,keyasint"`
	Diskless bool              `cbor:"3,keyasint,omitempty"`
	Configs  map[string]string `cbor:"4,keyasint,omitempty"`
	// Replicas has an entry for each partition. Those of a diskless topic are empty.
	Replicas []NodeSet `cbor:"5,keyasint"`
	GrowTo   int       `cbor:"6,keyasint,omitempty"`
	Table    string    `cbor:"7,keyasint,omitempty"`
	// Tiered and Backup are as in Storage.
	Tiered bool `cbor:"8,keyasint,omitempty"`
	Backup bool `cbor:"9,keyasint,omitempty"`
	// Origin is set by a mirror.
	Origin *Origin `cbor:"10,keyasint,omitempty"`
	// MaxPartitions is the most that the cluster may have afterwards. 0 means no limit.
	MaxPartitions int `cbor:"45,keyasint,omitempty"`
}

// Needs returns the oldest format that has the fields which are set.
func (c *CreateTopic) Needs() Format {
	if c.Tiered || c.Backup || c.Origin != nil {
		return Format2
	}
	return formatForLimit(c.MaxPartitions)
}

func (c *CreateTopic) applyTo(d *draft) (any, error) {
	if err := d.CheckNewTopicName(c.Name); err != nil {
		return nil, err
	}
	if d.StoredTopic(c.ID) != nil {
		return nil, refusal.New(kerr.TopicAlreadyExists, "topic id %s is taken", c.ID)
	}
	d.putTopic(&Topic{
		ID: c.ID, Name: c.Name, Diskless: c.Diskless, Configs: c.Configs, Created: d.raftIndex, GrowTo: c.GrowTo,
		Tiered: c.Tiered, Backup: c.Backup, Origin: c.Origin,
	})
	if err := d.setTable(c.ID, c.Table); err != nil {
		return nil, err
	}
	partitions := &AddPartitions{Topic: c.ID, Replicas: c.Replicas}
	if c.Origin != nil {
		partitions.Mirror = c.Origin.Mirror
	}
	return partitions.applyTo(d)
}

// AddPartitions grows a topic that has From partitions.
type AddPartitions struct {
	Topic    TopicID   `cbor:"1,keyasint"`
	From     int       `cbor:"2,keyasint"`
	Replicas []NodeSet `cbor:"3,keyasint"`
	// Mirror is the one that asks, if any.
	Mirror string `cbor:"4,keyasint,omitempty"`
	// MaxPartitions is as in CreateTopic.
	MaxPartitions int `cbor:"45,keyasint,omitempty"`
}

// Needs returns the oldest format that has the fields which are set.
func (a *AddPartitions) Needs() Format {
	if a.Mirror != "" {
		return Format2
	}
	return formatForLimit(a.MaxPartitions)
}

func (a *AddPartitions) applyTo(d *draft) (any, error) {
	if err := d.checkTopic(a.Topic); err != nil {
		return nil, err
	}
	topic := d.editTopic(a.Topic)
	if err := d.checkGrower(topic, a.Mirror); err != nil {
		return nil, err
	}
	if len(a.Replicas) == 0 {
		return nil, refusal.New(kerr.InvalidPartitions, "the number of new partitions must be at least 1")
	}
	if len(topic.Partitions) != a.From {
		return nil, refusal.New(kerr.InvalidPartitions, "topic %q has %d partitions by now", topic.Name, len(topic.Partitions))
	}
	for _, replicas := range a.Replicas {
		p := &Partition{Leader: NoNode}
		if !topic.Diskless {
			if err := d.CheckReplicas(replicas); err != nil {
				return nil, err
			}
			if p.Replicas, p.ISR = replicas, replicas.Where(d.IsLive); len(p.ISR) == 0 {
				return nil, refusal.New(kerr.InvalidReplicaAssignment, "none of the brokers %v is alive", replicas)
			}
			p.Leader, p.Copy = p.ISR[0], topic.wantedCopy()
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	return nil, nil
}

// DeleteTopic removes a topic.
type DeleteTopic struct {
	Topic TopicID `cbor:"1,keyasint"`
}

func (del *DeleteTopic) applyTo(d *draft) (any, error) {
	if err := d.checkTopic(del.Topic); err != nil {
		return nil, err
	}
	d.keepForTable(d.Topics.Get(del.Topic))
	d.removeTopic(del.Topic)
	return nil, nil
}

func (im *Image) checkTopic(id TopicID) error {
	if im.Topics.Get(id) == nil {
		return refusal.New(kerr.UnknownTopicOrPartition, "no topic has id %s", id)
	}
	return nil
}

// CheckReplicas refuses a list of replicas that no partition can have.
func (im *Image) CheckReplicas(replicas NodeSet) error {
	if len(replicas) == 0 {
		return refusal.New(kerr.InvalidReplicaAssignment, "a partition needs at least one replica")
	}
	for i, id := range replicas {
		if node := im.Nodes[id]; node == nil || !node.Broker {
			return refusal.New(kerr.InvalidReplicaAssignment, "broker %d is not registered", id)
		}
		if replicas[:i].Has(id) {
			return refusal.New(kerr.InvalidReplicaAssignment, "broker %d is named twice for one partition", id)
		}
	}
	return nil
}
