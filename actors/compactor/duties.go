package compactor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/cleaner"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/compaction/rewriter"
)

// The functions in this file run on goroutines, and touch none of the actor's state.

const (
	rewritingLane, cleaningLane = 0, 1
	// maxConflicts is how often a pass plans again because another compactor claimed its job first.
	maxConflicts = 8
	// A flush that spans two sweeps is refused, so only an explicit setting makes them more frequent.
	minImpliedSweepInterval = 10 * time.Second
)

func (c *compactor) rewriter(s standing, lane uint8) *rewriter.Rewriter {
	return &rewriter.Rewriter{Worker: sequencer.Worker{Node: c.Node, Epoch: s.epoch, Lane: lane}, Reader: c.Reader, Propose: c.Propose}
}

func (c *compactor) planner(r *rewriter.Rewriter) *planner.Planner {
	return planner.New(c.State.Survey(), r.Worker, c.Reader.Damage.Recent())
}

// pass consolidates the WAL as it is now, then merges and purges. Those two get one job each and
// then the rest of the interval, so that neither they nor the WAL can starve.
func (c *compactor) pass(ctx context.Context, s standing) error {
	values, r, began, upTo := c.Settings(), c.rewriter(s, rewritingLane), time.Now(), c.State.Summary().Applied
	defer r.Close()
	interval := settings.TarnCompactionInterval.Of(values)
	// An object is rewritten early enough for its deletion to meet the deadline.
	purgeAge := settings.TarnCompactionPurgeDeadline.Of(values) - settings.TarnObjectDeleteDelay.Of(values) - 3*interval
	var failures error // One kind of job that keeps failing must not hold up the others.
	for step, plan := range []func(*planner.Planner) *planner.Job{
		func(p *planner.Planner) *planner.Job { return p.Consolidate(upTo) },
		(*planner.Planner).Merge,
		func(p *planner.Planner) *planner.Job { return p.Purge(began.Add(-purgeAge).UnixMilli()) },
	} {
		for done, conflicts := 0, 0; conflicts < maxConflicts && c.standing().shares() && (step == 0 || done == 0 || time.Since(began) < interval); {
			job := plan(c.planner(r))
			if job == nil {
				break
			}
			report, err := r.Rewrite(ctx, job)
			if errors.Is(err, metadata.ErrConflict) {
				conflicts++
				continue
			}
			if c.Metrics.count(job.Kind, report, err); err != nil {
				failures = errors.Join(failures, err)
				break
			}
			if done++; report.WrittenBytes == 0 { // All of it was damaged or gone.
				conflicts++
			}
		}
	}
	return errors.Join(failures, c.dropStaleClaim(ctx, r))
}

// clean goes once through the partitions whose keys are due for cleaning.
func (c *compactor) clean(ctx context.Context, s standing) error {
	r, settingsOf := c.rewriter(s, cleaningLane), c.topicSettings()
	enabled := settings.LogCleanerEnable.Of(c.Settings())
	defer r.Close()
	var after *metadata.PartitionID
	var bad error
	hasWork := func() bool { return c.compacted.existIn(c.State.Image(), c.Settings()) }
	for conflicts := 0; enabled && conflicts < maxConflicts && c.standing().shares() && hasWork(); {
		now, known := c.AgreedTime(ctx) // It ends tables' holds.
		if !known {
			break
		}
		p := c.planner(r)
		job := p.Clean(after, settingsOf, now.UnixMilli())
		if job == nil {
			break
		}
		report, err := r.Clean(ctx, job, rewriter.Cleaning{
			Survey: p.Survey, SettingsOf: settingsOf, MemoryBytes: settings.LogCleanerDedupeBufferSize.Of(c.Settings()),
		})
		if errors.Is(err, metadata.ErrConflict) {
			conflicts++
			continue
		}
		if c.Metrics.count(job.Kind, report, err); errors.Is(err, cleaner.ErrBadBatch) {
			bad = err
		} else if err != nil {
			return err
		}
		after = &job.Runs[len(job.Runs)-1].Partition
	}
	return errors.Join(bad, c.dropStaleClaim(ctx, r))
}

// compactedTopics remembers whether any diskless topic is log compacted, as finding out means a look at each.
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
		if topic.Diskless && values.Topic(topic.Configs).Compact {
			known.exist = true
			break
		}
	}
	return known.exist
}

// dropStaleClaim ends a job whose own ending was lost. It would hold the fence back for ever.
func (c *compactor) dropStaleClaim(ctx context.Context, r *rewriter.Rewriter) (err error) {
	if slices.ContainsFunc(c.State.Summary().Jobs, func(job sequencer.Job) bool { return job.Worker == r.Worker }) {
		_, err = c.Propose(ctx, &sequencer.EndJob{Worker: r.Worker})
	}
	return err
}

func (c *compactor) retain(ctx context.Context, _ standing) error {
	now, known := c.AgreedTime(ctx)
	if !known {
		return nil // Nothing could be committed either.
	}
	return c.reclaimer.Retain(ctx, now, c.topicSettings())
}

func (c *compactor) reclaim(ctx context.Context, _ standing) error {
	due, diedBy := c.reclaimer.Due(settings.TarnObjectDeleteDelay.Of(c.Settings()))
	if len(due) > 0 {
		if err := c.checkClock(ctx); err != nil {
			return err
		}
	}
	if err := c.Copier.Reach(ctx, diedBy); err != nil { // Or a recovery would point to them.
		return err
	}
	deleted, err := c.reclaimer.Delete(ctx, due)
	c.Metrics.deleted.WithLabelValues("dead").Add(float64(deleted))
	return err
}

// maxClockLead is how far a node's clock may be ahead of every voter's while it deletes by that clock.
const maxClockLead = 30 * time.Second

// checkClock keeps a node whose clock is ahead from deleting what readers may still be using.
func (c *compactor) checkClock(ctx context.Context) error {
	own := time.Now()
	agreed, known := c.AgreedTime(ctx)
	if lead := own.Sub(agreed); known && lead > maxClockLead {
		return fmt.Errorf("this node's clock is %v ahead of the voters'", lead.Round(time.Second))
	}
	return nil
}

// sweepInterval is short enough for an orphan, which may hold copies of deleted records, to meet the
// purge deadline.
func sweepInterval(values *settings.Values) time.Duration {
	return min(settings.TarnObjectSweepInterval.Of(values), max(settings.TarnCompactionPurgeDeadline.Of(values)/3, minImpliedSweepInterval))
}

// sweep goes by the time of the last fence in the raft state, so that restarts do not put it off.
func (c *compactor) sweep(ctx context.Context, _ standing) error {
	summary := c.State.Summary()
	if age := time.Since(time.UnixMilli(summary.FencedMs)); !c.usesBucket() || summary.Held || age.Abs() < sweepInterval(c.Settings()) {
		return nil
	}
	// A copy from before a recovery may point to objects that the recovered ledger lacks.
	if err := c.Copier.Reach(ctx, state.EraStart(summary.Applied)); err != nil {
		return err
	}
	swept, err := c.reclaimer.Sweep(ctx)
	if c.Metrics.deleted.WithLabelValues("orphan").Add(float64(swept)); swept > 0 {
		c.Log.Info().Int("objects", swept).Msg("swept up objects that were never committed")
	}
	return err
}
