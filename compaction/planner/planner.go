// Package planner decides what a compactor should rewrite next. It does no I/O.
//
// Consolidation turns the WAL into compacted objects. Where a partition's share is too small to
// make a row group of a useful size, it goes into an object of its own kind that is merged later,
// in tiers. Purging rewrites objects that hold bytes which should be gone.
package planner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// What one job may hold in memory.
const (
	MaxJobBytes   = 88 << 20
	MaxJobExtents = 100_000
	MaxJobObjects = 2048
	// A merge takes a few partitions at a time, so unlike the others it gains little from more.
	maxMergeBytes = 24 << 20
)

// tiers lists the counts of consolidations after which small extents are merged: each 16th, the
// results of that each 256th, and so on. So merging rewrites a byte at most len(tiers) times.
var tiers = [...]uint64{1 << 4, 1 << 8, 1 << 13, 1 << 19, 1 << 26}

// FirstMerge returns when the small extents of a consolidation fall due, given how many came before it.
func FirstMerge(consolidations uint64) uint64 { return (consolidations/tiers[0] + 1) * tiers[0] }

// nextMerge returns when the results of the merge that was due at a count fall due, or 0 for never.
// Tiers that end at the same count were all part of that merge.
func nextMerge(due uint64) uint64 {
	for _, tier := range tiers {
		if due%tier != 0 {
			return (due/tier + 1) * tier
		}
	}
	return 0
}

// Kind is the reason for a job.
type Kind string

// The kinds of job.
const (
	Consolidate Kind = "consolidate"
	Merge       Kind = "merge"
	Purge       Kind = "purge"
	Clean       Kind = "clean"
)

// Job is extents to rewrite.
type Job struct {
	Kind Kind
	AsOf uint64 // The sequencer's Applied when the runs were read.
	// MergeAt is for the small extents that the job writes. A consolidation's comes with its grant.
	MergeAt uint64
	Runs    []Run // In the order of their partitions, then of their offsets.
}

// Run is adjacent extents of one partition.
type Run struct {
	Partition metadata.PartitionID
	Topic     string
	Start     batch.Offset // The partition's. What lies before it is left out.
	Extents   []sequencer.Extent
	Epochs    sequencer.Epochs
}

// Bytes is the size of the run's extents.
func (r Run) Bytes() (bytes int64) {
	for _, e := range r.Extents {
		bytes += int64(e.Length)
	}
	return bytes
}

// Extents lists those of every run.
func (j *Job) Extents() (extents []sequencer.Extent) {
	for _, run := range j.Runs {
		extents = append(extents, run.Extents...)
	}
	return extents
}

// Objects lists the objects that the job reads.
func (j *Job) Objects() []sequencer.Object {
	objects := map[sequencer.Object]bool{}
	for _, run := range j.Runs {
		for _, e := range run.Extents {
			if e.Marker == nil {
				objects[e.Object] = true
			}
		}
	}
	return slices.Collect(maps.Keys(objects))
}

// Planner plans from one survey.
type Planner struct {
	*sequencer.Survey
	// IdleUntilMs is for a caller that got no job. The same survey yields none either, for any time that it
	// passes in which is before this one. It is 0 while objects are avoided, as they may be free at any moment.
	IdleUntilMs int64
	// JobBytes is the most that a job reads, unless one object is larger. It begins as MaxJobBytes.
	JobBytes int64

	avoided map[sequencer.Object]bool
}

// Never is later than any time that a clock shows, and leaves room to add to it.
const Never = math.MaxInt64 / 4

// later adds a delay to a time. Clients choose both, so their plain sum could overflow.
func later(timeMs, delayMs int64) int64 { return min(timeMs, Never) + min(delayMs, Never) }

// New returns a planner that leaves alone the damaged objects and those that other workers claim.
// It takes the map over.
func New(survey *sequencer.Survey, worker sequencer.Worker, damaged map[sequencer.Object]bool) *Planner {
	for _, job := range survey.Jobs {
		for _, object := range job.Objects {
			damaged[object] = damaged[object] || job.Worker != worker
		}
	}
	if len(damaged) > 0 {
		return &Planner{Survey: survey, JobBytes: MaxJobBytes, avoided: damaged}
	}
	return &Planner{Survey: survey, JobBytes: MaxJobBytes, IdleUntilMs: Never}
}

// Consolidate returns a job for the oldest WAL objects and the markers committed up to a raft index,
// or nil.
func (p *Planner) Consolidate(upTo uint64) *Job {
	chosen := p.fill(p.objects(func(o sequencer.Object, e sequencer.Entry) bool { return !o.Packed() && e.Added <= upTo }))
	return p.job(Consolidate, 0, chosen, upTo)
}

// Merge returns a job for the first partitions of the oldest tier that is due, or nil. The jobs
// that follow take the rest, and then its objects are dead.
func (p *Planner) Merge() *Job {
	due := p.objects(func(_ sequencer.Object, e sequencer.Entry) bool {
		return e.MergeAt != 0 && e.MergeAt <= p.Consolidations
	})
	if len(due) == 0 {
		return nil
	}
	at := p.Ledger.Get(due[0]).MergeAt
	chosen := map[sequencer.Object]bool{}
	for _, o := range due {
		if p.Ledger.Get(o).MergeAt == at && len(chosen) < MaxJobObjects {
			chosen[o] = true
		}
	}
	return p.job(Merge, nextMerge(at), chosen, 0)
}

