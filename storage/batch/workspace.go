package batch

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/tarnlog/tarn/storage/buffer"
)

// A batch does not say how long its records are. So they are tried in a buffer of smallestRoomBytes,
// and again in one roomGrowth times larger until they fit.
const (
	smallestRoomBytes = 2 << 20
	roomGrowth        = 4
	roomSizes         = 4 // The last is MaxExpandedBytes.
	// usualRatio is the least compression that the first try allows for.
	usualRatio = 2
	// quickBytes is the size of uncompressed records below which checking them takes no turn.
	quickBytes = 64 << 10
)

// Workspace bounds the memory in which batches are decompressed at once, to 2.5 times the limit for
// one. Each size of buffer has its own queue, so batches that inflate enormously wait for each other
// and hold up no ordinary one. A nil Workspace never waits, and its limit is MaxExpandedBytes.
//
// No queue lets more batches be worked on at once than there are processors. More would finish no sooner,
// and Go's scheduler has no priorities: a heartbeat would wait for a time slice of each of them, at every
// goroutine that it passes, and a node with many busy producers would look dead.
type Workspace struct {
	maxBytes int
	inUse    [roomSizes]chan struct{}
	plain    chan struct{} // The queue of large batches that are not compressed.
}

// NewWorkspace returns a workspace that refuses batches which decompress to more than maxBytes.
func NewWorkspace(maxBytes int) *Workspace {
	processors := runtime.GOMAXPROCS(0)
	w := &Workspace{maxBytes: min(maxBytes, MaxExpandedBytes), plain: make(chan struct{}, processors)}
	for i, room := 0, smallestRoomBytes; i < roomSizes; i, room = i+1, room*roomGrowth {
		w.inUse[i] = make(chan struct{}, min(max(w.maxBytes/2/room, 1), processors))
	}
	return w
}

// expansion is a batch's uncompressed records, which are valid until it is released.
type expansion struct {
	plain    []byte
	borrowed *buffer.Buffer
	inUse    chan struct{}
}

func (e expansion) release() {
	if e.borrowed.Release(); e.inUse != nil {
		<-e.inUse
	}
}

func (w *Workspace) expand(codec Codec, packed []byte) (expansion, error) {
	if codec == None {
		e := expansion{plain: packed}
		if w != nil && len(packed) >= quickBytes {
			e.inUse = w.plain
			e.inUse <- struct{}{}
		}
		return e, nil
	}
	limit := MaxExpandedBytes
	if w != nil {
		limit = w.maxBytes
	}
	for i, room := 0, smallestRoomBytes; ; i, room = i+1, room*roomGrowth {
		if room < limit && room < usualRatio*len(packed) {
			continue
		}
		var e expansion
		if w != nil {
			e.inUse = w.inUse[i]
			e.inUse <- struct{}{}
		}
		switch err := e.fill(codec, packed, min(room, limit)); {
		case err == nil:
			return e, nil
		case !errors.Is(err, errTooExpanded):
			return expansion{}, fmt.Errorf("decompress the batch (%v): %w", codec, err)
		case room >= limit:
			return expansion{}, fmt.Errorf("%w: the limit is %d bytes (tarn.batch.max.uncompressed.bytes)", err, limit)
		}
	}
}

// fill releases e unless it succeeds, even if a decoder panics.
func (e *expansion) fill(codec Codec, packed []byte, room int) (err error) {
	filled := false
	defer func() {
		if !filled {
			e.release()
		}
	}()
	e.plain, e.borrowed, err = decompress(codec, packed, room)
	filled = err == nil
	return err
}
