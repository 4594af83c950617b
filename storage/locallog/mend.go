package locallog

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
)

// A flaw is mended by writing another replica's copy of the damaged batches over them. That replica need
// not be in sync, nor sound elsewhere, because nothing is taken on its word: a copy is used only if what
// is left of the local bytes shows that it is what they were. Having the same offsets is not enough. The
// replica may have diverged, or have been compacted further or less far, and a batch of its could then
// bring a deleted key back.

// Wanted is the offset from which Mend needs another replica's batches.
func (e *Examination) Wanted() batch.Offset { return e.sound.floor }

// Mend looks among another replica's batches for those that the flaw has spoiled, and writes them back.
// It reports whether it found any. Call it on the log's goroutine, while the log Holds the segment, and
// then Sync and Run again.
func (e *Examination) Mend(copies []byte) (mended bool, err error) {
	file, err := os.OpenFile(e.path(), os.O_RDWR, 0)
	if err != nil {
		return false, ignoreMissing(err)
	}
	defer file.Close()
	for _, at := range []mark{e.sound, e.stopped} {
		local := make([]byte, min(int64(len(copies)), e.bounds.SizeBytes-at.position))
		if _, err := file.ReadAt(local, at.position); err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		candidates := e.usable(copies, at.floor)
		original := e.findBatch(local, at, candidates)
		if original == nil {
			original = e.findRun(local, at, candidates)
		}
		if original != nil && !bytes.HasPrefix(local, original) {
			_, err := file.WriteAt(original, at.position)
			return err == nil, err
		}
	}
	return false, nil
}

// Sync makes what Mend wrote durable.
func (e *Examination) Sync() error { return datadir.Sync(e.path()) }

// usable returns the leading intact batches that could lie in the segment from an offset on.
func (e *Examination) usable(copies []byte, floor batch.Offset) (batches []batch.Batch) {
	for {
		b, rest, err := batch.Next(copies)
		if err != nil || !b.ChecksumHolds() || b.EndOffset() > e.bounds.End {
			return batches
		}
		if epoch := e.epochs.at(b.BaseOffset()); epoch != noEpoch && epoch != b.LeaderEpoch() {
			return batches
		}
		if b.BaseOffset() >= floor {
			batches = append(batches, b)
		}
		copies = rest
	}
}

// findBatch returns the batch that differs from the local bytes in no more than one part.
func (e *Examination) findBatch(local []byte, at mark, candidates []batch.Batch) batch.Batch {
	for _, b := range candidates {
		if len(b) > len(local) {
			continue
		}
		switch b.Differences(local[:len(b)]) {
		case 0, batch.InLength, batch.InMagic, batch.InChecksum, batch.InContent:
			return b
		case batch.InBaseOffset: // The same content may have been written at another offset too.
			last, indexed := e.indexed.lastOffsetAt(at.position)
			if indexed && e.bounds.Base+last == b.LastOffset() || !indexed && at == e.sound && b.BaseOffset() == at.floor {
				return b
			}
		case batch.InLeaderEpoch: // Or by another leader, at the same one.
			if e.epochs.at(b.BaseOffset()) == b.LeaderEpoch() {
				return b
			}
		}
	}
	return nil
}

// findRun is for damage that has left nothing to compare, such as a lost sector. It returns batches that
// have every record of their offsets and fill the hole exactly, so that compaction has touched neither
// copy. After the hole the two replicas must agree on a batch, which shows that neither has diverged.
func (e *Examination) findRun(local []byte, at mark, candidates []batch.Batch) (run []byte) {
	next := at.floor
	for _, b := range candidates {
		rest := local[len(run):]
		if len(b) > len(rest) || b.BaseOffset() != next {
			return nil
		}
		if len(run) > 0 && bytes.HasPrefix(rest, b[:batch.HeaderBytes]) {
			return run
		}
		if b.HasGaps() {
			return nil
		}
		run, next = append(run, b...), b.EndOffset()
		// At the end of the segment, the leader epochs that the log remembers show it instead.
		endsSegment := next == e.bounds.End && at.position+int64(len(run)) == e.bounds.SizeBytes
		if endsSegment && e.epochs.at(b.BaseOffset()) == b.LeaderEpoch() {
			return run
		}
	}
	return nil
}
