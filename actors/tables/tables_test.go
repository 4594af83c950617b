package tables

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

// rig is the broker 1 with a state of its own and a directory for a warehouse. It is the actor's catalog
// and log, so that it can count and disturb what the actor does.
type rig struct {
	catalog.Catalog
	t      *testing.T
	config Config

	loading func(ctx context.Context, table string) error // Called as an append loads its table.
	panicIn atomic.Value                                  // The name of the neighbour that panics when it is next called.

	mu     sync.Mutex
	index  uint64
	logged strings.Builder
}

func newRig(t *testing.T) *rig {
	values, _, err := settings.Load(settings.Sources{})
	require.NoError(t, err)
	builtin, warehouse := catalogtest.NewUnsynced(t.TempDir())
	r := &rig{t: t, Catalog: builtin, loading: func(context.Context, string) error { return nil }}
	r.config = Config{
		Node: 1, State: state.New(), Lake: &table.Lake{Catalog: r, Warehouse: warehouse}, Propose: r.propose,
		Epoch: func(*metadata.Image) metadata.NodeEpoch {
			r.called("Epoch")
			return 1
		},
		Settings: func() *settings.Values { return values },
		AgreedTime: func(context.Context) (time.Time, bool) {
			r.called("AgreedTime")
			return time.Now(), true
		},
		Log: zerolog.New(r), Metrics: NewMetrics(prometheus.NewRegistry()),
	}
	r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true, HasStore: true}})
	return r
}

func (r *rig) spawn() {
	stage := shell.NewStage(r.config.Log, prometheus.NewRegistry())
	ref := stage.Spawn("tables", ErrStopped, func() shell.Behavior { return New(r.config) })
	r.t.Cleanup(func() {
		<-ref.Stop()
		stage.Close()
	})
}

// pass lets virtual time go by, and the actor finish what is due by then.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) called(neighbour string) {
	if r.panicIn.CompareAndSwap(neighbour, "") {
		panic("a bug in " + neighbour)
	}
}

func (r *rig) LoadAbridged(ctx context.Context, name catalog.Name) (*catalog.Table, error) {
	if last := name[len(name)-1]; !strings.HasSuffix(last, metadata.DeadLetterSuffix) {
		if err := r.loading(ctx, last); err != nil {
			return nil, err
		}
	}
	return r.Catalog.LoadAbridged(ctx, name)
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) timesLogged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.logged.String(), text)
}

func (r *rig) propose(_ context.Context, record state.Record) (any, error) {
	r.called("Propose")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index++
	outcome := r.config.State.Apply(r.index, state.Encode(record)).(state.Outcome)
	return outcome.Value, outcome.Err
}

func (r *rig) apply(record state.Record) {
	_, err := r.propose(r.t.Context(), record)
	require.NoError(r.t, err)
}

func (r *rig) createTopic(name string, configs map[string]string) metadata.TopicID {
	id := metadata.NewTopicID()
	r.apply(&metadata.CreateTopic{
		ID: id, Name: name, Diskless: true, Configs: configs, Replicas: make([]metadata.NodeSet, 1), Table: "default." + name,
	})
	return id
}

// shown returns what the metrics have of a topic's table.
func (r *rig) shown(id metadata.TopicID) status {
	r.config.Metrics.mu.Lock()
	defer r.config.Metrics.mu.Unlock()
	return r.config.Metrics.tables[id]
}

// countAppends makes each append fail as it loads its table, so that it loads only once.
func (r *rig) countAppends() *atomic.Int64 {
	var appends atomic.Int64
	r.loading = func(context.Context, string) error {
		appends.Add(1)
		return errors.New("the catalog is down")
	}
	return &appends
}

var hourly = map[string]string{"iceberg.commit.interval.ms": "3600000"}

func TestAnIdleTickLooksAtNoTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tables = 200
		r := newRig(t)
		appends := r.countAppends()
		for i := range tables {
			r.createTopic(fmt.Sprint("t", i), hourly)
		}
		r.spawn()
		pass(time.Minute)
		require.EqualValues(t, tables, appends.Load())

		// A look at a table resolves its topic's settings, which allocates. Timers and messages take a few too.
		allocations := testing.AllocsPerRun(100, func() { pass(tableTick) })
		require.Less(t, allocations, float64(tables/10))
		require.EqualValues(t, tables, appends.Load())
	})
}

func TestATablesCommitOrAPlainTopicReassignsNoTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tables = 200
		r := newRig(t)
		r.countAppends()
		var id metadata.TopicID
		for i := range tables {
			id = r.createTopic(fmt.Sprint("t", i), hourly)
		}
		r.spawn()
		pass(time.Minute)

		// Assigning a table takes several allocations.
		allocations := testing.AllocsPerRun(20, func() {
			progress := r.config.State.Image().Progress.Get(id)
			progress.CurrentMs++
			r.apply(&metadata.ReportTable{Topic: id, Progress: progress})
			plain := metadata.NewTopicID()
			r.apply(&metadata.CreateTopic{ID: plain, Name: plain.String(), Diskless: true, Replicas: make([]metadata.NodeSet, 1)})
			pass(tableTick)
		})
		require.Less(t, allocations, float64(tables))
	})
}

