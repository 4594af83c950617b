package flusher

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
	"github.com/tarnlog/tarn/storage/wal"
)

const commitTimeout = 8 * time.Second

// pack copies the batches of the newest flush into an object, and keeps all that the commit needs to
// know of them.
func (f *flusher) pack(fl *flush) {
	batches := make([]wal.Entry, len(fl.entries))
	for i, e := range fl.entries {
		batches[i] = wal.Entry{Topic: e.Partition.Topic, Partition: e.Partition.Index, Batch: e.Batch}
	}
	layout := wal.Arrange(batches)
	for i, e := range fl.entries {
		e.stored = sequencer.Batch{
			Partition: e.Partition, Position: layout.Positions[i], Length: uint32(len(e.Batch)),
			Records: e.Batch.Count(), MaxTimestamp: e.Batch.MaxTimestamp(),
			Producer: sequencer.Producer(producer.StampOf(e.Batch)), Guard: e.Terms.Guard,
		}
		if e.CopiedAfter != nil {
			e.stored.Copied = sequencer.CopyOf(e.Batch, *e.CopiedAfter)
		}
	}
	fl.data = layout.Pack(f.notesFor(fl).Encode())
	fl.object.Bytes = uint32(len(fl.data.Bytes))
	for _, e := range fl.entries {
		e.LetGoOfBatch()
	}
}

// mustBeKnown reports whether an earlier batch of the entry's producer may be missing, so that the entry
// must not be the first that its partition sees of that producer.
func (e *entry) mustBeKnown(now time.Time) bool {
	stamp := producer.Stamp(e.stored.Producer)
	return stamp.ID >= 0 && stamp.FirstSequence != 0 && (now.Before(e.UnsettledUntil) || e.Stream.CheckFirst(stamp) != nil)
}

// advance moves the oldest flush on, once its upload has ended.
func (f *flusher) advance() {
	for len(f.queue) > 0 && f.queue[0].uploaded && !f.queue[0].committing {
		if fl := f.queue[0]; fl.uploadErr != nil {
			fl.data.Release()
			fl.fail(refusal.New(kerr.KafkaStorageError, "the object store did not take the write: %v", fl.uploadErr))
			f.finish("upload_failed", fl.uploadErr)
		} else {
			f.commit(fl)
		}
	}
}

func (f *flusher) commit(fl *flush) {
	now := time.Now()
	record := &sequencer.Commit{Object: fl.object, TimeMs: now.UnixMilli(), Carried: fl.carried}
	for _, e := range fl.entries {
		if e.Stream.Origin.Broken() {
			e.fail(fl.answerFor(errOvertaking))
		}
		if e.answered {
			record.Omitted = append(record.Omitted, e.stored.Position)
		}
	}
	count := len(fl.entries)
	fl.entries = slices.DeleteFunc(fl.entries, func(e *entry) bool { return e.answered })
	f.Metrics.pending.Sub(float64(count - len(fl.entries)))
	fl.committing = true
	f.Cache.Add(f.key(fl), fl.data) // Before the commit, which wakes the readers.

	// An object with no batch left is committed too, so that the ledger knows of it.
	record.Batches = make([]sequencer.Batch, len(fl.entries))
	for i, e := range fl.entries {
		// The commit is never laxer than the object's notes, or a recovery would refuse what it took.
		e.stored.KnownOnly = e.stored.KnownOnly || e.mustBeKnown(now)
		record.Batches[i] = e.stored
	}
	if notes, _ := f.Notes(0); notes == nil { // Format 1 keeps no journal.
		record.Omitted = nil
	}
	proposal := &msg.Propose{Record: record, Timeout: commitTimeout}
	proposal.To = func(result any, err error) {
		f.self.Later(func() {
			f.committed(fl, result, err)
			f.advance()
		})
	}
	if delay := f.backlogDelay(); delay > 0 {
		f.self.NewAlarm(func() { f.Controller.Send(proposal) }).RingIn(delay)
	} else {
		f.Controller.Send(proposal)
	}
}

func (f *flusher) committed(fl *flush, result any, err error) {
	if errors.Is(err, quorum.ErrNotStored) {
		err = refusal.New(kerr.KafkaStorageError, "%v", err)
	}
	if err != nil {
		fl.fail(err)
		f.finish("commit_failed", err)
		return
	}
	for i, outcome := range result.([]sequencer.Outcome) {
		e := fl.entries[i]
		if errors.Is(outcome.Err, sequencer.ErrUnknownProducer) {
			if earlier := e.Stream.CheckFirst(producer.Stamp(e.stored.Producer)); earlier != nil {
				outcome.Err = earlier
			}
		}
		e.answered = true
		appended := msg.Appended{Base: outcome.Written.Base, Start: outcome.Start, Timestamp: outcome.Written.Timestamp}
		e.Answer(appended, fl.answerFor(outcome.Err))
	}
	maps.Copy(f.described, fl.described)
	f.Gate.flushed()
	f.Metrics.seconds.Observe(time.Since(fl.began).Seconds())
	f.finish("ok", nil)
}

// dropUnawaited keeps objects from piling up behind a commit that waits for a quorum. They become
// orphans.
func (f *flusher) dropUnawaited() {
	f.queue = slices.DeleteFunc(f.queue, func(fl *flush) bool {
		if !fl.uploaded || fl.committing || slices.ContainsFunc(fl.entries, func(e *entry) bool { return !e.answered }) {
			return false
		}
		fl.data.Release()
		f.Metrics.pending.Sub(float64(len(fl.entries)))
		return true
	})
}

// finish takes the oldest flush off the queue. An outage is logged at its start and its end.
func (f *flusher) finish(result string, err error) {
	f.Metrics.pending.Sub(float64(len(f.queue[0].entries)))
	f.queue = slices.Delete(f.queue, 0, 1)
	f.Metrics.flushes.WithLabelValues(result).Inc()
	if err != nil && !f.failing {
		f.Log.Error().Err(err).Msg("diskless writes are failing")
	} else if err == nil && f.failing {
		f.Log.Info().Msg("diskless writes work again")
	}
	f.failing = err != nil
}

// mayBeInBucket reports whether the flush's object exists, or may yet come to.
func (fl *flush) mayBeInBucket() bool { return !fl.uploaded || !object.IsUnstored(fl.uploadErr) }

// answerFor returns the answer for a batch of the flush that will not be committed.
//
// Clients take KAFKA_STORAGE_ERROR to mean that nothing was stored. But a recovery from the bucket restores
// the batches of a broker's last objects, as it cannot know which of them were acknowledged. So a batch
// whose object may be there gets the code that means "unknown".
func (fl *flush) answerFor(err error) error {
	if fl.mayBeInBucket() && errors.Is(err, kerr.KafkaStorageError) {
		return refusal.New(kerr.RequestTimedOut, "%v; the batch may or may not be stored", err)
	}
	return err
}

// fail answers all the flush's batches that still wait.
func (fl *flush) fail(err error) { failAll(fl.entries, fl.answerFor(err)) }
