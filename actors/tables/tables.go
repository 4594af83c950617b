// Package tables has the actor that writes topics into their Iceberg tables, and keeps those in shape.
//
// Every node with a store has one. The actor decides which tables fall to its node and when each is due.
// A worker appends, merges and tidies on goroutines, and each result comes back as a message.
package tables

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/compactor/duty"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

const (
	// tableTick is how often the actor looks for tables that are due. Each is due once in its own interval
	// and reads the WAL itself, so it neither waits for the compactor's pass nor holds one up.
	tableTick = 500 * time.Millisecond
	// deletedInterval is the longest interval of a deleted topic, whose bytes go once the table has read them.
	deletedInterval = time.Second
)

// ErrStopped is what the stopped actor's requests would get. It takes none.
var ErrStopped = errors.New("the writer of tables stopped")

// Config is what the actor works with.
type Config struct {
	Node   metadata.NodeID
	State  *state.State
	Reader *bucket.Reader
	Copier *backup.Copier
	Scribe *backup.Scribe
	Lake   *table.Lake // Nil if this node's settings forbid tables.
	// Epoch returns this run's epoch in an image, or 0 while it is not registered or is fenced.
	Epoch func(*metadata.Image) metadata.NodeEpoch
	// Settings returns the node's settings, with those changed at run time.
	Settings   func() *settings.Values
	Propose    func(context.Context, state.Record) (any, error)
	AgreedTime duty.Clock

	Log     zerolog.Logger
	Metrics *Metrics
}

type actor struct {
	Config
	worker           *worker
	rota             duty.Rota
	writing, tidying *duty.Duty

	seen      situation // What jobs and exclusion follow from.
	jobs      map[metadata.TopicID]*tableJob
	exclusion string // Why this node leaves a table alone, if it does.
	// waiting has every job that is not appending. Many share a shift, so a tick need not look at each.
	waiting  map[shift][]*tableJob
	searched map[string]time.Time // When each table, by name, was last searched for orphans.
}

// situation is all that decides which tables a node writes, and how often.
type situation struct {
	image  *metadata.Image
	values *settings.Values
	epoch  metadata.NodeEpoch
}

// The actor's messages.
type (
	tick     struct{}
	tidyDue  struct{}
	appended struct {
		job     *tableJob
		status  status
		outcome *table.Outcome // Nil if the append did not get as far as the table's cursors.
		err     error
	}
	merged struct {
		job      *tableJob
		replaced int
		err      error
	}
	tidied struct {
		searched map[string]time.Time
		err      error
	}
)

// New returns an incarnation of the actor.
func New(config Config) shell.Behavior {
	return &actor{
		Config: config, worker: newWorker(config),
		jobs: map[metadata.TopicID]*tableJob{}, waiting: map[shift][]*tableJob{},
	}
}

func (a *actor) Start(self *shell.Self) {
	a.Metrics.forgetAll()
	a.rota = duty.Rota{Self: self, Receive: a.Receive, Log: a.Log}
	values := a.Settings()
	a.writing = a.rota.Add("writing tables", min(tableTick, settings.TarnCompactionInterval.Of(values)), tick{})
	a.tidying = a.rota.Add("tidying tables", settings.TarnIcebergUpkeepInterval.Of(values), tidyDue{})
}

func (a *actor) Stop() { a.rota.Stop() }

func (a *actor) Receive(message any) {
	switch m := message.(type) {
	case tick:
		a.beginDueAppends()
		a.writing.Done(nil)
	case appended:
		a.endAppend(m)
	case merged:
		a.Metrics.merged.Add(float64(m.replaced))
		if m.err != nil {
			a.Metrics.errors.WithLabelValues("merge").Inc()
		}
		m.job.noteMerge(m.err)
	case tidyDue:
		a.beginTidying()
	case tidied:
		a.searched = m.searched
		a.tidying.Done(m.err)
	}
}

func (a *actor) beginDueAppends() {
	before, image, now := a.seen, a.State.Image(), time.Now()
	a.seen = situation{image, a.Settings(), a.Epoch(image)}
	if a.seen.changesWriters(before) || a.changesJobs(before.image) {
		a.reassign()
	}
	for s, jobs := range a.waiting {
		if s.isOver(now) {
			delete(a.waiting, s)
			for _, job := range jobs {
				a.beginAppend(job, now)
			}
		}
	}
}

