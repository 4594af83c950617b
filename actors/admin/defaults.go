package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	publishRetryInterval = 250 * time.Millisecond
	// disagreementPatience is how long nodes may differ without a warning. A broker that has just
	// registered publishes its defaults within it.
	disagreementPatience = time.Second
)

// PublishDefaults makes a node's static settings known, as soon as the cluster's format allows. It returns once the
// metadata has them, or ctx has ended.
func PublishDefaults(ctx context.Context, n *local.Node, static *settings.Values) error {
	if err := n.Supervisor.Await(ctx, func(view *supervisor.View) bool { return view.Format() >= metadata.Format2 }); err != nil {
		return err
	}
	own := metadata.NodeDefaults{Settings: static.Defaults()}
	for {
		view := n.View()
		known, published := view.Defaults[n.ID]
		if published && maps.Equal(known.Settings, own.Settings) {
			return nil
		}
		record := &metadata.PublishDefaults{Node: n.ID, Epoch: n.Membership.Epoch(view.Image), Defaults: own}
		if _, err := n.Propose(ctx, record); err == nil {
			return nil
		}
		if !pause.For(ctx, publishRetryInterval) {
			return ctx.Err()
		}
	}
}

// WarnOfDisagreements logs the defaults in which the nodes differ, until ctx ends.
func WarnOfDisagreements(ctx context.Context, n *local.Node) {
	var warned []string
	hasChanged := func(view *supervisor.View) bool { return !slices.Equal(view.Settings.Disagreements(), warned) }
	for n.Supervisor.Await(ctx, hasChanged) == nil && pause.For(ctx, disagreementPatience) {
		standing := n.Settings().Disagreements()
		for _, sentence := range standing {
			if !slices.Contains(warned, sentence) {
				n.Log.Warn().Msg(sentence)
			}
		}
		warned = standing
	}
}
