package locallog

import (
	"errors"
	"math"
	"os"
	"slices"
	"time"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
)

// widestGap bounds the offsets that a search through damage considers. Without it, random bytes
// would often pass for the header of a huge batch, whose checksum is slow to refute.
const widestGap = 1 << 40

// errUnprovenGap says that the log's last batch skips offsets, and that nothing shows it to be right.
var errUnprovenGap = errors.New("the last batch skips offsets, and is not indexed")

// tornTail is what a crash left after the last sound batch.
type tornTail struct {
	cause    *DamageError   // Nil if there is none.
	segments []batch.Offset // Those after the active one, none with a sound batch.
}

// replay takes in the batches after the recovery point: in the active segment, and then in the
// later ones. A flaw is a torn tail only if no sound batch follows it.
func (l *Log) replay(later []batch.Offset) (tornTail, error) {
	f, lastSynced := l.disk.folder, l.LastEpoch()
	var claimed epochRuns
	certainEnd, err := l.replayActive(len(later) == 0, &claimed)
	for ; err == nil && len(later) > 0; later = later[1:] {
		if later[0] != l.End() {
			err = damage(f.fileAt(l.active().Base, logSuffix), l.active().SizeBytes,
				"the records end at offset %d, but the next segment starts at %d", l.End(), later[0])
			break
		}
		if err = l.addSegment(); err == nil {
			certainEnd, err = l.replayActive(len(later) == 1, &claimed)
		}
	}
	l.epochs.replay(claimed, lastSynced)
	flaw, ok := errors.AsType[*DamageError](err)
	if !ok {
		return tornTail{}, err
	}
	if errors.Is(err, errUnprovenGap) {
		if !l.config.OthersComplete { // It may be the last copy, so it is neither cut off nor served.
			return tornTail{}, flaw
		}
		return tornTail{cause: flaw}, nil
	}

	position := l.active().SizeBytes
	for _, base := range append([]batch.Offset{l.active().Base}, later...) {
		found, err := holdsSoundBatch(f.fileAt(base, logSuffix), position, max(base, certainEnd))
		if err != nil {
			return tornTail{}, err
		}
		if found {
			flaw.Cause += ", and sound records follow"
			return tornTail{}, flaw
		}
		position = 0
	}
	return tornTail{flaw, later}, nil
}

// replayActive returns the log's end, or where its last batch should have begun if that one skips
// offsets. No checksum covers a base offset, so the skip may be the flaw.
func (l *Log) replayActive(endsLog bool, claimed *epochRuns) (certainEnd batch.Offset, err error) {
	s := l.active()
	certainEnd = s.End
	path := l.disk.folder.fileAt(s.Base, logSuffix)
	info, err := os.Stat(path)
	if err != nil || info.Size() == s.SizeBytes {
		return certainEnd, err
	}
	file, err := os.Open(path)
	if err != nil {
		return certainEnd, err
	}
	defer file.Close()
	c := scan(file, &s.summary, s.SizeBytes, info.Size())
	defer c.close()
	c.floor, c.ceiling = s.End, math.MaxInt64
	// A file that is dated ahead of the clock would keep its segment from rolling until then.
	writtenMs := min(info.ModTime().UnixMilli(), time.Now().UnixMilli())
	for c.next() && c.whole() != nil {
		certainEnd = c.header.EndOffset()
		if c.header.BaseOffset() > s.End {
			certainEnd = s.End
			// The first release did not index gaps, so the last copy of a batch that it wrote is believed.
			doubted := endsLog && c.following == c.limit && (l.config.OthersComplete || l.config.GapsIndexed)
			if doubted && !l.wasIndexed(s, c.position, c.header) {
				return certainEnd, errors.Join(damage(path, c.position, "%v", errUnprovenGap), errUnprovenGap)
			}
		}
		claimed.add(c.header)
		l.absorb(c.header, writtenMs)
	}
	return certainEnd, c.err
}

// wasIndexed reports whether the index file, which may be ahead of the checkpoint, has an entry for a batch.
func (l *Log) wasIndexed(s *segment, position int64, b batch.Batch) bool {
	entries, _ := os.ReadFile(l.disk.folder.fileAt(s.Base, indexSuffix)) // Without it, nothing was.
	last, indexed := indexedBatches(entries).lastOffsetAt(position)
	return indexed && s.Base+last == b.LastOffset()
}

// holdsSoundBatch searches a file, at every byte from a position on, for an intact batch that could
// continue a log which ends at offset end.
func holdsSoundBatch(path string, from int64, end batch.Offset) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	c := scanner{file: file, limit: info.Size(), horizon: info.Size(), readBytes: maxReadBytes}
	defer c.close()

	// An interrupted write leaves the expected header, and a length that reaches past the file.
	// A batch inside it is a user's data, unless only the length was wrong.
	interrupted := false
	for at := from; at+batch.HeaderBytes <= c.limit; at++ {
		header := batch.Batch(c.bytes(at, batch.HeaderBytes))
		if c.err != nil {
			return false, c.err
		}
		if !header.Plausible() || header.BaseOffset() < end || header.BaseOffset()-end > widestGap {
			continue
		}
		size := header.Size()
		if int64(size) > c.limit-at {
			interrupted = interrupted || at == from && header.BaseOffset() == end
			continue
		}
		if batch.Batch(c.bytes(at, size)).Verify() == nil && (!interrupted || intactButForLength(&c, from, at)) {
			return true, nil
		}
	}
	return false, c.err
}

func intactButForLength(c *scanner, from, to int64) bool {
	b := batch.Batch(c.bytes(from, int(to-from)))
	return len(b) >= batch.HeaderBytes && b.ChecksumHolds()
}

func (l *Log) cutTail(tail tornTail) error {
	l.logger.Warn().Str("file", tail.cause.File).Int64("position", tail.cause.Position).Str("cause", tail.cause.Cause).
		Int64("end", int64(l.End())).Msg("Cutting off the torn tail of a log")
	for _, base := range slices.Backward(tail.segments) {
		if err := l.disk.folder.removeSegment(base); err != nil {
			return err
		}
	}
	if err := l.cutActive(); err != nil {
		return err
	}
	return datadir.Sync(string(l.disk.folder))
}
