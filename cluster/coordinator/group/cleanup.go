package group

import (
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// ConsumerProtocolType is the only type of group whose members' metadata the broker understands.
const ConsumerProtocolType = "consumer"

// TopicsDeleted removes the offsets of topics that no longer exist. What it misses, because a write
// failed or this coordinator was not running at the time, goes at the next retention check.
func (m *Machine) TopicsDeleted(now time.Time) journal.Effects {
	m.now = now
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		if g := m.groups[id]; !g.dead {
			g.discard(g.offsetsWhere(m.topicGone))
		}
	}
	return m.takeEffects()
}

// scheduleCleanup sets a group's next retention check. Checks fall on multiples of the interval, so
// an idle coordinator wakes once for all its groups.
func (g *Group) scheduleCleanup() {
	interval := g.Config().RetentionCheckInterval
	g.cleanupAt = g.After(interval - g.Now().Sub(g.Now().Truncate(interval)))
}

// cleanUp removes a group's expired offsets, and the group itself if that leaves nothing.
func (g *Group) cleanUp() {
	if g.dead || g.membership.Status().Offsetless {
		return
	}
	subscribed := g.membership.Subscription()
	doomed := g.offsetsWhere(func(topic string, offset storedOffset) bool {
		return g.machine.topicGone(topic, offset) || !subscribed(topic) && g.expired(offset) && !g.Config().Holds(g.ID, topic)
	})
	if g.idle() && !g.Saving() && len(g.unsettled) == 0 && len(doomed) == len(g.offsets) {
		g.delete(func(error) {})
	} else {
		g.discard(doomed)
	}
}

// expired applies KIP-211 to an offset in a topic that no member reads. Retention runs from the
// commit or, if that is later, from when the group emptied. Nothing expires during a rebalance.
func (g *Group) expired(offset storedOffset) bool {
	status := g.membership.Status()
	if status.Rebalancing {
		return false
	}
	if offset.expiresAtMs != noExpiry {
		return g.Now().UnixMilli() >= offset.expiresAtMs
	}
	since := time.UnixMilli(offset.committedAtMs)
	if status.Empty && status.EmptySince.After(since) {
		since = status.EmptySince
	}
	return g.Now().Sub(since) >= g.Config().OffsetRetention()
}

// offsetsWhere lists the offsets that match, sorted. It passes over any with a write in flight: a
// tombstone would land after that write, and erase a commit that the match never saw.
func (g *Group) offsetsWhere(match func(topic string, offset storedOffset) bool) (partitions []TopicPartition) {
	for partition, offset := range g.offsets {
		if g.unsettled[partition] == 0 && match(partition.Topic, offset) {
			partitions = append(partitions, partition)
		}
	}
	slices.SortFunc(partitions, TopicPartition.compare)
	return partitions
}

func (g *Group) discard(partitions []TopicPartition) {
	g.writeOffsets(nil, partitions, g.tombstones(partitions), func(error) {})
}
