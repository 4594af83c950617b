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
			Name: "tarn_log_cleaner_runs_total", Help: "Runs of the key cleaner over classic replicas: finished, abandoned or failed.",
		}, []string{"outcome"}),
		removedBytes: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "tarn_log_cleaner_removed_bytes_total", Help: "Bytes that the key cleaner has removed from classic replicas.",
		}),
	}
}

// cleaningState is what a replica knows about compacting its log by key.
type cleaningState struct {
	alarm     *shell.Alarm
	notBefore time.Time
	cancel    context.CancelFunc // Set while a run is under way or waits for its turn.
	running   sync.WaitGroup
	withheld  cleaner.Withheld // By the last run, for replicas that are behind.
	raising   bool             // A new CopiedTo is with the controller.
}

// abandon tells a run to stop. It installs nothing from now on.
func (c *cleaningState) abandon() {
	if c.cancel != nil {
		c.cancel()
	}
}

func (a *classic) cleanerBackoff() time.Duration {
	return max(settings.LogCleanerBackoff.Of(a.assigned.Broker), shortestCleanerBackoff)
}

// scheduleCleaning reports whether the replica is to be cleaned at all. Only then does it keep a timer.
func (a *classic) scheduleCleaning() bool {
	if a.log == nil || !a.assigned.Topic.Compact || !settings.LogCleanerEnable.Of(a.assigned.Broker) {
		a.cleaning.abandon()
		return false
	}
	a.cleaning.alarm.RingIn(a.cleanerBackoff())
	return true
}

// considerCleaning closes an active segment that has waited long enough, and starts a run if one is due.
func (a *classic) considerCleaning() {
	if !a.scheduleCleaning() {
		return
	}
	c, topic, now := &a.cleaning, a.assigned.Topic, time.Now()
	if err := a.log.RollIfOlder(min(topic.SegmentMs, topic.MaxCompactionLagMs), now.UnixMilli()); err != nil {
		if _ = a.diskError(err); a.log == nil {
			return
		}
	}
	a.considerSync(now)
	a.raiseCopiedTo()
	if _, due := a.cleaningDue(now); !due || c.cancel != nil || now.Before(c.notBefore) {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	c.running.Go(func() {
		err := a.clean(ctx)
		a.later(func() { a.cleaned(err, ctx.Err() != nil) })
	})
}

func (a *classic) cleaningDue(now time.Time) (upTo batch.Offset, due bool) {
	// A move's copy may hold a value whose tombstone it has yet to reach. And until the broker has
	// registered, the topic's settings may be stale. A damaged log stays as like the others as it is.
	if a.move != nil || a.assigned.NodeEpoch == 0 || a.damage.unsound {
		return 0, false
	}
	var pieces []cleaner.Piece
	for _, segment := range a.log.Cleanable() {
		pieces = append(pieces, cleaner.Piece(segment))
	}
	progress := a.cleaning.withheld.Apply(cleaner.Progress(a.log.CleanProgress()), a.deletionLimit())
	return cleaner.Due(a.assigned.Topic, progress, pieces, now.UnixMilli())
}

// cleaningPlan is all that a run's goroutine may know of the replica.
type cleaningPlan struct {
	segments      *locallog.Cleaning
	topic         *settings.Topic
	progress      cleaner.Progress
	start, upTo   batch.Offset
	deletionLimit batch.Offset
	memoryBytes   int64
	nowMs         int64
}

func (a *classic) planCleaning() (cleaningPlan, error) {
	now := time.Now()
	upTo, due := a.cleaningDue(now)
	if !due {
		return cleaningPlan{}, errNotDue
	}
	return cleaningPlan{
		segments: a.log.BeginCleaning(upTo), topic: a.assigned.Topic, progress: cleaner.Progress(a.log.CleanProgress()),
		start: a.log.Start(), upTo: upTo, deletionLimit: a.deletionLimit(), nowMs: now.UnixMilli(),
		memoryBytes: settings.LogCleanerDedupeBufferSize.Of(a.assigned.Broker) / concurrentCleanings,
	}, nil
}

// clean is one run, on its own goroutine. It plans only when its turn has come.
func (a *classic) clean(ctx context.Context) error {
	shared := a.env.Cleaners
	if err := shared.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer shared.turns.Release(1)

	var p cleaningPlan
	if err := a.inActor(ctx, func() (err error) { p, err = a.planCleaning(); return err }); err != nil {
		return err
	}
	run, err := cleaner.Begin(ctx, p.topic, p.progress, p.start, p.upTo, p.segments.Scan, p.segments.Aborted, p.memoryBytes, p.nowMs)
	if err != nil {
		return err
	}
	run.KeepDeletionsFrom(p.deletionLimit)
	err = p.segments.Rewrite(ctx, run.End(), run.Filter, func(r *locallog.Replacement) error {
		return a.inActor(ctx, func() error {
			if err := a.log.Install(r); err != nil {
				return err
			}
			shared.removedBytes.Add(float64(max(r.SavedBytes(), 0)))
			a.considerSync(time.Now())
			return nil
		})
	})
	if err != nil {
		return err
	}
	return a.inActor(ctx, func() error {
		defer a.considerSync(time.Now())
		a.cleaning.withheld = run.Withheld()
		return a.log.FinishCleaning(p.segments, locallog.CleanProgress(run.Progress()))
	})
}

// inActor has the actor take a step of a run, and waits for it. Only the actor cancels a run, so
// the step is either taken whole before inActor returns, or never.
func (a *classic) inActor(ctx context.Context, step func() error) error {
	done := make(chan error, 1)
	a.later(func() {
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
func (a *classic) cleaned(err error, canceled bool) {
	c, runs := &a.cleaning, a.env.Cleaners.runs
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
		pause := backoffsAfterFailure * a.cleanerBackoff()
		c.notBefore = time.Now().Add(pause)
		a.logger.Error().Err(err).Dur("retry_in", pause).Msg("cannot clean the log")
		a.suspectDamage(err)
	}
}
