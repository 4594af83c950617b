package flusher

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
	"github.com/tarnlog/tarn/storage/wal"
)

// A connection's replies leave in order, so a diskless batch that waits for a store which is down
// holds up the classic batches beside and behind it. While the flusher knows that a write cannot
// succeed it therefore refuses at once. It learns that the store is back from probes: uploads of an
// empty WAL object, which no client waits for.

// probePause is the time between a probe that failed and the next.
const probePause = 250 * time.Millisecond

var errCutOff = refusal.New(kerr.KafkaStorageError, "this broker is out of touch with the metadata quorum")

// storeHealth is what the flusher knows of the object store.
type storeHealth struct {
	// outage is the answer to new batches. It is nil unless the store is known to be down.
	outage error
	// lastSuccess is when an upload last succeeded.
	lastSuccess time.Time
	// probing says that a probe is under way, or waits for its time.
	probing bool
}

// admits reports whether a batch may join the next flush. If not, it has answered the batch.
func (f *flusher) admits(m msg.Flush) bool {
	origin := m.Stream.Origin
	if err := f.obstacle(); err != nil {
		origin.TurnAway()
		m.Fail(err)
		return false
	}
	if err := checkOrder(m); err != nil {
		m.Fail(err)
		return false
	}
	return true
}

// checkOrder refuses a batch that might overtake one which failed on its connection.
func checkOrder(m msg.Flush) error {
	origin := m.Stream.Origin
	if origin.Broken() {
		return errOvertaking
	}
	if !origin.WasTurnedAway() {
		return nil
	}
	if stamp := producer.StampOf(m.Batch); stamp.ID >= 0 {
		return m.Stream.Resume(stamp)
	}
	// Without a sequence, a retry cannot be told from a later batch. The client starts over on a new connection.
	origin.Break()
	return errOvertaking
}

// obstacle returns the reason why no write can succeed now, or nil.
func (f *flusher) obstacle() error {
	switch {
	case f.health.outage != nil:
		return f.health.outage
	case len(f.filling) > 0: // The other checks cost more, so they are made once for each flush.
		return nil
	case f.CutOff():
		return errCutOff
	case f.backlogDelay() >= longestDelay:
		return errCompactionBehind
	}
	return nil
}

// noteUpload learns from the end of a flush's upload.
func (f *flusher) noteUpload(began time.Time, err error) {
	switch {
	case err == nil:
		f.noteStoreWorks()
		return
	case f.health.lastSuccess.After(began): // The fault was that one request's.
		return
	case errors.Is(err, context.DeadlineExceeded):
		f.noteStoreDown(err)
	}
	// After any other failure, it is the probe that decides whether the store is down.
	if !f.health.probing {
		f.probe(0)
	}
}

func (f *flusher) noteStoreWorks() {
	if f.health.outage != nil {
		f.Cache.EndOutage()
		f.Log.Info().Msg("the object store takes writes again")
	}
	f.health.outage = nil
	f.health.lastSuccess = time.Now()
}

// noteStoreDown begins or continues an outage. The batches that still wait for the store are answered.
func (f *flusher) noteStoreDown(cause error) {
	if f.health.outage == nil {
		f.Log.Error().Err(cause).Msg("the object store is not taking writes: diskless ones are refused until it does")
	}
	f.health.outage = refusal.New(kerr.KafkaStorageError, "the object store is not taking writes: %v", cause)
	if errors.Is(cause, context.DeadlineExceeded) {
		f.Cache.BeginOutage()
	}

	failAll(f.filling, f.health.outage)
	f.Metrics.pending.Sub(float64(len(f.filling)))
	f.filling, f.fillingBytes = nil, 0
	for _, fl := range f.queue {
		if !fl.uploaded {
			fl.fail(f.health.outage)
			fl.cancel()
		}
	}
}

// probe uploads an empty object after a pause, and goes on doing so until the store works.
func (f *flusher) probe(delay time.Duration) {
	f.health.probing = true
	f.sequence++
	object := sequencer.Object{Generation: f.Generation(), Node: int32(f.Node), Sequence: f.sequence}
	key := object.ID().Key(f.ClusterID)
	notes, _ := f.beginNotes() // They keep a recovery from restoring the writes that have just been refused.
	f.self.Go(func(ctx context.Context) func() {
		pause.For(ctx, delay)
		began := time.Now()
		err := f.putEmpty(ctx, key, notes.Encode())
		return func() { f.probed(began, err) }
	})
}

func (f *flusher) probed(began time.Time, err error) {
	f.health.probing = false
	switch {
	case err == nil:
		f.noteStoreWorks()
	case f.health.outage == nil && f.health.lastSuccess.After(began):
	default:
		f.Metrics.flushes.WithLabelValues("upload_failed").Inc() // So that alerts fire while the outage lasts.
		f.noteStoreDown(err)
		f.probe(probePause)
	}
}

// putEmpty runs outside the actor. The object is never committed, so the sweep of orphans deletes it.
func (f *flusher) putEmpty(ctx context.Context, key string, notes []byte) error {
	ctx, cancel := context.WithTimeout(ctx, f.PutTimeout)
	defer cancel()
	empty := wal.Arrange(nil).Pack(notes)
	defer empty.Release()
	return f.Store.Put(ctx, key, empty.Bytes)
}