// Purge returns a job for compacted objects that are mostly dead, or have held dead bytes since
// wastedBeforeMs, or nil.
func (p *Planner) Purge(wastedBeforeMs int64) *Job {
	wasteful := p.objects(func(o sequencer.Object, e sequencer.Entry) bool { return o.Packed() && e.WastedMs != 0 })
	if len(wasteful) == 0 {
		return nil
	}
	trimmed := map[sequencer.Object]int64{}
	for _, index := range p.Indexes.All() {
		if head, ok := index.Extents.First(); ok {
			trimmed[head.Object] += int64(head.Length) - min(head.BytesFrom(index.Start), int64(head.Length))
		}
	}
	due := slices.DeleteFunc(wasteful, func(o sequencer.Object) bool {
		e := p.Ledger.Get(o)
		p.IdleUntilMs = min(p.IdleUntilMs, e.WastedMs)
		mostlyLive := 2*(int64(e.LiveBytes)-trimmed[o]) >= int64(e.DataBytes)
		return mostlyLive && e.WastedMs > wastedBeforeMs
	})
	if len(due) == 0 {
		return nil
	}
	at := p.Ledger.Get(due[0]).MergeAt // What survives keeps its place in the tiers.
	return p.job(Purge, at, p.fill(slices.DeleteFunc(due, func(o sequencer.Object) bool { return p.Ledger.Get(o).MergeAt != at })), 0)
}

// objects lists the live objects that match and are free to take, oldest first.
func (p *Planner) objects(match func(sequencer.Object, sequencer.Entry) bool) (objects []sequencer.Object) {
	for o, e := range p.Ledger.All() {
		if !e.Dead() && match(o, e) && !p.avoided[o] {
			objects = append(objects, o)
		}
	}
	slices.SortFunc(objects, func(a, b sequencer.Object) int { return cmp.Compare(p.Ledger.Get(a).Added, p.Ledger.Get(b).Added) })
	return objects
}

// fill chooses as many of the first objects as one job can take whole, and at least one.
func (p *Planner) fill(objects []sequencer.Object) map[sequencer.Object]bool {
	chosen := map[sequencer.Object]bool{}
	var bytes, extents int64
	for _, o := range objects {
		bytes, extents = bytes+int64(o.Bytes), extents+int64(p.Ledger.Get(o).LiveExtents)
		if len(chosen) > 0 && (bytes > p.JobBytes || extents > MaxJobExtents || len(chosen) == MaxJobObjects) {
			break
		}
		chosen[o] = true
	}
	return chosen
}

// job gathers the extents that lie in the chosen objects, and the markers up to a raft index. A merge
// stops when it is full; the others have chosen what fits.
func (p *Planner) job(kind Kind, mergeAt uint64, chosen map[sequencer.Object]bool, markersUpTo uint64) *Job {
	if len(chosen) == 0 && kind != Consolidate {
		return nil
	}
	wanted := func(e sequencer.Extent) bool {
		return chosen[e.Object] || e.Marker != nil && e.Marker.Added <= markersUpTo
	}
	job := &Job{Kind: kind, AsOf: p.Applied, MergeAt: mergeAt}
	var bytes, count int64
	for id, index := range p.Indexes.All() {
		var extents []sequencer.Extent
		if kind == Consolidate {
			extents = walTail(index)
		} else {
			extents = stretchOf(index, wanted)
		}
		for _, adjacent := range p.runsIn(extents, wanted) {
			run := Run{Partition: id, Topic: p.Image.StoredTopic(id.Topic).Name, Start: index.Start, Extents: adjacent, Epochs: index.Epochs}
			bytes, count = bytes+run.Bytes(), count+int64(len(adjacent))
			if kind == Merge && len(job.Runs) > 0 && (bytes > min(maxMergeBytes, p.JobBytes) || count > MaxJobExtents) {
				return job
			}
			job.Runs = append(job.Runs, run)
		}
	}
	if len(job.Runs) == 0 {
		return nil
	}
	return job
}

// walTail returns the extents from the first that lies in the WAL, without looking at the others.
func walTail(index sequencer.Index) []sequencer.Extent {
	if index.WALExtents == 0 {
		return nil
	}
	start, left := index.End, index.WALExtents
	for e := range index.Extents.Backward() {
		if left == 0 {
			break
		}
		if start = e.Base; !e.Object.Packed() {
			left--
		}
	}
	return index.Extents.Between(start, index.End)
}

// stretchOf returns the extents from the first that is wanted to the last.
func stretchOf(index sequencer.Index, wanted func(sequencer.Extent) bool) []sequencer.Extent {
	start, end := index.End, batch.Offset(0)
	for e := range index.Extents.All() {
		if wanted(e) {
			start, end = min(start, e.Base), e.End
		}
	}
	return index.Extents.Between(start, end)
}

// runsIn returns the stretches of adjacent extents that are wanted, cut so that a job can hold each.
// Markers alone make a run only where no WAL object lies beside them, whose job will take them along.
func (p *Planner) runsIn(extents []sequencer.Extent, wanted func(sequencer.Extent) bool) (runs [][]sequencer.Extent) {
	stored := func(e sequencer.Extent) bool { return e.Marker == nil }
	inWAL := func(i int) bool {
		return 0 <= i && i < len(extents) && stored(extents[i]) && !extents[i].Object.Packed()
	}
	for i := 0; i < len(extents); {
		end, bytes := i, 0
		for end < len(extents) && wanted(extents[end]) && (end == i || int64(bytes)+int64(extents[end].Length) <= p.JobBytes) {
			bytes += int(extents[end].Length)
			end++
		}
		if end > i && (slices.ContainsFunc(extents[i:end], stored) || !inWAL(i-1) && !inWAL(end)) {
			runs = append(runs, extents[i:end])
		}
		i = max(end, i+1)
	}
	return runs
}
