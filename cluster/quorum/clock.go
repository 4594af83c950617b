package quorum

import (
	"context"
	"time"
)

// clockTolerance is how far a node's clock may be ahead of a voter's, and still count as the same.
const clockTolerance = time.Second

// AgreedTime returns a time that this node's wall clock has reached, and that of another voter too. It is for
// deleting by age on behalf of the whole cluster, which one clock that is years ahead must not bring about.
// It reports false if there are other voters, and none answers.
func (q *Quorum) AgreedTime(ctx context.Context) (agreed time.Time, known bool) {
	own, others := time.Now(), q.voters()
	delete(others, q.config.Node)
	ctx, cancel := context.WithTimeout(ctx, 2*q.config.ElectionTimeout)
	defer cancel()
	clocks := make(chan time.Time, len(others))
	for id := range others {
		go func() { clocks <- q.clockOf(ctx, id) }()
	}
	return agreeOnTime(own, clocks, len(others))
}

// clockOf returns the zero time if the voter does not answer.
func (q *Quorum) clockOf(ctx context.Context, id NodeID) time.Time {
	var voter standing
	if q.call(ctx, id, callStanding, nothing{}, &voter) != nil {
		return time.Time{}
	}
	if voter.NowMs == 0 { // The first release does not tell, so it cannot object.
		return time.Now()
	}
	return time.UnixMilli(voter.NowMs)
}

// agreeOnTime takes up to count answers, and waits for no more once one bears this node's clock out.
func agreeOnTime(own time.Time, clocks <-chan time.Time, count int) (agreed time.Time, known bool) {
	if count == 0 {
		return own, true
	}
	for range count {
		other := <-clocks
		if other.After(own.Add(-clockTolerance)) {
			return own, true
		}
		if other.After(agreed) {
			agreed = other
		}
	}
	return agreed, !agreed.IsZero()
}
