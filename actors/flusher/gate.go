package flusher

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/storage/refusal"
)

// stallTimeout is how long a full gate may go without a flush succeeding before it turns batches
// away. Waiting longer would tie up memory that classic topics share.
const stallTimeout = 2 * time.Second

var errBacklog = refusal.New(kerr.KafkaStorageError, "too many diskless writes are waiting for the object store")

// Gate bounds the bytes that wait for the flusher. While the store keeps up, a full gate slows
// senders down; while it does not, the gate refuses them. It is safe for concurrent use.
type Gate struct {
	capacity int64
	room     *semaphore.Weighted
	flushes  atomic.Uint64
	stalled  atomic.Bool
}

// NewGate returns a gate with room for several flushes of the given size, unless that is more than maxBytes.
// It always has room for two, or it could be full with no flush under way.
func NewGate(flushBytes int, maxBytes int64) *Gate {
	capacity := min(max(4*int64(flushBytes), 64<<20), max(maxBytes, 2*int64(flushBytes)))
	return &Gate{capacity: capacity, room: semaphore.NewWeighted(capacity)}
}

// Enter takes room for a batch, to be given back with Leave when the batch has been answered.
func (g *Gate) Enter(bytes int, deadline time.Time) error {
	weight := min(int64(bytes), g.capacity)
	if g.room.TryAcquire(weight) {
		return nil
	}
	for !g.stalled.Load() && time.Now().Before(deadline) {
		flushes := g.flushes.Load()
		ctx, cancel := context.WithTimeout(context.Background(), stallTimeout)
		err := g.room.Acquire(ctx, weight)
		cancel()
		if err == nil {
			return nil
		}
		g.stalled.Store(g.flushes.Load() == flushes)
	}
	return errBacklog
}

// Leave gives back what Enter took.
func (g *Gate) Leave(bytes int) { g.room.Release(min(int64(bytes), g.capacity)) }

func (g *Gate) flushed() {
	g.flushes.Add(1)
	g.stalled.Store(false)
}
