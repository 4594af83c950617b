package partition

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/cleaner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
)

const (
	// concurrentCleanings is more than one so that a large partition does not hold up all others.
	concurrentCleanings = 2

	shortestCleanerBackoff = 10 * time.Millisecond
	backoffsAfterFailure   = 20
)

var errNotDue = errors.New("the replica is no longer due for cleaning")

// Cleaners bounds and counts the key cleaning of one broker's classic replicas.
type Cleaners struct {
	turns        *semaphore.Weighted
	runs         *prometheus.CounterVec
	removedBytes prometheus.Counter
}

// NewCleaners returns what a broker's replicas share for cleaning.
func NewCleaners(metrics prometheus.Registerer) *Cleaners {
	return &Cleaners{
		turns: semaphore.NewWeighted(concurrentCleanings),
		runs: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_log_cleaner_runs_total",
			Help: "Runs of the key cleaner over classic replicas: finished, abandoned or failed.",
		}, []string{"outcome"}),
		removedBytes: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "tarn_log_cleaner_removed_bytes_total", Help: "Bytes that the key cleaner has removed from classic replicas.",
		}),
	}
}

// logCleaner does the log compaction of a replica, with one run at a time.
type logCleaner struct {
	part
	alarm     *shell.Alarm
	notBefore time.Time
	cancel    context.CancelFunc // Set while a run is under way or waits for its turn.
	running   sync.WaitGroup
	withheld  cleaner.Withheld // By the last run, for replicas that are behind.
	raising   bool             // A new CopiedTo is with the controller.
	reserve   reserve
}

// abandon tells a run to stop. It installs nothing from now on.
func (c *logCleaner) abandon() {
	if c.cancel != nil {
		c.cancel()
	}
}

func (c *logCleaner) backoff() time.Duration {
	return max(settings.LogCleanerBackoff.Of(c.assigned.Broker), shortestCleanerBackoff)
}

// schedule reports whether the replica is to be cleaned at all. Only then does it keep a timer.
func (c *logCleaner) schedule() bool {
	if c.log == nil || !c.assigned.Topic.Compact || !settings.LogCleanerEnable.Of(c.assigned.Broker) {
		c.abandon()
		return false
	}
	c.alarm.RingIn(c.backoff())
	return true
}

