package locallog

import (
	"encoding/binary"
	"math"
	"os"
	"sort"

	"github.com/tarnlog/tarn/storage/batch"
)

// A batch's checksum leaves out its base offset and its leader epoch, so no client can tell that one of
// them has changed, and a consumer would skip records. The log checks them against what it knows. A batch
// either adjoins both its neighbours, which pins its offsets, or has an entry in the offset index.

// mark is the place between two batches of a segment.
type mark struct {
	position int64
	floor    batch.Offset // Where the batch before it ends.
}

// indexedBatches is some entries of a segment's offset index, in order.
type indexedBatches []byte

// lastOffsetAt returns the last offset, less the segment's base, of the batch at a position.
func (entries indexedBatches) lastOffsetAt(position int64) (relative batch.Offset, indexed bool) {
	i, indexed := sort.Find(len(entries)/offsetEntryBytes, func(i int) int {
		return int(position - int64(binary.BigEndian.Uint32(entries[i*offsetEntryBytes+4:])))
	})
	if !indexed {
		return 0, false
	}
	return batch.Offset(binary.BigEndian.Uint32(entries[i*offsetEntryBytes:])), true
}

// gapIndex is a copy of a segment's offset index that may be read on another goroutine than the log's.
// It is empty if the segment has no gaps, where the neighbours are enough.
type gapIndex struct{ index }

func (s *segment) gapIndex() gapIndex {
	if !s.mayHaveGaps {
		return gapIndex{}
	}
	return gapIndex{s.offsets}
}

// read returns no entries if the index is damaged too. It is then rebuilt from the batches.
func (x gapIndex) read(f folder, base batch.Offset) indexedBatches {
	entries, _ := x.load(f.fileAt(base, indexSuffix))
	return entries
}

// expectation is what a log knows about a segment's batches, without the segment's file.
type expectation struct {
	bounds  summary
	epochs  epochs
	indexed indexedBatches
}

// expect returns what the log knows about the batches from a mark up to a position. Later changes to the
// log do not touch the result.
func (l *Log) expect(s *segment, from mark, to int64) (expectation, error) {
	x := expectation{bounds: s.summary, epochs: l.epochs.from(from.floor)}
	for position := from.position; s.mayHaveGaps && position <= to; position++ {
		_, entry, err := l.searchIndex(s, indexSuffix, func(entry []byte) bool {
			_, at := s.offsetEntry(entry)
			return at < position
		})
		if entry == nil {
			return x, err
		}
		x.indexed = append(x.indexed, entry...)
		_, position = s.offsetEntry(entry)
	}
	return x, nil
}

// scan starts a scanner that holds the batches' offsets to the expectation.
func (x *expectation) scan(file *os.File, from mark) scanner {
	c := scan(file, &x.bounds, from.position, x.bounds.SizeBytes)
	c.floor, c.indexed = from.floor, x.indexed
	return c
}

// depth says how much of each batch is verified.
type depth int

const (
	wholeBatches depth = iota
	// headersOnly leaves the checksums to whoever gets the batches.
	headersOnly
)

// verify checks the batches that a new scanner comes to, up to a position. All before sound is intact. The
// scan stopped at stopped, which is one batch later if the batch between them skips offsets and is not
// indexed: only the next one could have shown that its base offset is right.
func (x *expectation) verify(c *scanner, until int64, d depth) (sound, stopped mark, err error) {
	sound = mark{c.following, c.floor}
	stopped = sound
	c.horizon = min(c.limit, until+batch.HeaderBytes)
	reached := func() bool { return sound.position >= until && sound.position < x.bounds.SizeBytes }
	for !reached() && c.next() {
		sound = stopped // This header follows on from the batch before it.
		if reached() || !x.verifyCurrent(c, d) {
			break
		}
		pinned := c.isIndexed || c.header.BaseOffset() == stopped.floor
		stopped = mark{c.following, c.floor}
		if pinned {
			sound = stopped
		}
	}
	if reached() { // Any flaw lies beyond what was asked for.
		return sound, stopped, nil
	}
	if end := x.bounds.End; c.err == nil && end != math.MaxInt64 && c.floor != end {
		c.damaged("the segment ends at offset %d, not %d", c.floor, end)
	}
	if c.err != nil {
		return sound, stopped, c.err
	}
	return stopped, stopped, nil
}

func (x *expectation) verifyCurrent(c *scanner, d depth) bool {
	if d == wholeBatches && c.whole() == nil {
		return false
	}
	if epoch := x.epochs.at(c.header.BaseOffset()); epoch != noEpoch && epoch != c.header.LeaderEpoch() {
		return c.damaged("a batch claims leader epoch %d, but was written in %d", c.header.LeaderEpoch(), epoch)
	}
	return true
}

// Verify shortens a section that has just been read to its intact batches. If there are none, it
// releases the section and returns the damage.
func (l *Log) Verify(section *Section) error {
	c := section.scan()
	defer c.close()
	sound, _, err := section.expected.verify(&c, section.end(), wholeBatches)
	if isDamage(err) {
		// The reader's next fetch begins at the flaw, and will seem to have moved on.
		l.segments[l.segmentAt(section.expected.bounds.Base)].flawed = true
	}
	if sound.position == section.position {
		section.Release()
		return err
	}
	section.more = section.more || err != nil
	section.size = int(min(sound.position, section.end()) - section.position)
	return nil
}
