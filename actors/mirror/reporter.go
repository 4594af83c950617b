package mirror

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

const (
	// reportInterval is the least time between two reports, but for the one that a promotion waits for.
	reportInterval = time.Second
	// groupsPatience is how long following the groups may fail before that is reported.
	groupsPatience = 10 * time.Second
)

// reporter is the part of a copier that tells the cluster how the broker stands, whenever that has changed.
type reporter struct {
	*copier
	reporting  bool
	reportedAt time.Time

	groups             groupsFollowed
	groupsFailingSince time.Time
}

func (r *reporter) noteGroups(now time.Time, followed groupsFollowed) {
	if r.groups.err == nil {
		r.groupsFailingSince = now
	}
	r.groups = followed
}

func (r *reporter) look(now time.Time) {
	if r.reporting {
		return
	}
	last, drained := r.mirror.Reports[r.Node.ID], r.drained()
	awaited := drained != nil && (last == nil || !reflect.DeepEqual(drained, last.Drained))
	if !awaited && now.Sub(r.reportedAt) < reportInterval {
		return
	}
	r.reportedAt = now
	report := &metadata.MirrorReport{
		NodeEpoch: r.Node.Membership.Epoch(r.view.Image), Partitions: len(r.ordered), Topics: r.lags(now), Drained: drained,
	}
	if r.groups.err != nil && now.Sub(r.groupsFailingSince) >= groupsPatience && r.mirror.Copies() {
		report.Problem = shortened(r.groups.err)
	}
	if reflect.DeepEqual(report, last) {
		return
	}
	r.reporting = true
	record := &metadata.ReportMirror{Name: r.name, Started: r.started, Node: r.Node.ID, Report: report}
	r.begin(func(ctx context.Context) func() {
		_, _ = r.Node.Propose(ctx, record) // If it fails, the next look finds the same difference.
		return func() { r.reporting = false }
	})
}

// lags leaves out the topics of which there is nothing to say.
func (r *reporter) lags(now time.Time) (lags []metadata.MirrorLag) {
	var lag metadata.MirrorLag
	for i, t := range r.ordered {
		if !t.isHalted() {
			t.cursor.AddTo(&lag, now, t.id.Index)
		}
		if i+1 < len(r.ordered) && r.ordered[i+1].id.Topic == t.id.Topic {
			continue
		}
		if lag != (metadata.MirrorLag{}) {
			lag.Topic = t.id.Topic
			lags = append(lags, lag)
		}
		lag = metadata.MirrorLag{}
	}
	return lags
}

// drained returns nil until the broker has done all that a promotion asks of it.
func (r *reporter) drained() *metadata.Drained {
	if !r.mirror.IsDraining() || slices.ContainsFunc(r.ordered, func(t *track) bool { return t.drained == nil }) {
		return nil
	}
	drained := &metadata.Drained{Round: r.mirror.Round}
	if !r.mirror.Promotion.Forced {
		if r.groups.round != r.mirror.Round || r.groups.err != nil {
			return nil
		}
		drained.Coordinators = r.groups.coordinators
	}
	for _, t := range r.ordered {
		drained.Ends = append(drained.Ends, *t.drained)
	}
	return drained
}

// shortened returns an error's text as the metadata keeps it.
func shortened(err error) string { return fmt.Sprintf("%.1000s", err) }
