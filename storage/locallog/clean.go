package locallog

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// ErrInterrupted reports that the log has changed under a Cleaning. The disk is not at fault, and
// the segments already installed stay.
var ErrInterrupted = errors.New("the log changed while it was being cleaned")

// CleanProgress is what the checkpoint keeps for the key cleaner. Truncation pulls it back.
type CleanProgress struct {
	CleanedTo       batch.Offset
	TombstonesDueMs int64
}

// Cleanable describes a segment that may be rewritten. Where its records have no time, it gives
// the time at which they were appended.
type Cleanable struct {
	Base, End                    batch.Offset
	Bytes                        int64
	FirstTimestamp, MaxTimestamp int64
}

// CleanProgress is what the last FinishCleaning stored.
func (l *Log) CleanProgress() CleanProgress { return l.cleaned }

// Cleanable lists the segments that are stable, and closed according to the checkpoint. It lists
// none until the segments of the last Cleaning have been through a sync.
func (l *Log) Cleanable() (segments []Cleanable) {
	if l.failed != nil || len(l.swapped) > 0 {
		return nil
	}
	stable := l.Stable()
	for _, s := range l.segments {
		if s.Base >= l.synced.activeBase || s.End > stable {
			break
		}
		segments = append(segments, Cleanable{s.Base, s.End, s.SizeBytes, s.earliestMs(), s.latestMs()})
	}
	return segments
}

// RollIfOlder closes the active segment if its first batch was appended ageMs ago, so that it gets
// cleaned although nothing more is written.
func (l *Log) RollIfOlder(ageMs, nowMs int64) error {
	if s := l.active(); l.failed != nil || s.SizeBytes == 0 || nowMs-s.FirstAppendMs < ageMs {
		return l.failed
	}
	return l.roll()
}

// RollIfLarger closes the active segment if it holds so many bytes, so that they can be deleted while more
// are written.
func (l *Log) RollIfLarger(bytes int64) error {
	if l.failed != nil || l.active().SizeBytes < max(bytes, 1) {
		return l.failed
	}
	return l.roll()
}

// Cleaning rewrites a log's oldest segments, on another goroutine than the log's.
type Cleaning struct {
	folder  folder
	config  Config
	sources []summary
	gaps    map[batch.Offset]gapIndex // By each source's base.
	// The producers now, and where the sources end: a truncation could go back that far.
	producers, committedProducers producer.Table
	aborts                        producer.Aborts
	err                           error // Why aborts is not known.
}

// BeginCleaning captures the Cleanable segments that end at or before upTo. The log may be used in
// any way meanwhile. The goroutine of an earlier Cleaning must have ended.
func (l *Log) BeginCleaning(upTo batch.Offset) *Cleaning {
	c := &Cleaning{folder: l.disk.folder, config: l.config, producers: *l.producers.Clone()}
	c.gaps = map[batch.Offset]gapIndex{}
	for _, s := range l.segments[:len(l.Cleanable())] {
		if s.End <= upTo {
			c.sources = append(c.sources, s.summary)
			c.gaps[s.Base] = s.gapIndex()
		}
	}
	if next := l.segments[len(c.sources)]; next.HasSnapshot {
		c.committedProducers, _ = c.folder.readSnapshot(next.Base) // It can be done without.
	}
	aborted, err := l.Aborted(l.segments[0].Base, upTo)
	c.aborts, c.err = producer.Aborts{}, err
	c.aborts.Add(aborted...)
	l.cleaning = c
	return c
}

// Aborted reports whether one of the batches belongs to an aborted transaction.
func (c *Cleaning) Aborted(b batch.Batch) bool { return c.aborts.Has(b) }

// FinishCleaning stores the progress of a Cleaning whose Rewrite has succeeded. No checkpoint holds
// it without also holding the new segments.
func (l *Log) FinishCleaning(c *Cleaning, progress CleanProgress) error {
	if l.cleaning != c || l.failed != nil {
		return ErrInterrupted
	}
	l.cleaning, l.cleaned = nil, progress
	l.changes.any++
	return nil
}

// Scan visits the batches that overlap [from, to), each valid only during its visit.
func (c *Cleaning) Scan(ctx context.Context, from, to batch.Offset, visit func(batch.Batch) error) error {
	for _, source := range c.sources {
		if source.End <= from || source.Base >= to {
			continue
		}
		err := c.read(ctx, source, func(b batch.Batch) error {
			if b.EndOffset() <= from || b.BaseOffset() >= to {
				return nil
			}
			return visit(b)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// read visits every batch of a segment, with its checksum verified.
func (c *Cleaning) read(ctx context.Context, source summary, visit func(batch.Batch) error) error {
	file, err := c.open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	batches := scan(file, &source, 0, source.SizeBytes)
	batches.indexed = c.gaps[source.Base].read(c.folder, source.Base)
	defer batches.close()
	for batches.next() && batches.whole() != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(batches.header); err != nil {
			return err
		}
	}
	if batches.err == nil && batches.floor != source.End {
		return damage(file.Name(), source.SizeBytes, "the segment ends at offset %d, not %d", batches.floor, source.End)
	}
	return batches.err
}

func (c *Cleaning) open(source summary) (*os.File, error) {
	if c.err != nil {
		return nil, c.err
	}
	file, err := os.Open(c.folder.fileAt(source.Base, logSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrInterrupted // Retention was quicker.
	}
	return file, err
}

// remembers reports whether a follower needs b's header to know b's producer as this log does.
func (c *Cleaning) remembers(b batch.Batch) bool {
	if !c.producers.Knows(b.ProducerID()) {
		return false
	}
	for _, table := range []*producer.Table{&c.producers, &c.committedProducers} {
		if first, found := table.Find(producer.StampOf(b)); found && first.Base == b.BaseOffset() {
			return true
		}
	}
	return false
}
