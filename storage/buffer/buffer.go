// Package buffer pools byte slices by size, so that the data path makes no garbage.
package buffer

import (
	"math/bits"
	"sync"
)

// Sizes go up in eight steps for each doubling, so a buffer wastes at most a ninth of its memory.
const (
	smallestBytes = 512
	// LargestBytes is the most that is pooled. Larger buffers are left to the garbage collector.
	LargestBytes = 32 << 20
	classes      = 8 * 26
)

// pools holds memory and no state, so the nodes of one process can share it.
var pools [classes]sync.Pool

// Buffer is a borrowed byte slice. Its owner may reslice or append to Bytes.
type Buffer struct {
	Bytes []byte
}

// classOf returns the smallest class that has room for length bytes, and that room.
func classOf(length int) (class, capacity int) {
	last := max(length, smallestBytes) - 1
	shift := bits.Len(uint(last)) - 4
	steps := last>>shift + 1 // From 9 to 16.
	return 8*shift + steps, steps << shift
}

// Get borrows a buffer of the given length. Its contents are left over from earlier use.
func Get(length int) *Buffer {
	if length > LargestBytes {
		return &Buffer{Bytes: make([]byte, length)}
	}
	class, capacity := classOf(length)
	if b, ok := pools[class].Get().(*Buffer); ok {
		b.Bytes = b.Bytes[:length]
		return b
	}
	return &Buffer{Bytes: make([]byte, length, capacity)}
}

// Release returns the buffer to the pool. Nothing may use it, or a slice of it, afterwards.
// Releasing nil does nothing.
func (b *Buffer) Release() {
	if b == nil || cap(b.Bytes) < smallestBytes || cap(b.Bytes) > LargestBytes {
		return
	}
	class, capacity := classOf(cap(b.Bytes))
	if capacity > cap(b.Bytes) { // Its owner appended, and it is between two classes.
		class--
	}
	pools[class].Put(b)
}
