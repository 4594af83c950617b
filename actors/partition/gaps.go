package partition

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var errMayBeDeposed = refusal.New(kerr.NotLeaderForPartition,
	"this broker lacks the producer's earlier batch, and another may have become the leader and taken it")

// gapChecker answers the batches that a leader did not store.
//
// A producer takes a gap in its sequence for lost records, and gives up. But a leader that has been
// replaced without knowing it sees such a gap wherever its successor has taken a batch. So a gap is
// reported only once the quorum has confirmed that this broker still leads.
type gapChecker struct {
	*common
	// One question to the quorum is out at a time. It says nothing about the gaps that were seen after it was
	// asked, so those wait for the next.
	asked, waiting []gap
}

type gap struct {
	request  *msg.Append
	cause    error
	epoch    batch.LeaderEpoch
	deadline time.Time
}

func (g *gapChecker) refuse(m *msg.Append, cause error) {
	// A gap behind a batch that this connection has had refused needs no other explanation.
	if !errors.Is(cause, kerr.OutOfOrderSequenceNumber) || m.Stream.CheckFirst(producer.StampOf(m.Batch)) != nil {
		m.Fail(cause)
		return
	}
	g.waiting = append(g.waiting, gap{m, cause, g.assigned.Partition.LeaderEpoch, time.Now().Add(barrierTimeout)})
	g.ask()
}

func (g *gapChecker) ask() {
	if len(g.asked) > 0 || len(g.waiting) == 0 {
		return
	}
	g.asked, g.waiting = g.waiting, nil
	deadline := g.asked[0].deadline
	g.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		err := g.env.Barrier(ctx)
		current := g.env.State.Image().Partition(g.slot.ID)
		return func() {
			for _, seen := range g.asked {
				if err != nil || current == nil || current.LeaderEpoch != seen.epoch {
					seen.cause = errMayBeDeposed
				}
				seen.request.Fail(seen.cause)
			}
			g.asked = nil
			g.ask()
		}
	})
}

func (g *gapChecker) stop() {
	for _, seen := range slices.Concat(g.asked, g.waiting) {
		seen.request.Fail(errMayBeDeposed)
	}
}
