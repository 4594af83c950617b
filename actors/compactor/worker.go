package compactor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/tables"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/cleaner"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/compaction/reclaimer"
	"github.com/tarnlog/tarn/compaction/rewriter"
)

const (
	rewritingLane, cleaningLane = 0, 1
	// maxConflicts is how often a pass plans again because another compactor claimed its job first.
	maxConflicts = 8
	// A flush that spans two sweeps is refused, so only an explicit setting makes them more frequent.
	minImpliedSweepInterval = 10 * time.Second
)

// worker does the chores, on goroutines. It has no way to the actor's state.
type worker struct {
	Config
	reclaimer *reclaimer.Reclaimer
	compacted compactedTopics // Only clean touches it.
}

func (w *worker) rewriter(s standing, lane uint8) *rewriter.Rewriter {
	return &rewriter.Rewriter{Worker: sequencer.Worker{Node: w.Node, Epoch: s.epoch, Lane: lane}, Reader: w.Reader, Propose: w.Propose}
}

func (w *worker) planner(r *rewriter.Rewriter) *planner.Planner {
	p := planner.New(w.State.Survey(), r.Worker, w.Reader.Damage.Recent())
	p.JobBytes = w.Settings().ObjectMemory(planner.MaxJobBytes)
	return p
}

// topicSettings returns a function that resolves each topic's settings once.
func (w *worker) topicSettings() func(*metadata.Topic) *settings.Topic {
	values, resolved := w.Settings(), map[*metadata.Topic]*settings.Topic{}
	// Whether this node could write a table does not matter: another may.
	forbidden := tables.WritersOf(w.State.Image(), w.Node, values, false).Forbidden
	return func(topic *metadata.Topic) *settings.Topic {
		if resolved[topic] == nil {
			resolved[topic] = values.Topic(topic.Configs)
			resolved[topic].Table.Enable = topic.Table != "" && !forbidden
		}
		return resolved[topic]
	}
}

// pass consolidates the WAL as it is now, then merges and purges. Those two get one job each and
// then the rest of the interval, so that neither they nor the WAL can starve.
func (w *worker) pass(ctx context.Context, s standing) (idleUntilMs int64, err error) {
	r, began := w.rewriter(s, rewritingLane), time.Now()
	defer r.Close()
	interval := settings.TarnCompactionInterval.Of(s.values)
	// An object is rewritten early enough for its deletion to meet the deadline.
	purgeAge := settings.TarnCompactionPurgeDeadline.Of(s.values) - settings.TarnObjectDeleteDelay.Of(s.values) - 3*interval
	consolidate := func(p *planner.Planner) *planner.Job { return p.Consolidate(s.applied) }
	purge := func(p *planner.Planner) *planner.Job { return p.Purge(began.Add(-purgeAge).UnixMilli()) }

	// One kind of job that keeps failing must not hold up the others.
	consolidateMs, unconsolidated := w.rewrite(ctx, r, consolidate, time.Time{})
	mergeMs, unmerged := w.rewrite(ctx, r, (*planner.Planner).Merge, began.Add(interval))
	purgeMs, unpurged := w.rewrite(ctx, r, purge, began.Add(interval))
	if purgeMs != 0 { // It is when the oldest waste began.
		purgeMs += purgeAge.Milliseconds()
	}
	return min(consolidateMs, mergeMs, purgeMs), errors.Join(unconsolidated, unmerged, unpurged, w.dropStaleClaim(ctx, r))
}

// rewrite does the jobs that plan finds. Past the deadline, if there is one, it does only the first.
func (w *worker) rewrite(
	ctx context.Context, r *rewriter.Rewriter, plan func(*planner.Planner) *planner.Job, deadline time.Time,
) (idleUntilMs int64, err error) {
	for conflicts := 0; conflicts < maxConflicts && w.standing().shares(); {
		p := w.planner(r)
		job := plan(p)
		if job == nil {
			return p.IdleUntilMs, nil
		}
		report, err := r.Rewrite(ctx, job)
		if errors.Is(err, metadata.ErrConflict) {
			conflicts++
			continue
		}
		w.Metrics.count(job.Kind, report, err)
		if err != nil || (!deadline.IsZero() && !time.Now().Before(deadline)) {
			return 0, err
		}
		if report.WrittenBytes == 0 { // All of it was damaged or gone.
			conflicts++
		}
	}
	return 0, nil
}

