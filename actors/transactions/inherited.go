package transactions

import (
	"context"
	"time"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	claimInterval = 250 * time.Millisecond
	// unfinishedPatience is how long a coordinator that has come back from the bucket puts off its work for the sake of
	// its old transactions' markers.
	unfinishedPatience = 5 * time.Second
)

// endUnfinished ends the transactions that are open in a log which was filled from the bucket, so that they do not hang
// in partitions whose disks have survived. It keeps no id: a producer may have begun a transaction that the log has lost,
// and would commit the rest of it if its session went on.
func (t *Transactions) endUnfinished(ctx context.Context, restored *txn.Machine) []journal.Record {
	patient, cancel := context.WithTimeout(ctx, unfinishedPatience)
	defer cancel()
	ending := parallel.Unlimited()
	for _, d := range restored.Unfinished() {
		ending.Run(func() {
			if t.deliverUntilDone(patient, d, d.Partitions, t.save) {
				return
			}
			select {
			case t.overdue <- d:
			case <-ctx.Done():
			}
		})
	}
	ending.Join()
	return nil
}

// DeliverOverdue goes on with the markers that endUnfinished could not wait for, as when a partition has no leader yet,
// until ctx ends.
func (t *Transactions) DeliverOverdue(ctx context.Context) {
	delivering := parallel.Unlimited()
	defer delivering.Join()
	for {
		select {
		case d := <-t.overdue:
			delivering.Run(func() { t.deliverUntilDone(ctx, d, d.Partitions, t.save) })
		case <-ctx.Done():
			return
		}
	}
}

// ClaimInherited says, for this broker's coordinators, which of the transactions that were open at a
// recovery they will end. It returns once all coordinators in the cluster have said so.
func (t *Transactions) ClaimInherited(ctx context.Context) {
	for len(t.node.State.Inheritance().Unheard) > 0 && pause.For(ctx, claimInterval) {
		_ = t.claimOnce(ctx) // Whatever is not heard is said again.
	}
}

func (t *Transactions) claimOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, local.ProposalTimeout)
	defer cancel()
	claim := t.gatherClaim(ctx)
	if len(claim.Coordinators) == 0 {
		return nil
	}
	// A claim can abort transactions, whose markers take offsets after the gap. The bucket must know of
	// that gap first, or another recovery would give the same offsets out again.
	if t.scribe != nil {
		if err := t.scribe.Save(ctx); err != nil {
			return err
		}
	}
	_, err := t.node.Propose(ctx, claim)
	return err
}

func (t *Transactions) gatherClaim(ctx context.Context) *sequencer.ClaimTransactions {
	claim := &sequencer.ClaimTransactions{TimeMs: time.Now().UnixMilli()}
	open := txn.Filter{States: []string{txn.Ongoing.String(), txn.PrepareCommit.String(), txn.PrepareAbort.String()}}
	listOpen := func(m *txn.Machine) ([]txn.Listing, error) { return m.List(time.Now(), open), nil }
	for _, index := range t.node.State.Inheritance().Unheard {
		listings, err := coordinator.Look(ctx, t.coordinators().At(index), listOpen)
		if err != nil {
			continue
		}
		claim.Coordinators = append(claim.Coordinators, index)
		for _, listing := range listings {
			claim.ProducerIDs = append(claim.ProducerIDs, listing.ProducerID)
		}
	}
	return claim
}
