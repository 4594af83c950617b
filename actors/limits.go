package actors

import (
	"context"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
)

// isUnguarded reports whether a record could pass a limit, and raft would not refuse it. The rules of
// format 1 have no such refusals.
func (v *View) isUnguarded(record state.Record) bool {
	change, isChange := record.(metadata.Change)
	if !isChange || v.Format() >= metadata.Format2 {
		return false
	}
	_, addsPartitions := change.(*metadata.AddPartitions) // In format 1 it does not carry its limit.
	return addsPartitions || metadata.IsLimited(change)
}

// proposeInTurn checks the limits in raft's place. The node has one such record out at a time, so
// that each is checked against those before it.
func (s *System) proposeInTurn(ctx context.Context, record state.Record) (any, error) {
	select {
	case s.limitedTurn <- struct{}{}:
		defer func() { <-s.limitedTurn }()
	case <-ctx.Done():
		return nil, errNoQuorum
	}
	if err := s.View().CheckRoom(record); err != nil {
		return nil, err
	}
	return s.propose(ctx, record)
}

// CheckRoom refuses a record that would pass one of the limits on the metadata. A request that only
// validates needs it; Propose does not.
func (v *View) CheckRoom(record state.Record) error {
	switch r := record.(type) {
	case *metadata.CreateTopic:
		limited := *r
		limited.MaxPartitions = v.partitionLimit(r.Name)
		return v.CheckLimits(&limited)
	case *metadata.AddPartitions:
		limited := *r
		limited.MaxPartitions = v.partitionLimit("")
		return v.CheckLimits(&limited)
	case metadata.Change:
		return v.CheckLimits(r)
	}
	return nil
}

// tryOut returns why a change would be refused, for requests that only validate.
func (v *View) tryOut(change metadata.Change) error {
	_, _, err := v.Apply(0, change)
	if err == nil && v.isUnguarded(change) {
		return v.CheckRoom(change)
	}
	return err
}

// partitionLimit returns the most partitions that the cluster may have for a topic to gain some, or 0
// for no limit. Groups and transactions must work in a full cluster too.
func (v *View) partitionLimit(topic string) int {
	if metadata.IsInternal(topic) {
		return 0
	}
	return int(settings.TarnMaxPartitions.Of(v.Settings))
}

// recordedPartitionLimit is partitionLimit for a record to carry, which it cannot in format 1.
func (v *View) recordedPartitionLimit(topic string) int {
	if v.Format() < metadata.Format2 {
		return 0
	}
	return v.partitionLimit(topic)
}
