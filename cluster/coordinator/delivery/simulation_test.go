package delivery_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the simulation")
	schedules = flag.Uint64("schedules", 60, "how many seeds to simulate")
)

// fate is what the members have been told of one record.
type fate struct {
	holder     string    // Empty once its holder has sent a verdict that may have freed it.
	heldUntil  time.Time // Its lock lasts at least so long.
	deliveries int16
	settled    bool // Some member has asked to accept or reject it.
	confirmed  bool // And was told that it had.
}

// simulation has members that read a log with gaps through stale offers, while writes fail and coordinators are replaced.
type simulation struct {
	*rig
	random  *rand.Rand
	batches []Range
	end     batch.Offset
	fates   map[batch.Offset]*fate
	hint    batch.Offset
	busy    map[string]journal.Ticket
	// unseen counts the acquisitions that were stored, and whose replies were lost.
	unseen int16
}

func TestSimulatedMembersNeverShareARecordNorSeeAnAcceptedOneAgain(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			s := &simulation{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)), fates: map[batch.Offset]*fate{}, busy: map[string]journal.Ticket{}}
			s.limits.MaxInFlight = 30
			s.fillLog()
			for range 800 {
				s.step(seed%2 == 0)
			}
			s.drain()
		})
	}
}

func (s *simulation) fillLog() {
	for range 80 {
		next := between(s.end, s.end+1+batch.Offset(s.random.IntN(8)))
		s.end = next.End
		if s.random.IntN(5) == 0 {
			continue
		}
		s.batches = append(s.batches, next)
		for offset := next.First; offset < next.End; offset++ {
			s.fates[offset] = new(fate)
		}
	}
}

func (s *simulation) step(losesReplies bool) {
	member := fmt.Sprint("member-", s.random.IntN(4))
	switch move := s.random.IntN(100); {
	case move < 3:
		s.now = s.now.Add(time.Duration(s.random.IntN(25)) * time.Second)
	case move < 5 && len(s.inFlight) > 0:
		s.settle(journal.NotStored, false)
	case move < 7 && len(s.inFlight) > 0:
		landed := losesReplies && s.random.IntN(2) == 0
		if landed {
			s.unseen++
		}
		s.settle(journal.Unknown, landed)
	case move < 40 && len(s.inFlight) > 0:
		s.settle(journal.Stored, true)
	case s.open[s.busy[member]] != nil: // A member has one request under way at a time.
	case move < 70:
		s.fetch(member, max(s.hint+batch.Offset(s.random.IntN(12)-8), 0))
	case move < 72:
		for _, offset := range s.heldBy(member) {
			s.fates[offset].holder = ""
		}
		s.ask(member, Request{Action: Abandon}, func(Result) {})
	default:
		s.judgeSome(member, Accept, Accept, Accept, Release, Reject, Renew)
	}
}

func (s *simulation) ask(member string, request Request, then func(Result)) {
	request.Holder = Holder{Member: member}
	s.busy[member] = s.lastTicket + 1
	s.send(request, func(result Result, err error) {
		if err == nil {
			s.hint = result.Next
			then(result)
		}
	})
}

func (s *simulation) fetch(member string, from batch.Offset) {
	offer := Offer{Range: between(from, min(from+20, s.end)), MaxRecords: 1 + s.random.IntN(12), Strict: s.random.IntN(2) == 0}
	for _, b := range s.batches {
		if b.End > from && b.First < offer.Range.End {
			offer.Batches = append(offer.Batches, b)
		}
	}
	askedAt := s.now
	s.ask(member, Request{Action: Acquire, Offer: &offer}, func(result Result) {
		for _, span := range result.Spans {
			for offset := span.Range.First; offset < span.Range.End; offset++ {
				f := s.fates[offset]
				require.NotNil(s, f, "offset %d has no record", offset)
				require.False(s, f.confirmed, "offset %d came again", offset)
				require.True(s, f.holder == "" || !askedAt.Before(f.heldUntil), "%s got offset %d, which %s holds", member, offset, f.holder)
				require.Greater(s, span.Deliveries, f.deliveries, "offset %d", offset)
				require.LessOrEqual(s, span.Deliveries, s.limits.DeliveryLimit, "offset %d", offset)
				f.holder, f.heldUntil, f.deliveries = member, askedAt.Add(s.limits.LockDuration), span.Deliveries
			}
		}
	})
}

func (s *simulation) heldBy(member string) []batch.Offset {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.fates)), func(offset batch.Offset) bool { return s.fates[offset].holder != member })
}

func (s *simulation) judgeSome(member string, verdicts ...Verdict) {
	var acks []Ack
	for _, offset := range s.heldBy(member) {
		ack, f := Ack{Range: between(offset, offset+1), Verdict: verdicts[s.random.IntN(len(verdicts))]}, s.fates[offset]
		if ack.Verdict != Renew {
			f.holder = ""
		}
		f.settled = f.settled || ack.Verdict == Accept || ack.Verdict == Reject
		acks = append(acks, ack)
	}
	askedAt := s.now
	s.ask(member, Request{Action: Acknowledge, Acks: acks}, func(Result) {
		for _, ack := range acks {
			f := s.fates[ack.Range.First]
			f.confirmed = f.confirmed || ack.Verdict == Accept || ack.Verdict == Reject
			if ack.Verdict == Renew && f.holder == member {
				f.heldUntil = askedAt.Add(s.limits.LockDuration)
			}
		}
	})
}

// drain ends the faults. Every record must then come to an end that it has earned.
func (s *simulation) drain() {
	for round := 0; s.must(Request{}).Start < s.end; round++ {
		require.Less(s, round, 2000, "the group does not reach the end")
		s.now = s.now.Add(s.limits.LockDuration)
		s.fetch("last", s.must(Request{}).Next)
		s.must(Request{})
		s.judgeSome("last", Accept)
	}
	for offset, f := range s.fates {
		require.True(s, f.settled || f.deliveries+s.unseen >= s.limits.DeliveryLimit, "offset %d was dropped after %d deliveries", offset, f.deliveries)
	}
}
