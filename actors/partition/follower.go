package partition

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

// After an error a follower pauses: briefly at first, as its leader has most likely just not heard
// the news yet.
const (
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
)

// followership is a replica's role while it copies from one leader.
type followership struct {
	part
	fetcher  msg.Receiver
	standing *msg.Follow // What the fetcher is working on. Nil during a pause.
	backoff  pause.Backoff

	copiedTo batch.Offset // The partition's, when the replica began to follow this leader.
	joined   bool         // It has taken this leader's records, so the leader keeps the deletions that it lacks.
	doubted  bool         // It is fetching the last records again.
}

func (f *followership) pause() {
	if f.standing != nil {
		f.fetcher.Send(msg.Unfollow{Follow: f.standing})
		f.standing = nil
	}
}

// follow ends a pause, unless its cause remains.
func (h *localHead) follow() {
	if f := h.following; f != nil && f.standing == nil {
		if next := f.next(); next != nil {
			f.fetcher.Send(next)
		}
	}
}

// followAgain repeats a Follow whose answer the replica could not take, unless it has moved on.
func (h *localHead) followAgain(dropped *msg.Follow) {
	if f := h.following; f != nil && f.standing == dropped {
		f.standing = nil
		h.follow()
	}
}

// next returns nil if the follower has to wait: fetching tells the leader that what came
// before is stored, so an fsync that is due must finish first.
func (f *followership) next() *msg.Follow {
	if f.head.syncer.ceiling != replica.NoCeiling {
		return nil
	}
	if f.throttled() && !f.assigned.Partition.ISR.Has(f.env.Node) {
		if wait := f.env.FollowerRate.Wait(time.Now()); wait > 0 {
			f.head.followerAlarm.RingIn(min(wait, longestPause))
			return nil
		}
	}
	f.standing = &msg.Follow{
		Partition: f.slot.ID, Follower: f.self.Ref(), NodeEpoch: f.assigned.NodeEpoch,
		LeaderEpoch: f.assigned.Partition.LeaderEpoch, LastEpoch: f.log.LastEpoch(),
		Span: msg.Span{Start: f.log.Start(), End: f.log.End()},
	}
	return f.standing
}

func (f *followership) throttled() bool {
	return f.assigned.Topic.FollowerThrottled.Contains(f.slot.ID.Index, int32(f.env.Node))
}

// take acts on the leader's answer, and returns what to ask next. A replica that does not follow has a nil f.
func (f *followership) take(m *msg.Deliver) *msg.Follow {
	if f == nil || f.standing != m.For {
		return nil
	}
	f.standing = nil
	switch {
	case errors.Is(m.Err, kerr.OffsetOutOfRange) && m.Start >= 0:
		f.logger.Info().Int64("end", int64(f.log.End())).Int64("leader_start", int64(m.Start)).
			Msg("the leader's log does not join this one; starting over")
		f.startOver(m.Start)
	case errors.Is(m.Err, kerr.OffsetMovedToTieredStorage) && m.Start <= f.lookAtBody().End: // Or this broker has yet to hear of the upload.
		f.startOver(m.Start)
	case m.Err != nil:
		f.backOff(m.Err)
	case m.Diverged != nil:
		point := replica.TruncationPoint(f.log, f.log.End(), *m.Diverged)
		f.logger.Info().Int64("from", int64(f.log.End())).Int64("to", int64(point)).
			Msg("truncating a tail that the leader does not have")
		if f.isOffloaded() && point < f.log.Start() {
			f.startOver(point)
		} else {
			f.rewind(func() error { return f.log.TruncateTo(point) })
		}
	case !f.joined && f.mayHaveMissedDeletions(m.HighWatermark, time.Now()):
		f.logger.Warn().Int64("end", int64(f.log.End())).
			Msg("the leader may have removed tombstones or markers that this log lacks; starting over")
		f.startOver(m.Start)
	case f.doubts(m.Records):
		f.doubted = true
		return f.next()
	default:
		f.joined, f.doubted = true, false
		if err := f.replicate(m); err != nil {
			f.backOff(f.head.diskError(err))
			return nil
		}
		f.backoff.Reset()
		f.head.repairer.noteCopied(m.HighWatermark)
		return f.next()
	}
	return nil
}