// consider closes an active segment that has waited long enough, and starts a run if one is due.
func (c *logCleaner) consider() {
	if !c.schedule() {
		return
	}
	topic, now := c.assigned.Topic, time.Now()
	if err := c.log.RollIfOlder(min(topic.SegmentMs, topic.MaxCompactionLagMs), now.UnixMilli()); err != nil {
		_ = c.head.diskError(err)
		if c.log == nil {
			return
		}
	}
	c.head.syncer.consider(now)
	c.raiseCopiedTo()
	if _, due := c.due(now); !due || c.cancel != nil || now.Before(c.notBefore) {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	c.spawn(&c.running, func() chore {
		err := c.clean(ctx)
		return func() { c.cleaned(err, ctx.Err() != nil) }
	})
}

func (c *logCleaner) due(now time.Time) (upTo batch.Offset, due bool) {
	// A move's copy may hold a value whose tombstone it has yet to reach. And until the broker has
	// registered, the topic's settings may be stale. A damaged log stays as like the others as it is.
	if c.head.mover.move != nil || c.assigned.NodeEpoch == 0 || c.head.repairer.unsound || c.head.resumer.attempt != nil {
		return 0, false
	}
	c.lookAtBody()
	if c.isOffloaded() { // Its body is cleaned instead: see localStart.
		return 0, false
	}
	limit := c.reserve.limit(now, c.deletableTo())
	if c.assigned.Topic.Table.Enable { // The table is to have every record.
		limit = c.deletableTo()
	}
	var pieces []cleaner.Piece
	for _, segment := range c.log.Cleanable() {
		if segment.End > limit {
			break
		}
		pieces = append(pieces, cleaner.Piece(segment))
	}
	progress := c.withheld.Apply(cleaner.Progress(c.log.CleanProgress()), c.deletionLimit())
	return cleaner.Due(c.assigned.Topic, progress, pieces, now.UnixMilli())
}

// cleaningPlan is all that a run's goroutine may know of the replica.
type cleaningPlan struct {
	segments      *locallog.Cleaning
	topic         *settings.Topic
	progress      cleaner.Progress
	start, upTo   batch.Offset
	deletionLimit batch.Offset
	// searchFrom is where the batches begin that may have to be reserved.
	searchFrom  batch.Offset
	memoryBytes int64
	nowMs       int64
}

func (c *logCleaner) plan() (cleaningPlan, error) {
	now := time.Now()
	upTo, due := c.due(now)
	if !due {
		return cleaningPlan{}, errNotDue
	}
	return cleaningPlan{
		segments: c.log.BeginCleaning(upTo), topic: c.assigned.Topic, progress: cleaner.Progress(c.log.CleanProgress()),
		start: c.log.Start(), upTo: upTo, deletionLimit: c.deletionLimit(), nowMs: now.UnixMilli(),
		searchFrom:  c.reserve.searchFrom(now, c.deletableTo()),
		memoryBytes: settings.LogCleanerDedupeBufferSize.Of(c.assigned.Broker) / concurrentCleanings,
	}, nil
}

// clean is one run, on its own goroutine. It plans only when its turn has come.
func (c *logCleaner) clean(ctx context.Context) error {
	shared := c.env.Cleaners
	if err := shared.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer shared.turns.Release(1)

	var p cleaningPlan
	if err := c.inActor(ctx, func() (err error) { p, err = c.plan(); return err }); err != nil {
		return err
	}
	if err := c.spareReserved(ctx, p); err != nil {
		return err
	}
	run, err := cleaner.Begin(ctx, p.topic, p.progress, p.start, p.upTo,
		p.segments.Scan, p.segments.Aborted, p.memoryBytes, p.nowMs)
	if err != nil {
		return err
	}
	run.KeepDeletionsFrom(p.deletionLimit)
	err = p.segments.Rewrite(ctx, run.End(), run.Filter, func(r *locallog.Replacement) error {
		return c.inActor(ctx, func() error {
			if err := c.log.Install(r); err != nil {
				return err
			}
			shared.removedBytes.Add(float64(max(r.SavedBytes(), 0)))
			c.head.syncer.consider(time.Now())
			return nil
		})
	})
	if err != nil {
		return err
	}
	return c.inActor(ctx, func() error {
		defer c.head.syncer.consider(time.Now())
		c.withheld = run.Withheld()
		return c.log.FinishCleaning(p.segments, locallog.CleanProgress(run.Progress()))
	})
}

// inActor has the actor take a step of a run, and waits for it. Only the actor cancels a run, so
// the step is either taken whole before inActor returns, or never.
func (c *logCleaner) inActor(ctx context.Context, step func() error) error {
	done := make(chan error, 1)
	c.later(func() {
		if ctx.Err() == nil {
			done <- step()
		}
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// cleaned takes note of a run's end. A failed run leaves the log as usable as it was.
func (c *logCleaner) cleaned(err error, canceled bool) {
	runs := c.env.Cleaners.runs
	c.cancel()
	c.cancel = nil
	switch {
	case err == nil:
		runs.WithLabelValues("finished").Inc()
	case errors.Is(err, errNotDue):
	case canceled || errors.Is(err, locallog.ErrInterrupted):
		runs.WithLabelValues("abandoned").Inc()
	default:
		runs.WithLabelValues("failed").Inc()
		pause := backoffsAfterFailure * c.backoff()
		c.notBefore = time.Now().Add(pause)
		c.logger.Error().Err(err).Dur("retry_in", pause).Msg("cannot clean the log")
		c.head.repairer.suspectDamage(err)
	}
}
