package actors

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/storage/refusal"
)

// ConsumerHeartbeat joins, stays in or leaves a consumer group.
func (s *System) ConsumerHeartbeat(ctx context.Context, request group.ConsumerHeartbeatRequest) (group.ConsumerHeartbeatResult, error) {
	m := &coordinator.ConsumerHeartbeat{Request: request}
	result, err := askCoordinator(ctx, s, request.Group, m, &m.Reply)
	// A recovery can lose a group whose members still run. They give up for good when told that there is
	// no such group, and join again when told that they are unknown.
	if errors.Is(err, kerr.GroupIDNotFound) && request.Epoch > 0 && s.state.Summary().RecoveredFrom != 0 {
		err = refusal.New(kerr.UnknownMemberID, "the cluster was recovered, and does not know the member")
	}
	return result, err
}

// DescribeConsumerGroup returns a consumer group's state, members and assignments.
func (s *System) DescribeConsumerGroup(ctx context.Context, id string) (group.ConsumerDescription, error) {
	if id == "" {
		return group.ConsumerDescription{}, kerr.InvalidGroupID
	}
	m := &coordinator.DescribeConsumers{Group: id}
	return askCoordinator(ctx, s, id, m, &m.Reply)
}

func (s *System) consumerSettings(id string) group.ConsumerSettings {
	view := s.View()
	own, policy := view.Settings.Group(view.GroupConfigs[id]), settings.GroupConsumerMigrationPolicy.Of(view.Settings)
	return group.ConsumerSettings{
		SessionTimeout: own.SessionTimeout, HeartbeatInterval: own.HeartbeatInterval, AssignmentInterval: own.AssignmentInterval,
		MaxSize:   view.Settings.MostMembers(settings.GroupConsumerMaxSize),
		Assignors: settings.GroupConsumerAssignors.Of(view.Settings),
		Upgrade:   policy.Upgrade, Downgrade: policy.Downgrade,
	}
}

func (v *View) planGroupConfigs(edit ConfigEdit) (state.Record, error) {
	if edit.Name == "" || len(edit.Name) > math.MaxInt16 {
		return nil, refusal.New(kerr.InvalidRequest, "a group's name has from 1 to %d bytes", math.MaxInt16)
	}
	base := v.GroupConfigs[edit.Name]
	if edit.Replace {
		base = nil
	}
	edited, err := v.Settings.EditGroup(base, edit.Changes)
	if err != nil {
		return nil, err
	}
	return &metadata.SetGroupConfigs{Group: edit.Name, From: v.GroupConfigs[edit.Name], To: edited}, nil
}
