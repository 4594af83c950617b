package actors

import (
	"context"
	"slices"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// maxHoldReports bounds one record.
const maxHoldReports = 256

// reportHolds brings the metadata up to date with the groups that hold retention back, of those in the
// partitions of the offsets topic that have answered. Retention goes by the metadata alone, so it
// needs no coordinator, and a report that fails only holds more for a round.
func (s *System) reportHolds(ctx context.Context, view *View, standings []group.Standing, answered map[int32]bool) {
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
			index := keyPartition(id, offsetsTopic)
			if !answered[index] {
				continue
			}
			c := view.coordinators[coordinatorKey{metadata.OffsetsTopic, index}]
			report := metadata.HoldReport{Topic: topic.ID, Group: id, Coordinator: c.id, LeaderEpoch: c.log.epoch}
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
	ctx, cancel := context.WithTimeout(ctx, trackingTimeout)
	defer cancel()
	for some := range slices.Chunk(reports, maxHoldReports) {
		if _, err := s.Propose(ctx, &metadata.ReportHolds{Reports: some}); err != nil {
			return
		}
	}
}

// holds reports whether a topic's retention waits for a group, or may: the view can lack a new topic.
func (s *System) holds(group, name string) bool {
	topic := s.View().TopicByName(name)
	return topic == nil || slices.Contains(topic.Settings.Hold.Groups, group)
}

// yieldHolds has leaders give up held records for the sake of followers' volumes. A follower deletes
// none by itself.
func (s *System) yieldHolds() {
	view := s.View()
	for held := range view.TopicsWithHolds() {
		topic := view.TopicByID(held.ID)
		if len(topic.Settings.Hold.Groups) == 0 {
			continue
		}
		for id, p := range topic.Classic() {
			if local := topic.partitions[id.Index]; local != nil && p.Leader == s.id && view.ShortOfSpace(id) {
				local.ref.Send(msg.YieldHold{})
			}
		}
	}
}
