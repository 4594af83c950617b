package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/table"
	"github.com/tarnlog/tarn/compaction/planner"
)

const (
	// appendPatience keeps a table that is catching up from holding its turn against the others.
	appendPatience = 4 * time.Second
	// Of the appends that run at once, only a few may have more than lightBytes to read.
	concurrentAppends, heavyAppends, lightBytes = 16, 4, 1 << 20
)

// worker works on tables, on goroutines. It has no way to the actor's state.
type worker struct {
	Config
	appends, heavy, merges *semaphore.Weighted
}

func newWorker(config Config) *worker {
	slots := semaphore.NewWeighted
	return &worker{Config: config, appends: slots(concurrentAppends), heavy: slots(heavyAppends), merges: slots(1)}
}

// append makes one append, after a step of any retry, and tells the cluster how far the table has got.
// The outcome is not current while the retry has more steps to make. It brings retry and s up to date.
func (w *worker) append(
	ctx context.Context, id metadata.TopicID, t *table.Table, retry *tableRetry, s *status,
) (*table.Outcome, error) {
	began := time.Now()
	retrying := retry.follow(w.State.Image(), id, t) // The source's settings are no older than the request.
	source, backlog, exists := table.SourceOf(w.State, w.Reader, id, w.Settings())
	if !exists {
		return nil, nil
	}
	progress, begun := w.State.Image().Progress.Lookup(id)
	if !begun { // From here on, what is deleted before it is read counts as lost.
		progress = metadata.TableProgress{Table: t.Name, CurrentMs: began.UnixMilli()}
		for _, span := range source.Partitions {
			progress.Cursors = append(progress.Cursors, span.Start)
		}
		if _, err := w.Propose(ctx, &metadata.ReportTable{Topic: id, Progress: progress}); err != nil {
			return nil, unlessConflict(err)
		}
		source.Owed = progress.Cursors
	}
	if progress.Table != t.Name {
		return nil, nil
	}

	var outcome *table.Outcome
	source.Patience = appendPatience
	queues := []*semaphore.Weighted{w.appends}
	readsFiles := backlog > 0 && source.Settings.Identity() != "" && !t.IsIndexed()
	if backlog > lightBytes || retrying || t.IsWidening() || readsFiles {
		queues = []*semaphore.Weighted{w.heavy, w.appends}
	}
	err := inTurn(ctx, queues, func() (err error) {
		if backlog > 0 {
			if err := w.secureOffsets(ctx); err != nil {
				return err
			}
		}
		var unretried error // It does not hold up new records.
		if retrying {
			unretried = retry.step(ctx, source)
		}
		outcome, err = t.Append(ctx, source)
		return cmp.Or(err, unretried)
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	report := &metadata.ReportTable{Topic: id, Progress: progress}
	next := &report.Progress
	next.Problem, next.Rewind, next.Final = "", nil, nil
	if err != nil {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		next.Problem = shorten(firstLine)
		w.Metrics.errors.WithLabelValues("append").Inc()
	}
	if outcome != nil {
		noteOutcome(next, outcome, retry, w.State.Image().Format())
		report.Rewound = err == nil && source.Rewind != nil && !outcome.Resumes
		w.noteLoss(t.Name, outcome.Lost-progress.Lost)
	}
	if (outcome != nil && outcome.Current) || next.CurrentMs == 0 {
		next.CurrentMs = began.UnixMilli()
	}
	report.Finished = isFinished(source, outcome, err)
	if report.Finished && outcome == nil { // The table is stopped, so only the cursors' copy can tell.
		w.noteLoss(t.Name, unreadOffsets(source, progress))
	}
	s.update(*next, outcome, w.holdOf(id, *next), err)
	w.Metrics.show(id, *s) // Before the report, so that whoever has seen that finds the metrics no older.

	// An idle table reports only often enough for its hold not to run out.
	stale := time.Duration(next.CurrentMs-progress.CurrentMs)*time.Millisecond > min(max(source.Settings.MaxHold/10, time.Second), time.Hour)
	if stale || report.Rewound || report.Finished || isNews(progress, *next) {
		_, unreported := w.Propose(ctx, report)
		err = errors.Join(err, unlessConflict(unreported))
	}
	if outcome != nil && retrying && !retry.finished {
		outcome.Current = false
	}
	return outcome, err
}

func (w *worker) noteLoss(name string, offsets int64) {
	if offsets > 0 {
		w.Metrics.lost.Add(float64(offsets))
		w.Log.Warn().Str("table", name).Int64("offsets", offsets).Msg("records were deleted before the table had read them")
	}
}

// holdOf returns the state of a table's hold, given progress that may not have been reported yet.
func (w *worker) holdOf(id metadata.TopicID, progress metadata.TableProgress) (hold tableHold) {
	image := w.State.Image()
	topic := image.StoredTopic(id)
	if topic == nil {
		return hold
	}
	values := w.Settings().Topic(topic.Configs)
	hold.most = values.Table.MaxHold
	if sinceMs := planner.TableHoldBegan(image, id, progress, values); sinceMs != 0 {
		hold.began = time.UnixMilli(sinceMs)
	}
	return hold
}

// secureOffsets makes sure that the bucket knows the offsets of all the records that this node does. A
// table can outlive the cluster's disks, and would read a record again that a recovery had moved.
func (w *worker) secureOffsets(ctx context.Context) error {
	if w.State.Image().Format() < metadata.Format2 {
		return w.Copier.Reach(ctx, w.State.Summary().Applied)
	}
	return w.Scribe.Save(ctx)
}

// unlessConflict passes over the refusal of a report on a table that has just been turned off.
func unlessConflict(err error) error {
	if errors.Is(err, metadata.ErrConflict) {
		return nil
	}
	return err
}

func (w *worker) merge(ctx context.Context, id metadata.TopicID, t *table.Table) (replaced int, err error) {
	err = inTurn(ctx, []*semaphore.Weighted{w.merges}, func() (err error) {
		values := w.Settings()
		how := table.Merging{PurgeDeadline: settings.TarnCompactionPurgeDeadline.Of(values)}
		if topic := w.State.Image().Topics.Get(id); topic != nil && topic.Table == t.Name {
			how.Retention = values.Topic(topic.Configs).Table.Retention
		}
		replaced, err = t.Merge(ctx, how)
		return err
	})
	return replaced, err
}

// inTurn does work on a table once it has a slot in each of the queues, and turns a panic into an error.
// Other engines write a table's files too, and what they make iceberg-go do must not hold up the other tables.
func inTurn(ctx context.Context, queues []*semaphore.Weighted, work func() error) (err error) {
	for _, queue := range queues {
		if err := queue.Acquire(ctx, 1); err != nil {
			return err
		}
		defer queue.Release(1)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
