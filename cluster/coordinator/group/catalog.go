package group

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/persistent"
	"github.com/tarnlog/tarn/cluster/re2"
	"github.com/tarnlog/tarn/cluster/state/metadata"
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

// Under returns the catalog of the same topics under some ACLs, which is c itself if they are c's.
func (c *Catalog) Under(policy *acl.Policy, acls acl.Set) *Catalog {
	if policy == nil || c.policy == policy && c.acls.Is(acls) {
		return c
	}
	next := *c
	next.policy, next.acls = policy, acls
	return &next
}

// Restricted reports whether ACLs are on.
func (c *Catalog) Restricted() bool { return c.policy != nil }

// Shows reports whether a client may describe a topic of a restricted catalog.
func (c *Catalog) Shows(topic string, client acl.Client) bool {
	return c.policy.Allows(c.acls, client, acl.Describe, acl.Topic(topic))
}

// Lookup finds a topic by name.
func (c *Catalog) Lookup(name string) (topic assignor.Topic, exists bool) {
	return c.byName.Lookup(name)
}

// Existing looks topics up, each once and in order of name. It reorders names.
func (c *Catalog) Existing(names []string) (topics []assignor.Topic) {
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if topic, exists := c.byName.Lookup(name); exists {
			topics = append(topics, topic)
		}
	}
	return topics
}

// Matching lists, in order, the topics whose whole names match. An expression that does not compile
// matches none.
func (c *Catalog) Matching(regex string) (topics []string) {
	compiled, err := re2.Compile(regex)
	if err != nil {
		return nil
	}
	for name := range c.byName.Keys() {
		if compiled.Matches(name) {
			topics = append(topics, name)
		}
	}
	return topics
}

// TopicPartitions is some partitions of one topic.
type TopicPartitions struct {
	ID         [16]byte
	Name       string // Set only in descriptions.
	Partitions []int32
}

// ByTopic gathers sorted partitions under their topics.
func ByTopic(partitions []assignor.Partition) (topics []TopicPartitions) {
	for _, p := range partitions {
		if len(topics) == 0 || topics[len(topics)-1].ID != p.Topic {
			topics = append(topics, TopicPartitions{ID: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}

// Named is ByTopic with names, and without the topics that are gone.
func (c *Catalog) Named(partitions []assignor.Partition) []TopicPartitions {
	topics := ByTopic(partitions)
	for i := range topics {
		topics[i].Name = c.names.Get(topics[i].ID)
	}
	return slices.DeleteFunc(topics, func(t TopicPartitions) bool { return t.Name == "" })
}
