package rewriter_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/compaction/rewriter"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

// world is the real sequencer, planner and rewriter over a compacted topic of two partitions.
type world struct {
	*testing.T
	sequencer *sequencer.Sequencer
	image     *metadata.Image
	topic     *metadata.Topic
	settings  settings.Topic
	rewriter  *rewriter.Rewriter
	index     uint64
}

func newWorld(t *testing.T) *world {
	topic := &metadata.Topic{ID: metadata.TopicID{1}, Name: "t", Diskless: true, Partitions: []*metadata.Partition{{Leader: metadata.NoNode}, {Leader: metadata.NoNode}}}
	store := object.NewDir(t.TempDir())
	w := &world{
		T: t, sequencer: sequencer.New(), topic: topic, settings: settings.Topic{Compact: true, MaxCompactionLagMs: math.MaxInt64},
		image: metadata.NewImage(metadata.Globals{}, []*metadata.Node{{}}, []*metadata.Topic{topic}),
	}
	w.rewriter = &rewriter.Rewriter{
		Reader:  &bucket.Reader{Store: store, Cache: object.NewCache(store, 0, time.Minute, nil), ClusterID: "c", Timeout: time.Minute},
		Propose: w.propose,
	}
	return w
}

func (w *world) propose(_ context.Context, record state.Record) (any, error) {
	w.index++
	result, _, err := w.sequencer.Apply(w.index, w.image, record.(sequencer.Change))
	return result, err
}

func (w *world) apply(change sequencer.Change) {
	_, err := w.propose(w.Context(), change)
	require.NoError(w, err)
}

// keyed builds a batch of records given as key=value, or as a bare key for a tombstone.
func (w *world) keyed(pairs ...string) batch.Batch {
	var records []batch.Record
	for _, pair := range pairs {
		key, value, live := strings.Cut(pair, "=")
		records = append(records, batch.Record{Timestamp: 1000, Key: []byte(key), Value: map[bool][]byte{true: []byte(value)}[live]})
	}
	b, err := batch.Build(records, batch.Options{})
	require.NoError(w, err)
	return b
}

// write commits a batch, and consolidates it into a row group of its own.
func (w *world) write(partition int32, b batch.Batch) {
	data, positions := wal.Pack([]wal.Entry{{Topic: w.topic.ID, Partition: partition, Batch: b}})
	o := sequencer.Object{Sequence: w.index, Bytes: uint32(len(data.Bytes))}
	require.NoError(w, w.rewriter.Reader.Store.Put(w.Context(), o.Key("c"), data.Bytes))
	w.apply(&sequencer.Commit{Object: o, Batches: []sequencer.Batch{{
		Partition: w.topic.PartitionID(partition), Position: positions[0], Length: uint32(len(b)),
		Records: b.Count(), MaxTimestamp: b.MaxTimestamp(), Producer: sequencer.Producer{ID: -1},
	}}})
	w.rewrite(w.planner().Consolidate(w.index))
}

func (w *world) planner(avoided ...sequencer.Object) *planner.Planner {
	damaged := map[sequencer.Object]bool{}
	for _, o := range avoided {
		damaged[o] = true
	}
	return planner.New(w.sequencer.Survey(w.image), sequencer.Worker{}, damaged)
}

func (w *world) rewrite(job *planner.Job) {
	_, err := w.rewriter.Rewrite(w.Context(), job)
	require.NoError(w, err)
}

// clean reports whether any partition was due.
func (w *world) clean(p *planner.Planner) (bool, error) {
	settingsOf := func(*metadata.Topic) *settings.Topic { return &w.settings }
	job := p.Clean(nil, settingsOf, time.Now().UnixMilli())
	if job == nil {
		return false, nil
	}
	_, err := w.rewriter.Clean(w.Context(), job, rewriter.Cleaning{Survey: p.Survey, SettingsOf: settingsOf, MemoryBytes: 1 << 20})
	return true, err
}

func (w *world) cleanUntilAtRest() {
	for runs, due := 0, true; due; runs++ {
		var err error
		due, err = w.clean(w.planner())
		require.NoError(w, err)
		require.Less(w, runs, 4, "cleaning does not come to rest")
	}
}

func (w *world) extentsOf(partition int32) []sequencer.Extent {
	return slices.Collect(w.indexOf(partition).Extents.All())
}

func (w *world) indexOf(partition int32) sequencer.Index {
	return w.sequencer.Index(w.topic.PartitionID(partition))
}

// keys lists what a partition's extents hold, as offset:key.
func (w *world) keys(partition int32) (keys []string) {
	for e := range w.indexOf(partition).Extents.All() {
		require.NoError(w, w.rewriter.Reader.Visit(w.Context(), e, func(row packed.Row) bool {
			require.NoError(w, row.Batch.Each(func(r batch.Record) bool {
				keys = append(keys, fmt.Sprintf("%d:%s", r.Offset, r.Key))
				return true
			}))
			return true
		}))
	}
	return keys
}

func TestTheLastTombstoneStaysUntilLaterRecordsAreCleaned(t *testing.T) {
	w := newWorld(t)
	w.write(0, w.keyed("a=1", "b=1", "b", "a"))
	w.cleanUntilAtRest()
	require.Equal(t, []string{"3:a"}, w.keys(0))
	w.write(0, w.keyed("c=1"))
	w.cleanUntilAtRest()
	require.Equal(t, []string{"4:c"}, w.keys(0))
}

