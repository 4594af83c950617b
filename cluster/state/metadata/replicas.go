package metadata

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// UpdateReplicas carries what one broker has to say about its replicas. Its result is an []error
// with an entry for each update.
type UpdateReplicas struct {
	Node    NodeID          `cbor:"1,keyasint"`
	Epoch   NodeEpoch       `cbor:"2,keyasint"`
	Updates []ReplicaUpdate `cbor:"3,keyasint"`
}

// ReplicaUpdate sets one of the fields after Partition.
type ReplicaUpdate struct {
	Partition PartitionID `cbor:"1,keyasint"`
	ISR       *ChangeISR  `cbor:"2,keyasint,omitempty"`
	Report    *ReportLog  `cbor:"3,keyasint,omitempty"`
	Failed    bool        `cbor:"4,keyasint,omitempty"`
	// CopiedTo raises the partition's. Only its leader may.
	CopiedTo batch.Offset   `cbor:"5,keyasint,omitempty"`
	Note     *RetentionNote `cbor:"6,keyasint,omitempty"`
	Damage   DamageStep     `cbor:"7,keyasint,omitempty"`
	Survival *Survival      `cbor:"8,keyasint,omitempty"`
}

// Needs returns the format that has every field which is set.
func (u *UpdateReplicas) Needs() Format {
	for _, update := range u.Updates {
		if update.CopiedTo != 0 || update.Note != nil || update.Damage != 0 || update.Survival != nil {
			return Format2
		}
	}
	return Format1
}

// ChangeISR is a leader's new in-sync set.
type ChangeISR struct {
	// Version is that of the partition which the leader saw.
	Version int32   `cbor:"1,keyasint"`
	ISR     NodeSet `cbor:"2,keyasint"`
	// Joining names the run of each new member that was seen to catch up.
	Joining map[NodeID]NodeEpoch `cbor:"3,keyasint,omitempty"`
	// Release says that ISR is large enough to commit, so no replica outside it stays a candidate.
	Release bool `cbor:"4,keyasint,omitempty"`
}

// ReportLog answers an election that waits for an unclean replica. From a leader, it says that its log
// ended before the partition's CopiedTo when it began to lead.
type ReportLog struct {
	LeaderEpoch batch.LeaderEpoch `cbor:"1,keyasint"`
	LastEpoch   batch.LeaderEpoch `cbor:"2,keyasint"`
	End         batch.Offset      `cbor:"3,keyasint"`
}

func (u *UpdateReplicas) applyTo(d *draft) (any, error) {
	if err := d.checkEpoch(u.Node, u.Epoch); err != nil {
		return nil, err
	}
	errs := make([]error, len(u.Updates))
	for i, update := range u.Updates {
		if p := d.Partition(update.Partition); p == nil || !p.Replicas.Has(u.Node) {
			errs[i] = ErrConflict
			continue
		}
		d.editPartition(update.Partition, func(p *Partition) {
			switch {
			case update.ISR != nil:
				errs[i] = d.changeISR(p, u.Node, update.ISR)
			case update.Report != nil:
				errs[i] = d.reportLog(p, u.Node, update.Report)
			case update.Failed:
				p.fail(u.Node)
			case update.Damage != 0:
				errs[i] = p.noteDamage(u.Node, update.Damage)
			case update.Survival != nil && p.Leader == u.Node:
				p.Notes = p.Notes.withSurvival(*update.Survival)
			case update.CopiedTo > p.CopiedTo && p.Leader == u.Node:
				p.CopiedTo = update.CopiedTo
			case update.Note != nil && d.WantsNote(update.Partition, *update.Note):
				p.Notes = p.Notes.with(*update.Note)
			}
		})
	}
	return errs, nil
}

func (im *Image) changeISR(p *Partition, leader NodeID, c *ChangeISR) error {
	if p.Leader != leader || p.Version != c.Version || !c.ISR.Has(leader) {
		return ErrConflict
	}
	for _, id := range c.ISR.Without(p.ISR...) {
		if !im.CanServe(p, id) || im.checkEpoch(id, c.Joining[id]) != nil {
			return refusal.New(kerr.IneligibleReplica, "broker %d has restarted or is fenced", id)
		}
		if p.Damaged.Has(id) {
			return refusal.New(kerr.IneligibleReplica, "the replica on broker %d is damaged", id)
		}
	}
	p.Eligible = p.Eligible.With(p.ISR...).Without(c.ISR...)
	p.Unclean = p.Unclean.Without(c.ISR...)
	p.Emptied = p.Emptied.Without(c.ISR...)
	p.ISR = p.Replicas.Where(c.ISR.Has)
	if c.Release {
		p.Eligible, p.Unclean = nil, nil
	}
	return nil
}

