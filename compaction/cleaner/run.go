package cleaner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// bytesPerKey bounds what an entry of Run.latest takes, just after the map has grown.
	bytesPerKey = 64

	// A longer delete.retention.ms than this century counts as forever. Records state their times
	// relative to the horizon, and some clients cannot add up more than 292 years.
	maxDeleteRetentionMs = 100 * 365 * 24 * 60 * 60 * 1000
)

// ErrBadBatch marks an error that lies in one of a partition's batches, and says nothing of others.
var ErrBadBatch = errors.New("cannot clean the batch")

var errMapFull = errors.New("the key map is full")

// Scan visits, in order, the batches that overlap [from, to). A batch is valid only during its
// visit. An error from visit ends the scan and is returned, wrapped or not.
type Scan func(ctx context.Context, from, to batch.Offset, visit func(batch.Batch) error) error

// digest stands for a key. It is cryptographic, so that nobody can erase another's key with their own.
type digest [16]byte

func digestOf(key []byte) digest {
	sum := sha256.Sum256(key)
	return digest(sum[:len(digest{})])
}

// Run is one pass over a partition. It is not safe for concurrent use.
type Run struct {
	latest            map[digest]batch.Offset // The last offset of each key in the dirty range.
	cleanedTo, end    batch.Offset
	last              batch.Offset // It stays whatever it is, for a run that reaches further to judge.
	nowMs             int64
	deleteRetentionMs int64
	tombstonesDueMs   int64
	deletionLimit     batch.Offset // No tombstone or marker goes from here on.
	withheld          Withheld
	aborted           Aborted
	remains           map[int64]remains // By producer.
}

// Begin maps the keys of the dirty records in [start, upTo), where start is the partition's first
// offset. If they need more than memoryBytes it stops there, and later runs go on.
func Begin(ctx context.Context, topic *settings.Topic, progress Progress, start, upTo batch.Offset,
	scan Scan, aborted Aborted, memoryBytes int64, nowMs int64,
) (*Run, error) {
	r := &Run{
		latest:            map[digest]batch.Offset{},
		cleanedTo:         progress.CleanedTo,
		end:               upTo,
		last:              upTo - 1,
		nowMs:             nowMs,
		deleteRetentionMs: topic.DeleteRetentionMs,
		deletionLimit:     math.MaxInt64,
		aborted:           aborted,
		remains:           map[int64]remains{},
	}
	from := max(start, progress.CleanedTo)
	if from >= upTo {
		return r, nil
	}
	maxKeys := max(memoryBytes/bytesPerKey, 1)
	err := scan(ctx, from, upTo, func(b batch.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.mapKeys(b, from, maxKeys)
	})
	if err != nil && !errors.Is(err, errMapFull) {
		return nil, fmt.Errorf("map the keys of offsets %d to %d: %w", from, upTo, err)
	}
	return r, nil
}

func (r *Run) mapKeys(b batch.Batch, from batch.Offset, maxKeys int64) error {
	if b.Control() || r.isAborted(b) {
		return nil
	}
	if err := b.Verify(); err != nil { // A damaged key could erase a sound record.
		return inBatch(b, err)
	}
	var full error
	err := b.Each(func(record batch.Record) bool {
		if record.Offset < from || record.Offset >= r.end || record.Key == nil {
			return true
		}
		key := digestOf(record.Key)
		if int64(len(r.latest)) >= maxKeys {
			if _, known := r.latest[key]; !known {
				r.end, full = record.Offset, errMapFull
				return false
			}
		}
		r.latest[key] = record.Offset
		return true
	})
	if err != nil {
		return inBatch(b, err)
	}
	return full
}

// End is where the run stops. The caller filters every batch that begins below it, from the
// partition's start and in order.
func (r *Run) End() batch.Offset { return r.end }

// Filter returns what is left of b, which is b itself unless changed. If nothing is left, kept has
// no records but still covers b's offsets, and the caller may drop it. Filter never alters b.
func (r *Run) Filter(b batch.Batch) (kept batch.Batch, changed bool, err error) {
	if b.BaseOffset() >= r.end {
		return b, false, nil
	}
	if b.Control() {
		return r.filterMarker(b)
	}
	aborted := r.isAborted(b)
	expired := r.expired(b)
	var keptTombstone bool
	kept, err = b.Filter(func(record batch.Record) bool {
		switch {
		case record.Offset >= r.end || record.Offset == r.last:
			return true
		case aborted || record.Key == nil || r.latest[digestOf(record.Key)] > record.Offset:
			return false
		case record.Value != nil:
			return true
		case expired && record.Offset < r.cleanedTo: // Only a finished run proves that no older value is left.
			return false
		}
		keptTombstone = true
		return true
	})
	if err != nil {
		return nil, false, inBatch(b, err)
	}
	changed = kept.Count() != b.Count()
	r.noteRemains(b, kept)

	// The horizon holds for the whole batch, so it waits for the run that reaches the batch's end.
	if !keptTombstone || b.EndOffset() > r.end {
		return kept, changed, nil
	}
	return r.awaitHorizon(kept, changed)
}

// awaitHorizon gives a batch a delete horizon unless it has one, and has a later run come back then.
func (r *Run) awaitHorizon(b batch.Batch, changed bool) (kept batch.Batch, _ bool, err error) {
	horizonMs, hasHorizon := b.DeleteHorizonMs()
	if kept = b; !hasHorizon {
		if r.deleteRetentionMs > maxDeleteRetentionMs {
			return kept, changed, nil
		}
		horizonMs, changed = r.nowMs+r.deleteRetentionMs, true
		if kept, err = b.WithDeleteHorizon(horizonMs); err != nil {
			return nil, false, inBatch(b, err)
		}
	}
	r.comeBackFor(b.EndOffset(), horizonMs)
	return kept, changed, nil
}

// Progress is what the partition should remember, but only once every filtered batch has durably
// replaced the old one.
func (r *Run) Progress() Progress {
	return Progress{CleanedTo: r.end, TombstonesDueMs: r.tombstonesDueMs}
}

func inBatch(b batch.Batch, err error) error {
	return fmt.Errorf("%w at offset %d: %w", ErrBadBatch, b.BaseOffset(), err)
}
