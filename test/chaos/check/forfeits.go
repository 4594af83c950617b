package check

import (
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// A classic partition comes back as of its last upload, and so do groups' offsets. This file tells what a loss
// may therefore have taken from what it may not.

func copiedPartitions(h history.History) map[history.Partition]bool {
	copied := map[history.Partition]bool{}
	for _, op := range h.Of(history.Uploaded) {
		copied[op.Partition] = true
	}
	return copied
}

// ending is what the audit of a copied partition has found.
type ending struct {
	end     int64
	records []history.Record
}

// hasWithin reports whether a record lies at an offset from one up to another.
func (e ending) hasWithin(from, to int64) bool {
	return slices.ContainsFunc(e.records, func(r history.Record) bool { return from <= r.Offset && r.Offset < to })
}

// isCutAt reports whether a recovery's gap follows an offset, with no record there or between the two.
func (e ending) isCutAt(offset int64) bool {
	return eraOf(offset) < eraOf(e.end) && !e.hasWithin(offset, (eraOf(offset)+1)*eraOffsets)
}

func endingOf(h history.History) (e ending) {
	ends := h.Of(history.End)
	if len(ends) == 0 {
		return e
	}
	e.end = ends[0].Offset
	for _, read := range h.Of(history.Read) {
		if read.Client == ends[0].Client {
			e.records = append(e.records, read.Records...)
		}
	}
	return e
}

// findForfeited finds the records that are absent in the end, that lay right before a gap, and that the bucket
// need not have had. Any other that is absent is reported as lost.
func (a *aftermath) findForfeited() {
	for _, h := range byPartition(a.h) {
		p := h[0].Partition
		if !a.copied[p] {
			continue
		}
		a.endings[p] = endingOf(h)
		kept := map[string]bool{}
		for _, record := range a.endings[p].records {
			kept[record.Value] = true
		}
		promises := slices.Concat(h.Of(history.Uploaded), h.Of(history.Restored))
		for _, send := range h.Of(history.Send) {
			places := a.places[placed{p, send.Value}]
			if len(places) != 1 || kept[send.Value] {
				continue
			}
			offset := places[0].Offset
			if a.endings[p].isCutAt(offset) && !covers(promises, offset) && !a.wasDiskless(send) {
				a.forfeited[placed{p, send.Value}] = true
			}
		}
	}
}

// covers reports whether one of some claims that the bucket has a partition below an offset includes another.
func covers(claims history.History, offset int64) bool {
	return slices.ContainsFunc(claims, func(claim history.Op) bool {
		return eraOf(claim.Offset) == eraOf(offset) && offset < claim.Offset
	})
}

// wasDiskless reports whether a write must have been acknowledged by a diskless partition: its topic had been seen
// to become diskless, and no request to change it back can have taken effect since.
func (a *aftermath) wasDiskless(write history.Op) bool {
	if !isWrite(write) || write.Outcome != history.OK {
		return false
	}
	life := lifeAt(a.losses, write.End)
	return slices.ContainsFunc(a.changes, func(seen history.Op) bool {
		undoes := func(change history.Op) bool {
			pending := change.End > seen.Start || change.Outcome == history.Unknown && lifeAt(a.losses, change.End) == life
			return change.Kind == history.Change && change.Topic == write.Topic && change.Value != seen.Value &&
				change.Start < write.End && pending
		}
		return seen.Kind == history.Changed && seen.Topic == write.Topic && seen.Value == history.ModeName(true) &&
			lifeAt(a.losses, seen.Start) == life && seen.End < write.Start && !slices.ContainsFunc(a.changes, undoes)
	})
}

// isTrueTruncation reports whether a trouble is only a consumer's finding that a loss has taken what it had read.
func (a *aftermath) isTrueTruncation(trouble history.Op) bool {
	e := a.endings[trouble.Partition]
	return trouble.From < trouble.Offset && e.isCutAt(trouble.Offset-1) && !e.hasWithin(trouble.From, trouble.Offset)
}

// lossThatMayTake returns the first loss after a commit, unless its recovery had the commit's record.
func (a *aftermath) lossThatMayTake(commit history.Op) (loss history.Op, found bool) {
	life := lifeAt(a.losses, commit.Start)
	if life == len(a.losses) {
		return loss, false
	}
	log := history.Partition{Topic: history.OffsetsTopic, Index: int32(commit.From)}
	restored := commit.HighWatermark > 0 && slices.ContainsFunc(a.restored, func(op history.Op) bool {
		return op.Partition == log && lifeAt(a.losses, op.Start) == life && op.Offset >= commit.HighWatermark
	})
	return a.losses[life], !restored
}

// countRestoredCommits counts the acknowledged commits that a recovery had to bring back.
func (a *aftermath) countRestoredCommits() (count int) {
	for _, commit := range a.h.Of(history.Commit) {
		_, atRisk := a.lossThatMayTake(commit)
		if commit.Outcome == history.OK && !atRisk && lifeAt(a.losses, commit.Start) < len(a.losses) {
			count++
		}
	}
	return count
}
