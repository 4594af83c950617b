package locallog

import (
	"errors"
	"io"
	"os"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
)

// A scanner reads little at first, enough to get from one index entry to the next, and more the
// longer it runs.
const (
	firstReadBytes = 8 << 10
	maxReadBytes   = 512 << 10
)

// scanner walks the batches of a segment file, and reports whatever is amiss as a DamageError.
type scanner struct {
	file      *os.File
	position  int64        // Of the current batch.
	header    batch.Batch  // Of the current batch, until the scanner is next used.
	following int64        // The position after the current batch.
	limit     int64        // Where the last batch must end.
	horizon   int64        // Nothing past it is read ahead.
	floor     batch.Offset // The next batch may not start before this offset,
	ceiling   batch.Offset // nor end after this one.
	err       error

	base      batch.Offset   // The segment's.
	indexed   indexedBatches // A batch that has an entry here must end where that says.
	isIndexed bool           // The current batch has one.
	unpinned  bool           // It has none, and is not known to begin where the one before it ends.

	read      *buffer.Buffer
	held      []byte // The file from readAt on: read's bytes, or some that the caller has.
	readAt    int64
	readBytes int
	lastBytes int64 // The size of the batch last seen.
}

func scan(file *os.File, s *summary, from, limit int64) scanner {
	return scanner{
		file: file, following: from, limit: limit, horizon: limit, readBytes: firstReadBytes,
		base: s.Base, floor: s.Base, ceiling: s.End,
	}
}

func (c *scanner) close() { c.read.Release() }

// next moves to the next batch and checks its header. When it returns false, err says why.
func (c *scanner) next() bool {
	previous := c.position
	c.position = c.following
	if c.position >= c.limit {
		return false
	}
	if c.limit-c.position < batch.HeaderBytes {
		return c.damaged("a batch's header is cut short")
	}
	if c.header = c.bytes(c.position, batch.HeaderBytes); c.err != nil {
		return false
	}
	if err := c.header.CheckHeader(); err != nil {
		return c.damaged("%v", err)
	}
	base, end, size := c.header.BaseOffset(), c.header.EndOffset(), int64(c.header.Size())
	if size > c.limit-c.position {
		return c.damaged("a batch claims %d bytes, but %d remain", size, c.limit-c.position)
	}
	// Either batch may have the wrong base offset. Whoever cuts the log at the damage must lose both.
	if base < c.floor && c.unpinned {
		c.position = previous
		return c.damaged("a batch claims offsets up to %d, but the next one begins at %d", c.floor-1, base)
	}
	if base < c.floor || end <= base || end > c.ceiling {
		return c.damaged("a batch claims offsets %d to %d, which do not belong here", base, end-1)
	}
	last, isIndexed := c.indexed.lastOffsetAt(c.position)
	if isIndexed && c.base+last != end-1 {
		return c.damaged("a batch ends at offset %d, but was indexed with %d", end-1, c.base+last)
	}
	c.isIndexed, c.unpinned = isIndexed, !isIndexed && base > c.floor
	c.following, c.floor, c.lastBytes = c.position+size, end, size
	return true
}

// whole returns the current batch with its checksum verified, or nil and sets err.
func (c *scanner) whole() batch.Batch {
	if c.header = c.bytes(c.position, int(c.following-c.position)); c.err != nil {
		return nil
	}
	if err := c.header.Verify(); err != nil {
		c.damaged("%v", err)
		return nil
	}
	return c.header
}

func (c *scanner) damaged(format string, args ...any) bool {
	c.err = damage(c.file.Name(), c.position, format, args...)
	return false
}

// bytes returns part of the file, valid until the next call, or nil and sets err.
func (c *scanner) bytes(at int64, length int) []byte {
	if at < c.readAt || at+int64(length) > c.readAt+int64(len(c.held)) {
		wanted := length // Between large batches, read only headers.
		if length > batch.HeaderBytes || c.lastBytes < firstReadBytes {
			wanted = max(length, int(min(int64(c.readBytes), c.horizon-at)))
			c.readBytes = min(2*c.readBytes, maxReadBytes)
		}
		c.read.Release()
		c.read = buffer.Get(wanted)
		n, err := c.file.ReadAt(c.read.Bytes, at)
		c.held, c.readAt = c.read.Bytes[:n], at
		if n < length {
			c.err = readError(c.file, at+int64(n), err)
			return nil
		}
	}
	return c.held[at-c.readAt:][:length]
}

// readError names the damage when a file ends before bytes that were written to it.
func readError(file *os.File, position int64, err error) error {
	if errors.Is(err, io.EOF) {
		return damage(file.Name(), position, "the file ends before its records do")
	}
	return err
}

// readHeaders visits the header of each batch between two positions of a segment, and all of a
// control batch.
func (l *Log) readHeaders(s *segment, from, to int64, visit func(header batch.Batch)) error {
	return l.scanSegment(s, from, to, func(c *scanner) bool {
		if c.header.Control() && c.whole() == nil {
			return false
		}
		visit(c.header)
		return true
	})
}

// scanSegment stops at each batch between two positions of a segment, until visit returns false.
func (l *Log) scanSegment(s *segment, from, to int64, visit func(*scanner) bool) error {
	h, err := l.acquire(s)
	if err != nil {
		return err
	}
	defer h.release()
	c := scan(h.file, &s.summary, from, to)
	defer c.close()
	for c.next() && visit(&c) {
	}
	return c.err
}
