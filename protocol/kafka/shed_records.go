package kafka

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A reply whose records have a share of the memory for them is written in steps, so that its
// progress can be seen. While others wait for that memory, a client has stallPatience and one second
// more for each step. That spares a consumer on a slow link, however large its reply.
const stepBytes = 256 << 10

// recordMemory bounds the records that fetches hold in memory rather than send from files.
type recordMemory struct {
	capacity int64
	free     *semaphore.Weighted
	// nextSearch is the earliest instant at which to look for stalled holders again.
	nextSearch atomic.Int64
}

// reserveRecords takes up to the whole of the memory for records, and returns how much it took. It
// returns 0 if it has waited for reservePatience in vain.
func (s *Server) reserveRecords(ctx context.Context, bytes int64) int64 {
	bytes = min(bytes, s.records.capacity)
	if s.records.free.TryAcquire(bytes) {
		return bytes
	}
	s.shedUnreadRecords()
	ctx, cancel := context.WithTimeout(ctx, reservePatience)
	defer cancel()
	if s.records.free.Acquire(ctx, bytes) != nil {
		return 0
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
