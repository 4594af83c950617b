package object

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tarnlog/tarn/storage/buffer"
)

// cached is the bytes of one range, shared by the cache, their download and their leases.
type cached struct {
	key string
	Range
	owners   atomic.Int32
	ready    chan struct{} // Closed once data or err is set. Nil for an object that was added.
	data     *buffer.Buffer
	err      error
	verified bool // A part's Verify has passed on exactly these bytes.

	// Cache.mu guards the rest.
	held  bool
	loans int
	ahead int64 // Its share of Cache.aheadBytes.
	once  bool  // Only readers that want it once have asked for it.
}

// await returns once the download has ended, with its error.
func (r *cached) await(ctx context.Context) error {
	select {
	case <-r.ready:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("wait for %s: %w", r.key, ctx.Err())
	}
}

func (r *cached) memory() int64 { return int64(cap(r.data.Bytes)) }

func (r *cached) release() {
	if r.owners.Add(-1) == 0 {
		r.data.Release()
	}
}

// Lease keeps the bytes of a part valid. It belongs to one goroutine at a time.
type Lease struct {
	cache  *Cache
	source *cached
	part   Range
	isLoan bool
}

// lease makes the caller, who has c.mu, an owner of a range.
func (c *Cache) lease(source *cached, part Range) *Lease {
	source.owners.Add(1)
	return &Lease{cache: c, source: source, part: part}
}

// Bytes returns the part. It must not be changed, nor used after Release.
func (l *Lease) Bytes() []byte {
	return l.source.data.Bytes[l.part.Offset-l.source.Offset:][:l.part.Length:l.part.Length]
}

// Beginning returns the object's bytes up to the part's end, or nil if they did not come with it. They are valid like Bytes.
func (l *Lease) Beginning() []byte {
	if l.source.Offset > 0 {
		return nil
	}
	return l.source.data.Bytes[:l.part.End()]
}

// Verified reports whether the part's Verify has passed on these bytes. It has not if they came in a wider range.
func (l *Lease) Verified() bool { return l.source.verified && l.source.Range == l.part }

// Borrow asks to keep the lease for as long as a client takes to read the bytes. Their whole range then counts against
// the cache's capacity until Release. It reports false if the range is not held, or too much is on loan.
func (l *Lease) Borrow() bool {
	if l.isLoan {
		return true
	}
	c := l.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.source.loans == 0 {
		if !l.source.held || c.lentBytes+l.source.memory() > c.capacityBytes/2 {
			return false
		}
		c.lentBytes += l.source.memory()
	}
	l.source.loans++
	l.isLoan = true
	return true
}

// IsLoan reports whether Borrow has succeeded.
func (l *Lease) IsLoan() bool { return l != nil && l.isLoan }

// Release ends the lease. Releasing nil, or a second time, does nothing.
func (l *Lease) Release() {
	if l == nil || l.source == nil {
		return
	}
	if l.isLoan {
		l.cache.takeBack(l.source)
	}
	l.source.release()
	l.source = nil
}

func (c *Cache) takeBack(lent *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lent.loans--
	if lent.loans > 0 {
		return
	}
	c.lentBytes -= lent.memory()
	if !lent.held {
		c.account(-lent.memory())
	}
}
