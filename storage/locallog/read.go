package locallog

import (
	"math"
	"os"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// place says where a batch lies in its segment. Past the last batch, it is empty.
type place struct {
	floor    batch.Offset // Where the batch before it ends, or where it begins itself if it is indexed.
	end      batch.Offset
	from, to int64
}

const maxRecentBatches = 256

// recentBatches holds the places of the active segment's last batches, so that readers at the end
// of the log are served without a system call.
type recentBatches struct {
	places []place
}

// add is called before the segment accounts for the batch.
func (r *recentBatches) add(s *segment, b batch.Batch) {
	if len(r.places) == maxRecentBatches {
		r.places = append(r.places[:0], r.places[maxRecentBatches/2:]...)
	}
	r.places = append(r.places, place{s.End, b.EndOffset(), s.SizeBytes, s.SizeBytes + int64(b.Size())})
}

// Read returns whole batches from the one that holds from, or else the next. They lie in one
// segment, end at or before upTo and take at most maxBytes, which atLeastOne waives for the first.
// The result is nil if there are none; otherwise the caller must release it. Reading below Start
// gets a refusal. Without atLeastOne, the result is also nil while Descriptors has none to spare.
func (l *Log) Read(from, upTo batch.Offset, maxBytes int, atLeastOne bool) (*Section, error) {
	if from < l.start {
		return nil, refusal.New(kerr.OffsetOutOfRange, "offset %d lies before the log's start at %d", from, l.start)
	}
	if upTo = min(upTo, l.End()); from >= upTo {
		return nil, nil
	}
	s := l.segments[l.segmentAt(from)]
	first, err := l.locate(s, from, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	limit := first.from + int64(min(maxBytes, math.MaxInt32))
	if atLeastOne {
		limit = max(limit, first.to)
	}
	if first.end > upTo || first.to > limit {
		return nil, nil
	}
	after, err := l.locate(s, upTo, limit)
	if err != nil {
		// Serve the batch that was found; the reader meets the error when it gets there.
		after = place{end: upTo, from: first.to}
	}
	end := after.from
	if !s.flawed {
		end, err = l.checkInherited(s, first.from, after.from)
	}
	if end == first.from {
		return nil, err
	}
	expected, err := l.expect(s, mark{first.from, first.floor}, end)
	if err != nil {
		return nil, err
	}
	h, err := l.acquire(s)
	if err != nil {
		return nil, err
	}
	if !l.descriptors.pin(h, atLeastOne) {
		h.release()
		return nil, nil
	}
	section := &Section{
		handle: h, descriptors: l.descriptors, cuts: s.cuts, expected: expected,
		position: first.from, size: int(end - first.from), floor: first.floor, ceiling: min(after.end, upTo),
		more: end < after.from || after.end <= upTo, appendedMs: s.LastAppendMs,
	}
	if s.flawed {
		if err := l.Verify(section); err != nil {
			return nil, err
		}
	}
	return section, nil
}

// locate finds the segment's first batch that ends after offset or after the position limit. If
// there is none, it gives the end of the file and the least end that a later batch could have.
func (l *Log) locate(s *segment, offset batch.Offset, limit int64) (place, error) {
	if offset >= s.End && limit >= s.SizeBytes {
		return place{s.End, s.End + 1, s.SizeBytes, s.SizeBytes}, nil
	}
	if recent := l.recent.places; s == l.active() && len(recent) > 0 && offset >= recent[0].floor && limit >= recent[0].from {
		return recent[sort.Search(len(recent), func(i int) bool { return recent[i].end > offset || recent[i].to > limit })], nil
	}
	found, err := l.locateByIndex(s, offset, limit)
	if isDamage(err) && s.offsets.trusted {
		// The index may have been damaged since its checksum was verified, and not the segment.
		s.offsets.trusted, s.offsets.window = false, nil
		return l.locateByIndex(s, offset, limit)
	}
	return found, err
}

func (l *Log) locateByIndex(s *segment, offset batch.Offset, limit int64) (place, error) {
	position, around, err := l.indexedAround(s, offset, limit)
	if err != nil {
		return place{}, err
	}
	h, err := l.acquire(s)
	if err != nil {
		return place{}, err
	}
	defer h.release()
	c := scan(h.file, &s.summary, position, s.SizeBytes)
	defer c.close()
	c.indexed = around
	found := place{end: s.Base}
	for c.next() {
		found = place{found.end, c.header.EndOffset(), c.position, c.following}
		if c.isIndexed {
			found.floor = c.header.BaseOffset()
		}
		if found.end > offset || found.to > limit {
			return found, nil
		}
	}
	if c.err != nil {
		return place{}, c.err
	}
	return place{}, damage(h.file.Name(), found.from, "the segment ends at offset %d, not %d", found.end, s.End)
}

// checkInherited verifies the checksums of batches that an earlier run wrote, since sendfile never
// looks at them. It returns how far the range is sound and, if that is not to its end, why.
func (l *Log) checkInherited(s *segment, from, to int64) (soundTo int64, err error) {
	if from >= s.inheritedBytes {
		return to, nil
	}
	if from < s.checkedFrom || from > s.checkedTo {
		s.checkedFrom, s.checkedTo = from, from
	}
	if last := min(to, s.inheritedBytes); s.checkedTo < last {
		err = l.scanSegment(s, s.checkedTo, last, func(c *scanner) bool {
			if c.whole() != nil {
				s.checkedTo = c.following
			}
			return c.err == nil
		})
	}
	if err != nil {
		return s.checkedTo, err
	}
	return to, nil
}

// acquire returns a segment's file, which the caller releases.
func (l *Log) acquire(s *segment) (*handle, error) {
	if s == l.active() {
		if h := l.file.share(); h != nil {
			return h, nil
		}
	}
	path := l.disk.folder.fileAt(s.Base, logSuffix)
	h, err := openHandle(path, os.O_RDONLY)
	if err != nil && ignoreMissing(err) == nil {
		return nil, damage(path, 0, "the segment is missing")
	}
	return h, err
}
