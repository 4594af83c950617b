package msg

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Beacon tells parked fetches that a Read may get a different answer now. It lets a fetch wait on
// many partitions, and pass over the quiet ones, without a message to each.
type Beacon struct {
	mu      sync.Mutex
	watches []*Watch
}

// Watch is one reader's interest in a Beacon.
type Watch struct {
	beacon *Beacon
	wake   chan<- struct{}
	lit    atomic.Bool
}

// Watch starts watching, already lit. Each signal offers wake a value, so give it a buffer.
func (b *Beacon) Watch(wake chan<- struct{}) *Watch {
	w := &Watch{beacon: b, wake: wake}
	w.lit.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watches = append(b.watches, w)
	return w
}

// Signal lights every watch. Call it after the change that it announces.
func (b *Beacon) Signal() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.watches {
		w.lit.Store(true)
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// IsWatched reports whether any fetch or session is watching.
func (b *Beacon) IsWatched() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.watches) > 0
}

// Take reports whether the watch was lit, and puts it out. Call it before reading.
func (w *Watch) Take() bool { return w.lit.Load() && w.lit.Swap(false) }

// Light makes the next Take report true.
func (w *Watch) Light() { w.lit.Store(true) }

// Close ends the watch. Closing nil does nothing.
func (w *Watch) Close() {
	if w == nil {
		return
	}
	w.beacon.mu.Lock()
	defer w.beacon.mu.Unlock()
	w.beacon.watches = slices.DeleteFunc(w.beacon.watches, func(other *Watch) bool { return other == w })
}
