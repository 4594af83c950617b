package partition

import (
	"context"
	"errors"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/producer"
)

const (
	resumeTimeout = 5 * time.Second
	// An attempt that fails is repeated after a pause that doubles.
	shortestResumePause, longestResumePause = 50 * time.Millisecond, 5 * time.Second
)

// resumer readies a replica that is to lead, and whose log does not continue the partition's body. That is so after
// a change from diskless, and where all the replicas that had the latest uploaded records are lost. The body is
// committed, so it is the log that gives way.
//
// The log begins again at the body's end. That of an internal topic is instead filled with the whole body, so that
// its coordinator works while the bucket is down.
type resumer struct {
	part
	attempt *resumption // Nil unless one is under way.
	// resumedAt is the leader epoch at which the replica last resumed, or 0.
	resumedAt batch.LeaderEpoch
	backoff   pause.Backoff
}

// resumption is the work for one leader epoch.
type resumption struct {
	epoch batch.LeaderEpoch
	// awaiting has the requests of a coordinator, which can do nothing before its log is back.
	awaiting []*msg.AwaitCommit
}

// mayLead reports whether the replica can lead now. If not, it sees to that, and has the head look again.
func (r *resumer) mayLead() bool {
	if r.attempt != nil {
		return false
	}
	attempt, former := &resumption{epoch: r.assigned.Partition.LeaderEpoch}, r.assigned.Partition.FormerBody
	switch end := r.log.End(); {
	case r.isCopied() && !r.continuesBody(r.lookAtBody()):
		r.attempt = attempt
		r.propose(attempt)
	case r.body.begun: // The log continues a newer body.
	case end < former.Start || end < former.End && end == r.log.Start(): // It has nothing to serve, and would give offsets out again.
		r.attempt = attempt
		r.reset(attempt, former.End, new(producer.Table), r.finish)
	}
	return r.attempt == nil
}

func (r *resumer) continuesBody(index sequencer.Index) bool {
	end := r.log.End()
	switch {
	case end == 0 && index.Copying.GapEnd != 0:
		return false
	case end < max(index.End, index.Hidden):
		return false
	case index.Start == index.End || r.log.Start() >= index.End:
		return true
	}
	last := index.End - 1
	epoch := index.Epochs.At(last)
	if r.log.EpochAt(last) == epoch {
		return true
	}
	// A replica that copied the log after log compaction may never have seen that epoch. It then has a gap there.
	inGap := false
	_ = r.log.HeaderAt(last, func(header batch.Batch) { inGap = header.BaseOffset() > last })
	return inGap && r.log.LastEpoch() >= epoch
}

// propose lets raft confirm that the replica leads, before it gives anything up.
func (r *resumer) propose(attempt *resumption) {
	record := &sequencer.Resume{Leader: sequencer.Leader{Partition: r.slot.ID, Epoch: attempt.epoch}, TimeMs: time.Now().UnixMilli()}
	proposal := &msg.Propose{Record: record, Timeout: resumeTimeout}
	proposal.To = func(refused any, err error) {
		if err == nil && refused != nil {
			err = refused.(error)
		}
		r.later(func() {
			if r.attempt != attempt {
				return
			}
			if err != nil {
				r.retry(attempt, err, r.finish)
				return
			}
			r.restart(attempt)
		})
	}
	r.env.Controller.Send(proposal)
}

func (r *resumer) restart(attempt *resumption) {
	index, internal := r.lookAtBody(), metadata.IsInternal(r.slot.Topic)
	if r.log.End() > 0 || index.Copying.UploadedMs != 0 {
		r.logger.Warn().Int64("log_end", int64(r.log.End())).Int64("bucket_end", int64(index.End)).
			Msg("the log lacks records that the bucket has; going on from those")
	}
	start, producers := index.End, r.producersAt(index.End)
	if internal {
		start, producers = index.Start, new(producer.Table)
	}
	r.reset(attempt, start, producers, func() { r.refill(attempt, start) })
}

func (r *resumer) reset(attempt *resumption, start batch.Offset, producers *producer.Table, then func()) {
	r.head.rewind(func() error { return r.log.ResetWith(start, producers) }, func(err error) {
		switch {
		case r.attempt != attempt:
		case err != nil:
			r.retry(attempt, err, r.finish)
		default:
			then()
		}
	})
}

// refill appends the body's batches from an offset on, one extent at a time.
func (r *resumer) refill(attempt *resumption, from batch.Offset) {
	index := r.lookAtBody()
	extent, found := index.Extents.From(from).First()
	if !found || r.log.End() >= index.End {
		r.resumedAt = attempt.epoch
		r.backoff.Reset()
		r.finish()
		return
	}
	r.self.Go(func(ctx context.Context) func() {
		batches, err := r.download(ctx, index, extent, from)
		return func() { r.deliver(chore(func() { r.downloaded(attempt, from, extent.End, batches, err) })) }
	})
}

// download runs outside the actor.
func (r *resumer) download(ctx context.Context, index sequencer.Index, extent sequencer.Extent, from batch.Offset) (batches []byte, err error) {
	reader := r.env.Reader
	if reader == nil {
		return nil, errNoStore
	}
	ctx, cancel := context.WithTimeout(ctx, reader.Patience(int(extent.Length)))
	defer cancel()
	err = reader.Visit(ctx, extent, func(row packed.Row) bool {
		if at := len(batches); row.End() > from {
			batches = append(batches, index.Voided.AsRead(row.Batch, row.Base)...)
			batch.Batch(batches[at:]).Rebase(row.Base, index.Epochs.At(row.Base))
		}
		return true
	})
	if damage, damaged := errors.AsType[*bucket.DamageError](err); damaged && r.env.State.Indexed(damage.Object) {
		r.logger.Error().Err(err).Int64("from", int64(from)).Int64("to", int64(extent.End)).
			Msg("some of an internal topic's records are lost: groups that relied on them go back to earlier offsets, or follow auto.offset.reset")
		return nil, nil
	}
	return batches, err
}

func (r *resumer) downloaded(attempt *resumption, from, end batch.Offset, batches []byte, err error) {
	if r.attempt != attempt {
		return
	}
	if err == nil {
		err = r.env.Dirs.AdmitCopy(r.dir, len(batches))
	}
	if err == nil {
		if err = r.log.AppendReplicated(batches, time.Now().UnixMilli()); err != nil {
			from, err = max(from, r.log.End()), r.head.diskError(err)
		}
	}
	if err != nil {
		r.retry(attempt, err, func() { r.refill(attempt, from) })
		return
	}
	r.log.SetHighWatermark(r.log.End())
	r.head.syncer.consider(time.Now())
	r.refill(attempt, end)
}

// retry takes a step after a pause, unless the replica has resigned by then.
func (r *resumer) retry(attempt *resumption, cause error, step func()) {
	if r.backoff.ReachesLongest() {
		r.logger.Error().Err(cause).Msg("cannot go on from the records in the bucket; still trying")
	}
	r.after(r.backoff.Next(), func() {
		if r.attempt == attempt {
			step()
		}
	})
}

// finish has the head look again, which begins another attempt if the log still does not continue the body.
func (r *resumer) finish() {
	awaiting := r.attempt.awaiting
	r.attempt = nil
	r.head.assign()
	for _, m := range awaiting {
		r.head.awaitCommit(m)
	}
}

// abandon is for a replica that resigns.
func (r *resumer) abandon(cause error) {
	if r.attempt == nil {
		return
	}
	for _, m := range r.attempt.awaiting {
		m.Fail(cause)
	}
	r.attempt = nil
}
