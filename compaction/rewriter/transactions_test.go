package rewriter_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/wal"
)

// writeIn commits one record of a producer's transaction to partition 0, and returns its offset.
func (w *world) writeIn(id int64, sequence int32, key byte) batch.Offset {
	b, err := batch.Build([]batch.Record{{Timestamp: 1000, Key: []byte{key}, Value: []byte{1}}}, batch.Options{Producer: &batch.Producer{ID: id, BaseSequence: sequence, Transactional: true}})
	require.NoError(w, err)
	data, positions := wal.Pack([]wal.Entry{{Topic: w.topic.ID, Batch: b}})
	o, end := sequencer.Object{Sequence: w.index, Bytes: uint32(len(data.Bytes))}, w.indexOf(0).End
	require.NoError(w, w.rewriter.Reader.Store.Put(w.Context(), o.Key("c"), data.Bytes))
	w.apply(&sequencer.Commit{Object: o, Batches: []sequencer.Batch{{
		Partition: w.topic.PartitionID(0), Position: positions[0], Length: uint32(len(b)), Records: 1, Producer: sequencer.Producer(producer.StampOf(b)), Guard: end,
	}}})
	require.Equal(w, end+1, w.indexOf(0).End)
	return end
}

func (w *world) mark(id int64, commit bool) {
	w.apply(&sequencer.Mark{Marker: sequencer.Marker{ProducerID: id, Commit: commit}, TimeMs: 1000, Partitions: []metadata.PartitionID{w.topic.PartitionID(0)}})
}

// fetchCommitted reads as Kafka's consumers do: a listed producer is aborting until its next marker.
func (w *world) fetchCommitted(offset batch.Offset, maxBytes int) (offsets []batch.Offset) {
	for {
		run := w.rewriter.Reader.PlanCommitted(w.indexOf(0), offset, maxBytes, true)
		if run == nil {
			return offsets
		}
		require.NoError(w, run.Load(w.Context()))
		listed, aborting := slices.Clone(run.Aborted()), map[int64]bool{}
		require.NotEmpty(w, run.Bytes())
		for rest := run.Bytes(); len(rest) > 0; {
			b, after, err := batch.Next(rest)
			require.NoError(w, err)
			listed = slices.DeleteFunc(listed, func(t producer.Transaction) bool {
				aborting[t.ProducerID] = aborting[t.ProducerID] || t.First <= b.LastOffset()
				return t.First <= b.LastOffset()
			})
			if marker, ok := b.Marker(); ok && !marker.Commit {
				aborting[marker.ProducerID] = false
			} else if !ok && b.Count() > 0 && !aborting[b.ProducerID()] {
				offsets = append(offsets, b.BaseOffset())
			}
			offset, rest = b.EndOffset(), after
		}
		run.Release()
	}
}

func TestOnlyCommittedRecordsAreReadHoweverTheyWereCompacted(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		var committed []batch.Offset
		var open [3][]batch.Offset
		var sequences [3]int32
		for step := range 200 {
			switch id, roll := random.Int64N(3), random.IntN(100); {
			case roll < 40:
				open[id], sequences[id] = append(open[id], w.writeIn(id, sequences[id], 0)), sequences[id]+1
			case roll < 75:
				if w.mark(id, roll < 55); roll < 55 {
					committed = append(committed, open[id]...)
				}
				open[id] = nil
			case roll < 96:
				if job := w.planner().Consolidate(w.index - random.Uint64N(min(w.index, 3)+1)); job != nil {
					w.rewrite(job)
				}
				if job := w.planner().Merge(); job != nil {
					w.rewrite(job)
				}
			case roll < 98:
				w.apply(&sequencer.Trim{Partition: w.topic.PartitionID(0), Start: w.indexOf(0).End / 2})
			default:
				frozen := w.sequencer.Freeze()
				w.sequencer = sequencer.Thaw(slices.Collect(frozen.Partitions()), frozen.Ledger())
			}
			if step%5 != 0 {
				continue
			}
			start, stable := w.indexOf(0).Start, slices.Min(append(slices.Concat(open[:]...), w.indexOf(0).End))
			require.Equal(t, max(start, stable), w.indexOf(0).Stable(), "seed %d, step %d", seed, step)
			wantFrom := func(from batch.Offset) []batch.Offset {
				return slices.DeleteFunc(slices.Clone(committed), func(o batch.Offset) bool { return o < from || o >= stable })
			}
			from := start + batch.Offset(random.IntN(10))
			require.ElementsMatch(t, wantFrom(from), w.fetchCommitted(from, 1<<random.IntN(14)), "seed %d, step %d", seed, step)
			require.ElementsMatch(t, wantFrom(start), w.fetchCommitted(start, 1<<20), "seed %d, step %d", seed, step)
		}
	}
}

func TestCleaningShowsNoAbortedRecordAndKeepsEachKeysLastCommitted(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		keyAt, committed := map[batch.Offset]byte{}, []batch.Offset{}
		var open [3][]batch.Offset
		var sequences [3]int32
		for step := range 150 {
			switch id, roll := random.Int64N(3), random.IntN(100); {
			case roll < 35:
				key := byte(random.IntN(6))
				at := w.writeIn(id, sequences[id], key)
				keyAt[at], open[id], sequences[id] = key, append(open[id], at), sequences[id]+1
			case roll < 70:
				if w.mark(id, roll < 52); roll < 52 {
					committed = append(committed, open[id]...)
				}
				open[id] = nil
			case roll < 85:
				if job := w.planner().Consolidate(w.index); job != nil {
					w.rewrite(job)
				}
			case roll < 98:
				_, err := w.clean(w.planner())
				require.NoError(t, err)
			default:
				w.apply(&sequencer.Trim{Partition: w.topic.PartitionID(0), Start: w.indexOf(0).End / 2})
			}
			if step%5 != 0 {
				continue
			}
			index, last := w.indexOf(0), map[byte]batch.Offset{}
			for _, at := range committed {
				if index.Start <= at && at < index.Stable() {
					last[keyAt[at]] = max(last[keyAt[at]], at)
				}
			}
			read := w.fetchCommitted(index.Start, 1<<random.IntN(14))
			require.Subset(t, committed, read, "seed %d, step %d", seed, step)
			for _, at := range last {
				require.Contains(t, read, at, "seed %d, step %d", seed, step)
			}
		}
	}
}

func TestCompactionTakesMarkersAndAbortsOutOfTheRaftState(t *testing.T) {
	w := newWorld(t)
	for i := range int32(20) {
		w.writeIn(1, i, 0)
		w.mark(1, false)
	}
	w.writeIn(1, 20, 0)
	require.Len(t, w.indexOf(0).Aborted, 20)
	w.rewrite(w.planner().Consolidate(w.index))
	w.mark(1, false)
	w.rewrite(w.planner().Consolidate(w.index))

	require.Zero(t, w.sequencer.Summary().WALExtents)
	require.Len(t, w.extentsOf(0), 2)
	require.Equal(t, []sequencer.Aborted{{ProducerID: 1, First: 40, Last: 41, Stable: 42}}, w.indexOf(0).Aborted, "only the one that spans row groups")
	require.Empty(t, w.fetchCommitted(0, 1<<20))
	require.Nil(t, w.planner().Consolidate(w.index))
}
