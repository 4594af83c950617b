package groups

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

// ConsumerHeartbeat joins, stays in or leaves a consumer group.
func (g *Groups) ConsumerHeartbeat(ctx context.Context, request consumer.HeartbeatRequest) (consumer.HeartbeatResult, error) {
	result, err := coordinator.Ask[consumer.HeartbeatResult](ctx, g.ToChange(request.Group), consumer.Heartbeat, request)
	return result, g.rejoinIfRecovered(err, request.Epoch)
}

// rejoinIfRecovered mends the refusal of a member's heartbeat. A recovery can lose a group whose members still run.
// They give up for good when told that there is no such group, and join again when told that they are unknown.
func (g *Groups) rejoinIfRecovered(err error, memberEpoch int32) error {
	if errors.Is(err, kerr.GroupIDNotFound) && memberEpoch > 0 && g.node.State.Summary().RecoveredFrom != 0 {
		return refusal.New(kerr.UnknownMemberID, "the cluster was recovered, and does not know the member")
	}
	return err
}

func (g *Groups) consumerSettings(id string) group.ConsumerSettings {
	view := g.node.View()
	own, policy := view.Settings.Group(view.GroupConfigs[id]), settings.GroupConsumerMigrationPolicy.Of(view.Settings)
	return group.ConsumerSettings{
		SessionTimeout: own.SessionTimeout, HeartbeatInterval: own.HeartbeatInterval, AssignmentInterval: own.AssignmentInterval,
		MaxSize:   view.Settings.MostMembers(settings.GroupConsumerMaxSize),
		Assignors: settings.GroupConsumerAssignors.Of(view.Settings),
		Upgrade:   policy.Upgrade, Downgrade: policy.Downgrade,
	}
}
