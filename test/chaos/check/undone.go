package check

import (
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// findUndone finds the transactions that are wholly absent in the end, and that a loss may have taken: one caught between the
// request to commit and its answer, or one without a diskless partition. Transactions judges all others as it would without
// a loss, so it reports any that is there in part.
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
	isKept := func(stage history.Op) bool { return kept[stage.Value] }
	isDiskless := func(stage history.Op) bool { return !a.copied[stage.Partition] }
	uploading := a.producersOfCopiedPartitions()

	firstUndone := map[producerLife]history.Op{}
	for _, decision := range a.h.Of(history.Decide) {
		writes := stages[decision.Transaction]
		if decision.Outcome == history.Failed || len(writes) == 0 {
			continue
		}
		life := lifeAt(a.losses, writes[0].End)
		earlier, followsUndone := firstUndone[producerLife{decision.Client, life}]
		if slices.ContainsFunc(writes, isKept) {
			if followsUndone {
				a.add("hole", ops(earlier, decision), "a recovery kept %s, but not %s, which its producer had committed before",
					decision.Transaction, earlier.Transaction)
			}
			continue
		}
		askedOfLostCluster := life < len(a.losses) && lifeAt(a.losses, decision.Start) == life
		answered := decision.Outcome == history.OK
		switch {
		case !askedOfLostCluster:
		case answered && slices.ContainsFunc(writes, isDiskless):
		case !uploading[decision.Client] && a.wasCompleteIn(life, writes):
		default:
			a.undone[decision.Transaction] = true
			if answered && !followsUndone {
				firstUndone[producerLife{decision.Client, life}] = decision
			}
		}
	}
}

// producerLife is a transactional producer between two losses.
type producerLife struct {
	client string
	life   int
}

// producersOfCopiedPartitions finds those whose commits may have to wait for an upload.
func (a *aftermath) producersOfCopiedPartitions() map[string]bool {
	transactions, producers := map[string]bool{}, map[string]bool{}
	for _, op := range a.h {
		if op.Kind == history.StageOffset || op.Kind == history.Stage && a.copied[op.Partition] {
			transactions[op.Transaction] = true
		}
	}
	for _, decision := range a.h.Of(history.Decide) {
		if transactions[decision.Transaction] {
			producers[decision.Client] = true
		}
	}
	return producers
}

// showsUndone reports whether an operation is the lost cluster's answer with an offset of a transaction that its loss undid.
func (a *aftermath) showsUndone(recall history.Op, staged history.History) bool {
	return recall.Kind == history.Recall && slices.ContainsFunc(staged, func(stage history.Op) bool {
		return stage.Group == recall.Group && stage.Offset == recall.Offset && a.undone[stage.Transaction] &&
			lifeAt(a.losses, recall.Start) <= lifeAt(a.losses, stage.End)
	})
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
