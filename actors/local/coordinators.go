package local

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// FindCoordinator returns the broker that coordinates a group or a transactional id, given the
// internal topic that holds those.
func (n *Node) FindCoordinator(ctx context.Context, name, key string) (*metadata.Node, error) {
	topic, err := n.InternalTopic(ctx, name)
	if err != nil {
		return nil, err
	}
	if leader := n.View().Nodes[topic.Partitions[topic.PartitionOfKey(key)].Leader]; leader != nil {
		return leader, nil
	}
	return nil, refusal.New(kerr.CoordinatorNotAvailable, "the coordinator's partition of %s has no leader", name)
}

// InternalTopic returns an internal topic, and creates it the first time that it is needed.
func (n *Node) InternalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	if topic := n.View().Topic(name); topic != nil {
		return topic, nil
	}
	err := n.AutoCreateTopic(ctx, name)
	if topic := n.View().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, refusal.New(kerr.CoordinatorNotAvailable, "%s cannot be created: %v", name, err)
}

// ConfirmCoordinator returns an error unless a key's coordinator on this broker had not been replaced at a
// moment. It asks the quorum. Failing that, it shows that the in-sync replicas still follow this leader: they
// take a tombstone from it.
func (n *Node) ConfirmCoordinator(ctx context.Context, moment time.Time, topic, key string, log coordinator.PartitionLog) error {
	if n.CaughtUpSince(ctx, moment) {
		if p := n.State.Image().Partition(log.ID); p == nil || p.LeaderEpoch != log.Epoch {
			return coordinator.ErrNotHere
		}
		return nil
	}
	if err := log.Store(ctx, []journal.Record{{Key: metadata.Internal(topic).ImpossibleKey}}, confirmTimeout); err != nil {
		return refusal.New(kerr.CoordinatorNotAvailable,
			"neither the quorum nor the replicas confirm that this broker still coordinates %.300q: %v", key, err)
	}
	return nil
}

// GapEndOf returns a function that says where the last gap in a partition's offsets ends, or 0.
func (n *Node) GapEndOf(id metadata.PartitionID) func() batch.Offset {
	return func() batch.Offset { return n.State.Image().NotesOf(id).LastGap().To }
}
