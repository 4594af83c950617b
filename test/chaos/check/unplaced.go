package check

import (
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Unplaced checks that a write which was acknowledged without an offset is there in the end, unless its
// transaction may have been aborted. Once it has been read, the other checks hold it to its offset.
func Unplaced(h history.History) []Anomaly {
	var f findings
	committed := map[string]bool{}
	for _, decision := range h.Of(history.Decide) {
		committed[decision.Transaction] = decision.Outcome == history.OK
	}
	for _, h := range byPartition(h) {
		for _, write := range h {
			if !write.Unplaced || wasRead(h, write.Value) {
				continue
			}
			if write.Kind == history.Send {
				f.add("lost", ops(write), "%s was acknowledged for %s, but never read", write.Value, write.Partition)
			} else if committed[write.Transaction] {
				f.add("torn", ops(write), "%s was committed, but %s was never read", write.Transaction, write.Value)
			}
		}
	}
	return f
}

func wasRead(h history.History, value string) bool {
	return slices.ContainsFunc(h, func(op history.Op) bool {
		return slices.ContainsFunc(op.Records, func(r history.Record) bool { return r.Value == value }) ||
			slices.ContainsFunc(op.Entries, func(e history.Entry) bool { return e.Value == value })
	})
}
