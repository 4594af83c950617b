package groups

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// StreamsHeartbeat joins, stays in or leaves a streams group.
func (g *Groups) StreamsHeartbeat(ctx context.Context, request streams.HeartbeatRequest) (streams.HeartbeatResult, error) {
	// A broker of an older release would take the group for an empty classic one, and let others join or delete it.
	err := g.node.State.Image().Require(metadata.Format2, "the streams protocol")
	if errors.Is(err, kerr.RequestTimedOut) { // Members give up at that code, and try again at this one.
		err = refusal.New(kerr.CoordinatorLoadInProgress, "the cluster's format is about to rise")
	}
	if err != nil {
		return streams.HeartbeatResult{}, err
	}
	result, err := coordinator.Ask[streams.HeartbeatResult](ctx, g.ToChange(request.Group), streams.Heartbeat, request)
	return result, g.rejoinIfRecovered(err, request.Epoch)
}

func (g *Groups) streamsSettings(id string) group.StreamsSettings {
	view := g.node.View()
	own := view.Settings.StreamsGroup(view.GroupConfigs[id])
	return group.StreamsSettings{
		SessionTimeout: own.SessionTimeout, HeartbeatInterval: own.HeartbeatInterval, AssignmentInterval: own.AssignmentInterval,
		InitialDelay: own.InitialDelay, Standbys: int(own.Standbys),
		MaxSize: view.Settings.MostMembers(settings.GroupStreamsMaxSize),
	}
}
