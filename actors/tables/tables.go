package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/table"
)

const (
	// tableTick is how often tables are looked at. Each is due once in its own
	// interval and reads the WAL itself, so it neither waits for a pass nor holds one up.
	tableTick = 500 * time.Millisecond
	// deletedInterval is the longest interval of a deleted topic, whose bytes go once the table has read them.
	deletedInterval = time.Second
	// Of the appends that run at once, only a few may have more than lightBytes to read.
	concurrentAppends, heavyAppends, lightBytes = 16, 4, 1 << 20
	// commitsPerMerge is how many commits a table makes before it is searched for small files.
	commitsPerMerge = 8
)

// tables is the tables that this node writes. Only the actor touches it, but for the semaphores.
type tables struct {
	jobs                   map[metadata.TopicID]*tableJob
	appends, heavy, merges *semaphore.Weighted
	searched               sync.Map  // When each table, by name, was last searched for orphans.
	exclusion              string    // What noteExclusion last heard.
	noneIn                 situation // The last in which no table fell to this node.
}

// situation is all that decides which tables a node writes.
type situation struct {
	image  *metadata.Image
	values *settings.Values
}

// tableJob is the work on one topic's table.
type tableJob struct {
	topic metadata.TopicID
	table *table.Table

	appending, merging bool
	behind             bool // The last append left records, and nothing keeps it from going on.
	began, merged      time.Time
	commits            int // Since the last merge began.
	failure            string
	mergeFailing       bool
	warned             bool // That the hold is running out.

	lettersNotice, restNotice notice
	retry                     tableRetry
	retryAsked                uint64 // The last request for a retry that has started an append.
}

// dueToMerge lets a table that is behind spend its time on catching up, but for one merge in each
// interval of upkeep. Its files are not small then, and merging them costs as much as writing them did.
func (j *tableJob) dueToMerge(upkeep time.Duration) bool {
	return !j.merging && ((j.commits >= commitsPerMerge && !j.behind) || time.Since(j.merged) >= upkeep)
}

func (c *compactor) startTables() {
	c.Metrics.tables.forgetAll()
	c.tables.jobs = map[metadata.TopicID]*tableJob{}
	c.tables.appends, c.tables.heavy, c.tables.merges = semaphore.NewWeighted(concurrentAppends), semaphore.NewWeighted(heavyAppends), semaphore.NewWeighted(1)
	values := c.Settings()
	c.duties = append(c.duties,
		&duty{name: "writing tables", every: min(tableTick, settings.TarnCompactionInterval.Of(values)), applies: c.dispatchTables},
		&duty{name: "tidying tables", every: settings.TarnIcebergUpkeepInterval.Of(values), applies: c.tidies, run: c.tidyTables})
}

// dispatchTables starts the appends that are due. They run apart, so the duty itself has nothing to run.
func (c *compactor) dispatchTables(s standing) bool {
	image, mine := c.State.Image(), map[metadata.TopicID]string{}
	current := situation{image, c.Settings()}
	if current == c.tables.noneIn {
		return false
	}
	for id, progress := range image.Progress.All() {
		mine[id] = progress.Table
	}
	for topic := range image.TopicsWithTables() {
		mine[topic.ID] = topic.Table
	}
	now, settingsOf := time.Now(), c.topicSettings()
	plain, withRegistry, exclusion := c.tableWriters(false), c.tableWriters(true), ""
	for id, name := range mine {
		writers := plain
		if topic := image.StoredTopic(id); topic != nil && UsesRegistry(settingsOf(topic)) {
			writers = withRegistry
		}
		exclusion = max(exclusion, writers.excluded[c.Node], writers.Problem) // The same one, in whatever order.
		if s.epoch == 0 || !c.writes(name, writers) {
			delete(mine, id)
		} else if c.tables.jobs[id] == nil {
			c.tables.jobs[id] = &tableJob{topic: id, table: &table.Table{Lake: *c.Lake, Name: name}, merged: time.Now()}
		}
	}
	c.noteExclusion(exclusion)
	if len(mine) == 0 && len(c.tables.jobs) == 0 && s.epoch != 0 {
		c.tables.noneIn = current
	}
	for id, job := range c.tables.jobs {
		every := min(c.Settings().Topic(nil).Table.CommitInterval, deletedInterval)
		if topic := image.Topics.Get(id); topic != nil {
			every = settingsOf(topic).Table.CommitInterval
		}
		retryAsked := image.Progress.Get(id).RetryAsked
		switch {
		case job.appending:
		case mine[id] != job.table.Name:
			delete(c.tables.jobs, id)
			c.Metrics.tables.forget(id)
		case job.behind || retryAsked != job.retryAsked || appendIsDue(job.table.Name, len(c.tables.jobs), every, job.began, now):
			job.began, job.retryAsked = now, retryAsked
			c.beginAppend(job)
		}
	}
	return false
}

