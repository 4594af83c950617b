package check

import (
	"fmt"
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// aftermath judges what the losses of every disk did. A recovery may do three things that nothing else
// may, each only to what the bucket could not yet know of: move a record to after the gap, abort the
// whole of a producer's last transactions, and go without classic records and commits of offsets.
type aftermath struct {
	findings
	h        history.History
	losses   history.History
	horizons horizons
	// changes has the Change and Changed operations.
	changes, restored history.History
	// copied has the partitions that are classic at least at times, and endings what became of them.
	copied  map[history.Partition]bool
	endings map[history.Partition]ending

	// places has each value's offsets, from the lowest, with the first operation that showed each.
	places map[placed][]sighting
	// moved has the last offset of each value that recoveries have moved.
	moved map[placed]int64
	// undone has the transactions that recoveries have aborted.
	undone map[string]bool
	// forfeited has the records that losses have taken before they were uploaded.
	forfeited map[placed]bool
}

// placed names a value in a partition.
type placed struct {
	history.Partition
	value string
}

// AcrossLosses checks what is promised of a recovery. It returns the history without what recoveries
// rightly changed, to which all other checks apply in full. One without a loss comes back as it is.
func AcrossLosses(h history.History) (history.History, []Anomaly) {
	if len(h.Of(history.Loss)) == 0 {
		return h, nil
	}
	a := judgeLosses(h)
	return a.rewrite(), a.findings
}

// DescribeLosses says what the recoveries of a run changed, or nothing if it had none.
func DescribeLosses(h history.History) string {
	if len(h.Of(history.Loss)) == 0 {
		return ""
	}
	a := judgeLosses(h)
	return fmt.Sprintf("recoveries: %d; records moved: %d; commits undone: %d; "+
		"records lost before their upload: %d; offset commits restored: %d",
		len(a.losses), len(a.moved), len(a.undone), len(a.forfeited), a.countRestoredCommits())
}

func judgeLosses(h history.History) *aftermath {
	losses, copied := h.Of(history.Loss), copiedPartitions(h)
	a := &aftermath{
		h: h, losses: losses, horizons: findHorizons(h, losses, copied),
		changes: slices.Concat(h.Of(history.Change), h.Of(history.Changed)), restored: h.Of(history.Restored),
		copied: copied, endings: map[history.Partition]ending{}, forfeited: map[placed]bool{},
		places: map[placed][]sighting{}, moved: map[placed]int64{}, undone: map[string]bool{},
	}
	a.findPlaces()
	a.requireGaps()
	a.judgeMoves()
	a.findUndone()
	a.findForfeited()
	return a
}

// findPlaces also checks that no offset names two records, whatever became of them.
func (a *aftermath) findPlaces() {
	type slot struct {
		history.Partition
		offset int64
	}
	holders := map[slot]sighting{}
	for i, op := range a.h {
		for _, record := range shown(op) {
			key, s := placed{op.Partition, record.Value}, sighting{record, &a.h[i]}
			at, known := slices.BinarySearchFunc(a.places[key], s.Offset, compareOffset)
			if known {
				continue
			}
			a.places[key] = slices.Insert(a.places[key], at, s)
			if first, taken := holders[slot{op.Partition, s.Offset}]; taken {
				a.add("conflict", ops(*first.by, op), "offset %d of %s held both %s and %s",
					s.Offset, op.Partition, first.Value, s.Value)
			}
			holders[slot{op.Partition, s.Offset}] = s
		}
	}
}

// requireGaps checks that whatever is sent after a loss lies past a gap from all that was seen before it.
func (a *aftermath) requireGaps() {
	for _, h := range byPartition(a.h) {
		for _, loss := range a.losses {
			last, seen := lastOffsetBefore(h, h[0].Partition, loss.Start)
			i := slices.IndexFunc(h, func(op history.Op) bool {
				return isWrite(op) && op.Outcome == history.OK && op.Start > loss.End && eraOf(op.Offset) <= eraOf(last)
			})
			if seen && i >= 0 {
				a.add("no-gap", ops(h[i], loss), "%s was sent after a recovery, and no gap parts offset %d of %s from %d",
					h[i].Value, h[i].Offset, h[i].Partition, last)
			}
		}
	}
}

// judgeMoves checks that no record has moved whose old offset the bucket must have known.
func (a *aftermath) judgeMoves() {
	for i, op := range a.h {
		for _, record := range shown(op) {
			key := placed{op.Partition, record.Value}
			places := a.places[key]
			if len(places) < 2 || places[0].by != &a.h[i] || !a.crossesGaps(places) {
				continue // If it has two offsets, the other checks report that.
			}
			a.moved[key] = places[len(places)-1].Offset
			for j, from := range places[:len(places)-1] {
				if a.mustBeKnown(from.Offset, *from.by) {
					a.add("moved", ops(*from.by, *places[j+1].by),
						"%s went from offset %d of %s to %d, though a later object must have told of its commit",
						from.Value, from.Offset, op.Partition, places[j+1].Offset)
				}
			}
		}
	}
}

// mustBeKnown reports whether the bucket must tell of what an operation showed at an offset.
func (a *aftermath) mustBeKnown(offset int64, by history.Op) bool {
	life := lifeAt(a.losses, by.End)
	// A client may take note of the lost cluster's last answer only after the loss. The offset shows that.
	inTime := slices.ContainsFunc(a.h, func(op history.Op) bool {
		return op.Partition == by.Partition && isWrite(op) && op.Outcome == history.OK &&
			lifeAt(a.losses, op.Start) == life && eraOf(op.Offset) == eraOf(offset)
	})
	return inTime && a.horizons.toldOf(life, by.End)
}

// crossesGaps reports whether a recovery's gap lies between each of a value's offsets and the next.
func (a *aftermath) crossesGaps(places []sighting) bool {
	for i, to := range places[1:] {
		if eraOf(to.Offset) == eraOf(places[i].Offset) || eraOf(to.Offset) > int64(len(a.losses)) {
			return false
		}
	}
	return true
}

// rewrite returns the history as if each moved record had always been at its last offset, each
// undone transaction had never been committed, and each forfeited record had been neither acknowledged nor read.
func (a *aftermath) rewrite() history.History {
	auditors, transactions := map[string]bool{}, map[placed]string{}
	for _, op := range a.h {
		switch op.Kind {
		case history.End:
			auditors[op.Client] = true
		case history.Stage:
			transactions[placed{op.Partition, op.Value}] = op.Transaction
		}
	}
	h := slices.Clone(a.h)
	for i := range h {
		op := &h[i]
		hasMoved := func(r history.Record) bool { return r.Offset < a.moved[placed{op.Partition, r.Value}] }
		isGone := func(r history.Record) bool { return hasMoved(r) || a.forfeited[placed{op.Partition, r.Value}] }
		switch {
		case isWrite(*op) && a.forfeited[placed{op.Partition, op.Value}] && op.Outcome == history.OK:
			op.Outcome = history.Unknown
		case op.Kind == history.Commit:
			if loss, atRisk := a.lossThatMayTake(*op); atRisk {
				op.Until = loss.End
			}
		case isWrite(*op) && op.Outcome == history.OK:
			op.Offset = max(op.Offset, a.moved[placed{op.Partition, op.Value}])
		case op.Kind == history.Decide && a.undone[op.Transaction]:
			op.Outcome = history.Failed
		case op.Kind == history.Read && !auditors[op.Client]:
			op.Records = slices.DeleteFunc(slices.Clone(op.Records), isGone)
		case op.Kind == history.Observe && !op.Final:
			op.Entries = slices.DeleteFunc(slices.Clone(op.Entries), func(e history.Entry) bool {
				// A read that reaches past the next gap was answered by the recovered cluster.
				fromLostCluster := eraOf(e.Offset) == eraOf(op.Offset)
				return fromLostCluster && (hasMoved(e.Record) || a.undone[transactions[placed{op.Partition, e.Value}]])
			})
		}
	}
	staged := a.h.Of(history.StageOffset)
	return slices.DeleteFunc(h, func(op history.Op) bool {
		return op.Kind == history.Trouble && a.isTrueTruncation(op) || a.showsUndone(op, staged)
	})
}