func (im *Image) reportLog(p *Partition, node NodeID, r *ReportLog) error {
	if p.LeaderEpoch == r.LeaderEpoch && p.Leader == node && r.End < p.CopiedTo {
		p.CopiedTo = r.End // The offsets from there on are given out again, and nobody has copied those.
		return nil
	}
	if p.LeaderEpoch != r.LeaderEpoch || !p.AwaitsReport(node) || !im.CanServe(p, node) {
		return ErrConflict
	}
	p.Reports = append(slices.Clip(p.Reports), LogEnd{Node: node, Epoch: r.LastEpoch, End: r.End})
	return nil
}

// ElectLeaders moves leadership to the preferred replicas. With Unclean it instead gives
// partitions that have no leader any live replica, which may lose committed records. Its result
// is an []error with an entry for each partition.
type ElectLeaders struct {
	Partitions []PartitionID `cbor:"1,keyasint"`
	Unclean    bool          `cbor:"2,keyasint,omitempty"`
}

func (e *ElectLeaders) applyTo(d *draft) (any, error) {
	elect := d.electPreferred
	if e.Unclean {
		elect = d.electUnclean
	}
	errs := make([]error, len(e.Partitions))
	for i, id := range e.Partitions {
		if errs[i] = d.checkPartition(id); errs[i] != nil {
			continue
		}
		if d.Partition(id).Mode() == Diskless {
			errs[i] = refusal.New(kerr.ElectionNotNeeded, "any broker serves a diskless partition")
			continue
		}
		d.editPartition(id, func(p *Partition) { errs[i] = elect(p) })
	}
	return errs, nil
}

func (d *draft) electPreferred(p *Partition) error {
	preferred := p.Replicas[0]
	if p.Leader == preferred {
		return refusal.New(kerr.ElectionNotNeeded, "the preferred replica already leads")
	}
	if !p.ISR.Has(preferred) {
		return refusal.New(kerr.PreferredLeaderNotAvailable, "the preferred replica, on broker %d, is not in sync", preferred)
	}
	p.lead(preferred)
	return nil
}

func (d *draft) electUnclean(p *Partition) error {
	if p.Leader != NoNode {
		return refusal.New(kerr.ElectionNotNeeded, "the partition has a leader")
	}
	// A replica that was in sync when it crashed has probably lost the least.
	live := p.Unclean.With(p.Replicas...).Where(func(id NodeID) bool { return d.CanServe(p, id) })
	if len(live) == 0 {
		return refusal.New(kerr.EligibleLeadersNotAvailable, "no replica is alive")
	}
	leader := live[0]
	if len(p.Reports) > 0 {
		leader = p.longestLog()
	}
	if d.Format() >= Format2 {
		leader = p.likeliestToHaveRecords(leader, live)
	}
	p.Eligible, p.Unclean = nil, nil   // Their logs are no longer the truth.
	p.Notes = p.Notes.onlyRecoveries() // The offsets that the others name may be given out again.
	p.lead(leader)
	d.UncleanElections++
	return nil
}

// likeliestToHaveRecords replaces the choice of an unclean election if it began empty and has not caught
// up. The other replicas would erase their logs to match it.
func (p *Partition) likeliestToHaveRecords(choice NodeID, live NodeSet) NodeID {
	if len(p.Reports) == len(live) { // Then the choice rests on what each log really holds.
		return choice
	}
	doubtful := p.Adding().Without(p.Unclean...).Without(p.Emptied...).With(p.Emptied...)
	if !doubtful.Has(choice) {
		return choice
	}
	return live.Without(doubtful...).With(doubtful.Where(live.Has)...)[0]
}

func (im *Image) checkPartition(id PartitionID) error {
	if im.Partition(id) == nil {
		return refusal.New(kerr.UnknownTopicOrPartition, "topic %s has no partition %d", id.Topic, id.Index)
	}
	return nil
}
