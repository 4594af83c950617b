package actors

import (
	"context"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/metadata"
)

const (
	rosterInterval   = time.Second
	maxNamedReplicas = 20
)

// disownVanished sees to it that a replica whose folder was removed is not elected with an empty log.
//
// A registration ends the candidacy of a missing replica only if its disk is new or it had failed,
// because any other may just not have been created before a crash. So the replicas that are known
// to have existed are first reported as failed, in the name of the run that had them.
func (s *System) disownVanished(ctx context.Context, missing []metadata.PartitionID) error {
	for {
		record := s.failureOfVanished(missing)
		if record == nil {
			return nil
		}
		_, err := s.Propose(ctx, record)
		if err == nil {
			return nil
		}
		s.config.Log.Warn().Err(err).Msg("cannot report the missing replicas yet")
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rosterInterval):
		}
	}
}

// failureOfVanished returns nil if there is nothing to report.
func (s *System) failureOfVanished(missing []metadata.PartitionID) *metadata.UpdateReplicas {
	view := s.View()
	previous := view.Nodes[s.id]
	if previous == nil { // Then all its disks count as new.
		return nil
	}
	record := &metadata.UpdateReplicas{Node: s.id, Epoch: previous.Epoch}
	for _, id := range missing {
		topic := view.Topics.Get(id.Topic)
		if topic != nil && s.config.Dirs.Vanished(logName(topic, id.Index)) {
			record.Updates = append(record.Updates, metadata.ReplicaUpdate{Partition: id, Failed: true})
		}
	}
	if len(record.Updates) == 0 {
		return nil
	}
	return record
}

// reportMissing names the replicas that counted as holding every committed record, and are not on disk.
func (s *System) reportMissing(view *View, missing []metadata.PartitionID) {
	var names []string
	for _, id := range missing {
		if p := view.Partition(id); p.ISR.Has(s.id) || p.Eligible.Has(s.id) || p.Unclean.Has(s.id) {
			names = append(names, logName(view.Topics.Get(id.Topic), id.Index).String())
		}
	}
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	s.config.Log.Warn().Int("count", len(names)).Strs("partitions", names[:min(len(names), maxNamedReplicas)]).
		Msg("replicas are missing from log.dirs and start empty; a partition that thus has no whole copy " +
			"stays offline until an unclean election")
}

// keepRosters keeps the log directories' lists of replicas up to date, once the broker has registered.
func (s *System) keepRosters() {
	ticker := time.NewTicker(rosterInterval)
	defer ticker.Stop()
	failing := false
	for {
		err := s.config.Dirs.UpdateRosters(s.ctx)
		if err != nil && !failing {
			s.config.Log.Warn().Err(err).Msg("cannot note which replicas a log directory holds, and keeps trying")
		}
		failing = err != nil
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
