package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// Reassign starts, redirects or cancels moves of replicas. Its result is an []error with an entry
// for each move.
type Reassign struct {
	Moves []Move `cbor:"1,keyasint"`
	// KeepCount refuses a move that would change the number of replicas.
	KeepCount bool `cbor:"2,keyasint,omitempty"`
}

// Move names the replicas that a partition should end up with, or cancels its reassignment.
type Move struct {
	Partition PartitionID `cbor:"1,keyasint"`
	Target    NodeSet     `cbor:"2,keyasint,omitempty"`
	Cancel    bool        `cbor:"3,keyasint,omitempty"`
}

func (r *Reassign) applyTo(d *draft) (any, error) {
	errs := make([]error, len(r.Moves))
	for i, move := range r.Moves {
		if errs[i] = d.checkPartition(move.Partition); errs[i] != nil {
			continue
		}
		if d.Partition(move.Partition).Mode() == Diskless && !move.Cancel {
			name := d.Topics.Get(move.Partition.Topic).Name
			errs[i] = refusal.New(kerr.InvalidReplicaAssignment, "topic %q is diskless: it has no replicas to move", name)
			continue
		}
		d.editPartition(move.Partition, func(p *Partition) {
			if move.Cancel {
				errs[i] = p.cancelReassignment()
			} else {
				errs[i] = d.startReassignment(p, move.Target, r.KeepCount)
			}
		})
	}
	return errs, nil
}

// Reassigning reports whether replicas are being moved.
func (p *Partition) Reassigning() bool { return len(p.Target) > 0 }

// Adding lists the replicas that a reassignment adds.
func (p *Partition) Adding() NodeSet { return p.Target.Without(p.Origin...) }

// Removing lists the replicas that a reassignment removes.
func (p *Partition) Removing() NodeSet {
	if !p.Reassigning() {
		return nil
	}
	return p.Replicas.Without(p.Target...)
}

// ReplicationFactor counts the replicas, leaving out those that only a reassignment adds.
func (p *Partition) ReplicationFactor() int {
	if p.Reassigning() {
		return len(p.Origin)
	}
	return len(p.Replicas)
}

func (im *Image) startReassignment(p *Partition, target NodeSet, keepCount bool) error {
	if err := im.CheckReplicas(target); err != nil {
		return err
	}
	if keepCount && len(target) != p.ReplicationFactor() {
		return refusal.New(kerr.InvalidReplicationFactor, "the move would change the replication factor from %d to %d", p.ReplicationFactor(), len(target))
	}
	if !p.Reassigning() {
		p.Origin = p.Replicas
	}
	p.Target, p.Replicas = target, target.With(p.Replicas...)
	return nil
}

func (p *Partition) cancelReassignment() error {
	if !p.Reassigning() {
		return refusal.New(kerr.NoReassignmentInProgress, "the partition is not being reassigned")
	}
	// Any one unclean replica may be the only one that has kept its tail.
	whole := p.ISR.With(p.Eligible...)
	if !slices.ContainsFunc(whole, p.Origin.Has) && len(whole.With(p.Unclean...).Without(p.Origin...)) > 0 {
		return refusal.New(kerr.InvalidReplicaAssignment, "cancelling would lose records: none of the original replicas %v is in sync", p.Origin)
	}
	p.settleOn(p.Origin)
	return nil
}

// finishReassignment lets go of the old replicas once the new ones are in sync. It gives up a copy
// of the committed records only if the whole target has them.
func (p *Partition) finishReassignment() {
	if !p.Reassigning() || len(p.Adding().Without(p.ISR...)) > 0 {
		return
	}
	behind, givenUp := p.Target.Without(p.ISR...), p.ISR.With(p.Eligible...).With(p.Unclean...).Without(p.Target...)
	if len(behind) == 0 || (len(givenUp) == 0 && len(p.ISR) > 0) {
		p.settleOn(p.Target)
	}
}

func (p *Partition) settleOn(replicas NodeSet) {
	removed := p.Replicas.Without(replicas...)
	for _, id := range removed {
		p.drop(id)
		p.disqualify(id)
	}
	// A removed replica deletes its log when it hears of this. If it is added again meanwhile, what
	// it has fetched until then must not get it into the ISR.
	if len(removed) > 0 {
		p.LeaderEpoch++
	}
	p.Emptied, p.Damaged = p.Emptied.Without(removed...), p.Damaged.Without(removed...)
	p.Replicas, p.Failed, p.Origin, p.Target = replicas, p.Failed.Where(replicas.Has), nil, nil
}
