package actors

import (
	"context"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
)

// acceptedFormat returns the newest format that a node with these settings lets its cluster rise to.
func acceptedFormat(values *settings.Values) metadata.Format {
	if settings.TarnFormatMax.IsSet(values) {
		return min(metadata.Format(settings.TarnFormatMax.Of(values)), metadata.NewestFormat)
	}
	return metadata.NewestFormat
}

// settleFormat raises the cluster's format if this node was the last that it waited for. So a new
// cluster has the newest before it serves. If that fails, the quorum's leader does it.
func (s *System) settleFormat(ctx context.Context) {
	if raise := s.View().DueRaise(); raise != nil {
		_, _ = s.Propose(ctx, raise)
	}
	if format := s.View().Format(); format > acceptedFormat(s.config.Settings) {
		s.config.Log.Warn().Uint8("format", uint8(format)).
			Msg("tarn.format.max comes too late: the cluster has a newer format already, and cannot be rolled back")
	}
}
