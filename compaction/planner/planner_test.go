package planner_test

import (
	"maps"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
)

func TestAJobThatRunsTwiceChangesNothingTheSecondTime(t *testing.T) {
	w := newWorld(t, 2)
	w.flush(100, 100)
	job := w.planner().Consolidate(w.index)
	require.Empty(t, w.run(job))
	first := maps.Collect(w.Survey(w.image).Indexes.All())

	require.Len(t, w.run(job), 2)
	require.Equal(t, first, maps.Collect(w.Survey(w.image).Indexes.All()))
	require.Equal(t, 2, w.Summary().DeadObjects, "the WAL object, and the second copy")
}

func TestARangeThatChangedIsSkippedAndFailsNoOther(t *testing.T) {
	w := newWorld(t, 4)
	w.flush(100, 100, 100, 100)
	w.flush(100, 100, 100, 100)
	stale, rival := w.planner().Consolidate(w.index), w.planner().Consolidate(w.index)
	rival.Runs = rival.Runs[:1]
	w.run(rival)
	w.trim(1, 15)
	w.trim(2, 20)
	w.flush(100, 100, 100, 100)

	require.Equal(t, []metadata.PartitionID{w.topic.PartitionID(0)}, w.run(stale))
	for partition, want := range []int{2, 2, 1, 2} {
		index := w.Index(w.topic.PartitionID(int32(partition)))
		require.Equal(t, want, index.Extents.Len())
		require.Equal(t, 1, index.WALExtents)
	}
	require.EqualValues(t, 15, w.Index(w.topic.PartitionID(1)).Start)
	require.NotNil(t, w.planner().Purge(w.nowMs), "the new object holds trimmed records")
}

func TestAClaimKeepsOthersAwayUntilItsNodeIsFenced(t *testing.T) {
	w := newWorld(t, 1)
	w.flush(100)
	claim := &sequencer.BeginJob{Worker: sequencer.Worker{Node: 1}, Objects: w.planner().Consolidate(w.index).Objects()}
	generation := w.apply(claim).(sequencer.Grant).Generation
	require.Nil(t, w.planner().Consolidate(w.index))
	_, _, err := w.Apply(w.index+1, w.image, &sequencer.BeginJob{Objects: claim.Objects})
	require.ErrorIs(t, err, metadata.ErrConflict)
	for range 3 {
		w.apply(&sequencer.Fence{})
	}
	require.Equal(t, generation, w.Floor, "the fence spares the job")

	w.image, _, err = w.image.Apply(w.index, &metadata.FenceNode{Node: 1, Fenced: true})
	require.NoError(t, err)
	require.NotNil(t, w.planner().Consolidate(w.index))
	w.apply(&sequencer.Fence{})
	_, _, err = w.Apply(w.index+1, w.image, &sequencer.Swap{Object: sequencer.Object{Generation: generation, Format: 1}})
	require.ErrorContains(t, err, "swept away")
}

func TestJobsAndRowGroupsKeepToTheirSizes(t *testing.T) {
	w := newWorld(t, 2)
	for range 200 {
		w.flush(900_000, 100_000)
	}
	job := w.planner().Consolidate(w.index)
	require.InDelta(t, planner.MaxJobBytes, job.Runs[0].Bytes()+job.Runs[1].Bytes()+500_000, 500_000)
	for _, run := range job.Runs {
		for _, group := range run.RowGroups() {
			require.InDelta(t, 1.4*planner.RowGroupBytes, planner.Run{Extents: group}.Bytes(), 0.6*planner.RowGroupBytes)
		}
	}
}

func TestRetentionDropsWholeExtentsByTimeOrSize(t *testing.T) {
	w := newWorld(t, 1)
	for w.nowMs = 1000; w.nowMs <= 5000; w.nowMs += 1000 {
		w.flush(100)
	}
	for want, topic := range map[int]settings.Topic{
		0:  {Compact: true, RetentionMs: 1, RetentionBytes: 1},
		10: {Delete: true, RetentionMs: 4000, RetentionBytes: -1},
		20: {Delete: true, RetentionMs: -1, RetentionBytes: 250},
		40: {Delete: true, RetentionMs: 4000, RetentionBytes: 1},
		50: {Delete: true, RetentionMs: 0, RetentionBytes: -1},
	} {
		require.EqualValues(t, want, planner.Expire(w.Survey(w.image), w.Index(w.topic.PartitionID(0)), &topic, 6000).Start)
	}
}

func TestAPlannerWithoutAJobSaysWhenWasteWillBeDue(t *testing.T) {
	w := newWorld(t, 1)
	w.flush(100)
	w.run(w.planner().Consolidate(w.index))
	p := w.planner()
	require.Nil(t, p.Purge(w.nowMs))
	require.EqualValues(t, planner.Never, p.IdleUntilMs)

	w.nowMs = 5000
	w.trim(0, 1)
	p = w.planner()
	require.Nil(t, p.Purge(0))
	require.Nil(t, w.planner().Purge(p.IdleUntilMs-1))
	require.NotNil(t, w.planner().Purge(p.IdleUntilMs))
}

func TestAPlannerThatAvoidsAnObjectPromisesNoIdleness(t *testing.T) {
	w := newWorld(t, 1)
	w.flush(100)
	damaged := w.planner().Consolidate(w.index).Objects()[0]
	p := planner.New(w.Survey(w.image), sequencer.Worker{}, map[sequencer.Object]bool{damaged: true})
	require.Nil(t, p.Consolidate(w.index))
	require.Zero(t, p.IdleUntilMs)
}

func TestRetentionSaysWhenItNextHasWork(t *testing.T) {
	w := newWorld(t, 1)
	for _, w.nowMs = range []int64{1000, 900_000} {
		w.flush(100)
	}
	expire := func(retentionMs, nowMs int64) planner.Expiry {
		topic := &settings.Topic{Delete: true, RetentionMs: retentionMs, RetentionBytes: -1}
		return planner.Expire(w.Survey(w.image), w.Index(w.topic.PartitionID(0)), topic, nowMs)
	}
	const retentionMs = 1_000_000
	nextMs := expire(retentionMs, w.nowMs).NextMs
	require.Zero(t, expire(retentionMs, nextMs).Start)
	require.EqualValues(t, 10, expire(retentionMs, nextMs+1).Start)

	w.run(w.planner().Consolidate(w.index))
	nextMs = expire(retentionMs, w.nowMs).NextMs
	require.Nil(t, expire(retentionMs, nextMs).Inspect)
	require.NotNil(t, expire(retentionMs, nextMs+1).Inspect, "the row group's first batch is due before its last")

	for _, forever := range []int64{-1, math.MaxInt64} {
		require.GreaterOrEqual(t, expire(forever, w.nowMs).NextMs, int64(planner.Never))
	}
}
