package tables

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/compaction/table"
)

// The functions in this file run on goroutines, and touch none of the actor's state.

const (
	// appendPatience keeps a table that is catching up from holding its turn against the others.
	appendPatience  = 4 * time.Second
	maxProblemBytes = 1000
)

// appendTable makes one append, after a step of any retry, and tells the cluster how far the table has got.
// The outcome is not current while the retry has more steps to make.
func (c *compactor) appendTable(ctx context.Context, id metadata.TopicID, t *table.Table, retry *tableRetry) (*table.Outcome, error) {
	began := time.Now()
	retrying := retry.follow(c.State.Image(), id, t) // The source's settings are no older than the request.
	source, backlog, exists := table.SourceOf(c.State, c.Reader, id, c.Settings())
	if !exists {
		return nil, nil
	}
	progress, begun := c.State.Image().Progress.Lookup(id)
	if !begun { // From here on, what is deleted before it is read counts as lost.
		progress = metadata.TableProgress{Table: t.Name, CurrentMs: began.UnixMilli()}
		for _, span := range source.Partitions {
			progress.Cursors = append(progress.Cursors, span.Start)
		}
		if _, err := c.Propose(ctx, &metadata.ReportTable{Topic: id, Progress: progress}); err != nil {
			return nil, unlessConflict(err)
		}
		source.Owed = progress.Cursors
	}
	if progress.Table != t.Name {
		return nil, nil
	}

	var outcome *table.Outcome
	source.Patience = appendPatience
	err := c.inTurn(ctx, backlog > lightBytes || retrying || t.IsWidening(), func(ctx context.Context) (err error) {
		if backlog > 0 {
			if err := c.secureOffsets(ctx); err != nil {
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
	}
	if outcome != nil {
		next.Cursors, next.Lost = outcome.Offsets, outcome.Lost
		*next = withColumns(*next, outcome, c.State.Image().Format())
		report.Rewound = err == nil && source.Rewind != nil && !outcome.Resumes
		c.noteLoss(t.Name, outcome.Lost-progress.Lost)
	}
	if outcome != nil && c.State.Image().Format() >= metadata.Format2 {
		*next = withLetters(*next, outcome, retry)
	}
	if (outcome != nil && outcome.Current) || next.CurrentMs == 0 {
		next.CurrentMs = began.UnixMilli()
	}
	report.Finished = isFinished(source, outcome, err)
	if report.Finished && outcome == nil { // The table is stopped, so only the cursors' copy can tell.
		c.noteLoss(t.Name, unreadOffsets(source, progress))
	}
	c.Metrics.tables.note(id, *next, outcome, c.holdOf(id, *next), err)

	// An idle table reports only often enough for its hold not to run out.
	stale := time.Duration(next.CurrentMs-progress.CurrentMs)*time.Millisecond > min(max(source.Settings.MaxHold/10, time.Second), time.Hour)
	if stale || report.Rewound || report.Finished || isNews(progress, *next) {
		_, unreported := c.Propose(ctx, report)
		err = errors.Join(err, unlessConflict(unreported))
	}
	if outcome != nil && retrying && !retry.finished {
		outcome.Current = false
	}
	return outcome, err
}

// isNews reports whether progress differs in more than its time.
func isNews(before, next metadata.TableProgress) bool {
	next.CurrentMs, next.Rewind, next.Final = before.CurrentMs, before.Rewind, before.Final
	return !reflect.DeepEqual(before, next)
}

// shorten makes a text fit for the metadata.
func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxProblemBytes)], "")
}

// isFinished reports whether a table has all that it will ever get of a deleted topic.
func isFinished(source table.Source, outcome *table.Outcome, err error) bool {
	switch {
	case !source.Deleted:
		return false
	case err != nil: // A stopped table may be mended for as long as there are records to read.
		return errors.Is(err, table.ErrStopped) && source.Read == nil
	}
	return outcome.Current && !source.Undecided
}

func unreadOffsets(source table.Source, progress metadata.TableProgress) (offsets int64) {
	for p, span := range source.Partitions {
		offsets += int64(max(span.End-progress.Cursor(int32(p)), 0))
	}
	return offsets
}

func (c *compactor) noteLoss(name string, offsets int64) {
	if offsets > 0 {
		c.Metrics.tables.lost.Add(float64(offsets))
		c.Log.Warn().Str("table", name).Int64("offsets", offsets).Msg("records were deleted before the table had read them")
	}
}

// holdOf returns the state of a table's hold, given progress that may not have been reported yet.
func (c *compactor) holdOf(id metadata.TopicID, progress metadata.TableProgress) (hold tableHold) {
	image := c.State.Image()
	topic := image.StoredTopic(id)
	if topic == nil {
		return hold
	}
	values := c.Settings().Topic(topic.Configs)
	hold.most = values.Table.MaxHold
	if sinceMs := planner.TableHoldBegan(image, id, progress, values); sinceMs != 0 {
		hold.began = time.UnixMilli(sinceMs)
	}
	return hold
}

// secureOffsets makes sure that the bucket knows the offsets of all the records that this node does. A
// table can outlive the cluster's disks, and would read a record again that a recovery had moved.
func (c *compactor) secureOffsets(ctx context.Context) error {
	if c.State.Image().Format() < metadata.Format2 {
		return c.Copier.Reach(ctx, c.State.Summary().Applied)
	}
	return c.Scribe.Save(ctx)
}

// unlessConflict passes over the refusal of a report on a table that has just been turned off.
func unlessConflict(err error) error {
	if errors.Is(err, metadata.ErrConflict) {
		return nil
	}
	return err
}

func (c *compactor) inTurn(ctx context.Context, heavy bool, work func(context.Context) error) error {
	if heavy {
		if err := c.tables.heavy.Acquire(ctx, 1); err != nil {
			return err
		}
		defer c.tables.heavy.Release(1)
	}
	if err := c.tables.appends.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.tables.appends.Release(1)
	return contained(ctx, work)
}
