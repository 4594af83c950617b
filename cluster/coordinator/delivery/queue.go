package delivery

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// queue is the state of one share-partition. Whatever changes it raises its version.
type queue struct {
	window
	version     int64
	stateEpoch  int32
	leaderEpoch batch.LeaderEpoch // In which the partition was last read, or -1.
}

// turn is one request at work on a queue.
type turn struct {
	*queue
	Limits
	nowMs int64
	tally *Tally
}

// Tally counts what has become of offsets.
type Tally struct {
	Delivered, Accepted, Released, Rejected int64
	// Expired counts locks that ran out, and GivenUp records that reached their group's delivery limit.
	Expired, GivenUp int64
}

func (q *queue) changed() {
	q.tidy()
	q.version++
}

// unlocked returns how offsets stand once their lock has gone and they are not finished.
func (t turn) unlocked(old standing) standing {
	if old.deliveries >= t.DeliveryLimit {
		return standing{state: Archived}
	}
	return standing{state: Available, deliveries: old.deliveries}
}

// unlockWhere releases the locks that match, and returns how many they were.
func (t turn) unlockWhere(match func(standing) bool) (count int64) {
	for i := range t.runs {
		r := &t.runs[i]
		if r.state != Acquired || !match(r.standing) {
			continue
		}
		size := t.rangeOf(i).size()
		count += size
		r.standing = t.unlocked(r.standing)
		if r.state == Archived {
			t.tally.GivenUp += size
		}
	}
	if count > 0 {
		t.changed()
	}
	return count
}

func (r Range) size() int64 { return int64(r.End - r.First) }

// expire releases the locks that have run out. It comes before every request, so no timer is needed.
func (t turn) expire() {
	t.tally.Expired += t.unlockWhere(func(s standing) bool { return s.expiresMs <= t.nowMs })
}

func (t turn) lockEndMs() int64 { return t.nowMs + t.LockDuration.Milliseconds() }

// acknowledge applies a member's verdicts. Offsets before the start are finished whatever it says, so they are passed over.
func (t turn) acknowledge(holder Holder, acks []Ack) error {
	ranges, counted := make([]Range, len(acks)), *t.tally
	for i, ack := range acks {
		ranges[i] = ack.Range
		if err := t.checkAck(holder.Member, ack, &counted); err != nil {
			return err
		}
	}
	*t.tally = counted
	t.rewrite(ranges, func(i int, old standing) standing {
		switch acks[i].Verdict {
		case Accept:
			return standing{state: Acknowledged}
		case Release:
			return t.unlocked(old)
		case Renew:
			return t.renewed(old, holder)
		default:
			return standing{state: Archived}
		}
	})
	t.changed()
	return nil
}

// renewed returns how offsets stand once their member has renewed its lock. The lock passes to the session that asked,
// so that the end of an earlier one does not release it.
func (t turn) renewed(old standing, by Holder) standing {
	old.expiresMs = t.lockEndMs()
	if !old.holder.covers(by) {
		old.holder = by
	}
	return old
}

// checkAck refuses a verdict on offsets that the member does not hold, and otherwise counts it.
func (t turn) checkAck(member string, ack Ack, tally *Tally) error {
	switch {
	case ack.Verdict == Renew && !t.MayRenew:
		return refusal.New(kerr.InvalidRecordState, "the group's share.renew.acknowledge.enable is false")
	case ack.Range.End <= t.start:
		return nil
	case len(t.runs) == 0:
		return refusal.New(kerr.InvalidRecordState, "offset %d has not been delivered", max(ack.Range.First, t.end()))
	case ack.Range.End > t.end():
		return refusal.New(kerr.InvalidRequest, "offset %d has not been delivered", t.end())
	}
	for i := t.find(ack.Range.First); i < len(t.runs) && t.rangeOf(i).First < ack.Range.End; i++ {
		r := t.runs[i]
		judged := Range{First: max(ack.Range.First, t.rangeOf(i).First), End: min(ack.Range.End, r.end)}
		if r.state != Acquired || r.holder.Member != member {
			return refusal.New(kerr.InvalidRecordState, "the member does not hold offset %d: its lock may have run out", judged.First)
		}
		switch ack.Verdict {
		case Accept:
			tally.Accepted += judged.size()
		case Reject:
			tally.Rejected += judged.size()
		case Release:
			tally.Released += judged.size()
			if r.deliveries >= t.DeliveryLimit {
				tally.GivenUp += judged.size()
			}
		}
	}
	return nil
}

// amend moves the start up, and overwrites some offsets, which are in order.
func (t turn) amend(stateEpoch int32, start batch.Offset, spans []Span) error {
	if stateEpoch >= 0 && stateEpoch < t.stateEpoch {
		return refusal.New(kerr.FencedStateEpoch, "the state is at epoch %d, not %d", t.stateEpoch, stateEpoch)
	}
	if len(spans) > maxOvershoot {
		return refusal.New(kerr.InvalidRequest, "there are %d batches of state, and the limit is %d", len(spans), maxOvershoot)
	}
	for i, span := range spans {
		if span.Range.size() <= 0 || span.Range.First < 0 || i > 0 && span.Range.First < spans[i-1].Range.End || span.Deliveries < 0 {
			return refusal.New(kerr.InvalidRequest, "batches of state must be in order, and must not overlap")
		}
	}
	t.stateEpoch = max(t.stateEpoch, stateEpoch)
	t.dropBefore(start)
	if len(spans) > 0 && t.start != Unset {
		ranges := make([]Range, len(spans))
		for i, span := range spans {
			ranges[i] = span.Range
		}
		t.extendTo(ranges[len(ranges)-1].End)
		t.rewrite(ranges, func(i int, _ standing) standing {
			if spans[i].State.final() {
				return standing{state: min(spans[i].State, Archived)}
			}
			return t.unlocked(standing{deliveries: spans[i].Deliveries})
		})
	}
	t.changed()
	return nil
}

// result describes the queue to a broker.
func (t turn) result(via uint64) Result {
	result := Result{
		Version: t.version, Start: t.start, LeaderEpoch: t.leaderEpoch, StateEpoch: t.stateEpoch,
		Next: t.end(), Room: t.freshRoom(),
	}
	for i, r := range t.runs {
		switch offsets := t.rangeOf(i); r.state {
		case Available:
			result.Next = min(result.Next, offsets.First)
			result.Room += offsets.size()
		case Acquired:
			if left := time.Duration(r.expiresMs-t.nowMs) * time.Millisecond; result.ExpiresIn == 0 || left < result.ExpiresIn {
				result.ExpiresIn = left
			}
			result.Contested = result.Contested || r.holder.Via != via
		default:
			result.Finished += offsets.size()
		}
	}
	return result
}

// freshRoom is how many offsets past the window's end may be handed out.
func (t turn) freshRoom() int64 { return max(t.MaxInFlight-int64(t.end()-t.start), 0) }

func (w *window) spans() []Span {
	spans := make([]Span, len(w.runs))
	for i, r := range w.runs {
		spans[i] = Span{Range: w.rangeOf(i), State: r.state, Deliveries: r.deliveries}
	}
	return spans
}
