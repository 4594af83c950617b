package groups

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// editTimeout ends an edit well before its group lets members in again.
const editTimeout = share.EditTimeout - 2*time.Second

// editShares runs edit while an empty share group takes no members. edit is given the topics in which the group may
// have state, and returns those whose state it has deleted.
func (g *Groups) editShares(ctx context.Context, change share.Change, edit func(context.Context, []assignor.Topic) []assignor.Topic) error {
	editing, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	to := g.ToChange(change.Group)
	topics, err := coordinator.Ask[[]assignor.Topic](ctx, to, share.BeginEdit, change)
	if err != nil {
		return err
	}
	_, err = coordinator.Ask[struct{}](ctx, to, share.EndEdit, share.Change{Group: change.Group, Topics: edit(editing, topics)})
	return err
}

// deleteShareState has the share coordinators forget a group in one topic.
func (g *Groups) deleteShareState(ctx context.Context, id string, topic assignor.Topic) error {
	for _, outcome := range g.shares.Insist(ctx, forPartitions(share.Change{Group: id, Topics: []assignor.Topic{topic}}, delivery.Delete)...) {
		if outcome.Err != nil && !errors.Is(outcome.Err, delivery.ErrUninitialized) {
			return outcome.Err
		}
	}
	return nil
}

// Delete removes a group of any kind that has no members, with its offsets.
func (g *Groups) Delete(ctx context.Context, id string) error {
	var failure error
	err := g.editShares(ctx, share.Change{Group: id}, func(ctx context.Context, topics []assignor.Topic) []assignor.Topic {
		return slices.DeleteFunc(topics, func(topic assignor.Topic) bool {
			failure = cmp.Or(failure, g.deleteShareState(ctx, id, topic))
			return failure != nil
		})
	})
	if errors.Is(err, kerr.GroupIDNotFound) { // It is of another kind, if it exists.
		err = nil
	}
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	_, err = coordinator.Ask[struct{}](ctx, g.ToChange(id), (*group.Machine).DeleteGroup, id)
	return err
}

// DeleteShareOffsets has an empty share group forget some topics, and returns an outcome for each.
func (g *Groups) DeleteShareOffsets(ctx context.Context, id string, doomed []metadata.TopicID) ([]error, error) {
	outcomes := make([]error, len(doomed))
	err := g.editShares(ctx, share.Change{Group: id}, func(ctx context.Context, topics []assignor.Topic) (deleted []assignor.Topic) {
		known := map[metadata.TopicID]assignor.Topic{}
		for _, topic := range topics {
			known[topic.ID] = topic
		}
		for i, topicID := range doomed {
			topic, read := known[topicID]
			if !read {
				outcomes[i] = refusal.New(kerr.UnknownTopicOrPartition, "the group has no offsets in the topic")
				continue
			}
			outcomes[i] = g.deleteShareState(ctx, id, topic)
			if outcomes[i] == nil {
				deleted = append(deleted, topic)
			}
		}
		return deleted
	})
	return outcomes, err
}

// ShareStart is where a share group is to go on in a partition.
type ShareStart struct {
	Partition metadata.PartitionID
	Offset    batch.Offset
}

// AlterShareOffsets moves an empty share group, which it creates if need be, and returns an outcome for each start.
// The group forgets what it has delivered in those partitions.
func (g *Groups) AlterShareOffsets(ctx context.Context, id string, starts []ShareStart) ([]error, error) {
	if err := g.requireShares(); err != nil {
		return nil, err
	}
	// A leader epoch older than the one in which the offsets were looked up would take the group back too far.
	view, change := g.node.Refresh(ctx), share.Change{Group: id, Topics: []assignor.Topic{}}
	requests := make([]delivery.Request, len(starts))
	for i, start := range starts {
		key := delivery.Key{Group: id, Topic: start.Partition.Topic, Partition: start.Partition.Index}
		requests[i] = delivery.Request{Key: key, Action: delivery.Reset, Start: start.Offset}
		if topic := view.TopicByID(start.Partition.Topic); topic != nil {
			requests[i].LeaderEpoch = &topic.Partitions[start.Partition.Index].LeaderEpoch
			change.Topics = append(change.Topics, assignor.Topic{ID: topic.ID, Partitions: int32(len(topic.Partitions))})
		}
	}
	if _, err := g.node.InternalTopic(ctx, metadata.ShareStateTopic); err != nil {
		return nil, err
	}
	outcomes := make([]error, len(starts))
	err := g.editShares(ctx, change, func(ctx context.Context, _ []assignor.Topic) []assignor.Topic {
		for i, outcome := range g.shares.Insist(ctx, requests...) {
			outcomes[i] = outcome.Err
		}
		return nil
	})
	return outcomes, err
}
