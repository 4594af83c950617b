package actors

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
)

const (
	publishRetryInterval = 250 * time.Millisecond
	// disagreementPatience is how long nodes may differ without a warning. A broker that has just
	// registered publishes its defaults within it.
	disagreementPatience = time.Second
)

// settingsSources is all in the metadata that a node's settings depend on.
type settingsSources struct {
	clusterWide, own map[string]string
	peers            []settings.Peer
}

func (s *System) settingsSourcesIn(image *metadata.Image) *settingsSources {
	sources := &settingsSources{clusterWide: image.Configs[metadata.ClusterWide], own: image.Configs[s.id]}
	for _, node := range image.SortedNodes() {
		defaults, published := image.Defaults[node.ID]
		if node.ID != s.id {
			sources.peers = append(sources.peers, settings.Peer{
				ID: int32(node.ID), Broker: node.Broker, Controller: node.Controller, Compactor: node.Compactor,
				Published: published, Static: defaults.Settings, Dynamic: image.Configs[node.ID],
			})
		}
	}
	return sources
}

// settle gives a view the settings that are in force in its image. They are the very same as those of
// the view before, unless something that they depend on has changed.
func (s *System) settle(view, before *View) {
	sources := s.settingsSourcesIn(view.Image)
	if reflect.DeepEqual(sources, before.sources) {
		view.Settings, view.sources = before.Settings, before.sources
		return
	}
	view.sources = sources
	view.Settings = s.config.Settings.WithDynamic(sources.clusterWide, sources.own).AgreedWith(sources.peers)
}

// settleFirstView gives the actors that start before the metadata is observed the cluster's settings,
// so that a controller which leads at once does not act on its own.
func (s *System) settleFirstView() {
	first := *s.View()
	caughtUp := &View{Image: s.state.Image()}
	s.settle(caughtUp, &first)
	first.Settings = caughtUp.Settings
	s.view.Store(&first)
}

// shareDefaults makes the node's defaults known, now if the cluster's format allows and else as soon
// as it does. It also starts to warn of defaults in which the nodes differ.
func (s *System) shareDefaults(ctx context.Context) error {
	s.background.Go(s.warnOfDisagreements)
	if s.View().Format() >= metadata.Format2 {
		return s.publishDefaults(ctx)
	}
	s.background.Go(func() {
		// Both fail only when the node closes.
		if s.await(s.ctx, func(view *View) bool { return view.Format() >= metadata.Format2 }) == nil {
			_ = s.publishDefaults(s.ctx)
		}
	})
	return nil
}

// publishDefaults returns once the metadata has the node's defaults, or ctx has ended.
func (s *System) publishDefaults(ctx context.Context) error {
	own := metadata.NodeDefaults{Settings: s.config.Settings.Defaults()}
	for {
		view := s.View()
		known, published := view.Defaults[s.id]
		if published && maps.Equal(known.Settings, own.Settings) {
			return nil
		}
		record := &metadata.PublishDefaults{Node: s.id, Epoch: s.membership.Epoch(view.Image), Defaults: own}
		if _, err := s.Propose(ctx, record); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(publishRetryInterval):
		}
	}
}

func (s *System) warnOfDisagreements() {
	var warned []string
	hasChanged := func(view *View) bool { return !slices.Equal(view.Settings.Disagreements(), warned) }
	for s.await(s.ctx, hasChanged) == nil {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(disagreementPatience):
		}
		standing := s.currentSettings().Disagreements()
		for _, sentence := range standing {
			if !slices.Contains(warned, sentence) {
				s.config.Log.Warn().Msg(sentence)
			}
		}
		warned = standing
	}
}
