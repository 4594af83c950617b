package planner_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
)

var week = flag.Bool("week", false, "simulate seven days, which takes minutes")

const passInterval = 10 * time.Second

// world runs the real sequencer and planner on sizes alone.
type world struct {
	testing.TB
	*sequencer.Sequencer
	image *metadata.Image
	topic *metadata.Topic
	index uint64
	nowMs int64

	// rewrites has, for each extent, the most times that merging or purging has rewritten a byte of it.
	rewrites                map[sequencer.Object]map[uint32]int
	mostRewrites            int
	written, rewritten      int64
	mostExtents, mostLedger int
}

func newWorld(t testing.TB, partitions int) *world {
	topic := &metadata.Topic{ID: metadata.TopicID{1}, Name: "t", Diskless: true, Partitions: make([]*metadata.Partition, partitions)}
	for i := range topic.Partitions {
		topic.Partitions[i] = &metadata.Partition{Leader: metadata.NoNode}
	}
	return &world{
		TB: t, Sequencer: sequencer.New(), topic: topic, nowMs: 1, rewrites: map[sequencer.Object]map[uint32]int{},
		image: metadata.NewImage(metadata.Globals{}, []*metadata.Node{{}, {ID: 1}}, []*metadata.Topic{topic}),
	}
}

func (w *world) apply(change sequencer.Change) any {
	w.index++
	result, _, err := w.Apply(w.index, w.image, change)
	if err != nil {
		w.Fatal(err)
	}
	return result
}

// flush commits a WAL object with one batch of each given size, for partitions 0, 1, ...
func (w *world) flush(sizes ...uint32) {
	commit := &sequencer.Commit{Object: sequencer.Object{Sequence: w.index}, TimeMs: w.nowMs}
	for i, size := range sizes {
		if size > 0 {
			commit.Batches = append(commit.Batches, sequencer.Batch{
				Partition: w.topic.PartitionID(int32(i)), Position: commit.Object.Bytes, Length: size, Records: 10,
				MaxTimestamp: w.nowMs, Producer: sequencer.Producer{ID: -1},
			})
			commit.Object.Bytes += size
		}
	}
	w.written += int64(commit.Object.Bytes)
	w.apply(commit)
}

func (w *world) planner() *planner.Planner {
	return planner.New(w.Survey(w.image), sequencer.Worker{}, map[sequencer.Object]bool{})
}

// pass does what a compactor would, with the default purge deadline.
func (w *world) pass() {
	p := w.planner()
	for {
		job := p.Consolidate(w.index)
		if job == nil {
			job = p.Merge()
		}
		if job == nil {
			job = p.Purge(w.nowMs - (24 * time.Hour).Milliseconds())
		}
		if job == nil {
			break
		}
		w.run(job)
		p = w.planner()
	}
	var dead []sequencer.Object
	for o, entry := range p.Ledger.All() {
		if entry.Dead() {
			dead = append(dead, o)
			delete(w.rewrites, o)
		}
	}
	w.apply(&sequencer.Reclaim{Objects: dead})
	w.mostExtents, w.mostLedger = max(w.mostExtents, w.Summary().PackedExtents), max(w.mostLedger, w.Summary().Objects)
	w.nowMs += passInterval.Milliseconds()
}

// run does to the index what the rewriter does, and returns the partitions that were skipped.
func (w *world) run(job *planner.Job) (skipped []metadata.PartitionID) {
	grant := w.apply(&sequencer.BeginJob{Consolidates: job.Kind == planner.Consolidate}).(sequencer.Grant)
	mergeAt := job.MergeAt
	if job.Kind == planner.Consolidate {
		mergeAt = planner.FirstMerge(grant.Consolidations)
	}
	for _, settled := range []bool{true, false} {
		swap, counts := &sequencer.Swap{Object: sequencer.Object{Generation: grant.Generation, Sequence: w.index, Format: 1}, AsOf: job.AsOf, TimeMs: w.nowMs}, map[uint32]int{}
		if !settled {
			swap.MergeAt = mergeAt
		}
		for _, run := range job.Runs {
			if (run.Settled() || mergeAt == 0) != settled {
				continue
			}
			for _, group := range run.RowGroups() {
				made := sequencer.Extent{Position: swap.Object.Bytes, Base: max(group[0].Base, run.Start), End: group[len(group)-1].End}
				for _, e := range group {
					made.Length += uint32(min(e.BytesFrom(run.Start), int64(e.Length)))
					if made.MaxTimestamp = e.MaxTimestamp; e.Object.Packed() {
						counts[made.Position] = max(counts[made.Position], w.rewrites[e.Object][e.Position]+1)
						w.rewritten += int64(e.Length)
					}
				}
				w.mostRewrites = max(w.mostRewrites, counts[made.Position])
				swap.Object.Bytes += made.Length
				swap.Ranges = append(swap.Ranges, sequencer.Range{Partition: run.Partition, Extent: made})
			}
		}
		if len(swap.Ranges) > 0 {
			w.rewrites[swap.Object] = counts
			skipped = append(skipped, w.apply(swap).([]metadata.PartitionID)...)
		}
	}
	w.apply(&sequencer.EndJob{})
	return skipped
}

func (w *world) trim(partition int32, start batch.Offset) {
	w.apply(&sequencer.Trim{Partition: w.topic.PartitionID(partition), Start: start, TimeMs: w.nowMs})
}

func (w *world) simulate(short time.Duration, interval func()) {
	length := short
	if *week {
		length = 7 * 24 * time.Hour
	}
	for range length / passInterval {
		interval()
		w.pass()
	}
	w.Logf("%v: %d bytes written and %.3f times as many rewritten, no byte more than %d times; at most %d ranges in %d objects",
		length, w.written, float64(w.rewritten)/float64(w.written), w.mostRewrites, w.mostExtents, w.mostLedger)
	require.Positive(w, w.mostRewrites)
	require.LessOrEqual(w, w.mostRewrites, 5)
}

func TestAtATrickleMergingKeepsTheIndexSmallAndRewritesLittle(t *testing.T) {
	const partitions = 8
	w, random := newWorld(t, partitions), rand.New(rand.NewPCG(1, 1))
	w.simulate(12*time.Hour, func() {
		sizes := make([]uint32, partitions)
		for i := range sizes { // From a record every pass to one every twenty minutes.
			if random.IntN(1<<i) == 0 {
				sizes[i] = 70 + random.Uint32N(100)
			}
		}
		w.flush(sizes...)
	})
	require.Less(t, w.mostExtents, partitions*70, "a few tiers' worth, however many passes")
}

// The 160 MiB of each pass go to partitions that range from busy to nearly idle.
func TestAtFullLoadMergingRewritesLittle(t *testing.T) {
	w := newWorld(t, 6)
	w.simulate(time.Hour, func() {
		for range 4 {
			w.flush(36<<20, 3<<20, 400_000, 5000, 100, 1)
		}
		// Row groups that are large enough are never touched again. Dropping them, as far as whole
		// objects die of it, keeps the simulation small.
		for i := range int32(6) {
			index := w.Index(w.topic.PartitionID(i))
			if w.nowMs/passInterval.Milliseconds()%64 == 0 {
				extents, settled := slices.Collect(index.Extents.All()), 0
				for settled < len(extents) && extents[settled].Object.Packed() && extents[settled].Length >= planner.SettledBytes {
					settled++
				}
				if settled > 0 {
					w.trim(i, extents[settled-1].End)
				}
			}
		}
	})
	require.Less(t, w.rewritten, w.written/10)
}
