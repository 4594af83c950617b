// Package pause has the waits between the attempts at something.
package pause

import (
	"context"
	"time"
)

// For waits for a while, and reports false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff gives pauses that double from the shortest to the longest.
type Backoff struct {
	Shortest, Longest time.Duration

	last time.Duration
}

// Next returns the pause after another failure.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Shortest), b.Longest)
	return b.last
}

// Failing reports whether there has been a pause since the last Reset.
func (b *Backoff) Failing() bool { return b.last > 0 }

// ReachesLongest reports whether the next pause is the first of the longest: the time to tell an operator.
func (b *Backoff) ReachesLongest() bool { return b.last < b.Longest && 2*b.last >= b.Longest }

// Reset makes the next pause the shortest, as after a success.
func (b *Backoff) Reset() { b.last = 0 }
