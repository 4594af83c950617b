package check

import (
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// findUndone finds the transactions that are wholly absent in the end, and that a loss caught between
// the request to commit and its answer. Transactions judges all others as it would without a loss.
func (a *aftermath) findUndone() {
	stages, kept := map[string]history.History{}, map[string]bool{}
	for _, stage := range a.h.Of(history.Stage) {
		stages[stage.Transaction] = append(stages[stage.Transaction], stage)
	}
	for _, read := range finalReads(a.h) {
		for _, entry := range read.Entries {
			kept[entry.Value] = true
		}
	}
	for _, decision := range a.h.Of(history.Decide) {
		writes := stages[decision.Transaction]
		isKept := func(stage history.Op) bool { return kept[stage.Value] }
		if decision.Outcome != history.Unknown || len(writes) == 0 || slices.ContainsFunc(writes, isKept) {
			continue
		}
		life := lifeAt(a.losses, writes[0].End)
		askedOfLostCluster := life < len(a.losses) && lifeAt(a.losses, decision.Start) == life
		if askedOfLostCluster && !a.wasCompleteIn(life, writes) {
			a.undone[decision.Transaction] = true
		}
	}
}

// wasCompleteIn reports whether the bucket must know of a transaction's commit, because an object was
// written well after a reader had seen it.
func (a *aftermath) wasCompleteIn(life int, writes history.History) bool {
	for _, read := range a.h.Of(history.Observe) {
		for _, entry := range read.Entries {
			isOwn := func(stage history.Op) bool { return stage.Value == entry.Value }
			if slices.ContainsFunc(writes, isOwn) && a.horizons.toldOf(life, read.End) {
				return true
			}
		}
	}
	return false
}
