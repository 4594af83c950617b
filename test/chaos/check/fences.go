package check

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// fenceAftermath is how long after a fault a node may be fenced for it: an election, a restart and a session.
const fenceAftermath = 10 * time.Second

// Fences checks that no node is fenced for being busy. A flood of writes is no reason to fence one, and
// neither is a fault of the object store.
func Fences(h history.History) []Anomaly {
	var f findings
	faults := h.Of(history.Fault)
	for _, fence := range h.Of(history.Fence) {
		explains := func(fault history.Op) bool {
			harmsNodes := fault.Outcome == history.OK && fault.Value != "overload" && fault.Client != "store"
			return harmsNodes && fault.Start <= fence.End && fence.Start <= fault.End+fenceAftermath
		}
		if !slices.ContainsFunc(faults, explains) {
			f.add("fenced", ops(fence), "%s fenced %s, which was only busy: %s", fence.Client, fence.Value, fence.Note)
		}
	}
	return f
}
