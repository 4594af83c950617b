package actors

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

// FindTopic returns the topic of that name, or a refusal that names it.
func (v *View) FindTopic(name string) (*Topic, error) {
	if topic := v.TopicByName(name); topic != nil {
		return topic, nil
	}
	return nil, refusal.New(kerr.UnknownTopicOrPartition, "topic %.300q does not exist", name)
}

// FindPartition returns the id of a partition of either mode, or a refusal that names it.
func (v *View) FindPartition(name string, index int32) (metadata.PartitionID, error) {
	topic, err := v.FindTopic(name)
	if err != nil {
		return metadata.PartitionID{}, err
	}
	if !topic.Has(index) {
		return metadata.PartitionID{}, refusal.New(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", name, index)
	}
	return topic.PartitionID(index), nil
}

// PlanPartitions checks that a topic can grow to total partitions, and places the new ones unless
// their replicas are given. Propose the result.
func (v *View) PlanPartitions(name string, total int, given []metadata.NodeSet) (*metadata.AddPartitions, error) {
	topic, err := v.FindTopic(name)
	if err != nil {
		return nil, err
	}
	current, factor := len(topic.Partitions), max(topic.Partitions[0].ReplicationFactor(), 1)
	switch {
	case total <= current:
		return nil, refusal.New(kerr.InvalidPartitions, "topic %q already has %d partitions, and can only gain more", name, current)
	case metadata.IsInternal(name):
		return nil, refusal.New(kerr.InvalidRequest, "the internal topic %s cannot grow: its keys would be looked for in other partitions", name)
	case given != nil && len(given) != total-current:
		return nil, refusal.New(kerr.InvalidReplicaAssignment, "the topic gains %d partitions, but replicas are given for %d", total-current, len(given))
	case given != nil && len(given[0]) != factor:
		return nil, refusal.New(kerr.InvalidReplicaAssignment, "a new partition needs %d replicas like the others, not %d", factor, len(given[0]))
	}
	record := &metadata.AddPartitions{Topic: topic.ID, From: current}
	if record.Replicas, err = v.PlacePartitions(topic.Diskless, total-current, factor, given); err != nil {
		return nil, err
	}
	record.MaxPartitions = v.recordedPartitionLimit(name)
	return record, v.tryOut(record)
}

// CheckDeletionEnabled refuses when delete.topic.enable is off.
func (v *View) CheckDeletionEnabled() error {
	if settings.DeleteTopicEnable.Of(v.Settings) {
		return nil
	}
	return refusal.New(kerr.TopicDeletionDisabled, "topics cannot be deleted: %s is false", settings.DeleteTopicEnable.Name())
}

// ElectLeaders holds preferred or unclean elections, and returns an outcome for each partition.
func (s *System) ElectLeaders(ctx context.Context, partitions []metadata.PartitionID, unclean bool) ([]error, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	result, err := s.Propose(ctx, &metadata.ElectLeaders{Partitions: partitions, Unclean: unclean})
	outcomes, _ := result.([]error)
	return outcomes, err
}

// Reassign starts, redirects or cancels moves of replicas, and returns an outcome for each. With
// keepCount it refuses those that would change a replication factor.
func (s *System) Reassign(ctx context.Context, moves []metadata.Move, keepCount bool) ([]error, error) {
	if len(moves) == 0 {
		return nil, nil
	}
	result, err := s.Propose(ctx, &metadata.Reassign{Moves: moves, KeepCount: keepCount})
	outcomes, _ := result.([]error)
	return outcomes, err
}

// Unregister forgets a node that has left for good. A broker that also votes stays a voter.
func (s *System) Unregister(ctx context.Context, id metadata.NodeID) error {
	// The quorum comes first, because only the registration shows that there is something to retry.
	view, err := s.Confirm(ctx)
	if err != nil {
		return err
	}
	node := view.Nodes[id]
	err = s.quorum.Forget(ctx, quorum.NodeID(id))
	if votes := errors.Is(err, kerr.InvalidRequest); err != nil && (!votes || (node != nil && !node.Broker)) {
		return err
	}
	_, err = s.Propose(ctx, &metadata.UnregisterNode{Node: id})
	return err
}