func TestATableIsDueOnceInItsIntervalAsThatIsNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		appends := r.countAppends()
		id := r.createTopic("t", hourly)
		r.spawn()
		pass(61 * time.Second)
		require.EqualValues(t, 1, appends.Load())

		r.apply(&metadata.SetTopicConfigs{Topic: id, From: hourly, Table: "default.t"})
		pass(time.Second)
		require.EqualValues(t, 2, appends.Load())
		pass(time.Minute)
		require.EqualValues(t, 8, appends.Load())
		require.Equal(t, 1, r.timesLogged("writing the table is failing"))
	})
}

func TestARetryOfDeadLettersDoesNotWaitForTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true, HasStore: true, Format: metadata.Format2, Process: 1}})
		r.apply(&metadata.RaiseFormat{To: metadata.Format2})
		id := r.createTopic("t", hourly)
		r.spawn()
		pass(time.Minute)
		r.apply(&metadata.RetryTable{Topic: id})
		pass(time.Second)
		require.False(t, r.config.State.Image().Progress.Get(id).Retrying())
	})
}

func TestATopicsNextTableIsBegunOnceTheLastAppendToItsOldOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := newRig(t), make(chan struct{})
		r.loading = func(_ context.Context, table string) error {
			if table == "old" {
				<-release
			}
			return nil
		}
		id := r.createTopic("old", hourly)
		r.spawn()
		pass(time.Second)
		r.apply(&metadata.SetTopicConfigs{Topic: id, From: hourly, To: hourly, Table: "default.new"})
		pass(time.Minute)
		require.Empty(t, r.shown(id).name)
		close(release)
		pass(time.Second)
		require.Equal(t, "default.new", r.shown(id).name)

		r.apply(&metadata.SetTopicConfigs{Topic: id, From: hourly, To: hourly})
		pass(time.Second)
		require.Empty(t, r.shown(id).name, "a table that is turned off has no metrics")
	})
}

func TestATableThatIsFarBehindIsWarnedOfOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.countAppends()
		r.createTopic("t", map[string]string{"iceberg.max.hold.ms": "120000"})
		r.spawn()
		pass(55 * time.Second)
		require.Zero(t, r.timesLogged("far behind"))
		pass(time.Minute)
		require.Equal(t, 1, r.timesLogged("far behind"))
	})
}

func TestAfterAPanicTheActorRestartsAndTakesUpEveryTable(t *testing.T) {
	// These are called in the actor, on an append's goroutine, and on that of tidying.
	for _, neighbour := range []string{"Epoch", "Propose", "AgreedTime"} {
		t.Run(neighbour, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				first, second := r.createTopic("first", hourly), r.createTopic("second", hourly)
				r.panicIn.Store(neighbour)
				r.spawn()
				pass(6 * time.Minute)

				require.Equal(t, 1, r.timesLogged("actor panicked: a bug in "+neighbour))
				for _, id := range []metadata.TopicID{first, second} {
					progress := r.config.State.Image().Progress.Get(id)
					require.Empty(t, progress.Problem)
					require.Equal(t, progress.Table, r.shown(id).name)
					_, err := r.Load(t.Context(), catalog.ParseName(progress.Table))
					require.NoError(t, err)
				}
			})
		})
	}
}

func TestARestartEndsTheAppendThatWasUnderWayAndMakesItAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var stuck atomic.Bool
		r.loading = func(ctx context.Context, _ string) error {
			if !stuck.Swap(true) {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		id := r.createTopic("t", hourly)
		r.spawn()
		pass(time.Minute)
		require.Empty(t, r.shown(id).name)
		r.panicIn.Store("Epoch")
		pass(2 * time.Second)
		require.Equal(t, "default.t", r.shown(id).name)
		require.Zero(t, r.timesLogged("is failing"))
	})
}

func TestAPanicOverOneTablesFilesFailsOnlyThatTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.loading = func(_ context.Context, table string) error {
			if table == "odd" {
				panic("another engine's file")
			}
			return nil
		}
		odd, sound := r.createTopic("odd", nil), r.createTopic("sound", nil)
		r.spawn()
		pass(time.Second)
		require.Zero(t, r.timesLogged("actor panicked"))
		require.Equal(t, "panic: another engine's file", r.config.State.Image().Progress.Get(odd).Problem)
		require.Equal(t, "default.sound", r.shown(sound).name)
		require.Empty(t, r.config.State.Image().Progress.Get(sound).Problem)
	})
}

func TestATableThatIsBehindMergesOnlyOnceInAnInterval(t *testing.T) {
	job := tableJob{commits: commitsPerMerge, merged: time.Now().Add(-time.Minute)}
	require.True(t, job.dueToMerge(time.Hour))
	job.behind = true
	require.False(t, job.dueToMerge(time.Hour))
	require.True(t, job.dueToMerge(time.Second))
	job.merging = true
	require.False(t, job.dueToMerge(time.Second))
}

func TestANodeWhoseClockIsAheadExpiresNoSnapshots(t *testing.T) {
	config, lead := newRig(t).config, time.Hour
	config.AgreedTime = func(context.Context) (time.Time, bool) { return time.Now().Add(-lead), true }
	w := newWorker(config)
	require.ErrorContains(t, w.tidy(t.Context(), nil).err, "clock is 1h0m0s ahead")
	lead = time.Second
	require.NoError(t, w.tidy(t.Context(), nil).err)
}
