package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/group/assignor"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/persistent"
)

// Catalog is the topics that exist at one moment, and who may see them. It never changes.
type Catalog struct {
	byName persistent.ByName[assignor.Topic]
	names  metadata.ByTopic[string]

	policy *acl.Policy // Nil if ACLs are off.
	acls   acl.Set
}

// With returns the catalog in which a topic is as given. That is c itself if it already is.
func (c *Catalog) With(name string, topic assignor.Topic) *Catalog {
	before, exists := c.byName.Lookup(name)
	if exists && before == topic {
		return c
	}
	next := *c
	next.byName = c.byName.With(name, topic)
	if exists {
		next.names = next.names.Without(before.ID)
	}
	next.names = next.names.With(topic.ID, name)
	return &next
}

// Without returns the catalog that lacks the topic of an id. That is c itself if it has no such topic.
func (c *Catalog) Without(id [16]byte) *Catalog {
	name, exists := c.names.Lookup(id)
	if !exists {
		return c
	}
	next := *c
	next.byName = c.byName.Without(name)
	next.names = c.names.Without(id)
	return &next
}

// TopicPartitions is some partitions of one topic.
type TopicPartitions struct {
	ID         [16]byte
	Name       string // Set only in descriptions.
	Partitions []int32
}

// byTopic gathers sorted partitions under their topics.
func byTopic(partitions []assignor.Partition) (topics []TopicPartitions) {
	for _, p := range partitions {
		if len(topics) == 0 || topics[len(topics)-1].ID != p.Topic {
			topics = append(topics, TopicPartitions{ID: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}

// named is byTopic with names, and without the topics that are gone.
func (c *Catalog) named(partitions []assignor.Partition) []TopicPartitions {
	topics := byTopic(partitions)
	for i := range topics {
		topics[i].Name = c.names.Get(topics[i].ID)
	}
	return slices.DeleteFunc(topics, func(t TopicPartitions) bool { return t.Name == "" })
}

// addTo puts the named topic's partitions in a set, at an epoch, if the topic exists.
func (c *Catalog) addTo(set holdings, topic string, indexes []int32, epoch int32) {
	if known, exists := c.byName.Lookup(topic); exists {
		for _, index := range indexes {
			set[assignor.Partition{Topic: known.ID, Index: index}] = epoch
		}
	}
}

// classicAssignment encodes partitions as a classic group's leader would. Every client reads version 0.
func (c *Catalog) classicAssignment(set holdings) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for _, topic := range c.named(set.sorted()) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Name, Partitions: topic.Partitions})
	}
	return assignment.AppendTo(nil)
}
