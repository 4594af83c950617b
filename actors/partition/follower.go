package partition

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/batch"
)

// After an error a follower pauses: briefly at first, as its leader has most likely just not heard
// the news yet.
const (
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
)

// followership is what a replica keeps while it follows.
type followership struct {
	fetcher  msg.Receiver
	standing *msg.Follow // What the fetcher is working on. Nil during a pause.
	backoff  time.Duration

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
func (a *classic) follow() {
	if f := a.following; f != nil && f.standing == nil {
		if next := a.nextFollow(); next != nil {
			f.fetcher.Send(next)
		}
	}
}

// followAgain repeats a Follow whose answer the replica could not take, unless it has moved on.
func (a *classic) followAgain(dropped *msg.Follow) {
	if f := a.following; f != nil && f.standing == dropped {
		f.standing = nil
		a.follow()
	}
}

// nextFollow returns nil if the follower has to wait: fetching tells the leader that what came
// before is stored, so an fsync that is due must finish first.
func (a *classic) nextFollow() *msg.Follow {
	if a.disk.ceiling != replica.NoCeiling {
		return nil
	}
	if a.followerThrottled() && !a.assigned.Partition.ISR.Has(a.env.Node) {
		if wait := a.env.FollowerRate.Wait(time.Now()); wait > 0 {
			a.followerAlarm.RingIn(min(wait, longestPause))
			return nil
		}
	}
	a.following.standing = &msg.Follow{
		Partition: a.slot.ID, Follower: a.self.Ref(), NodeEpoch: a.assigned.NodeEpoch,
		LeaderEpoch: a.assigned.Partition.LeaderEpoch, LastEpoch: a.log.LastEpoch(),
		Span: msg.Span{Start: a.log.Start(), End: a.log.End()},
	}
	return a.following.standing
}

func (a *classic) followerThrottled() bool {
	return a.assigned.Topic.FollowerThrottled.Contains(a.slot.ID.Index, int32(a.env.Node))
}

// take acts on the leader's answer, and returns what to ask next.
func (a *classic) take(m *msg.Deliver) *msg.Follow {
	f := a.following
	if f == nil || f.standing != m.For {
		return nil
	}
	f.standing = nil
	switch {
	case errors.Is(m.Err, kerr.OffsetOutOfRange) && m.Start >= 0:
		a.logger.Info().Int64("end", int64(a.log.End())).Int64("leader_start", int64(m.Start)).Msg("the leader's log does not join this one; starting over")
		a.rewind(a.log.ResetTo, m.Start)
	case m.Err != nil:
		a.backOff(m.Err)
	case m.Diverged != nil:
		point := replica.TruncationPoint(a.log, a.log.End(), *m.Diverged)
		a.logger.Info().Int64("from", int64(a.log.End())).Int64("to", int64(point)).Msg("truncating a tail that the leader does not have")
		a.rewind(a.log.TruncateTo, point)
	case !f.joined && a.mayHaveMissedDeletions(m.HighWatermark, time.Now()):
		a.logger.Warn().Int64("end", int64(a.log.End())).
			Msg("the leader may have removed tombstones or markers that this log lacks; starting over")
		a.rewind(a.log.ResetTo, m.Start)
	case a.doubts(m.Records):
		f.doubted = true
		return a.nextFollow()
	default:
		f.joined, f.doubted = true, false
		if err := a.replicate(m); err != nil {
			a.backOff(a.diskError(err))
			return nil
		}
		f.backoff = 0
		a.noteCopied(m.HighWatermark)
		return a.nextFollow()
	}
	return nil
}

func (a *classic) replicate(m *msg.Deliver) error {
	now := time.Now()
	// Without room for the records, the leader's start and high watermark are the way to make some.
	records, noRoom := a.admitReplicated(m.Records)
	if err := a.log.AppendReplicated(upToEpoch(records, m.For.LeaderEpoch), now.UnixMilli()); err != nil {
		return err
	}
	if a.followerThrottled() {
		a.env.FollowerRate.Spend(now, len(records))
	}
	if m.HighWatermark > a.log.HighWatermark() {
		a.log.SetHighWatermark(m.HighWatermark)
		a.slot.Committed.Signal()
	}
	if start := min(m.Start, a.log.End()); start > a.log.Start() {
		if err := a.log.TrimTo(start); err != nil {
			return err
		}
	}
	a.considerSync(now)
	return noRoom
}

// doubts reports whether the follower should fetch some records again before it takes them, since the
// leader verifies what it is asked for twice. No checksum covers a batch's leader epoch, which should never
// fall, nor its base offset, which should skip none where nothing is compacted.
func (a *classic) doubts(records []byte) bool {
	if a.following.doubted {
		return false
	}
	next, epoch, odd := a.log.End(), a.log.LastEpoch(), false
	leadingBatches(records, func(b batch.Batch) bool {
		odd = b.LeaderEpoch() < epoch || b.BaseOffset() > next && !a.assigned.Topic.Compact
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

func (a *classic) rewind(cut func(batch.Offset) error, offset batch.Offset) {
	a.restartMove()
	a.cleaning.abandon()
	work := func() error { return cut(offset) }
	a.lend(func() error { return a.urgently(work) }, func(err error) {
		if a.suspectDamage(err) { // It was met before anything was cut.
			a.backOff(err)
			return
		}
		if err != nil {
			a.suspend(err)
			return
		}
		a.disk.ceiling, a.disk.syncedStart = replica.NoCeiling, a.log.Start()
		a.considerSync(time.Now())
		a.follow()
	})
}

func (a *classic) backOff(cause error) {
	f := a.following
	if f == nil {
		return
	}
	if f.backoff < longestPause && 2*f.backoff >= longestPause {
		a.logger.Warn().Err(cause).Int32("leader", int32(a.assigned.Partition.Leader)).Msg("cannot follow the leader; still trying")
	}
	f.backoff = min(max(2*f.backoff, shortestPause), longestPause)
	a.followerAlarm.RingIn(f.backoff)
}
