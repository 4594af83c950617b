package reclaimer

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
)

const parallelReads = 8

// finding is what a check of retention has for one partition.
type finding struct {
	trim sequencer.Trim
	note metadata.RetentionNote
	// postponed says that the trim waits for the next check, as what it would delete could not be read.
	postponed bool
}

// findBlanks looks at how each trim ends, while the records are there to tell. After an error of the
// store, the trims that need a read are postponed. A damaged object counts as records.
func (r *Reclaimer) findBlanks(ctx context.Context, survey *sequencer.Survey, findings []finding) error {
	if survey.Image.Format() < metadata.Format2 {
		return nil
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i := range findings {
		f := &findings[i]
		reads.Go(func() error {
			blank, err := r.Reader.BlankBefore(ctx, survey.Image, survey.Indexes[f.trim.Partition], f.trim.Start)
			err = unlessDamage(err)
			f.note.Blank, f.postponed = blank, err != nil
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
