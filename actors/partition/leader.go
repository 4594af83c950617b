package partition

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var (
	errTimedOut = refusal.New(kerr.RequestTimedOut, "the in-sync replicas did not all confirm in time")
	errISRLost  = refusal.New(kerr.NotEnoughReplicasAfterAppend,
		"the batch was appended, but too few replicas are in sync to commit it")
)

// notEstablished is why a leader cannot yet say where the committed records end.
const notEstablished = "the new leader does not know yet how much is committed"

// leadership is a replica's role for one leader epoch. It appends, and answers as the followers confirm.
type leadership struct {
	part
	*replica.Leader
	pending
	unsettledUntil    time.Time
	lowering          bool // A lower CopiedTo is with the controller.
	reportingSurvival bool
}

// lead begins a leadership, or tells the one that the replica has of a new assignment.
func (h *localHead) lead() {
	now, p := time.Now(), h.assigned.Partition
	maxLag := settings.ReplicaLagTimeMax.Of(h.assigned.Broker)
	limits := replica.Limits{MinISR: h.assigned.Topic.MinInsyncReplicas, MaxLag: maxLag}
	if h.leading != nil {
		h.leading.Update(now, p, limits)
	} else {
		if !h.resumer.mayLead() {
			return
		}
		h.log.BeginEpoch(p.LeaderEpoch)
		h.log.SetHighWatermark(max(h.log.HighWatermark(), h.body.end, h.partitionStart()))
		if h.isCopied() && h.env.Reader == nil {
			h.logger.Error().Msg("the partition is copied to the bucket, but ursa.storage.enable is false on this broker: nothing is uploaded or deleted")
		}
		h.leading = &leadership{part: h.part(), Leader: replica.NewLeader(now, p, limits, h.log.HighWatermark(), h.log.End())}
		if p.LeaderEpoch > 0 && (len(h.env.State.Image().Nodes) > 1 || h.resumer.resumedAt == p.LeaderEpoch) {
			h.leading.unsettledUntil = now.Add(unsettledPeriod)
		}
		h.leading.lowerCopiedTo(h.log.End())
		h.leading.reportSurvival()
		h.leading.disownSource()
	}
	if h.leading != nil { // Or the disk has failed.
		h.trimLog(p.FormerBody.Start)
	}
	if h.leading != nil {
		h.leading.progress(now)
	}
}

// reportSurvival tells the controller how much of the partition came through a recovery, if groups wait to know that.
func (l *leadership) reportSurvival() {
	p := l.env.State.Image().Partition(l.slot.ID)
	if l.ended() || p == nil || p.LeaderEpoch != l.assigned.Partition.LeaderEpoch {
		return
	}
	survival, awaited := p.AwaitedSurvival()
	if !awaited {
		return
	}
	_, end := l.EndOfEpoch(survival.Epoch)
	survival.End = max(end, l.partitionStart(), p.Notes.LastGap().To)
	l.updateWhile(&l.reportingSurvival, metadata.ReplicaUpdate{Survival: &survival}, l.reportSurvival)
}

// ended reports whether the replica has resigned this leadership, and so failed what waited on it.
func (l *leadership) ended() bool { return l.head.leading != l }

func (h *localHead) append(m *msg.Append) {
	if h.held.applies() {
		h.held.add(m)
		return
	}
	l, err := h.leader(m.LeaderEpoch)
	if err != nil {
		m.Fail(err)
		return
	}
	if m.AllReplicas && !l.HasMinISR() {
		m.Fail(refusal.New(kerr.NotEnoughReplicas, "only %d of the %d replicas that min.insync.replicas asks for are in sync",
			len(h.assigned.Partition.ISR), l.MinISR()))
		return
	}
	if err := h.checkLimit(m.WithinLimit); err != nil {
		m.Fail(err)
		return
	}
	now := time.Now()
	written, err := l.store(now, m)
	if err != nil {
		h.gaps.refuse(m, err)
		return
	}
	// A broker that has lost touch with the controller may have been replaced. Its followers know.
	l.addAppend(m, written, m.AllReplicas || !h.env.Leased())
	h.syncer.consider(now)
	l.Appended(now, h.log.End(), h.syncer.ceiling)
	h.slot.Appended.Signal()
	l.progress(now)
	if l.hasAppends() {
		h.leaderAlarm.RingBy(m.Deadline)
	}
}

// store appends a batch, unless it is a duplicate, and returns where it lies.
func (l *leadership) store(now time.Time, m *msg.Append) (producer.Written, error) {
	if m.CopiedAfter != nil || l.assigned.Origin.IsMirrored() {
		return l.storeMirrored(now, m)
	}
	if marker, ok := m.Batch.Marker(); ok {
		if err := l.log.Producers().CheckMarker(marker, m.Terms.Bumped); err != nil {
			return producer.Written{}, err
		}
	} else if stamp := producer.StampOf(m.Batch); stamp.ID >= 0 {
		if !l.log.Producers().Knows(stamp.ID) {
			if err := m.Stream.CheckFirst(stamp); err != nil {
				return producer.Written{}, err
			}
			if stamp.FirstSequence > 0 && now.Before(l.unsettledUntil) {
				return producer.Written{}, sequencer.ErrUnknownProducer
			}
		}
		if first, duplicate, err := l.log.Producers().Check(stamp); duplicate || err != nil {
			return first, err
		}
		if err := l.log.Producers().CheckGuard(stamp, m.Terms.Guard); err != nil {
			return producer.Written{}, err
		}
	}
	if err := l.env.Dirs.Admit(l.dir, len(m.Batch)); err != nil {
		return producer.Written{}, l.head.diskError(err)
	}
	base, err := l.log.Append(m.Batch, l.assigned.Partition.LeaderEpoch, now.UnixMilli())
	if err != nil {
		return producer.Written{}, l.head.diskError(err)
	}
	return producer.Written{Base: base, Last: l.log.End() - 1, Timestamp: m.Batch.MaxTimestamp()}, nil
}

