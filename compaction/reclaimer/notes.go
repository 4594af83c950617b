package reclaimer

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

const (
	// parallelReads is also the number of failed reads after which a check takes the store to be down.
	parallelReads = 8
	// maxPostponements is how many checks in a row a trim waits for a read. Then it goes without its note.
	maxPostponements = 2
	// commitInterval is how long the trims that are ready wait for the reads of others.
	commitInterval = time.Second
)

// finding is what a check of retention has for one partition.
type finding struct {
	trim sequencer.Trim
	note metadata.RetentionNote
	// postponed says that the trim waits for the next check, as what it would delete could not be read.
	postponed bool
}

// settle commits the findings as their reads end, so that a slow read delays only its own partition.
func (r *Reclaimer) settle(ctx context.Context, survey *sequencer.Survey, findings []finding) error {
	if survey.Image.Format() < metadata.Format2 {
		return r.commit(ctx, survey, findings)
	}
	before := r.postponements
	r.postponements = map[metadata.PartitionID]int{}
	// Those that have failed before go last, where they cannot use up the others' chance.
	slices.SortFunc(findings, func(a, b finding) int { return before[a.trim.Partition] - before[b.trim.Partition] })

	read := make(chan finding, len(findings))
	reading, _ := parallel.New(ctx, 1)
	reading.Go(func() error {
		defer close(read)
		return r.findBlanks(ctx, survey, findings, read)
	})
	var uncommitted error
	for more := true; more; {
		var ready []finding
		ready, more = collect(read)
		for i := range ready {
			f := &ready[i]
			waited := before[f.trim.Partition]
			if f.postponed {
				r.postponements[f.trim.Partition] = waited + 1
				f.postponed = waited < maxPostponements
			}
		}
		if uncommitted == nil {
			uncommitted = r.commit(ctx, survey, ready)
		}
	}
	return cmp.Or(uncommitted, reading.Wait())
}

// collect returns the findings that arrive within commitInterval, and whether more may follow.
func collect(read <-chan finding) (ready []finding, more bool) {
	timeUp := time.After(commitInterval)
	for {
		select {
		case f, open := <-read:
			if !open {
				return ready, false
			}
			ready = append(ready, f)
		case <-timeUp:
			return ready, true
		}
	}
}

// findBlanks looks at how each trim ends, while the records are there to tell, and sends every finding
// to read. One whose read fails is marked as postponed. A damaged object counts as records.
func (r *Reclaimer) findBlanks(
	ctx context.Context, survey *sequencer.Survey, findings []finding, read chan<- finding,
) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	var failures atomic.Int32
	reads, _ := parallel.New(ctx, parallelReads)
	for _, f := range findings {
		reads.Go(func() error {
			blank, err := r.Reader.BlankBefore(ctx, survey.Image, survey.Indexes.Get(f.trim.Partition), f.trim.Start)
			err = unlessDamage(err)
			if err != nil && failures.Add(1) == parallelReads {
				stopReading() // The trims that need no read still go on.
			}
			f.note.Blank, f.postponed = blank, err != nil
			read <- f
			return err
		})
	}
	return reads.Wait()
}

// commit proposes the notes before the trims, so that nobody sees a new start without its note.
func (r *Reclaimer) commit(ctx context.Context, survey *sequencer.Survey, findings []finding) error {
	var notes []metadata.PartitionNote
	var trims []sequencer.Trim
	for _, f := range findings {
		if survey.Image.WantsNote(f.trim.Partition, f.note) {
			notes = append(notes, metadata.PartitionNote{Partition: f.trim.Partition, Note: f.note})
		}
		if !f.postponed && (f.trim.Start > f.note.Start || f.trim.StartTimestamp != 0) {
			trims = append(trims, f.trim)
		}
	}
	for some := range slices.Chunk(notes, maxPerRecord) {
		if _, err := r.Propose(ctx, &metadata.NoteRetention{Notes: some}); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(trims, maxPerRecord) {
		if _, err := r.Propose(ctx, &sequencer.Retain{Trims: some}); err != nil {
			return err
		}
	}
	return nil
}
