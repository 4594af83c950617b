package partition

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var errMayBeDeposed = refusal.New(kerr.NotLeaderForPartition,
	"this broker lacks the producer's earlier batch, and another may have become the leader and taken it")

// refuseAppend answers a batch that was not stored.
//
// A producer takes a gap in its sequence for lost records, and gives up. But a leader that has been
// replaced without knowing it sees such a gap wherever its successor has taken a batch. So a gap is
// reported only once the quorum has confirmed that this broker still leads.
func (a *classic) refuseAppend(m *msg.Append, cause error) {
	// A gap behind a batch that this connection has had refused needs no other explanation.
	if !errors.Is(cause, kerr.OutOfOrderSequenceNumber) || m.Stream.CheckFirst(producer.StampOf(m.Batch)) != nil {
		m.Fail(cause)
		return
	}
	env, id, epoch := a.env, a.slot.ID, a.assigned.Partition.LeaderEpoch
	a.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, barrierTimeout)
		defer cancel()
		err := env.Barrier(ctx)
		current := env.State.Image().Partition(id)
		if err != nil || current == nil || current.LeaderEpoch != epoch {
			cause = errMayBeDeposed
		}
		m.Fail(cause)
		return func() {}
	})
}
