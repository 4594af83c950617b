package disks

import (
	"context"
	"fmt"
	"slices"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/pause"
)

const maxNamedReplicas = 20

// Tidy readies a broker's directories for its partitions' actors. It mends the replicas' labels. It deletes the
// replicas whose topics were deleted, or that were moved away, while the broker was down; after a recovery it
// only sets them aside.
func (d *Disks) Tidy() error {
	if err := d.dirs.MendLabels(d.node.TopicID, d.Findings.Rewritten); err != nil {
		return err
	}
	for _, path := range d.dirs.SecondCopies {
		d.node.Log.Warn().Str("path", path).
			Msg("two log directories held the same replica: keeping the copy that is behind; delete it when it is not needed")
	}
	image := d.node.State.Image()
	for _, name := range d.dirs.Replicas() {
		p := image.Partition(metadata.PartitionID{Topic: name.TopicID, Index: name.Partition})
		switch {
		case p != nil && p.Replicas.Has(d.node.ID):
		case d.node.Held(): // Its topic may be newer than the recovered metadata.
			path, err := d.dirs.SetAside(name)
			if err != nil {
				return fmt.Errorf("set aside the replica %s: %w", name, err)
			}
			d.node.Log.Warn().Stringer("partition", name).Str("path", path).
				Msg("keeping a replica that the recovered metadata does not know; delete it when it is not needed")
		default:
			d.node.Log.Info().Stringer("partition", name).Msg("deleting a replica that this broker no longer has")
			if err := d.dirs.Remove(name); err != nil {
				d.node.Log.Error().Err(err).Stringer("partition", name).Msg("cannot delete the replica")
			}
		}
	}
	return nil
}

// Account waits for the logs on disk to be recovered. It returns the ids of the node's directories, and a
// registration that says what became of each replica that the node should have.
func (d *Disks) Account(ctx context.Context) ([][16]byte, metadata.RegisterNode, error) {
	if d.dirs == nil {
		return nil, metadata.RegisterNode{CleanEpoch: -1}, nil
	}
	view, registration := d.node.View(), metadata.RegisterNode{CleanEpoch: metadata.NodeEpoch(d.dirs.CleanEpoch())}
	dirs, allWork := d.dirs.IDs()
	if previous := view.Nodes[d.node.ID]; previous != nil && !allWork { // A failed directory is not a wiped one.
		isListed := func(id [16]byte) bool { return slices.Contains(dirs, id) }
		dirs = append(dirs, slices.DeleteFunc(slices.Clone(previous.Dirs), isListed)...)
	}
	for topic := range view.Topics.Values() {
		for id, p := range topic.Classic() {
			replica, _ := view.TopicByID(id.Topic).Partition(id.Index)
			switch {
			case !p.Replicas.Has(d.node.ID):
			case replica == nil && allWork:
				registration.Missing = append(registration.Missing, id)
			case replica == nil:
				registration.Failed = append(registration.Failed, id)
			default:
				if _, err := replica.Inspect(ctx); ctx.Err() != nil {
					return nil, registration, ctx.Err()
				} else if err != nil {
					registration.Failed = append(registration.Failed, id)
				}
			}
		}
	}
	d.reportMissing(view, registration.Missing)
	if err := d.disownVanished(ctx, registration.Missing); err != nil {
		return nil, registration, err
	}
	return dirs, registration, d.dirs.MarkRunning()
}

// disownVanished sees to it that a replica whose folder was removed is not elected with an empty log.
//
// A registration ends the candidacy of a missing replica only if its disk is new or it had failed,
// because any other may just not have been created before a crash. So the replicas that are known
// to have existed are first reported as failed, in the name of the run that had them.
func (d *Disks) disownVanished(ctx context.Context, missing []metadata.PartitionID) error {
	for {
		record := d.failureOfVanished(missing)
		if record == nil {
			return nil
		}
		_, err := d.node.Propose(ctx, record)
		if err == nil {
			return nil
		}
		d.node.Log.Warn().Err(err).Msg("cannot report the missing replicas yet")
		if !pause.For(ctx, checkInterval) {
			return ctx.Err()
		}
	}
}

// failureOfVanished returns nil if there is nothing to report.
func (d *Disks) failureOfVanished(missing []metadata.PartitionID) *metadata.UpdateReplicas {
	view := d.node.View()
	previous := view.Nodes[d.node.ID]
	if previous == nil { // Then all its disks count as new.
		return nil
	}
	record := &metadata.UpdateReplicas{Node: d.node.ID, Epoch: previous.Epoch}
	for _, id := range missing {
		topic := view.Topics.Get(id.Topic)
		if topic != nil && d.dirs.Vanished(supervisor.LogName(topic, id.Index)) {
			record.Updates = append(record.Updates, metadata.ReplicaUpdate{Partition: id, Failed: true})
		}
	}
	if len(record.Updates) == 0 {
		return nil
	}
	return record
}

// reportMissing names the replicas that counted as holding every committed record, and are not on disk.
func (d *Disks) reportMissing(view *supervisor.View, missing []metadata.PartitionID) {
	var names []string
	for _, id := range missing {
		if p := view.Partition(id); p.ISR.Has(d.node.ID) || p.Eligible.Has(d.node.ID) || p.Unclean.Has(d.node.ID) {
			names = append(names, supervisor.LogName(view.Topics.Get(id.Topic), id.Index).String())
		}
	}
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	d.node.Log.Warn().Int("count", len(names)).Strs("partitions", names[:min(len(names), maxNamedReplicas)]).
		Msg("replicas are missing from log.dirs and start empty; a partition that thus has no whole copy " +
			"stays offline until an unclean election")
}
