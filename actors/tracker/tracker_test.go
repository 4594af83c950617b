package tracker

import (
	"context"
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
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// rig is a tracker's neighbours and its log. Every partition holds the offsets from 10 to 100.
type rig struct {
	metrics *Metrics
	visits  atomic.Int64 // To topics and partitions.
	panicIn atomic.Value // The name of the neighbour that panics when it is next called.

	mu     sync.Mutex
	logged strings.Builder
}

func spawn(t *testing.T, standings ...group.Standing) *rig {
	values, _, err := settings.Load(settings.Sources{})
	require.NoError(t, err)
	r := &rig{metrics: NewMetrics(prometheus.NewRegistry())}
	config := Config{
		Settings: func() *settings.Values {
			r.called("Settings")
			return values
		},
		Source: Source{
			Topic: func(metadata.TopicID) (lag.Topic, bool) {
				r.visits.Add(1)
				return lag.Topic{Name: "t", Settings: values.Topic(nil)}, true
			},
			Outlines: r.outlines,
		},
		Standings: func(context.Context) []group.Standing {
			r.called("Standings")
			return standings
		},
		Log: zerolog.New(r), Metrics: r.metrics,
	}
	stage := shell.NewStage(config.Log, prometheus.NewRegistry())
	ref := stage.Spawn("tracker", ErrStopped, func() shell.Behavior { return New(config) })
	t.Cleanup(func() {
		<-ref.Stop()
		stage.Close()
	})
	return r
}

func (r *rig) outlines(_ context.Context, asked map[metadata.PartitionID][]batch.Offset) map[metadata.PartitionID]lag.Outline {
	r.called("Outlines")
	outlines, nowMs := map[metadata.PartitionID]lag.Outline{}, time.Now().UnixMilli()
	for id := range asked {
		r.visits.Add(1)
		outlines[id] = lag.Outline{Start: 10, End: 100, Units: []lag.Unit{{Base: 10, End: 100, FirstMs: nowMs, LatestMs: nowMs}}}
	}
	return outlines
}

func (r *rig) called(neighbour string) {
	if r.panicIn.CompareAndSwap(neighbour, "") {
		panic("a bug in " + neighbour)
	}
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

// pass lets virtual time go by, and the tracker finish what is due by then.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func groupAt(offset int64) group.Standing {
	return group.Standing{Group: "g", Offsets: []group.Committed{{Offset: offset}}}
}

func TestAfterAPanicTheTrackerRestartsAndMeasuresEveryGroup(t *testing.T) {
	// The first is called in the actor too, and the others only on a round's goroutine.
	for _, neighbour := range []string{"Settings", "Standings", "Outlines"} {
		t.Run(neighbour, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := spawn(t, groupAt(40))
				r.panicIn.Store(neighbour)
				pass(time.Minute)
				require.Equal(t, 1, r.timesLogged("actor panicked: a bug in "+neighbour))
				rows := r.metrics.last.Load().rows
				require.Len(t, rows, 1)
				require.EqualValues(t, 60, rows[0].Lag)
			})
		})
	}
}

func TestTheLastFiguresStayWhileTheTrackerRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, groupAt(40))
		pass(15 * time.Second)
		r.panicIn.Store("Standings")
		pass(10 * time.Second)
		require.Equal(t, 1, r.timesLogged("actor panicked"))
		require.Len(t, r.metrics.last.Load().rows, 1)
	})
}

func TestAGroupThatHasLostRecordsIsWarnedOfOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t, groupAt(3))
		pass(time.Minute)
		require.Equal(t, 1, r.timesLogged("a group has lost records"))
		require.EqualValues(t, 7, r.metrics.last.Load().rows[0].Lost)
	})
}

func TestWithoutCommittedOffsetsARoundLooksAtNoTopicOrPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := spawn(t)
		pass(time.Minute)
		require.Zero(t, r.visits.Load())
	})
}
