package compactor

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
)

func TestABrokerDropsItsLeftoverClaimsAfterACompactorHasTakenOver(t *testing.T) {
	values, _, err := settings.Load(settings.Sources{})
	require.NoError(t, err)
	s, index := state.New(), uint64(0)
	propose := func(_ context.Context, record state.Record) (any, error) {
		index++
		outcome := s.Apply(index, state.Encode(record)).(state.Outcome)
		return outcome.Value, outcome.Err
	}
	for _, record := range []state.Record{
		&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true, HasStore: true}},
		&sequencer.BeginJob{Worker: sequencer.Worker{Node: 1, Epoch: 1, Lane: rewritingLane}},
		&sequencer.BeginJob{Worker: sequencer.Worker{Node: 1, Epoch: 1, Lane: cleaningLane}},
		&metadata.RegisterNode{Node: metadata.Node{ID: 2, Compactor: true, HasStore: true}},
	} {
		_, err := propose(t.Context(), record)
		require.NoError(t, err)
	}
	require.Len(t, s.Survey().Jobs, 2)

	c := New(Config{
		Node: 1, State: s, Propose: propose, Metrics: NewMetrics(prometheus.NewRegistry(), s),
		Epoch:    func(*metadata.Image) metadata.NodeEpoch { return 1 },
		Settings: func() *settings.Values { return values },
	}).(*compactor)
	for _, d := range c.duties {
		if (d.name == "compaction" || d.name == "key cleaning") && d.applies(c.standing()) {
			require.NoError(t, d.run(t.Context(), c.standing()))
		}
	}
	require.Empty(t, s.Survey().Jobs)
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
	values, _, err := settings.Load(settings.Sources{})
	require.NoError(t, err)
	s, lead := state.New(), time.Hour
	c := New(Config{
		Node: 1, State: s, Metrics: NewMetrics(prometheus.NewRegistry(), s),
		Settings:   func() *settings.Values { return values },
		AgreedTime: func(context.Context) (time.Time, bool) { return time.Now().Add(-lead), true },
	}).(*compactor)
	require.ErrorContains(t, c.tidyTables(t.Context(), standing{}), "clock is 1h0m0s ahead")
	lead = time.Second
	require.NoError(t, c.tidyTables(t.Context(), standing{}))
}
