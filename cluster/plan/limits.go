package plan

import (
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// IsUnguarded reports whether a record could pass a limit, and raft would not refuse it. The rules of
// format 1 have no such refusals.
func (c Cluster) IsUnguarded(record state.Record) bool {
	change, isChange := record.(metadata.Change)
	if !isChange || c.Format() >= metadata.Format2 {
		return false
	}
	_, addsPartitions := change.(*metadata.AddPartitions) // In format 1 it does not carry its limit.
	return addsPartitions || metadata.IsLimited(change)
}

// CheckRoom refuses a record that would pass one of the limits on the metadata. A request that only
// validates needs it; Propose does not.
func (c Cluster) CheckRoom(record state.Record) error {
	switch r := record.(type) {
	case *metadata.CreateTopic:
		limited := *r
		limited.MaxPartitions = c.partitionLimit(r.Name)
		return c.CheckLimits(&limited)
	case *metadata.AddPartitions:
		limited := *r
		limited.MaxPartitions = c.partitionLimit("")
		return c.CheckLimits(&limited)
	case metadata.Change:
		return c.CheckLimits(r)
	}
	return nil
}

// tryOut returns why a change would be refused, for requests that only validate.
func (c Cluster) tryOut(change metadata.Change) error {
	_, _, err := c.Apply(0, change)
	if err == nil && c.IsUnguarded(change) {
		return c.CheckRoom(change)
	}
	return err
}

// partitionLimit returns the most partitions that the cluster may have for a topic to gain some, or 0
// for no limit. Groups and transactions must work in a full cluster too.
func (c Cluster) partitionLimit(topic string) int {
	if metadata.IsInternal(topic) {
		return 0
	}
	return int(settings.TarnMaxPartitions.Of(c.Settings))
}

// recordedPartitionLimit is partitionLimit for a record to carry, which it cannot in format 1.
func (c Cluster) recordedPartitionLimit(topic string) int {
	if c.Format() < metadata.Format2 {
		return 0
	}
	return c.partitionLimit(topic)
}