// progress acts on whatever has changed for the leader: it publishes the high watermark, answers
// the requests that were waiting, and proposes the ISR change that is due.
func (l *leadership) progress(now time.Time) {
	if l.HighWatermark() > l.log.HighWatermark() {
		l.log.SetHighWatermark(l.HighWatermark())
		l.slot.Committed.Signal()
		if l.followersServe() {
			l.slot.Appended.Signal()
		}
	}
	l.answerDue(standpoint{
		start: l.partitionStart(), highWatermark: l.HighWatermark(), ceiling: l.head.syncer.ceiling, hasMinISR: l.HasMinISR(),
	})
	l.trims = slices.DeleteFunc(l.trims, l.answerTrim)

	if change := l.Propose(now, l.isCurrent); change != nil {
		if left := l.assigned.Partition.ISR.Without(change.ISR...); len(left) > 0 {
			l.logger.Warn().Ints32("followers", left.Int32s()).Msg("followers have fallen behind and leave the ISR")
		}
		l.update(metadata.ReplicaUpdate{ISR: change}, func() {
			if !l.ended() {
				l.Answered()
				l.progress(time.Now())
			}
		})
	}
	l.head.cleaner.beginCopiedTo()
	l.head.leaderAlarm.RingBy(l.NextCheck())
}

// checkLeadership runs when a request's deadline or a follower's time may be up.
func (h *localHead) checkLeadership() {
	if l := h.leading; l != nil {
		now := time.Now()
		h.leaderAlarm.RingBy(l.expire(now))
		l.progress(now)
	}
}

func (h *localHead) awaitCommit(m *msg.AwaitCommit) {
	if attempt := h.resumer.attempt; attempt != nil {
		attempt.awaiting = append(attempt.awaiting, m)
		return
	}
	l, err := h.leader(m.LeaderEpoch)
	if err != nil {
		m.Fail(err)
		return
	}
	end := h.log.End()
	if end <= l.HighWatermark() {
		m.Answer(msg.Span{Start: h.log.Start(), End: end}, nil)
		return
	}
	l.commits.add(end, pendingCommit{request: m, end: end})
	h.leaderAlarm.RingBy(m.Deadline)
}

func (h *localHead) trim(m *msg.Trim) {
	start, err := h.checkTrim(m, m.Start)
	if err != nil {
		m.Fail(err)
		return
	}
	note := metadata.RetentionNote{Start: h.retainer.storedStart(), Blank: h.retainer.blankBefore(start)}
	l := h.leading
	l.addTrim(m)
	h.retainer.noteThen(note, func() {
		if !l.ended() {
			l.trimTo(start, m)
		}
	})
}

func (l *leadership) trimTo(start batch.Offset, m *msg.Trim) {
	if _, err := l.head.checkTrim(m, start); err == nil && l.isCopied() {
		l.advance(start, time.Until(m.Deadline), func(err error) {
			l.dropTrim(m)
			if !l.ended() {
				m.Answer(l.partitionStart(), err)
			}
		})
		return
	}
	defer l.dropTrim(m)
	if _, err := l.head.checkTrim(m, start); err != nil { // The topic's policy may have changed while the note was made.
		m.Fail(err)
		return
	}
	if err := l.log.TrimTo(start); err != nil {
		m.Fail(l.head.diskError(err))
		return
	}
	start = l.log.Start()
	l.signal()
	l.head.syncer.consider(time.Now())
	t := pendingTrim{request: m, start: start}
	if !l.answerTrim(t) {
		l.trims = append(l.trims, t)
		l.head.leaderAlarm.RingBy(m.Deadline)
	}
}

// answerTrim answers a request once its start is on disk here and known to the followers. It reports whether it did.
func (l *leadership) answerTrim(t pendingTrim) bool {
	if l.head.syncer.syncedStart < t.start || !l.TrimmedTo(t.start) {
		return false
	}
	t.request.Answer(t.start, nil)
	return true
}

// checkTrim returns the offset that a request to delete records stands for, or a refusal.
func (h *localHead) checkTrim(m *msg.Trim, start batch.Offset) (batch.Offset, error) {
	l, err := h.leader(msg.AnyEpoch)
	if err != nil {
		return 0, err
	}
	if err := checkTrimmable(m, h.assigned.Topic); err != nil {
		return 0, err
	}
	if !l.Established() && (start == -1 || start > l.HighWatermark()) {
		return 0, refusal.New(kerr.LeaderNotAvailable, notEstablished)
	}
	if start == -1 {
		start = l.HighWatermark()
	}
	if start < 0 || start > l.HighWatermark() {
		return 0, outOfRange(start, h.partitionStart(), l.HighWatermark())
	}
	return start, nil
}