// writerOf shares tables among nodes by rendezvous hashing. Two writers at once only waste work.
func writerOf(table string, candidates []metadata.NodeID) metadata.NodeID {
	weight := func(id metadata.NodeID) uint64 {
		sum := crc64.Checksum(fmt.Append(nil, id, " ", table), crc64.MakeTable(crc64.ECMA))
		return (sum ^ sum>>31) * 0x9e3779b97f4a7c15
	}
	return slices.MaxFunc(candidates, func(a, b metadata.NodeID) int { return cmp.Compare(weight(a), weight(b)) })
}

// apart runs work on a goroutine, and then done in the actor.
func (c *compactor) apart(work func(context.Context) error, done func(error)) {
	c.running.Add(1)
	c.self.Go(func(ctx context.Context) func() {
		defer c.running.Done()
		err := contained(ctx, work)
		return func() {
			if ctx.Err() == nil {
				done(err)
			}
		}
	})
}

// contained turns a panic into an error. Other engines write a table's files too, and what they make
// iceberg-go do must not restart compaction.
func contained(ctx context.Context, work func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work(ctx)
}

func (c *compactor) beginAppend(job *tableJob) {
	var outcome *table.Outcome
	job.appending = true
	c.apart(func(ctx context.Context) (err error) {
		outcome, err = c.appendTable(ctx, job.topic, job.table, &job.retry)
		return err
	}, func(err error) {
		job.appending, job.behind = false, err == nil && outcome != nil && !outcome.Current
		if outcome != nil && outcome.Committed {
			job.commits++
		}
		if outcome != nil {
			job.noteLetters(c.Log.With().Str("table", job.table.Name).Logger(), outcome, time.Now())
		}
		c.noteAppend(job, err)
		if err == nil && job.dueToMerge(settings.TarnIcebergUpkeepInterval.Of(c.Settings())) {
			c.beginMerge(job)
		}
		if job.behind {
			c.dispatchTables(c.standing())
		}
	})
}

func (c *compactor) noteAppend(job *tableJob, err error) {
	log, failure := c.Log.With().Str("table", job.table.Name).Logger(), ""
	switch {
	case errors.Is(err, table.ErrStopped):
		failure = "the table needs attention"
	case err != nil:
		failure = "writing the table is failing, and will be tried again"
	case job.failure != "":
		log.Info().Msg("writing the table works again")
	}
	if failure != "" && failure != job.failure {
		log.Error().Err(err).Msg(failure)
	}
	job.failure = failure
	lag, maxHold := c.Metrics.tables.lagOf(job.topic)
	late := maxHold > 0 && lag > maxHold/2
	if late && !job.warned {
		log.Warn().Stringer("behind", lag.Round(time.Second)).Stringer("iceberg.max.hold.ms", maxHold).
			Msg("the table is far behind: records wait for it only for its hold beyond their retention or deletion")
	}
	job.warned = late
}

func (c *compactor) beginMerge(job *tableJob) {
	var replaced int
	job.merging, job.commits, job.merged = true, 0, time.Now()
	c.apart(func(ctx context.Context) (err error) {
		if err := c.tables.merges.Acquire(ctx, 1); err != nil {
			return err
		}
		defer c.tables.merges.Release(1)
		replaced, err = job.table.Merge(ctx)
		return err
	}, func(err error) {
		if c.Metrics.tables.merged.Add(float64(replaced)); err != nil {
			c.Metrics.tables.errors.WithLabelValues("merge").Inc()
			if !job.mergeFailing {
				c.Log.Error().Err(err).Str("table", job.table.Name).Msg("merging the table's files is failing, and will be tried again")
			}
		}
		job.merging, job.mergeFailing = false, err != nil
	})
}
