package actors

import (
	"context"
	"time"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/txn"
)

const claimInterval = 250 * time.Millisecond

// claimInheritedTransactions says, for this broker's coordinators, which of the transactions that were
// open at a recovery they will end. It returns once all coordinators in the cluster have said so.
func (s *System) claimInheritedTransactions() {
	for ticks := time.Tick(claimInterval); len(s.state.Inheritance().Unheard) > 0; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
		}
		ctx, cancel := context.WithTimeout(s.ctx, proposalTimeout)
		_ = s.claimOnce(ctx) // Whatever is not heard is said again.
		cancel()
	}
}

func (s *System) claimOnce(ctx context.Context) error {
	claim := s.gatherClaim(ctx, s.state.Inheritance())
	if len(claim.Coordinators) == 0 {
		return nil
	}
	// A claim can abort transactions, whose markers take offsets after the gap. The bucket must know of
	// that gap first, or another recovery would give the same offsets out again.
	if s.transactions.scribe != nil {
		if err := s.transactions.scribe.Save(ctx); err != nil {
			return err
		}
	}
	_, err := s.Propose(ctx, claim)
	return err
}

func (s *System) gatherClaim(ctx context.Context, inheritance sequencer.Inheritance) *sequencer.ClaimTransactions {
	claim, view := &sequencer.ClaimTransactions{TimeMs: time.Now().UnixMilli()}, s.View()
	open := txn.Filter{States: []string{txn.Ongoing.String(), txn.PrepareCommit.String(), txn.PrepareAbort.String()}}
	for _, index := range inheritance.Unheard {
		c, here := view.coordinators[coordinatorKey{metadata.TransactionsTopic, index}]
		if !here {
			continue
		}
		m := &coordinator.ListTransactions{Filter: open}
		listings, err := msg.Ask(ctx, c.ref, m, &m.Reply)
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
