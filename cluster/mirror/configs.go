package mirror

import (
	"maps"
	"slices"
	"strconv"

	"github.com/tarnlog/tarn/cluster/settings"
)

// Config is the value that a key has for a topic at the source.
type Config struct {
	Value string
	// Own says that the topic sets it, and does not inherit it from its brokers.
	Own bool
}

const minInsyncKey = "min.insync.replicas"

// decisiveKeys say which records a topic takes and keeps. They follow even where the topic inherits them, since this
// cluster's defaults might delete what the source keeps.
var decisiveKeys = []string{
	"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms",
	"max.compaction.lag.ms", "max.message.bytes", "message.timestamp.type",
}

// tuningKeys follow only where the topic sets them. No other key follows: where records lie, tables, holds and
// throttles are for this cluster to decide.
var tuningKeys = []string{
	"compression.type", "compression.gzip.level", "compression.lz4.level", "compression.zstd.level",
	"message.timestamp.before.max.ms", "message.timestamp.after.max.ms", "min.cleanable.dirty.ratio",
	"segment.bytes", "segment.ms", "segment.jitter.ms", "segment.index.bytes", "index.interval.bytes",
	"flush.messages", "flush.ms", minInsyncKey, "unclean.leader.election.enable",
}

// ConfigKeys lists the keys that a source is asked for.
func ConfigKeys() []string {
	return slices.Concat(decisiveKeys, tuningKeys, []string{settings.DisklessKey})
}

// Defaults are the configs of a topic of this cluster that sets none.
type Defaults map[string]string

// DefaultsOf returns them for a broker's settings.
func DefaultsOf(values *settings.Values) Defaults {
	defaults := Defaults{}
	for _, described := range values.DescribeTopic(nil) {
		if described.Value != nil {
			defaults[described.Name] = *described.Value
		}
	}
	return defaults
}

// Follow returns the configs that a copy must set to behave as its source does. It leaves out a tuning that has a value
// which Tarn does not take, such as a tiny segment. A decisive key with such a value fails the creation of the topic.
func (d Defaults) Follow(source map[string]Config) map[string]string {
	followed := map[string]string{}
	for key, config := range source {
		switch {
		case slices.Contains(decisiveKeys, key):
			if config.Own || config.Value != d[key] {
				followed[key] = config.Value
			}
		case !slices.Contains(tuningKeys, key) || settings.CheckTopic(map[string]string{key: config.Value}) != nil:
		case config.Own || key == minInsyncKey && isGreater(config.Value, d[key]):
			followed[key] = config.Value
		}
	}
	return followed
}

func isGreater(a, b string) bool {
	x, _ := strconv.Atoi(a) // Both have been checked.
	y, _ := strconv.Atoi(b)
	return x > y
}

// Changes returns what the source has changed between two results of Follow.
func Changes(before, after map[string]string) (changes []settings.Change) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; !kept {
			changes = append(changes, settings.Change{Key: key, Op: settings.Delete})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if value, had := before[key]; !had || value != after[key] {
			changes = append(changes, settings.Change{Key: key, Op: settings.Set, Value: new(after[key])})
		}
	}
	return changes
}
