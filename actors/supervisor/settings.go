package supervisor

import (
	"reflect"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// settingsSources is all in the metadata that a node's settings depend on.
type settingsSources struct {
	clusterWide, own map[string]string
	peers            []settings.Peer
}

func (s *Supervisor) settingsSourcesIn(image *metadata.Image) *settingsSources {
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
func (s *Supervisor) settle(view, before *View) {
	sources := s.settingsSourcesIn(view.Image)
	if reflect.DeepEqual(sources, before.sources) {
		view.Settings, view.sources = before.Settings, before.sources
		return
	}
	view.sources = sources
	view.Settings = s.static.WithDynamic(sources.clusterWide, sources.own).AgreedWith(sources.peers)
}

// AdoptSettings gives the actors that start before the supervisor does the cluster's settings,
// so that a controller which leads at once does not act on its own.
func (s *Supervisor) AdoptSettings() {
	first := *s.View()
	caughtUp := &View{Image: s.state.Image()}
	s.settle(caughtUp, &first)
	first.Settings = caughtUp.Settings
	s.view.Store(&first)
}
