package check

import (
	"maps"
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Upserts checks that in the end a table of current state equals its topic's log, replayed in the order of the timestamps.
func Upserts(h history.History) []Anomaly {
	var f findings
	for _, op := range h.Of(history.Upserted) {
		latest := map[string]history.Entry{}
		for _, entry := range op.Entries {
			if entry.TimestampMs >= latest[entry.Key].TimestampMs {
				latest[entry.Key] = entry
			}
		}
		seen := map[string]bool{}
		for _, row := range op.State {
			switch last, written := latest[row.Key]; {
			case seen[row.Key]:
				f.add("duplicate-key", ops(op), "the table of %s has the key %s more than once", op.Topic, row.Key)
			case !written || last.Tombstone:
				f.add("undeleted-row", ops(op), "the table of %s has %s for the key %s, which its log leaves without a value", op.Topic, row.Value, row.Key)
			case last.Record != row.Record:
				f.add("stale-row", ops(op), "the table of %s has %s for the key %s, whose last value is %s", op.Topic, row.Value, row.Key, last.Value)
			}
			seen[row.Key] = true
		}
		for _, key := range slices.Sorted(maps.Keys(latest)) {
			if last := latest[key]; !last.Tombstone && !seen[key] {
				f.add("missing-key", ops(op), "the table of %s lacks the key %s, whose last value is %s", op.Topic, key, last.Value)
			}
		}
	}
	return f
}
