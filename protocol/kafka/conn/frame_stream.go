package conn

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

var errPastFrame = badRequest{errors.New("malformed Produce request: its fields run past the size that it claims")}

// frameStream decodes the fields of a request straight from its connection. After the first error,
// which stays in err, every read gives zero.
type frameStream struct {
	conn     *Conn
	left     int // The bytes of the frame that have not been read.
	flexible bool
	err      error
}

// claim accounts for bytes that are about to be read, and reports whether the frame has them.
func (s *frameStream) claim(count int) bool {
	if s.err == nil && count > s.left {
		s.err = errPastFrame
	}
	if s.err != nil {
		return false
	}
	s.left -= count
	return true
}

func (s *frameStream) fill(into []byte) {
	if !s.claim(len(into)) {
		clear(into)
		return
	}
	s.conn.pace.sentUpTo.Store(instant(time.Now()))
	s.err = s.conn.fill(into)
	s.conn.pace.sentUpTo.Store(0)
}

func (s *frameStream) skip(count int) {
	if count == 0 {
		return
	}
	scratch := make([]byte, min(count, freeFrameBytes))
	for ; count > 0 && s.err == nil; count -= len(scratch) {
		s.fill(scratch[:min(count, len(scratch))])
	}
}

// ReadByte implements io.ByteReader.
func (s *frameStream) ReadByte() (byte, error) {
	var b [1]byte
	s.fill(b[:])
	return b[0], s.err
}

func (s *frameStream) int16() int16 {
	var b [2]byte
	s.fill(b[:])
	return int16(binary.BigEndian.Uint16(b[:]))
}

func (s *frameStream) int32() int32 {
	var b [4]byte
	s.fill(b[:])
	return int32(binary.BigEndian.Uint32(b[:]))
}

func (s *frameStream) uvarint() int {
	value, err := binary.ReadUvarint(s)
	if err != nil || value > math.MaxInt32 {
		s.refuse("a length is out of range")
		return 0
	}
	return int(value)
}

// length reads the length of a list or of bytes. It is negative for null.
func (s *frameStream) length() int {
	if s.flexible {
		return s.uvarint() - 1
	}
	return int(s.int32())
}

// text reads a string of at most limit bytes. It returns nil for null.
func (s *frameStream) text(limit int) *string {
	var length int
	if s.flexible {
		length = s.uvarint() - 1
	} else {
		length = int(s.int16())
	}
	if length > limit {
		s.refuse("it has a string of %d bytes, and the limit is %d", length, limit)
	}
	if length < 0 || s.err != nil {
		return nil
	}
	text := make([]byte, length)
	s.fill(text)
	return new(string(text))
}

func (s *frameStream) skipTags() {
	if !s.flexible {
		return
	}
	for count := s.uvarint(); count > 0 && s.err == nil; count-- {
		s.uvarint()
		s.skip(s.uvarint())
	}
}

func (s *frameStream) refuse(format string, args ...any) {
	if s.err == nil {
		s.err = badRequestf("malformed Produce request: "+format, args...)
	}
}
