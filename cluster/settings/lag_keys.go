package settings

import (
	"time"

	"github.com/tarnlog/tarn/storage/retention"
)

// Watching how far groups are behind.
var (
	TarnLagCheckInterval = define(groupsSection, "tarn.lag.check.interval.ms", millis(longFrom(1)), "10000",
		"How often a broker works out the [lag and margin](../guides/lag.md) of its groups, and passes on where held groups stand. It does so at least once in each `log.retention.check.interval.ms`.")
	TarnLagWarnMargin = define(groupsSection, "tarn.lag.warn.margin.ms", millis(longFrom(0)), "3600000",
		"The margin under which the log warns of a group, if the group has also used up half its time. 0 warns only of loss.", dynamic)
	TarnLagMaxSeries = define(groupsSection, "tarn.lag.metrics.max.series", intFrom(0), "2000",
		"The most pairs of group and topic that a broker has metrics for. The worst come first.", dynamic)
)

// The topic keys of a retention hold.
const (
	HoldGroupsKey   = "tarn.retention.hold.groups"
	HoldMaxMsKey    = "tarn.retention.hold.max.ms"
	HoldMaxBytesKey = "tarn.retention.hold.max.bytes"
)

// PartitionBytesKey is a read-only config of diskless topics that is never stored, and described only
// when asked for by name. It lists the partitions' sizes, which DescribeLogDirs gives for other topics.
const PartitionBytesKey = "tarn.partition.bytes"

// PartitionStorageKey is a read-only config of every topic that is never stored, and described only when
// asked for by name. Its value is a tierstate.Report.
const PartitionStorageKey = "tarn.partition.storage"

// Hold says whom a topic's retention waits for, and how far past its own limits.
type Hold struct {
	Groups   []string
	Max      time.Duration
	MaxBytes int64 // -1 means no limit.
}

var holdKeys = []*topicKey{
	topic(HoldGroupsKey, list, "",
		"The groups that [retention waits for](../guides/lag.md#retention-hold): it leaves what they have not read, up to the two caps below.",
		func(t *Topic, groups []string) { t.Hold.Groups = groups }),
	topic(HoldMaxMsKey, millis(longFrom(0)), "604800000",
		"How long a record is held, from when retention would first have deleted it.",
		func(t *Topic, most time.Duration) { t.Hold.Max = most }),
	topic(HoldMaxBytesKey, longFrom(-1), "-1",
		"How much larger than `retention.bytes` a held partition may grow. Where that is -1, how large. -1 means no limit.",
		func(t *Topic, bytes int64) { t.Hold.MaxBytes = bytes }),
}

// Retention returns the limits past which the topic's records are deleted.
func (t *Topic) Retention() retention.Limits {
	if !t.Delete {
		return retention.Unlimited
	}
	return retention.Limits{Ms: t.RetentionMs, Bytes: t.RetentionBytes}
}

// Held returns the settings under which retention deletes records that are held for so long, and for
// so many bytes or -1. It deletes them only if the topic's own settings would too.
func (t *Topic) Held(most time.Duration, mostBytes int64) *Topic {
	add := func(limit, more int64) int64 {
		if sum := max(limit, 0) + more; more >= 0 && sum >= 0 {
			return sum
		}
		return -1
	}
	held := *t
	held.RetentionMs, held.RetentionBytes = add(t.RetentionMs, most.Milliseconds()), add(t.RetentionBytes, mostBytes)
	return &held
}
