package conn

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/msg"
)

// A reply whose records have a share of the memory for them is written in steps, so that its
// progress can be seen. While others wait for that memory, a client has stallPatience and one second
// more for each step. That spares a consumer on a slow link, however large its reply.
const stepBytes = 256 << 10

// reservePatience bounds the wait for that memory, which clients on slow links can hold for long.
const reservePatience = 500 * time.Millisecond

// recordMemory bounds the records that fetches hold in memory rather than send from files.
type recordMemory struct {
	capacity int64
	free     *semaphore.Weighted
	// nextSearch is the earliest instant at which to look for stalled holders again.
	nextSearch atomic.Int64
}

// recordsReply is a reply that embeds a Payload.
type recordsReply interface {
	kmsg.Response
	// AppendAround encodes all but the records. gaps[i] is the position in dst where Parts[i] belongs.
	AppendAround(dst []byte) (_ []byte, gaps []int)
	Carried() *Payload
}

// Payload is the records of a reply, which stay where they lie until they are sent.
type Payload struct {
	Parts       []Part // In the reply's order.
	RecordBytes int

	memory   *recordMemory
	reserved int64 // Of that memory.
}

// Part is the records of one partition of a reply, named by its position.
type Part struct {
	Topic, Partition int
	Records          msg.Records
	InMemory         bool
}

// Carried gives the connection the payload that a reply embeds.
func (p *Payload) Carried() *Payload { return p }

// Reserve takes a share of the memory for records, up to the whole of it. A small reply goes free. It
// reports false if it has waited for reservePatience in vain.
func (p *Payload) Reserve(c *Conn, bytes int64) bool {
	if bytes <= keptBufferBytes {
		return true
	}
	p.memory = &c.server.records
	bytes = min(bytes, p.memory.capacity)
	if !p.memory.free.TryAcquire(bytes) {
		c.server.shedUnreadRecords()
		ctx, cancel := context.WithTimeout(c.Ctx, reservePatience)
		defer cancel()
		if p.memory.free.Acquire(ctx, bytes) != nil {
			return false
		}
	}
	p.reserved = bytes
	return bytes > 0
}

// Absorb takes over another payload's share of the memory for records.
func (p *Payload) Absorb(other *Payload) {
	if other.reserved > 0 {
		p.memory = other.memory
		p.reserved += other.reserved
		other.reserved = 0
	}
}

// Release gives back the records and their share of memory. The connection does so for a reply that it is handed.
func (p *Payload) Release() {
	for _, part := range p.Parts {
		part.Records.Release()
	}
	if p.reserved > 0 {
		p.memory.free.Release(p.reserved)
	}
}

// unreservedBytes is the size of the records in memory, if they have no share of the memory for records.
func (p *Payload) unreservedBytes() (bytes int) {
	for _, part := range p.Parts {
		if part.InMemory && p.reserved == 0 {
			bytes += part.Records.Size()
		}
	}
	return bytes
}

// shedUnreadRecords closes the connections that hold memory for records and have stopped reading.
func (s *Server) shedUnreadRecords() {
	now := time.Now()
	next := s.records.nextSearch.Load()
	if instant(now) < next || !s.records.nextSearch.CompareAndSwap(next, instant(now.Add(shedInterval))) {
		return
	}
	late := instant(now.Add(-stallPatience))
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		if due := c.out.stepDue.Load(); due != 0 && due < late {
			s.shed(c, "unread_replies", "it does not read its records while other consumers wait for tarn.fetch.memory.bytes")
		}
	}
}

// beginStep notes when a write of so many bytes should have ended.
func (o *output) beginStep(bytes int) {
	steps := (bytes + stepBytes - 1) / stepBytes
	o.stepDue.Store(instant(time.Now().Add(time.Duration(steps) * time.Second)))
}

// gatherInSteps is gather for a reply that has a share of the memory for records.
func (o *output) gatherInSteps(buffers *net.Buffers) {
	var room net.Buffers
	for len(*buffers) > 0 && o.err == nil {
		room = takeStep(room[:0], buffers)
		step := room // Writing uses this copy up.
		o.beginStep(stepBytes)
		o.gather(&step)
	}
}

// takeStep moves up to stepBytes from the front of buffers to step.
func takeStep(step net.Buffers, buffers *net.Buffers) net.Buffers {
	rest := *buffers
	for left := stepBytes; left > 0 && len(rest) > 0; {
		taken := min(left, len(rest[0]))
		step = append(step, rest[0][:taken])
		left -= taken
		rest[0] = rest[0][taken:]
		if len(rest[0]) == 0 {
			rest = rest[1:]
		}
	}
	*buffers = rest
	return step
}