func TestAStaleRewriteDoesNotBringBackWhatWasCleaned(t *testing.T) {
	w := newWorld(t)
	w.write(0, w.keyed("a=1"))
	stale := &planner.Job{Kind: planner.Merge, AsOf: w.index, Runs: []planner.Run{{Partition: w.topic.PartitionID(0), Extents: w.extentsOf(0)}}}
	w.write(0, w.keyed("a", "b=1"))
	w.rewriter.Propose = func(ctx context.Context, record state.Record) (any, error) {
		if _, swaps := record.(*sequencer.Swap); swaps {
			w.rewriter = &rewriter.Rewriter{Reader: w.rewriter.Reader, Propose: w.propose}
			w.cleanUntilAtRest()
		}
		return w.propose(ctx, record)
	}
	w.rewrite(stale)
	require.Equal(t, []string{"2:b"}, w.keys(0))
}

func TestPurgingCutsDeletedRecordsOutOfTheirBatchAndThenRests(t *testing.T) {
	w := newWorld(t)
	w.write(0, w.keyed("a=secret", "b=1"))
	w.apply(&sequencer.Trim{Partition: w.topic.PartitionID(0), Start: 1})
	w.rewrite(w.planner().Purge(math.MaxInt64))
	require.Equal(t, []string{"1:b"}, w.keys(0))
	require.Nil(t, w.planner().Purge(math.MaxInt64))

	o := w.extentsOf(0)[0].Object
	data := make([]byte, o.Bytes)
	require.NoError(t, w.rewriter.Reader.Store.Get(t.Context(), o.Key("c"), 0, data))
	require.False(t, bytes.Contains(data, []byte("secret")))
}

// undecodable spoils a batch in a way that its checksum does not show.
func undecodable(b batch.Batch) batch.Batch {
	const checksumAt, checkedFrom = 17, 21
	b[batch.HeaderBytes] = 0x7e // The record claims to be longer than the batch.
	binary.BigEndian.PutUint32(b[checksumAt:], crc32.Checksum(b[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func TestPurgingGoesOnPastABatchThatCannotBeCut(t *testing.T) {
	w := newWorld(t)
	w.write(0, undecodable(w.keyed("a=1", "b=1")))
	w.write(1, w.keyed("a=1", "b=1"))
	for partition := range int32(2) {
		w.apply(&sequencer.Trim{Partition: w.topic.PartitionID(partition), Start: 1})
	}
	w.rewrite(w.planner().Purge(math.MaxInt64))
	require.Equal(t, []string{"1:b"}, w.keys(1))
	require.Nil(t, w.planner().Purge(math.MaxInt64))
}

func TestABatchThatCannotBeDecodedHoldsUpOnlyItsOwnPartition(t *testing.T) {
	w := newWorld(t)
	w.write(0, undecodable(w.keyed("a=1")))
	w.write(1, w.keyed("a=1", "a=2"))
	_, err := w.clean(w.planner())
	require.Equal(t, []string{"1:a"}, w.keys(1))
	require.ErrorContains(t, err, "t-0")
	require.EqualValues(t, 2, w.indexOf(1).Cleaned.To)
}

func TestTombstonesAreNotForgottenWhileTheirObjectIsBusy(t *testing.T) {
	w := newWorld(t)
	w.settings.MinCleanableDirtyRatio = 0.5
	w.write(0, w.keyed("large="+strings.Repeat("x", planner.SettledBytes)))
	w.write(0, w.keyed("a", "b=1"))
	_, err := w.clean(w.planner())
	require.NoError(t, err)
	_, err = w.clean(w.planner(w.extentsOf(0)[1].Object))
	require.NoError(t, err)
	w.cleanUntilAtRest()
	require.Equal(t, []string{"0:large", "2:b"}, w.keys(0))
}

func TestARowGroupThatCleaningEmptiedDoesNotPutOffRetention(t *testing.T) {
	w := newWorld(t)
	w.write(0, w.keyed("a=1"))
	w.write(0, w.keyed("a="+strings.Repeat("x", planner.SettledBytes)))
	w.cleanUntilAtRest()
	policy := &settings.Topic{Delete: true, RetentionMs: time.Hour.Milliseconds(), RetentionBytes: -1}
	require.EqualValues(t, 2, planner.Expire(w.sequencer.Survey(w.image), w.indexOf(0), policy, time.Now().UnixMilli()).Start)
}

// refusing is a store that works, except that it will not read one object.
type refusing struct {
	object.Store
	key string
}

func (s refusing) Get(ctx context.Context, key string, offset int64, into []byte) error {
	if key == s.key {
		return errors.New("access denied")
	}
	return s.Store.Get(ctx, key, offset, into)
}

func TestAnObjectThatTheStoreRefusesHoldsUpNoOtherButAnOutageFailsTheJob(t *testing.T) {
	w := newWorld(t)
	for partition := range int32(2) {
		w.write(partition, w.keyed("a=1", "b=1"))
		w.apply(&sequencer.Trim{Partition: w.topic.PartitionID(partition), Start: 1})
	}
	reader, refused := w.rewriter.Reader, w.extentsOf(0)[0].Object
	store := faulty.Wrap(refusing{reader.Store, refused.Key("c")})
	reader.Store, reader.Damage = store, &bucket.Damage{Indexed: w.sequencer.Indexed}

	store.Fail()
	_, err := w.rewriter.Rewrite(t.Context(), w.planner().Purge(math.MaxInt64))
	require.Error(t, err)
	require.Empty(t, reader.Damage.Recent())

	store.Heal()
	w.rewrite(w.planner().Purge(math.MaxInt64))
	require.EqualValues(t, 1, w.extentsOf(1)[0].Base)
	require.Equal(t, map[sequencer.Object]bool{refused: true}, reader.Damage.Recent())
}
