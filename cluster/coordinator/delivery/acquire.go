package delivery

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// maxOvershoot is how many offsets a member gets beyond any limit, so that it has the whole of a batch.
const maxOvershoot = 20_000

// acquire locks what it can of an offer, and returns that.
func (t turn) acquire(holder Holder, offer *Offer) ([]Span, error) {
	if offer == nil {
		return nil, refusal.New(kerr.InvalidRequest, "the request has no offer")
	}
	if offer.LeaderEpoch < t.leaderEpoch {
		return nil, refusal.New(kerr.FencedLeaderEpoch, "the partition has been read from a later leader, of epoch %d", t.leaderEpoch)
	}
	if !t.follow(offer) {
		return nil, nil
	}
	p := picking{turn: t, offer: offer, wanted: int64(offer.MaxRecords)}
	p.pick()
	if len(p.ranges) == 0 {
		return nil, nil
	}

	t.extendTo(p.ranges[len(p.ranges)-1].End)
	t.rewrite(p.ranges, func(i int, old standing) standing {
		if p.blank[i] {
			return standing{state: Archived}
		}
		return standing{state: Acquired, deliveries: old.deliveries + 1, holder: holder, expiresMs: t.lockEndMs()}
	})
	t.changed()
	for _, span := range p.locked {
		t.tally.Delivered += span.Range.size()
	}
	return p.locked, nil
}

// follow brings the queue in line with the partition that an offer was read from. It reports false if the offer was
// made for a state that the queue has left.
func (t turn) follow(offer *Offer) bool {
	if t.start == Unset && !offer.Begin {
		return false
	}
	if t.start == Unset {
		t.start = offer.Range.First
		t.changed()
	}
	if offer.LeaderEpoch > t.leaderEpoch {
		if t.leaderEpoch >= 0 && offer.Checked != t.leaderEpoch {
			return false
		}
		// An unclean election or a recovery can shorten the log. The offsets that were lost then name new records.
		if t.leaderEpoch >= 0 && offer.CheckedEnd >= 0 {
			t.dropFrom(offer.CheckedEnd)
		}
		t.leaderEpoch = offer.LeaderEpoch
		t.changed()
	}
	if offer.LogStart > t.start {
		t.dropBefore(offer.LogStart)
		t.changed()
	}
	return true
}

// picking is the choice of offsets for one offer. It leaves the queue as it is.
type picking struct {
	turn
	offer  *Offer
	wanted int64 // How many more offsets the member wants.
	batch  int   // The first of the offer's batches that has not been passed.

	ranges []Range // What is to change, in order.
	blank  []bool  // For each of those, whether it has nothing to deliver.
	locked []Span
}

func (p *picking) pick() {
	for i := p.find(p.offer.Range.First); i < len(p.runs) && p.wanted > 0; i++ {
		if r := p.runs[i]; r.state == Available {
			p.pickWithin(p.rangeOf(i), r.deliveries)
		}
	}
	// The window has no holes, so it grows only by an offer that begins at its end or before.
	if room := p.freshRoom(); room > 0 && p.offer.Range.First <= p.end() {
		p.wanted = min(p.wanted, room)
		p.pickWithin(Range{First: p.end(), End: p.offer.Range.End}, 0)
	}
}

// pickWithin takes available offsets, which have all been delivered equally often.
func (p *picking) pickWithin(available Range, deliveries int16) {
	at, end := max(available.First, p.offer.Range.First), min(available.End, p.offer.Range.End)
	for at < end && p.wanted > 0 {
		for p.batch < len(p.offer.Batches) && p.offer.Batches[p.batch].End <= at {
			p.batch++
		}
		next := Range{First: end, End: end}
		if p.batch < len(p.offer.Batches) {
			next = p.offer.Batches[p.batch]
		}
		if at < next.First {
			at = p.skip(Range{First: at, End: min(end, next.First)})
		} else {
			at = p.lock(Range{First: at, End: min(end, next.End)}, next, deliveries)
		}
	}
}

// skip finishes offsets that have nothing to deliver, and returns their end.
func (p *picking) skip(offsets Range) batch.Offset {
	p.ranges, p.blank = append(p.ranges, offsets), append(p.blank, true)
	return offsets.End
}

// lock takes as many as it may of some offsets in one batch, and returns the offset after those.
func (p *picking) lock(offsets, within Range, deliveries int16) batch.Offset {
	count := min(offsets.size(), p.wanted+maxOvershoot)
	if p.offer.Strict {
		count = min(count, p.wanted)
	}
	p.wanted -= count
	if portion, suspect := p.portionAfter(deliveries, within); suspect {
		p.wanted = 0
		if len(p.locked) > 0 {
			return offsets.First
		}
		count = min(count, portion)
	}
	offsets.End = offsets.First + batch.Offset(count)

	p.ranges, p.blank = append(p.ranges, offsets), append(p.blank, false)
	p.locked = AppendSpan(p.locked, Span{Range: offsets, State: Acquired, Deliveries: deliveries + 1})
	return offsets.End
}

// portionAfter says how many records of a batch go out together once they have used half of their deliveries. One
// of them may be what makes consumers fail. So they go in ever smaller portions, and the last time alone, lest that
// record take its neighbours with it.
func (p *picking) portionAfter(deliveries int16, within Range) (portion int64, suspect bool) {
	half := max((p.DeliveryLimit+1)/2, 2)
	switch {
	case deliveries < half:
		return 0, false
	case deliveries >= p.DeliveryLimit-1:
		return 1, true
	}
	return max(within.size()>>(deliveries-half+1), 1), true
}
