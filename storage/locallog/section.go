package locallog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
)

const copyChunkBytes = 256 << 10

// ErrTruncated reports that the log was truncated under a Section. The disk is not at fault.
var ErrTruncated = errors.New("the log was truncated during the read")

// handle is an open segment file, closed by the last of its users.
type handle struct {
	file       *os.File
	references atomic.Int32
	sections   atomic.Int32 // The references that are Sections, if Descriptors counts them.
}

func openHandle(path string, flags int) (*handle, error) {
	file, err := os.OpenFile(path, flags, 0o644)
	if err != nil {
		return nil, err
	}
	h := &handle{file: file}
	h.references.Store(1)
	return h, nil
}

func (h *handle) release() {
	if h != nil && h.references.Add(-1) == 0 {
		h.file.Close() // Write errors surface in the sync.
	}
}

// cut is a link in the list of a segment's truncations. A Section keeps the link that was last
// when it was made, and so sees all later ones.
type cut struct {
	sizeBytes int64
	next      atomic.Pointer[cut]
}

// Section is a run of whole batches in a segment file. It may be used from any goroutine, while
// the log is appended to, and after the segment is deleted or the log closed. Size, More and
// Release also work on nil.
type Section struct {
	floor      batch.Offset // The first batch begins here, unless it follows a gap.
	ceiling    batch.Offset
	expected   expectation
	handle     *handle
	position   int64
	size       int
	more       bool
	appendedMs int64
	cuts       *cut

	descriptors *Descriptors
}

// Size is the section's length in bytes.
func (s *Section) Size() int {
	if s == nil {
		return 0
	}
	return s.size
}

// More reports whether batches that the Read asked for remain after the section.
func (s *Section) More() bool { return s != nil && s.more }

// Release ends the use of the section. Releasing it again does nothing.
func (s *Section) Release() {
	if s != nil && s.handle != nil {
		s.descriptors.unpin(s.handle)
		s.handle.release()
		s.handle = nil
	}
}

// ReadInto fills the first Size bytes of dst, and verifies the batches.
func (s *Section) ReadInto(dst []byte) error {
	dst = dst[:s.size]
	if err := s.readAt(dst, 0); err != nil {
		return s.unlessTruncated(err)
	}
	c := s.scan()
	defer c.close()
	c.held, c.readAt = dst, s.position
	_, _, err := s.expected.verify(&c, s.end(), wholeBatches)
	return s.unlessTruncated(err)
}

// Check verifies the batches without keeping them in memory. Call it, or CheckHeaders, before SendTo.
func (s *Section) Check() error {
	c := s.scan()
	defer c.close()
	_, _, err := s.expected.verify(&c, s.end(), wholeBatches)
	return s.unlessTruncated(err)
}

// CheckHeaders verifies only the fields that the batches' checksums leave out. That is enough for a reader
// which is known to verify the checksums, and to ask again if one is wrong.
func (s *Section) CheckHeaders() error {
	c := s.scan()
	defer c.close()
	c.lastBytes = firstReadBytes // Read only the first header, as that batch may be the only one.
	_, _, err := s.expected.verify(&c, s.end(), headersOnly)
	return s.unlessTruncated(err)
}

func (s *Section) scan() scanner { return s.expected.scan(s.handle.file, mark{s.position, s.floor}) }

func (s *Section) end() int64 { return s.position + int64(s.size) }

// SendTo writes the section to w, with sendfile where it can. After an error, part of it may have
// been written.
func (s *Section) SendTo(w io.Writer) error {
	if err := s.unlessTruncated(nil); err != nil {
		return err
	}
	sent, err := s.sendFile(w)
	if err == nil && sent < s.size {
		err = s.copyTo(w, sent)
	}
	return s.unlessTruncated(err)
}

func (s *Section) copyTo(w io.Writer, sent int) error {
	chunk := buffer.Get(min(s.size-sent, copyChunkBytes))
	defer chunk.Release()
	for sent < s.size {
		part := chunk.Bytes[:min(s.size-sent, copyChunkBytes)]
		if err := s.unlessTruncated(s.readAt(part, sent)); err != nil {
			return err
		}
		if _, err := w.Write(part); err != nil {
			return fmt.Errorf("send records: %w", err)
		}
		sent += len(part)
	}
	return nil
}

func (s *Section) readAt(dst []byte, skipBytes int) error {
	position := s.position + int64(skipBytes)
	n, err := s.handle.file.ReadAt(dst, position)
	return readError(s.handle.file, position+int64(n), err)
}

func (s *Section) unlessTruncated(err error) error {
	for c := s.cuts.next.Load(); c != nil; c = c.next.Load() {
		if c.sizeBytes < s.end() {
			return ErrTruncated
		}
	}
	return err
}

// Ceiling is an offset that none of the section's batches reaches.
func (s *Section) Ceiling() batch.Offset { return s.ceiling }

// AppendedMs is a time by which this broker had appended all of the section's batches.
func (s *Section) AppendedMs() int64 { return s.appendedMs }