func (f *followership) replicate(m *msg.Deliver) error {
	now := time.Now()
	// Without room for the records, the leader's start and high watermark are the way to make some.
	records, noRoom := f.admitReplicated(m.Records)
	if err := f.log.AppendReplicated(upToEpoch(records, m.For.LeaderEpoch), now.UnixMilli()); err != nil {
		return err
	}
	if f.throttled() {
		f.env.FollowerRate.Spend(now, len(records))
	}
	if m.HighWatermark > f.log.HighWatermark() {
		f.log.SetHighWatermark(m.HighWatermark)
		f.slot.Committed.Signal()
	}
	if start := min(m.Start, f.log.End()); start > f.log.Start() {
		if err := f.log.TrimTo(start); err != nil {
			return err
		}
	}
	f.head.syncer.consider(now)
	return noRoom
}

// doubts reports whether the follower should fetch some records again before it takes them, since the
// leader verifies what it is asked for twice. No checksum covers a batch's leader epoch, which should never
// fall, nor its base offset, which should skip none where nothing is compacted.
func (f *followership) doubts(records []byte) bool {
	if f.doubted {
		return false
	}
	next, epoch, odd := f.log.End(), f.log.LastEpoch(), false
	leadingBatches(records, func(b batch.Batch) bool {
		odd = b.LeaderEpoch() < epoch || b.BaseOffset() > next && !f.assigned.Topic.Compact
		next, epoch = b.EndOffset(), b.LeaderEpoch()
		return !odd
	})
	return odd
}

// upToEpoch cuts off batches from a later leader. A deposed leader that truncates and refills its
// file while sendfile is reading it could send such.
func upToEpoch(records []byte, epoch batch.LeaderEpoch) []byte {
	return leadingBatches(records, func(b batch.Batch) bool { return b.LeaderEpoch() <= epoch })
}

// leadingBatches cuts records off at the first whole batch that is not wanted.
func leadingBatches(records []byte, wanted func(batch.Batch) bool) []byte {
	for rest := records; len(rest) > 0; {
		b, after, err := batch.Next(rest)
		if err != nil {
			break
		}
		if !wanted(b) {
			return records[:len(records)-len(rest)]
		}
		rest = after
	}
	return records
}

// startOver empties the log, and has it begin at an offset with what the body, if any, knows of the producers there.
func (f *followership) startOver(start batch.Offset) {
	f.rewind(func() error { return f.log.ResetWith(start, f.producersAt(start)) })
}

func (f *followership) rewind(cut func() error) {
	f.head.rewind(cut, func(damage error) {
		if damage != nil {
			f.backOff(damage)
		} else {
			f.head.follow()
		}
	})
}

func (f *followership) backOff(cause error) {
	if f.head.following != f { // The cause has taken the replica offline.
		return
	}
	if f.backoff.ReachesLongest() {
		f.logger.Warn().Err(cause).Int32("leader", int32(f.assigned.Partition.Leader)).
			Msg("cannot follow the leader; still trying")
	}
	f.head.followerAlarm.RingIn(f.backoff.Next())
}

// admitReplicated returns the records that there is room for, and why there is none for the rest.
// A follower in the ISR takes what its leader let in, which kept to this volume's limit. One that
// is catching up must keep to the limit itself, but for markers, which no limit holds back.
func (f *followership) admitReplicated(records []byte) ([]byte, error) {
	catchingUp := !f.assigned.Partition.ISR.Has(f.env.Node)
	overLimit := f.checkLimit(len(records) > 0 && catchingUp && !metadata.IsInternal(f.slot.Topic))
	if overLimit != nil {
		markers := leadingBatches(records, batch.Batch.Control)
		if len(markers) == len(records) {
			overLimit = nil
		}
		records = markers
	}
	if err := f.env.Dirs.AdmitCopy(f.dir, len(records)); err != nil {
		return nil, err
	}
	return records, overLimit
}
