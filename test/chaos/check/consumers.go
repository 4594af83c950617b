package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Positions checks that a consumer neither skips a record nor goes back, other than by resuming
// from its group's committed offset.
func Positions(h history.History) []Anomaly {
	type position struct {
		next  int64
		cause history.Op
	}
	var f findings
	for _, h := range byPartition(h) {
		all, positions := sightings(h), map[string]position{}
		for _, op := range h {
			if op.Kind == history.Resume {
				positions[op.Client] = position{max(op.Offset, 0), op}
			}
			for _, record := range op.Records {
				at := positions[op.Client]
				positions[op.Client] = position{record.Offset + 1, op}
				if record.Offset == at.next {
					continue
				}
				evidence := ops(op)
				if at.cause.Kind != "" {
					evidence = append(evidence, at.cause)
				}
				due, _ := slices.BinarySearchFunc(all, at.next, func(s sighting, offset int64) int { return cmp.Compare(s.Offset, offset) })
				if record.Offset < at.next {
					f.add("rewind", evidence, "%s went back from offset %d of %s to %d", op.Client, at.next, op.Partition, record.Offset)
				} else if all[due].Offset < record.Offset {
					f.add("skip", evidence, "%s jumped from offset %d of %s to %d", op.Client, at.next, op.Partition, record.Offset)
				}
			}
		}
	}
	return f
}

// Commits checks that a group's offset is always one that was committed, and that no commit which
// had been acknowledged since should have replaced.
func Commits(h history.History) []Anomaly {
	var f findings
	for _, h := range byPartition(h) {
		commits := map[string]history.History{}
		for _, commit := range h.Of(history.Commit) {
			commits[commit.Group] = append(commits[commit.Group], commit)
		}
		for _, resume := range h.Of(history.Resume) {
			f.explain(resume, commits[resume.Group])
		}
	}
	return f
}

func (f *findings) explain(resume history.Op, commits history.History) {
	// The offset was written no later than this. No offset at all is the state before the run.
	written, known := time.Duration(-1), resume.Offset == -1
	var newest *history.Op // Of the commits acknowledged before the question was asked.
	for i, commit := range commits {
		if commit.Offset == resume.Offset && commit.Outcome != history.Failed && commit.Start <= resume.End {
			if written, known = max(written, commit.End), true; commit.Stray {
				return
			}
		}
		binding := commit.Outcome == history.OK && (commit.Until == 0 || resume.End < commit.Until)
		if binding && commit.End < resume.Start && (newest == nil || commit.Start > newest.Start) {
			newest = &commits[i]
		}
	}
	switch {
	case !known:
		f.add("phantom-commit", ops(resume), "group %s had offset %d for %s, which nobody committed", resume.Group, resume.Offset, resume.Partition)
	case newest != nil && newest.Start > written:
		f.add("lost-commit", ops(*newest, resume), "group %s committed offset %d for %s, and later had %d", resume.Group, newest.Offset, resume.Partition, resume.Offset)
	}
}