// changesWriters reports whether any table may have another writer, or other settings, than before.
func (s situation) changesWriters(before situation) bool {
	if before.image == nil || s.values != before.values || s.epoch != before.epoch {
		return true
	}
	now, was := s.image, before.image
	return now.Format() != was.Format() || !maps.Equal(now.Nodes, was.Nodes) || !reflect.DeepEqual(now.Defaults, was.Defaults)
}

// changesJobs reports whether, since an earlier image, a table has come or gone, has had its topic changed, or
// has been asked for a retry. Most images differ only by a table's commit, or by a topic that has no table.
func (a *actor) changesJobs(was *metadata.Image) bool {
	now := a.seen.image
	if now.Deleted != was.Deleted || now.Progress.Len() != was.Progress.Len() {
		return true
	}
	if now.Topics != was.Topics && !slices.Equal(slices.Collect(now.TopicsWithTables()), slices.Collect(was.TopicsWithTables())) {
		return true
	}
	if now.Progress == was.Progress {
		return false
	}
	for id := range a.jobs {
		next, last := now.Progress.Get(id), was.Progress.Get(id)
		if next.Table != last.Table || next.RetryAsked != last.RetryAsked {
			return true
		}
	}
	return false
}

// reassign gives this node a job for each table that falls to it, and puts each job in its shift.
func (a *actor) reassign() {
	mine, exclusion := a.seen.tablesOf(a.Node)
	if exclusion != "" && exclusion != a.exclusion {
		a.Log.Warn().Str("reason", exclusion).Msg("this node is leaving tables unwritten or to others")
	}
	a.exclusion = exclusion

	for id, job := range a.jobs {
		job.unwanted = mine[id] != job.table.Name
		if job.unwanted && !job.appending {
			delete(a.jobs, id)
			a.Metrics.forget(id)
		}
	}
	for id, name := range mine {
		if a.jobs[id] == nil {
			log := a.Log.With().Str("table", name).Logger()
			a.jobs[id] = &tableJob{topic: id, table: &table.Table{Lake: *a.Lake, Name: name}, log: log, merged: time.Now()}
		}
	}
	clear(a.waiting)
	for _, job := range a.jobs {
		if !job.appending {
			a.enqueue(job)
		}
	}
}

// enqueue makes a job wait for its next append.
func (a *actor) enqueue(job *tableJob) {
	image, values := a.seen.image, a.seen.values
	every := min(values.Topic(nil).Table.CommitInterval, deletedInterval)
	if topic := image.Topics.Get(job.topic); topic != nil {
		every = values.Topic(topic.Configs).Table.CommitInterval
	}
	s := shiftOf(job.table.Name, len(a.jobs), job.inflow.shorten(every), job.began)
	if job.behind || image.Progress.Get(job.topic).RetryAsked != job.retryAsked {
		s = shift{}
	}
	a.waiting[s] = append(a.waiting[s], job)
}

func (a *actor) beginAppend(job *tableJob, now time.Time) {
	job.appending, job.began = true, now
	job.retryAsked = a.seen.image.Progress.Get(job.topic).RetryAsked
	result := appended{job: job, status: job.status}
	a.rota.Go(func(ctx context.Context) any {
		result.outcome, result.err = a.worker.append(ctx, job.topic, job.table, &job.retry, &result.status)
		return result
	})
}

func (a *actor) endAppend(m appended) {
	job := m.job
	job.noteAppend(m)
	if m.err == nil && job.dueToMerge(settings.TarnIcebergUpkeepInterval.Of(a.Settings())) {
		job.merging, job.commits, job.merged = true, 0, time.Now()
		a.rota.Go(func(ctx context.Context) any {
			replaced, err := a.worker.merge(ctx, job.topic, job.table)
			return merged{job: job, replaced: replaced, err: err}
		})
	}
	if job.unwanted {
		a.reassign()
	} else {
		a.enqueue(job)
	}
	if job.behind {
		a.beginDueAppends()
	}
}

func (a *actor) beginTidying() {
	if !a.tidies() {
		a.tidying.Skip()
		return
	}
	searched := a.searched
	a.rota.Go(func(ctx context.Context) any { return a.worker.tidy(ctx, searched) })
}
