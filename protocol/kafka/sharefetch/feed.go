package sharefetch

import (
	"sync"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
)

// A coordinator does not call brokers, so one whose fetches wait asks again after a time. It hears at once of what its
// own members do.
const (
	shelfLife = time.Second
	// contestedShelfLife applies while members hold locks through other brokers, and may release them at any moment.
	contestedShelfLife = 25 * time.Millisecond
	// failureRest is the time until a coordinator that did not answer is asked again.
	failureRest = 100 * time.Millisecond
)

const (
	// firstReadBytes is read of a partition whose records are of an unknown size, and minReadBytes of any.
	firstReadBytes = 1 << 20
	minReadBytes   = 16 << 10
)

// feed is what one broker knows of a share-partition, for all the members that fetch it there.
type feed struct {
	key   delivery.Key
	users int // Guarded by the sessions' lock.
	// opened signals when there are records to acquire that a fetch may have given up on.
	opened msg.Beacon
	// turn is held by the fetch that is reading and acquiring, since two would read the same records.
	turn chan struct{}
	// recordBytes and batchBytes are the mean sizes in the last read. Only the holder of the turn uses them.
	recordBytes, batchBytes int

	mu      sync.Mutex
	known   delivery.Result // It has no room if the coordinator did not answer.
	staleAt time.Time
}

func newFeed(key delivery.Key) *feed { return &feed{key: key, turn: make(chan struct{}, 1)} }

// standing returns the coordinator's last word, and when to ask for a newer.
func (f *feed) standing() (delivery.Result, time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.known, f.staleAt
}

// learn takes in an answer of the coordinator's, unless a newer one has overtaken it.
func (f *feed) learn(result delivery.Result) {
	now, life := time.Now(), shelfLife
	if result.Contested {
		life = contestedShelfLife
	}
	if result.ExpiresIn > 0 {
		life = min(life, result.ExpiresIn)
	}
	result.Spans = nil

	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.known
	if result.Version < old.Version && now.Before(f.staleAt) {
		return
	}
	f.known, f.staleAt = result, now.Add(life)
	if result.Room > 0 && (old.Room == 0 || result.Next < old.Next) {
		f.opened.Signal()
	}
}

// rest keeps fetches away for a moment, as the coordinator did not answer.
func (f *feed) rest() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known, f.staleAt = delivery.Result{}, time.Now().Add(failureRest)
}

// bytesFor guesses how much must be read to find some records, and the end of the last one's batch.
func (f *feed) bytesFor(records int64) int {
	if f.recordBytes == 0 {
		return firstReadBytes
	}
	return max(int(records)*f.recordBytes+f.batchBytes-1, minReadBytes)
}
