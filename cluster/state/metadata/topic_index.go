package metadata

import (
	"iter"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// topicIndex has all that follows from an image's topics, and that would take a look at each of them to
// find out. It is never stored.
type topicIndex struct {
	byName persistent.ByName[*Topic]
	// byUnifiedName has the names that hold a '.' or a '_', under their unifiedName.
	byUnifiedName persistent.ByName[string]
	byTable       persistent.ByName[*Topic]
	// holding has the topics whose retention waits for groups.
	holding ByTopic[*Topic]
	// unsettled has the topics for which isUnsettled holds.
	unsettled ByTopic[*Topic]
	// copied has the topics with a classic partition that has a body, and changing those with one in another mode.
	copied, changing ByTopic[*Topic]
	// mirrored has the topics that only a mirror writes to.
	mirrored ByTopic[*Topic]

	partitionCount, disklessCount, largeConfigsBytes int
}

// replace accounts for one topic's change. Nil stands for a topic that does not exist.
func (x *topicIndex) replace(before, after *Topic) {
	if before != nil {
		x.count(before, -1)
		x.holding = x.holding.Without(before.ID)
		x.unsettled = x.unsettled.Without(before.ID)
		x.copied = x.copied.Without(before.ID)
		x.changing = x.changing.Without(before.ID)
		x.mirrored = x.mirrored.Without(before.ID)
		if after == nil || after.Table != before.Table {
			x.byTable = x.byTable.Without(before.Table)
		}
	}
	if after == nil {
		x.byName = x.byName.Without(before.Name)
		x.byUnifiedName = x.byUnifiedName.Without(unifiedName(before.Name))
		return
	}

	x.count(after, +1)
	x.byName = x.byName.With(after.Name, after)
	if before == nil && strings.ContainsAny(after.Name, "._") {
		x.byUnifiedName = x.byUnifiedName.With(unifiedName(after.Name), after.Name)
	}
	if after.Table != "" {
		x.byTable = x.byTable.With(after.Table, after)
	}
	if after.Configs[holdGroupsKey] != "" {
		x.holding = x.holding.With(after.ID, after)
	}
	if isUnsettled(after) {
		x.unsettled = x.unsettled.With(after.ID, after)
	}
	if slices.ContainsFunc(after.Partitions, func(p *Partition) bool { return p.Copy != NotCopied }) {
		x.copied = x.copied.With(after.ID, after)
	}
	if after.Changing() > 0 {
		x.changing = x.changing.With(after.ID, after)
	}
	if after.Origin.IsMirrored() {
		x.mirrored = x.mirrored.With(after.ID, after)
	}
}

func (x *topicIndex) count(topic *Topic, sign int) {
	x.partitionCount += sign * len(topic.Partitions)
	if topic.Diskless {
		x.disklessCount += sign
	}
	if bytes := bytesOf(topic.Configs); bytes > smallTopicConfigsBytes {
		x.largeConfigsBytes += sign * bytes
	}
}

// unifiedName is the same for names that Kafka's tools and metrics cannot tell apart.
func unifiedName(name string) string { return strings.ReplaceAll(name, ".", "_") }

// isUnsettled reports whether a classic partition of the topic lacks a leader, or is yet to gain replicas.
func isUnsettled(topic *Topic) bool {
	for _, p := range topic.Classic() {
		if p.Leader == NoNode || len(p.Replicas) < topic.GrowTo {
			return true
		}
	}
	return false
}

// Topic returns the topic of that name, or nil.
func (im *Image) Topic(name string) *Topic { return im.index.byName.Get(name) }

// SortedTopics lists the topics by name.
func (im *Image) SortedTopics() []*Topic {
	return slices.AppendSeq(make([]*Topic, 0, im.Topics.Len()), im.index.byName.Values())
}

// TopicOfTable returns the topic that writes to a table, given as namespace.name, or nil.
func (im *Image) TopicOfTable(table string) *Topic { return im.index.byTable.Get(table) }

// TopicsWithTables yields the topics that have tables, in the order of the tables' names.
func (im *Image) TopicsWithTables() iter.Seq[*Topic] { return im.index.byTable.Values() }

// TopicsWithHolds yields the topics whose retention waits for groups.
func (im *Image) TopicsWithHolds() iter.Seq[*Topic] { return im.index.holding.Values() }

// CopiedTopics yields the topics that have a classic partition with a body.
func (im *Image) CopiedTopics() iter.Seq[*Topic] { return im.index.copied.Values() }

// ChangingTopics yields the topics that have a partition which has yet to take their mode.
func (im *Image) ChangingTopics() iter.Seq[*Topic] { return im.index.changing.Values() }

// HasChangingTopics reports whether there is any such.
func (im *Image) HasChangingTopics() bool { return im.index.changing.Len() > 0 }

// HasBodies reports whether any partition has a body in the bucket.
func (im *Image) HasBodies() bool {
	return im.index.disklessCount+im.index.copied.Len()+im.index.changing.Len() > 0
}
