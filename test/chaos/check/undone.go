package check

import (
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// findUndone finds the transactions that are wholly absent in the end, and that a loss caught between
// the request to commit and their completion. Transactions judges all others as it would without a loss.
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
		if decision.Outcome == history.Failed || len(writes) == 0 || slices.ContainsFunc(writes, isKept) {
			continue
		}
		life := lifeAt(a.losses, writes[0].End)
		if a.wasDecidedIn(life, decision) && !a.wasCompleteIn(life, decision, writes) {
			a.undone[decision.Transaction] = true
		}
	}
}

// wasDecidedIn reports whether a commit was asked of a cluster that was then lost, and acknowledged by no other.
func (a *aftermath) wasDecidedIn(life int, decision history.Op) bool {
	if life == len(a.losses) || lifeAt(a.losses, decision.Start) != life {
		return false
	}
	return decision.Outcome != history.OK || lifeAt(a.losses, decision.End) == life
}

// wasCompleteIn reports whether the bucket must know of a transaction's commit: its producer had gone
// on to write the next, or an object was written well after a reader had seen it.
func (a *aftermath) wasCompleteIn(life int, decision history.Op, writes history.History) bool {
	wentOn := slices.ContainsFunc(a.h, func(op history.Op) bool {
		isNext := op.Kind == history.Stage && op.Client == decision.Client && op.Start > decision.End
		return isNext && op.Outcome == history.OK && lifeAt(a.losses, op.End) == life
	})
	if wentOn && decision.Outcome == history.OK {
		return true
	}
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
