package conn

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

const (
	overdraftRetry = 20 * time.Millisecond
	// freeElements is how many elements a request may have without drawing on a budget, unless it is
	// a Produce behind another request.
	freeElements = 256
	// callElements is what a request costs besides its elements.
	callElements = 2
)

// budget bounds the requests in memory. Waiting for it slows the senders down.
type budget struct {
	capacity int64
	bytes    *semaphore.Weighted
	// Frames larger than usualFrameBytes draw on growing too until they are whole, which keeps half
	// of the bytes for the others.
	growing *semaphore.Weighted
	// They reserve as they arrive, so half-read ones could wait for each other. One frame at a time
	// may therefore finish beyond the budget.
	overdraft *semaphore.Weighted
	// elements stands for the memory that requests decode to, and that their answers take.
	elements    *semaphore.Weighted
	maxElements int
	// waiting is told when a wait begins, and returns what to call when it ends.
	waiting func() (done func())
}

func newBudget(capacity int64, maxElements int, waiting func() func()) *budget {
	return &budget{
		capacity: capacity, bytes: semaphore.NewWeighted(capacity), growing: semaphore.NewWeighted(capacity / 2),
		overdraft: semaphore.NewWeighted(1), elements: semaphore.NewWeighted(int64(maxElements + callElements)),
		maxElements: maxElements, waiting: waiting,
	}
}

func (b *budget) acquire(ctx context.Context, from *semaphore.Weighted, amount int64) error {
	if from.TryAcquire(amount) {
		return nil
	}
	defer b.waiting()()
	return from.Acquire(ctx, amount)
}

// reserveWhole takes the share of a frame of usual size, in its turn.
func (f *frame) reserveWhole(ctx context.Context, size int) error {
	share := min(int64(size), f.budget.capacity)
	err := f.budget.acquire(ctx, f.budget.bytes, share)
	if err == nil {
		f.reserved = share
	}
	return err
}

// reservePart raises a large frame's share to total.
func (f *frame) reservePart(ctx context.Context, total int) error {
	b := f.budget
	more := int64(total) - f.reserved
	if more == 0 { // Even that much would queue behind others.
		return nil
	}
	if f.reserved == 0 && !f.overdrawn && more <= b.capacity/2 { // It holds nothing, so it can wait its turn.
		if err := b.acquire(ctx, b.growing, more); err != nil {
			return err
		}
		f.growing = more
		return f.reserveWhole(ctx, total)
	}
	if f.tryToReserve(more) {
		return nil
	}
	defer b.waiting()()
	for !f.tryToReserve(more) {
		select {
		case <-time.After(overdraftRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (f *frame) tryToReserve(more int64) bool {
	b := f.budget
	if !f.overdrawn && b.growing.TryAcquire(more) {
		if b.bytes.TryAcquire(more) {
			f.growing, f.reserved = f.growing+more, f.reserved+more
			return true
		}
		b.growing.Release(more)
	}
	f.overdrawn = f.overdrawn || b.overdraft.TryAcquire(1)
	return f.overdrawn
}

func (f *frame) holdsBudget() bool { return f.reserved > 0 || f.overdrawn }

func (f *frame) stopGrowing() {
	if f.growing > 0 {
		f.budget.growing.Release(f.growing)
		f.growing = 0
	}
}

// share is what a call holds until it has been answered.
type share struct {
	from     *budget // Nil if neither the call nor its frame holds anything.
	elements int64
}

// reserveElements counts the elements of a request's body, and waits for the memory to decode them.
func (c *Call) reserveElements(body []byte) error {
	layout := c.route.layouts[c.Request.GetVersion()]()
	count, err := layout.count(body, c.Request.IsFlexible(), c.frame.budget.maxElements)
	if err != nil {
		return err
	}
	return c.reserveShare(count)
}

// reserveShare waits for the memory that a call with so many elements takes.
func (c *Call) reserveShare(count int) error {
	b, conn := c.frame.budget, c.Conn
	if count > freeElements {
		conn.awaitTurn() // Or it would hold its share for as long as the request before it chooses to wait.
	}
	if count > freeElements || (c.route.key == kmsg.Produce && conn.inFlight.Load() > 0) {
		amount := int64(count + callElements)
		if err := b.acquire(conn.Reading, b.elements, amount); err != nil {
			return err
		}
		c.share.elements, c.Received = amount, time.Now()
	}
	if c.share.elements > 0 || c.frame.holdsBudget() {
		c.share.from = b
		conn.pace.shares.Add(1)
	}
	return nil
}

// LeaveBudget is for a request that waits for other clients, whose own requests may need what it holds.
// The handler must have let go of all that points into the frame.
func (c *Call) LeaveBudget() {
	c.frame.release()
	c.releaseShare()
}

// ReleaseFrame gives back the request's bytes. Nothing may point into them any longer.
func (c *Call) ReleaseFrame() { c.frame.release() }

// Hurried yields a value when others wait for memory that the call holds. It is nil if it holds none.
func (c *Call) Hurried() <-chan struct{} {
	if c.share.from == nil {
		return nil
	}
	return c.Conn.pace.hurry
}

func (c *Call) releaseShare() {
	if c.share.from == nil {
		return
	}
	if c.share.elements > 0 {
		c.share.from.elements.Release(c.share.elements)
	}
	c.Conn.pace.shares.Add(-1)
	c.share = share{}
}
