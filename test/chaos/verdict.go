package main

import (
	"slices"

	"github.com/tarnlog/tarn/test/chaos/check"
	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/history"
)

// coverage sorts the faults of a schedule by whether they were injected at least once. The others
// were withheld, or their turn never came.
func coverage(schedule fault.Schedule, h history.History) (injected, missed []string) {
	for _, op := range h.Of(history.Fault) {
		if op.Outcome == history.OK {
			injected = append(injected, op.Value)
		}
	}
	for _, steps := range schedule {
		for _, step := range steps {
			if !step.Omitted && !slices.Contains(injected, step.Fault.Name) {
				missed = append(missed, step.Fault.Name)
			}
		}
	}
	slices.Sort(injected)
	slices.Sort(missed)
	return slices.Compact(injected), slices.Compact(missed)
}

// foundAsExpected reports whether a run shows the expected anomaly and no other trouble. A broker
// that has crashed or cannot be read also makes records look lost, and that proves nothing.
func foundAsExpected(name string, anomalies []check.Anomaly, h history.History) bool {
	return slices.ContainsFunc(anomalies, func(a check.Anomaly) bool { return a.Name == name }) &&
		!slices.ContainsFunc(check.Troubles(h), func(a check.Anomaly) bool { return a.Name != name })
}
