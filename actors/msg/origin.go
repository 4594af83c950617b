package msg

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// A producer pipelines only what it sent before it saw the refusal.
	refusalMemory = time.Minute
	maxRefusals   = 10_000
)

// Origin is what the writers of batches need to know about the connection that sent them, so that
// a pipelined batch cannot overtake one that failed. It is safe for concurrent use.
type Origin struct {
	broken     atomic.Bool
	turnedAway atomic.Pointer[time.Time] // When TurnAway was last called, if ever.
	hasRefused atomic.Bool               // Spares the usual case the lock.
	mu         sync.Mutex
	refused    map[flow]refused
}

// Break says that a diskless batch failed. Those sent after it fail too, and the connection closes.
func (o *Origin) Break() {
	if o != nil {
		o.broken.Store(true)
	}
}

// Broken reports whether Break was called.
func (o *Origin) Broken() bool { return o != nil && o.broken.Load() }

// TurnAway says that a diskless batch was refused because none can be stored at present. The connection
// stays open for its classic batches.
func (o *Origin) TurnAway() {
	if o != nil {
		o.turnedAway.Store(new(time.Now()))
	}
}

// WasTurnedAway reports whether a diskless batch may have been pipelined behind one that was turned away.
func (o *Origin) WasTurnedAway() bool {
	if o == nil {
		return false
	}
	at := o.turnedAway.Load()
	return at != nil && time.Since(*at) < refusalMemory
}

// Stream is one connection's batches for one partition, named as the request named it. The zero
// Stream is for batches that the broker writes itself.
type Stream struct {
	Origin    *Origin
	Topic     string
	TopicID   metadata.TopicID
	Partition int32
}

type flow struct {
	stream   Stream
	producer int64
}

type refused struct {
	stamp producer.Stamp
	err   error
	at    time.Time
}

// precedes reports whether the refused batch must be stored before one with this stamp.
func (r refused) precedes(stamp producer.Stamp) bool {
	ahead := (stamp.FirstSequence - r.stamp.FirstSequence) & math.MaxInt32 // Sequences wrap.
	return r.stamp.Epoch == stamp.Epoch && 0 < ahead && ahead < math.MaxInt32/2 && time.Since(r.at) < refusalMemory
}

// Answered notes a batch's outcome. Call it before the stream's next batch is decided.
func (s Stream) Answered(stamp producer.Stamp, err error) {
	o := s.Origin
	if o == nil || stamp.ID < 0 || (err == nil && !o.hasRefused.Load()) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	key := flow{stream: s, producer: stamp.ID}
	if err == nil {
		delete(o.refused, key)
	} else if !o.refused[key].precedes(stamp) {
		if o.refused == nil || len(o.refused) >= maxRefusals {
			o.refused = map[flow]refused{}
		}
		o.refused[key] = refused{stamp: stamp, err: err, at: time.Now()}
	}
	o.hasRefused.Store(len(o.refused) > 0)
}

// Resume is for a batch with a producer id, on a connection that WasTurnedAway. It asks for a retry if the batch
// follows one that was refused. Otherwise the batch is the retry, and lets those behind it through.
//
// It never refuses for good. The earlier batch may since have been stored, which only the sequencer knows.
func (s Stream) Resume(stamp producer.Stamp) error {
	err := s.CheckFirst(stamp)
	if err == nil {
		s.Answered(stamp, nil)
	}
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		return nil
	}
	return err
}

// CheckFirst refuses a batch if an earlier one was refused, with that one's code if it invites a retry.
// A partition that does not know the producer would take the batch at any sequence, and the earlier one
// could then never land. One that does would call the batch out of order.
func (s Stream) CheckFirst(stamp producer.Stamp) error {
	o := s.Origin
	if o == nil || !o.hasRefused.Load() {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	earlier := o.refused[flow{stream: s, producer: stamp.ID}]
	if !earlier.precedes(stamp) {
		return nil
	}
	kind, ok := errors.AsType[*kerr.Error](earlier.err)
	if !ok || !kind.Retriable {
		kind = kerr.OutOfOrderSequenceNumber
	}
	return refusal.New(kind, "the producer's earlier batch, at sequence %d, was refused and must come first", earlier.stamp.FirstSequence)
}