// clean goes once through the partitions whose keys are due for cleaning.
func (w *worker) clean(ctx context.Context, s standing) (idleUntilMs int64, err error) {
	r, settingsOf := w.rewriter(s, cleaningLane), w.topicSettings()
	defer r.Close()
	if !settings.LogCleanerEnable.Of(s.values) || !w.compacted.existIn(s.image, s.values) {
		return planner.Never, w.dropStaleClaim(ctx, r)
	}
	var after *metadata.PartitionID
	var bad error
	for conflicts := 0; conflicts < maxConflicts && w.standing().shares(); {
		now, known := w.AgreedTime(ctx) // It ends tables' holds.
		if !known {
			break
		}
		p := w.planner(r)
		job := p.Clean(after, settingsOf, now.UnixMilli())
		if job == nil {
			idleUntilMs = p.IdleUntilMs // If there was a job before, it has changed the standing.
			break
		}
		report, err := r.Clean(ctx, job, rewriter.Cleaning{
			Survey: p.Survey, SettingsOf: settingsOf, MemoryBytes: settings.LogCleanerDedupeBufferSize.Of(w.Settings()),
		})
		if errors.Is(err, metadata.ErrConflict) {
			conflicts++
			continue
		}
		w.Metrics.count(job.Kind, report, err)
		if errors.Is(err, cleaner.ErrBadBatch) {
			bad = err
		} else if err != nil {
			return 0, err
		}
		after = &job.Runs[len(job.Runs)-1].Partition
	}
	return idleUntilMs, errors.Join(bad, w.dropStaleClaim(ctx, r))
}

// compactedTopics remembers whether any topic in the bucket is log compacted, as finding out means a look at each.
type compactedTopics struct {
	among metadata.ByTopic[*metadata.Topic]
	under *settings.Values
	exist bool
}

func (known *compactedTopics) existIn(image *metadata.Image, values *settings.Values) bool {
	if known.among == image.Topics && known.under == values {
		return known.exist
	}
	*known = compactedTopics{among: image.Topics, under: values}
	for topic := range image.Topics.Values() {
		if slices.ContainsFunc(topic.Partitions, (*metadata.Partition).HasBody) && values.Topic(topic.Configs).Compact {
			known.exist = true
			break
		}
	}
	return known.exist
}

// dropStaleClaim ends a job whose own ending was lost. It would hold the fence back for ever.
func (w *worker) dropStaleClaim(ctx context.Context, r *rewriter.Rewriter) (err error) {
	if slices.ContainsFunc(w.State.Summary().Jobs, func(job sequencer.Job) bool { return job.Worker == r.Worker }) {
		_, err = w.Propose(ctx, &sequencer.EndJob{Worker: r.Worker})
	}
	return err
}

func (w *worker) retain(ctx context.Context, _ standing) (idleUntilMs int64, err error) {
	now, known := w.AgreedTime(ctx)
	if !known {
		return 0, nil // Nothing could be committed either.
	}
	return w.reclaimer.Retain(ctx, now, w.topicSettings())
}

func (w *worker) reclaim(ctx context.Context, _ standing) error {
	due, diedBy := w.reclaimer.Due(settings.TarnObjectDeleteDelay.Of(w.Settings()))
	if len(due) > 0 {
		if err := w.AgreedTime.Check(ctx); err != nil {
			return err
		}
	}
	if err := w.Copier.Reach(ctx, diedBy); err != nil { // Or a recovery would point to them.
		return err
	}
	deleted, err := w.reclaimer.Delete(ctx, due)
	w.Metrics.deleted.WithLabelValues("dead").Add(float64(deleted))
	return err
}

// sweepInterval is short enough for an orphan, which may hold copies of deleted records, to meet the
// purge deadline.
func sweepInterval(values *settings.Values) time.Duration {
	return min(settings.TarnObjectSweepInterval.Of(values), max(settings.TarnCompactionPurgeDeadline.Of(values)/3, minImpliedSweepInterval))
}

// sweep goes by the time of the last fence in the raft state, so that restarts do not put it off.
func (w *worker) sweep(ctx context.Context, _ standing) error {
	summary := w.State.Summary()
	if age := time.Since(time.UnixMilli(summary.FencedMs)); !w.usesBucket() || summary.Held || age.Abs() < sweepInterval(w.Settings()) {
		return nil
	}
	// A copy from before a recovery may point to objects that the recovered ledger lacks.
	if err := w.Copier.Reach(ctx, state.EraStart(summary.Applied)); err != nil {
		return err
	}
	swept, err := w.reclaimer.Sweep(ctx)
	w.Metrics.deleted.WithLabelValues("orphan").Add(float64(swept))
	if swept > 0 {
		w.Log.Info().Int("objects", swept).Msg("swept up objects that were never committed")
	}
	return err
}

// usesBucket reports whether the cluster has a partition with a body, has had one, or has schemas.
func (w *worker) usesBucket() bool {
	return w.State.Summary().Applied > 0 || w.State.Image().HasBodies() || w.State.Image().Registry.IsUsed()
}

// copyState runs on every node, so that one that has lost the duty lets go of it.
func (w *worker) copyState(ctx context.Context, s standing) error {
	switch {
	case !s.first:
		w.Copier.Resign()
	case w.Copier.Begun() || w.usesBucket():
		return w.Copier.Copy(ctx)
	}
	return nil
}
