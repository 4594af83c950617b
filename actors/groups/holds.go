package groups

import (
	"context"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// maxHoldReports bounds one record.
	maxHoldReports = 256
	// standingsTimeout bounds the wait for the coordinators, and that for the quorum.
	standingsTimeout = 3 * time.Second
)

// Standings returns the offsets of the groups that this broker coordinates, tables included. It first passes
// on those that hold retention back.
func (g *Groups) Standings(ctx context.Context) (all []group.Standing) {
	view := g.node.View()
	asking, cancel := context.WithTimeout(ctx, standingsTimeout)
	defer cancel()
	answered := map[int32]coordinator.PartitionLog{} // By partition of the offsets topic.
	look := func(m *group.Machine) ([]group.Standing, error) { return m.Standings(), nil }
	for _, seen := range coordinator.LookAll(asking, In(view).All(), look) {
		if seen.Err == nil {
			all = append(all, seen.Value...)
			answered[seen.Log.ID.Index] = seen.Log
		}
	}
	g.addShareStarts(ctx, In(view).All(), all)
	g.reportHolds(ctx, view, all, answered)
	for _, topic := range g.tablesCoordinated(view) {
		standing := group.Standing{Group: lag.TableGroupPrefix + topic.Table}
		for i := range int32(len(topic.Partitions)) {
			if offset := g.tableCursor(topic, i); offset >= 0 {
				standing.Offsets = append(standing.Offsets, group.Committed{TopicID: topic.ID, Partition: i, Offset: offset})
			}
		}
		all = append(all, standing)
	}
	return all
}

// reportHolds brings the metadata up to date with the groups that hold retention back, of those in the
// partitions of the offsets topic that have answered. Retention goes by the metadata alone, so it
// needs no coordinator, and a report that fails only holds more for a round.
func (g *Groups) reportHolds(ctx context.Context, view *supervisor.View, standings []group.Standing, answered map[int32]coordinator.PartitionLog) {
	offsetsTopic := view.Topic(metadata.OffsetsTopic)
	if offsetsTopic == nil {
		return
	}
	byGroup := make(map[string][]group.Committed, len(standings))
	for _, standing := range standings {
		byGroup[standing.Group] = standing.Offsets
	}
	var reports []metadata.HoldReport
	for held := range view.TopicsWithHolds() {
		topic := view.TopicByID(held.ID)
		for _, id := range topic.Settings.Hold.Groups {
			log, heard := answered[offsetsTopic.PartitionOfKey(id)]
			if !heard {
				continue
			}
			report := metadata.HoldReport{Topic: topic.ID, Group: id, Coordinator: log.ID, LeaderEpoch: log.Epoch}
			for _, committed := range byGroup[id] {
				if committed.TopicID == topic.ID && topic.Has(committed.Partition) {
					if report.Offsets == nil {
						report.Offsets = make([]batch.Offset, len(topic.Partitions))
					}
					report.Offsets[committed.Partition] = batch.Offset(committed.Offset)
				}
			}
			if !slices.Equal(report.Offsets, topic.Holds[id]) {
				reports = append(reports, report)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, standingsTimeout)
	defer cancel()
	for some := range slices.Chunk(reports, maxHoldReports) {
		if _, err := g.node.Propose(ctx, &metadata.ReportHolds{Reports: some}); err != nil {
			return
		}
	}
}

// holds reports whether a topic's retention waits for a group, or may: the view can lack a new topic.
func (g *Groups) holds(group, name string) bool {
	topic := g.node.View().TopicByName(name)
	return topic == nil || slices.Contains(topic.Settings.Hold.Groups, group)
}
