package lag_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const nowMs = 1_000_000

var never = math.Inf(1)

func TestLagAndLossFollowFromTheOffsets(t *testing.T) {
	for committed, want := range map[batch.Offset][2]int64{0: {20, 10}, 10: {20, 0}, 25: {5, 0}, 30: {0, 0}, math.MaxInt64: {0, 0}} {
		got := lag.Assess(nowMs, lag.Policy{}, lag.Position{Committed: committed, Start: 10, End: 30}, nil)
		require.Equal(t, lag.Figures{Lag: want[0], Lost: want[1], MarginSeconds: never}, got)
	}
}

func TestTheMarginIsTheSoonerOfTimeAndSize(t *testing.T) {
	unread := &lag.Unread{TimestampMs: nowMs - 40_000, AgesFromMs: nowMs - 30_000, BytesAfter: 600, BytesPerSecond: 10}
	held := settings.Hold{Groups: []string{"g"}, Max: 100 * time.Second, MaxBytes: -1}
	for name, test := range map[string]struct {
		topic settings.Topic
		want  float64
	}{
		"time":              {settings.Topic{Delete: true, RetentionMs: 100_000, RetentionBytes: 2000}, 70},
		"size":              {settings.Topic{Delete: true, RetentionMs: 100_000, RetentionBytes: 1000}, 40},
		"past its time":     {settings.Topic{Delete: true, RetentionMs: 1, RetentionBytes: -1}, 0},
		"past its size":     {settings.Topic{Delete: true, RetentionMs: -1, RetentionBytes: 600}, 0},
		"no retention":      {settings.Topic{Delete: true, RetentionMs: -1, RetentionBytes: -1}, never},
		"compacted":         {settings.Topic{Compact: true, RetentionMs: 1, RetentionBytes: 1}, never},
		"the largest limit": {settings.Topic{Delete: true, RetentionMs: math.MaxInt64, RetentionBytes: -1}, math.MaxInt64 / 1000},
		"held":              {settings.Topic{Delete: true, RetentionMs: 100_000, RetentionBytes: 1000, Hold: held}, 170},
		"held for ever":     {settings.Topic{Delete: true, RetentionMs: -1, RetentionBytes: -1, Hold: held}, never},
		"held for another":  {settings.Topic{Delete: true, RetentionMs: 100_000, RetentionBytes: -1, Hold: settings.Hold{Groups: []string{"h"}, Max: time.Hour}}, 70},
	} {
		got := lag.Assess(nowMs, lag.PolicyFor(&test.topic, "g"), lag.Position{End: 1}, unread)
		require.Equal(t, 40.0, got.LagSeconds, name)
		require.True(t, got.MarginSeconds == test.want || math.Abs(got.MarginSeconds/test.want-1) < 1e-9, "%s: %v", name, got.MarginSeconds)
	}

	unread.BytesPerSecond = 0
	idle := lag.Assess(nowMs, lag.Policy{Limits: lag.Limits{Ms: -1, Bytes: 1000}}, lag.Position{End: 1}, unread)
	require.Equal(t, never, idle.MarginSeconds)
}

func TestRowsAreSortedSummedAndEncoded(t *testing.T) {
	rows := []lag.Row{
		lag.Figures{Lag: 9, LagSeconds: 90, MarginSeconds: never}.Row("slow", "t", 0),
		lag.Figures{Lag: 1, LagSeconds: 5, MarginSeconds: 60}.Row("near", "t", 0),
		lag.Figures{Lag: 2, LagSeconds: 7, MarginSeconds: 30}.Row("near", "t", 1),
		lag.Figures{Lost: 3, MarginSeconds: never}.Row("lost", "u", 0),
	}
	summed := lag.ByTopic(rows)
	require.Equal(t, lag.Figures{Lag: 3, LagSeconds: 7, MarginSeconds: 30}.Row("near", "t", lag.AllPartitions), summed[1])
	require.Equal(t, []lag.Row{summed[0], summed[2]}, lag.Slowest(summed))

	lag.SortWorstFirst(rows)
	text, err := json.Marshal(rows[:2])
	require.NoError(t, err)
	require.JSONEq(t, `[
		{"group": "lost", "topic": "u", "partition": 0, "lag": 0, "lag_seconds": 0, "margin_seconds": null, "lost": 3},
		{"group": "near", "topic": "t", "partition": 1, "lag": 2, "lag_seconds": 7, "margin_seconds": 30, "lost": 0}]`, string(text))
}

func TestAGroupThatStandsBeforeAMarkerHasNothingAtRisk(t *testing.T) {
	var tracker lag.Tracker
	var id metadata.PartitionID
	topic := lag.Topic{Name: "t", Settings: &settings.Topic{Delete: true, RetentionMs: nowMs, RetentionBytes: -1}}
	round := func(outline lag.Outline) lag.Report {
		r := tracker.Begin(lag.RoundConfig{NowMs: nowMs, Interval: time.Second, WarnMargin: time.Hour, Topic: func(metadata.TopicID) (lag.Topic, bool) { return topic, true }})
		r.Add("g", id, 4)
		r.Observe(id, outline)
		if len(r.Lookups()) > 0 {
			require.Equal(t, []batch.Offset{4}, r.Lookups()[id])
			r.Learn(id, []lag.Mark{{Offset: 4, Ms: 1000, SkipTo: 5}})
		}
		return r.Finish()
	}
	old := lag.Unit{End: 5, Bytes: 500, FirstMs: 1000, LatestMs: 1000}
	require.Equal(t, lag.Report{Rows: []lag.Row{{Group: "g", Topic: "t", Partition: lag.AllPartitions, Lag: 1}}}, round(lag.Outline{End: 5, Units: []lag.Unit{old}}))

	fresh := lag.Unit{Base: 5, End: 7, Bytes: 200, FirstMs: nowMs - 2000, LatestMs: nowMs}
	require.Equal(t, 2.0, round(lag.Outline{End: 7, Units: []lag.Unit{old, fresh}}).Rows[0].LagSeconds)
}
