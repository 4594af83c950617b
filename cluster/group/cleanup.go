package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// consumerProtocolType is the only type of group whose members' metadata the broker understands.
const consumerProtocolType = "consumer"

// TopicsDeleted removes the offsets of topics that no longer exist. What it misses, because a write
// failed or this coordinator was not running at the time, goes at the next retention check.
func (m *Machine) TopicsDeleted(now time.Time) Effects {
	m.now = now
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		if g := m.groups[id]; g.state != Dead {
			m.discard(g, g.offsetsWhere(m.topicGone))
		}
	}
	return m.takeEffects()
}

// scheduleCleanup sets a group's next retention check. Checks fall on multiples of the interval, so
// an idle coordinator wakes once for all its groups.
func (m *Machine) scheduleCleanup(g *group) {
	interval := m.config.RetentionCheckInterval
	g.cleanupAt = m.after(g, interval-m.now.Sub(m.now.Truncate(interval)))
}

// cleanUp removes a group's expired offsets, and the group itself if that leaves nothing.
func (m *Machine) cleanUp(g *group) {
	if g.state == Dead {
		return
	}
	subscribed := g.subscription()
	doomed := g.offsetsWhere(func(topic string, offset storedOffset) bool {
		return m.topicGone(topic, offset) || !subscribed(topic) && m.expired(g, offset) && !m.holds(g, topic)
	})
	if g.idle() && !g.consumer.busy() && len(g.unsettled) == 0 && len(doomed) == len(g.offsets) {
		m.deleteGroup(g, func(error) {})
	} else {
		m.discard(g, doomed)
	}
}

// expired applies KIP-211 to an offset in a topic that no member reads. Retention runs from the
// commit or, if that is later, from when the group emptied. Nothing expires during a rebalance.
func (m *Machine) expired(g *group, offset storedOffset) bool {
	if g.state != Empty && g.state != Stable {
		return false
	}
	if offset.expiresAtMs != noExpiry {
		return m.now.UnixMilli() >= offset.expiresAtMs
	}
	since := time.UnixMilli(offset.committedAtMs)
	if g.state == Empty && g.emptySince.After(since) {
		since = g.emptySince
	}
	return m.now.Sub(since) >= m.config.OffsetRetention()
}

func (m *Machine) holds(g *group, topic string) bool {
	return m.config.Holds != nil && m.config.Holds(g.id, topic)
}

// offsetsWhere lists the offsets that match, sorted. It passes over any with a write in flight: a
// tombstone would land after that write, and erase a commit that the match never saw.
func (g *group) offsetsWhere(match func(topic string, offset storedOffset) bool) (partitions []TopicPartition) {
	for partition, offset := range g.offsets {
		if g.unsettled[partition] == 0 && match(partition.Topic, offset) {
			partitions = append(partitions, partition)
		}
	}
	slices.SortFunc(partitions, TopicPartition.compare)
	return partitions
}

func (m *Machine) discard(g *group, partitions []TopicPartition) {
	m.writeOffsets(g, partitions, g.tombstones(partitions), func(error) {})
}

// subscription returns a test of whether any member may be reading a topic. Members whose metadata
// cannot be understood may be reading any.
func (g *membership) subscription() func(topic string) bool {
	topics := map[string]bool{}
	for _, member := range g.members {
		for _, protocol := range member.protocols {
			if g.protocolType != consumerProtocolType || !addSubscribedTopics(topics, protocol.Metadata) {
				return func(string) bool { return true }
			}
		}
	}
	return func(topic string) bool { return topics[topic] }
}

// addSubscribedTopics reads the start of a consumer's metadata, which is the same in every version.
func addSubscribedTopics(topics map[string]bool, metadata []byte) (ok bool) {
	reader := kbin.Reader{Src: metadata}
	reader.Int16() // The version.
	for range reader.ArrayLen() {
		topics[reader.String()] = true
	}
	return reader.Ok()
}
