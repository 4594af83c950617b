package partition

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var (
	errTimedOut = refusal.New(kerr.RequestTimedOut, "the in-sync replicas did not all confirm in time")
	errISRLost  = refusal.New(kerr.NotEnoughReplicasAfterAppend, "the batch was appended, but too few replicas are in sync to commit it")
)

// leadership is what a replica keeps while it leads.
type leadership struct {
	*replica.Leader
	pending
	unsettledUntil time.Time
	lowering       bool // A lower CopiedTo is with the controller.
}

func (a *classic) lead() {
	now, p := time.Now(), a.assigned.Partition
	limits := replica.Limits{MinISR: a.assigned.Topic.MinInsyncReplicas, MaxLag: settings.ReplicaLagTimeMax.Of(a.assigned.Broker)}
	if a.leading != nil {
		a.leading.Update(now, p, limits)
	} else {
		a.log.BeginEpoch(p.LeaderEpoch)
		a.leading = &leadership{Leader: replica.NewLeader(now, p, limits, a.log.HighWatermark(), a.log.End())}
		if p.LeaderEpoch > 0 && len(a.env.State.Image().Nodes) > 1 {
			a.leading.unsettledUntil = now.Add(unsettledPeriod)
		}
		a.lowerCopiedTo(a.leading, a.log.End())
	}
	a.progress(now)
}

func (a *classic) append(m *msg.Append) {
	l, err := a.leader(m.LeaderEpoch)
	if err != nil {
		m.Fail(err)
		return
	}
	if m.AllReplicas && !l.HasMinISR() {
		m.Fail(refusal.New(kerr.NotEnoughReplicas, "only %d of the %d replicas that min.insync.replicas asks for are in sync", len(a.assigned.Partition.ISR), l.MinISR()))
		return
	}
	if err := a.checkLimit(m.WithinLimit); err != nil {
		m.Fail(err)
		return
	}
	now := time.Now()
	written, err := a.store(now, m)
	if err != nil {
		a.refuseAppend(m, err)
		return
	}
	// A broker that has lost touch with the controller may have been replaced. Its followers know.
	l.addAppend(m, written, m.AllReplicas || !a.env.Leased())
	a.considerSync(now)
	l.Appended(now, a.log.End(), a.disk.ceiling)
	a.slot.Appended.Signal()
	a.progress(now)
	if l.hasAppends() {
		a.leaderAlarm.RingBy(m.Deadline)
	}
}

// store appends a batch, unless it is a duplicate, and returns where it lies.
func (a *classic) store(now time.Time, m *msg.Append) (producer.Written, error) {
	if marker, ok := m.Batch.Marker(); ok {
		if err := a.log.Producers().CheckMarker(marker, m.Terms.Bumped); err != nil {
			return producer.Written{}, err
		}
	} else if stamp := producer.StampOf(m.Batch); stamp.ID >= 0 {
		if !a.log.Producers().Knows(stamp.ID) {
			if err := m.Stream.CheckFirst(stamp); err != nil {
				return producer.Written{}, err
			}
			if stamp.FirstSequence > 0 && now.Before(a.leading.unsettledUntil) {
				return producer.Written{}, sequencer.ErrUnknownProducer
			}
		}
		if first, duplicate, err := a.log.Producers().Check(stamp); duplicate || err != nil {
			return first, err
		}
		if err := a.log.Producers().CheckGuard(stamp, m.Terms.Guard); err != nil {
			return producer.Written{}, err
		}
	}
	if err := a.env.Dirs.Admit(a.dir, len(m.Batch)); err != nil {
		return producer.Written{}, a.diskError(err)
	}
	base, err := a.log.Append(m.Batch, a.assigned.Partition.LeaderEpoch, now.UnixMilli())
	if err != nil {
		return producer.Written{}, a.diskError(err)
	}
	return producer.Written{Base: base, Last: a.log.End() - 1, Timestamp: m.Batch.MaxTimestamp()}, nil
}

