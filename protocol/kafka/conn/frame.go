package conn

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/buffer"
)

const (
	minFrameBytes = 8 // Key, version and correlation id.
	// maxOtherFrameBytes limits requests other than Produce, which decode to many times their size.
	maxOtherFrameBytes = 16 << 20
	// freeFrameBytes is what a connection may hold of a frame without drawing on a budget. It must send
	// that much before a claimed size counts for anything, until it has sent larger frames whole.
	freeFrameBytes = 32 << 10
	// A frame of up to usualFrameBytes then reserves all that it needs, and a larger one as it arrives.
	usualFrameBytes = 2 << 20
	// frameSilence is how long a client may fall silent in the middle of a frame.
	frameSilence = 30 * time.Second
)

// frame is a request's bytes, and its share of a budget.
type frame struct {
	bytes     []byte
	pooled    *buffer.Buffer
	budget    *budget
	reserved  int64
	growing   int64
	overdrawn bool

	// unreadBytes is the size of a request that is to be read in pieces. The frame then has no bytes.
	unreadBytes int

	// What the produce quota made of it.
	overQuota bool
	pause     time.Duration
}

// capacityFor gives large frames a few sizes, so that they reuse each other's memory.
func capacityFor(size int) int {
	if size <= usualFrameBytes || size > buffer.LargestBytes {
		return size
	}
	return 1 << bits.Len(uint(size-1))
}

// grow makes room for size bytes and keeps those read so far. Only a Produce request's memory is
// pooled: what other requests decode to may be kept, as a group keeps its members' metadata.
func (f *frame) grow(size int, pooled bool) {
	read, old := f.bytes, f.pooled
	if pooled {
		f.pooled = buffer.Get(capacityFor(size))
		f.bytes = f.pooled.Bytes[:size]
	} else {
		f.bytes = make([]byte, size)
	}
	copy(f.bytes, read)
	old.Release()
}

func (f *frame) release() {
	f.pooled.Release()
	f.stopGrowing()
	if f.reserved > 0 {
		f.budget.bytes.Release(f.reserved)
	}
	if f.overdrawn {
		f.budget.overdraft.Release(1)
	}
	*f = frame{}
}

// readFrame reads the next request, once its size and key have been checked.
func (c *Conn) readFrame() (frame, error) {
	c.sitOutPause()
	size, key, err := c.peekFrame()
	if err != nil {
		return frame{}, err
	}
	f := frame{budget: c.server.otherBudget}
	if key == kmsg.Produce {
		f.budget = c.server.produceBudget
	}
	if err := c.awaitQuota(&f, size, key); err != nil {
		return frame{}, err
	}
	if key == kmsg.Produce && size > c.server.pieces.wholeBytes {
		f.unreadBytes = size
		return f, nil
	}
	if err := c.readBody(&f, size, key); err != nil {
		f.release()
		return frame{}, err
	}
	c.largestFrame = max(c.largestFrame, size)
	return f, nil
}

func (c *Conn) readBody(f *frame, size int, key kmsg.Key) (err error) {
	if size > freeFrameBytes {
		c.awaitTurn() // Or it would hold its share for as long as the request before it chooses to wait.
	}
	for room, read := max(freeFrameBytes, 2*c.largestFrame), 0; read < size; room = max(4*room, usualFrameBytes) {
		room = min(room, size)
		switch {
		case room <= freeFrameBytes && (key != kmsg.Produce || room < size || c.inFlight.Load() == 0): // Only produces pile up.
		case size <= usualFrameBytes:
			room, err = size, f.reserveWhole(c.Reading, size)
		case key == kmsg.Produce:
			err = f.reservePart(c.Reading, capacityFor(room))
		default:
			err = f.reservePart(c.Reading, room)
		}
		if err != nil {
			return err
		}
		f.grow(room, key == kmsg.Produce)
		if f.holdsBudget() && c.reader.Buffered() < room-read {
			c.pace.sentUpTo.Store(instant(time.Now()))
		}
		err = c.fill(f.bytes[read:])
		c.pace.sentUpTo.Store(0)
		if err != nil {
			return err
		}
		read = room
	}
	f.stopGrowing()
	return nil
}

// peekFrame waits for a request to begin, and consumes its size.
func (c *Conn) peekFrame() (size int, key kmsg.Key, err error) {
	head, err := c.peek(4)
	if err != nil {
		return 0, 0, err
	}
	size = int(int32(binary.BigEndian.Uint32(head)))
	if size < minFrameBytes || size > c.server.maxFrameBytes {
		return 0, 0, badRequestf("a frame claims %d bytes, and socket.request.max.bytes is %d (is the client using TLS or HTTP?)",
			size, c.server.maxFrameBytes)
	}
	head, err = c.peek(6)
	if err != nil {
		return 0, 0, err
	}
	key = kmsg.Key(binary.BigEndian.Uint16(head[4:]))
	if c.server.routes[key] == nil {
		return 0, 0, badRequestf("request %d (%s) is not supported", key, key.Name())
	}
	if key != kmsg.Produce && size > maxOtherFrameBytes {
		return 0, 0, badRequestf("a %s request of %d bytes is over the limit of %d", key.Name(), size, maxOtherFrameBytes)
	}
	if err := c.admits(key, size); err != nil {
		return 0, 0, err
	}
	_, err = c.reader.Discard(4)
	return size, key, err
}

func (c *Conn) peek(count int) ([]byte, error) {
	for {
		if c.reader.Buffered() < count {
			if err := c.allowSilence(c.server.idleTimeout); err != nil {
				return nil, err
			}
		}
		head, err := c.reader.Peek(count)
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.inFlight.Load() == 0 { // A client that waits for us is not idle.
			return head, err
		}
	}
}

func (c *Conn) fill(into []byte) error {
	for len(into) > 0 {
		if c.reader.Buffered() == 0 {
			if err := c.allowSilence(frameSilence); err != nil {
				return err
			}
		}
		n, err := c.reader.Read(into)
		if err != nil {
			return err
		}
		into = into[n:]
		c.pace.received(n)
	}
	return nil
}

// allowSilence sets the read deadline, without undoing StopReading.
func (c *Conn) allowSilence(d time.Duration) error {
	if err := c.conn.SetReadDeadline(time.Now().Add(d)); err != nil {
		return err
	}
	return c.Reading.Err()
}
