package groups

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/share"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// prepareTimeout is how long a heartbeat waits for the share coordinators. What they miss, the next one does.
const prepareTimeout = 2 * time.Second

// ShareHeartbeat joins, stays in or leaves a share group. It sees to it that the share coordinators have state for the
// partitions that the group reads.
func (g *Groups) ShareHeartbeat(ctx context.Context, request share.HeartbeatRequest) (share.HeartbeatResult, error) {
	if err := g.requireShares(); err != nil {
		return share.HeartbeatResult{}, err
	}
	to := g.ToChange(request.Group)
	result, err := coordinator.Ask[share.HeartbeatResult](ctx, to, share.Heartbeat, request)
	err = g.rejoinIfRecovered(err, request.Epoch)
	if err == nil && len(result.Unprepared) > 0 {
		if err := g.prepare(ctx, to, share.Change{Group: request.Group, Topics: result.Unprepared}); err != nil {
			g.complaints.Warn().Err(err).Str("group", fmt.Sprintf("%.200s", request.Group)).Msg("cannot initialize a share group's state")
		}
	}
	return result, err
}

// requireShares refuses while the cluster has nodes that would take __share_group_state for a topic like any other.
func (g *Groups) requireShares() error {
	err := g.node.View().Require(metadata.Format2, "a share group")
	if errors.Is(err, kerr.RequestTimedOut) { // Share consumers would not retry that code.
		return refusal.New(kerr.CoordinatorLoadInProgress, "%v", err)
	}
	return err
}

func (g *Groups) prepare(ctx context.Context, to Handle, change share.Change) error {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	if _, err := g.node.InternalTopic(ctx, metadata.ShareStateTopic); err != nil {
		return err
	}
	for _, outcome := range g.shares.Insist(ctx, forPartitions(change, delivery.Initialize)...) {
		if outcome.Err != nil {
			return outcome.Err
		}
	}
	_, err := coordinator.Ask[struct{}](ctx, to, share.Prepared, change)
	return err
}

// forPartitions returns a request for each partition of a change's topics, in order.
func forPartitions(change share.Change, action delivery.Action) (requests []delivery.Request) {
	for _, topic := range change.Topics {
		for index := range topic.Partitions {
			key := delivery.Key{Group: change.Group, Topic: topic.ID, Partition: index}
			requests = append(requests, delivery.Request{Key: key, Action: action})
		}
	}
	return requests
}

func (g *Groups) shareSettings(id string) group.ConsumerSettings {
	own := g.shares.Settings(id)
	return group.ConsumerSettings{
		SessionTimeout: own.SessionTimeout, HeartbeatInterval: own.HeartbeatInterval, AssignmentInterval: own.AssignmentInterval,
		MaxSize: int(settings.GroupShareMaxSize.Of(g.node.Settings())),
	}
}

// ShareTopics lists the topics in which a share group may have state.
func (g *Groups) ShareTopics(ctx context.Context, id string) ([]assignor.Topic, error) {
	return coordinator.Ask[[]assignor.Topic](ctx, g.ToRead(id), share.Topics, id)
}

// addShareStarts gives the share groups among some coordinators' standings their start offsets. A group has none in a
// partition that it has yet to read, or whose share coordinator does not answer.
func (g *Groups) addShareStarts(ctx context.Context, coordinators []Handle, standings []group.Standing) {
	if g.node.View().Topic(metadata.ShareStateTopic) == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, standingsTimeout)
	defer cancel()
	var requests []delivery.Request
	look := func(m *group.Machine) ([]share.Change, error) { return share.AllTopics(m), nil }
	for _, seen := range coordinator.LookAll(ctx, coordinators, look) {
		for _, change := range seen.Value {
			requests = append(requests, forPartitions(change, delivery.Look)...)
		}
	}
	offsets := map[string][]group.Committed{}
	for i, outcome := range g.shares.Ask(ctx, requests...) {
		if key := requests[i].Key; outcome.Err == nil && outcome.Start != delivery.Unset {
			start, _ := g.shares.Progress(key, outcome.Result)
			committed := group.Committed{TopicID: key.Topic, Partition: key.Partition, Offset: int64(start)}
			offsets[key.Group] = append(offsets[key.Group], committed)
		}
	}
	for i := range standings {
		standings[i].Offsets = append(standings[i].Offsets, offsets[standings[i].Group]...)
	}
}