// progress acts on whatever has changed for the leader: it publishes the high watermark, answers
// the requests that were waiting, and proposes the ISR change that is due.
func (a *classic) progress(now time.Time) {
	l := a.leading
	if l.HighWatermark() > a.log.HighWatermark() {
		a.log.SetHighWatermark(l.HighWatermark())
		a.slot.Committed.Signal()
		if a.followersServe() {
			a.slot.Appended.Signal()
		}
	}
	l.answerDue(standpoint{
		start: a.log.Start(), highWatermark: l.HighWatermark(), ceiling: a.disk.ceiling, hasMinISR: l.HasMinISR(),
	})

	if change := l.Propose(now, a.isCurrent); change != nil {
		if left := a.assigned.Partition.ISR.Without(change.ISR...); len(left) > 0 {
			a.logger.Warn().Ints32("followers", left.Int32s()).Msg("followers have fallen behind and leave the ISR")
		}
		a.update(metadata.ReplicaUpdate{ISR: change}, func() {
			if a.leading == l {
				l.Answered()
				a.progress(time.Now())
			}
		})
	}
	a.beginCopiedTo()
	a.leaderAlarm.RingBy(l.NextCheck())
}

func (a *classic) isCurrent(id metadata.NodeID, epoch metadata.NodeEpoch) bool {
	image := a.env.State.Image()
	return image.CanServe(a.assigned.Partition, id) && image.Nodes[id].Epoch == epoch &&
		!a.assigned.Partition.Damaged.Has(id)
}

// checkLeadership runs when a request's deadline or a follower's time may be up.
func (a *classic) checkLeadership() {
	l, now := a.leading, time.Now()
	if l == nil {
		return
	}
	a.leaderAlarm.RingBy(l.expire(now))
	a.progress(now)
}

func (a *classic) wait(w waiter) {
	if !w.answer() {
		a.leading.waiters = append(a.leading.waiters, w)
		a.leaderAlarm.RingBy(w.deadline)
	}
}

func (a *classic) awaitCommit(m *msg.AwaitCommit) {
	l, err := a.leader(m.LeaderEpoch)
	if err != nil {
		m.Fail(err)
		return
	}
	end := a.log.End()
	if end <= l.HighWatermark() {
		m.Answer(msg.Span{Start: a.log.Start(), End: end}, nil)
		return
	}
	l.commits.add(end, pendingCommit{request: m, end: end})
	a.leaderAlarm.RingBy(m.Deadline)
}

func (a *classic) trim(m *msg.Trim) {
	start, err := a.checkTrim(m.Start)
	if err != nil {
		m.Fail(err)
		return
	}
	note := metadata.RetentionNote{Start: a.log.Start(), Blank: a.blankBefore(start)}
	l := a.leading
	l.addTrim(m)
	a.noteThen(note, func() {
		if a.leading == l { // Otherwise it was failed when the leadership ended.
			a.trimTo(start, m)
			l.dropTrim(m)
		}
	})
}

func (a *classic) trimTo(start batch.Offset, m *msg.Trim) {
	if _, err := a.checkTrim(start); err != nil { // The topic's policy may have changed while the note was made.
		m.Fail(err)
		return
	}
	if err := a.log.TrimTo(start); err != nil {
		m.Fail(a.diskError(err))
		return
	}
	start = a.log.Start()
	a.signal()
	a.considerSync(time.Now())
	a.wait(waiter{request: m, deadline: m.Deadline, answer: func() bool {
		if a.disk.syncedStart < start || !a.leading.TrimmedTo(start) {
			return false
		}
		m.Answer(start, nil)
		return true
	}})
}

// checkTrim returns the offset that a request to delete records stands for, or a refusal.
func (a *classic) checkTrim(start batch.Offset) (batch.Offset, error) {
	l, err := a.leader(msg.AnyEpoch)
	if err != nil {
		return 0, err
	}
	if err := checkTrimmable(a.assigned.Topic); err != nil {
		return 0, err
	}
	if !l.Established() && (start == -1 || start > l.HighWatermark()) {
		return 0, refusal.New(kerr.LeaderNotAvailable, "the new leader does not know yet how much is committed")
	}
	if start == -1 {
		start = l.HighWatermark()
	}
	if start < 0 || start > l.HighWatermark() {
		return 0, outOfRange(start, a.log.Start(), l.HighWatermark())
	}
	return start, nil
}
