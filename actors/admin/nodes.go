package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Unregister forgets a node that has left for good. A broker that also votes stays a voter.
func Unregister(ctx context.Context, n *local.Node, id metadata.NodeID) error {
	// The quorum comes first, because only the registration shows that there is something to retry.
	view, err := n.Confirm(ctx)
	if err != nil {
		return err
	}
	node := view.Nodes[id]
	err = n.Quorum.Forget(ctx, quorum.NodeID(id))
	if votes := errors.Is(err, kerr.InvalidRequest); err != nil && (!votes || (node != nil && !node.Broker)) {
		return err
	}
	_, err = n.Propose(ctx, &metadata.UnregisterNode{Node: id})
	return err
}

// AcceptedFormat returns the newest format that a node with these settings lets its cluster rise to.
func AcceptedFormat(values *settings.Values) metadata.Format {
	if settings.TarnFormatMax.IsSet(values) {
		return min(metadata.Format(settings.TarnFormatMax.Of(values)), metadata.NewestFormat)
	}
	return metadata.NewestFormat
}

// SettleFormat raises the cluster's format if this node was the last that it waited for. So a new
// cluster has the newest before it serves. If that fails, the quorum's leader does it.
func SettleFormat(ctx context.Context, n *local.Node) {
	if raise := n.View().DueRaise(); raise != nil {
		_, _ = n.Propose(ctx, raise)
	}
	if format := n.View().Format(); format > AcceptedFormat(n.Settings()) {
		n.Log.Warn().Uint8("format", uint8(format)).
			Msg("tarn.format.max comes too late: the cluster has a newer format already, and cannot be rolled back")
	}
}
