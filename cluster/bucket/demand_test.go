package bucket_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

// shared is one object in which each partition has one extent. It counts what is downloaded of it.
type shared struct {
	object.Store
	data        []byte
	gets, bytes atomic.Int64

	reader  *bucket.Reader
	batches []batch.Batch
	extents []sequencer.Extent
}

func (s *shared) Get(_ context.Context, _ string, offset int64, into []byte) error {
	s.gets.Add(1)
	s.bytes.Add(int64(len(into)))
	if copy(into, s.data[offset:]) < len(into) {
		return object.ErrShort
	}
	return nil
}

func newShared(t *testing.T, cacheBytes int64, sizes []int) *shared {
	s := &shared{}
	s.reader = &bucket.Reader{Store: s, Cache: object.NewCache(s, cacheBytes, time.Minute, nil), Timeout: time.Minute}
	for partition, size := range sizes {
		b, err := batch.Build([]batch.Record{{Key: []byte{byte(partition), byte(partition >> 8)}, Value: make([]byte, size)}}, batch.Options{})
		require.NoError(t, err)
		b.Rebase(0, 0)
		s.batches = append(s.batches, b)
	}
	return s
}

func newWALObject(t *testing.T, sizes []int) *shared {
	s := newShared(t, 128<<20, sizes)
	var entries []wal.Entry
	for partition, b := range s.batches {
		entries = append(entries, wal.Entry{Partition: int32(partition), Batch: b})
	}
	data, positions := wal.Pack(entries)
	s.data = data.Bytes
	for partition, b := range s.batches {
		o := sequencer.Object{Bytes: uint32(len(s.data))}
		s.extents = append(s.extents, sequencer.Extent{Object: o, Position: positions[partition], Length: uint32(len(b)), End: 1})
	}
	return s
}

func newCompactedObject(t *testing.T, cacheBytes int64, sizes []int) *shared {
	s := newShared(t, cacheBytes, sizes)
	w, err := packed.NewWriter(nil)
	require.NoError(t, err)
	for _, b := range s.batches {
		span, err := w.Add(packed.Group{Rows: []packed.Row{{Batch: b}}, EpochAt: func(batch.Offset) batch.LeaderEpoch { return 0 }})
		require.NoError(t, err)
		s.extents = append(s.extents, sequencer.Extent{Position: span.Position, Length: span.Length, Checksum: span.Checksum, End: 1})
	}
	s.data, err = w.Finish()
	require.NoError(t, err)
	for i := range s.extents {
		s.extents[i].Object = sequencer.Object{Format: packed.Format, Bytes: uint32(len(s.data))}
	}
	return s
}

func (s *shared) plan(partition int) *bucket.Run {
	return s.reader.Plan(sequencer.Index{End: 1, Extents: sequencer.Extents{}.Append(s.extents[partition])}, 0, 1<<20, true)
}

// fetch reads some partitions as one request does, and returns the bytes delivered.
func (s *shared) fetch(t *testing.T, partitions ...int) (delivered int64) {
	var runs []*bucket.Run
	for _, partition := range partitions {
		runs = append(runs, s.plan(partition))
		runs[len(runs)-1].Expect()
	}
	for i, run := range runs {
		require.NoError(t, run.Load(t.Context()))
		require.Equal(t, []byte(s.batches[partitions[i]]), run.Bytes())
		delivered += int64(run.Size())
		run.Release()
	}
	return delivered
}

// tail says, as a commit does, that some partitions are wanted. Each is then fetched by a consumer of its own.
func (s *shared) tail(t *testing.T, partitions ...int) (delivered int64) {
	var wanted []object.Range
	for _, partition := range partitions {
		wanted = append(wanted, object.Range{Offset: int64(s.extents[partition].Position), Length: int64(s.extents[partition].Length)})
	}
	s.reader.Expect(s.extents[0].Object, wanted...)
	for _, partition := range partitions {
		delivered += s.fetch(t, partition)
	}
	return delivered
}

// mixed has a busy partition at every tenth place, and quiet ones between.
func mixed() (sizes, busy, quiet []int) {
	for partition := range 160 {
		if partition%10 == 0 {
			sizes, busy = append(sizes, 500<<10), append(busy, partition)
		} else {
			sizes, quiet = append(sizes, 200), append(quiet, partition)
		}
	}
	return sizes, busy, quiet
}

func thousand(size int) (sizes, partitions []int) {
	for partition := range 1000 {
		sizes, partitions = append(sizes, size), append(partitions, partition)
	}
	return sizes, partitions
}

func TestTailingAnyPartOfAWALObjectTakesTwoGetsAtMostAndFewSpareBytes(t *testing.T) {
	sizes, busy, quiet := mixed()
	for name, c := range map[string]struct {
		partitions []int
		gets       int64
	}{
		"everything":          {append(busy, quiet...), 1},
		"a quiet one":         {quiet[70:71], 1},
		"all the quiet ones":  {quiet, 1},
		"a quiet and a busy":  {[]int{quiet[0], busy[9]}, 2},
		"every fifth of busy": {[]int{busy[0], busy[5], busy[10], busy[15]}, 2},
	} {
		s := newWALObject(t, sizes)
		delivered := s.tail(t, c.partitions...)
		require.Equal(t, c.gets, s.gets.Load(), name)
		require.LessOrEqual(t, s.bytes.Load(), 4*delivered, name)
	}
}

func TestConsumersThatComeUnannouncedTakeAWALObjectWholeAtTheSecondGet(t *testing.T) {
	sizes, busy, _ := mixed()
	s := newWALObject(t, sizes)
	for partitions := range slices.Chunk(busy, 4) {
		s.fetch(t, partitions...)
	}
	require.EqualValues(t, 2, s.gets.Load())
}

func TestSmallRowGroupsShareGets(t *testing.T) {
	sizes, partitions := thousand(4000)
	s := newCompactedObject(t, 128<<20, sizes)
	s.fetch(t, partitions...)
	require.EqualValues(t, 1, s.gets.Load())

	s = newCompactedObject(t, 128<<20, sizes)
	for _, partition := range rand.New(rand.NewPCG(1, 1)).Perm(len(partitions)) {
		s.fetch(t, partition)
	}
	require.LessOrEqual(t, s.gets.Load(), int64(10), "a consumer for each")
	require.LessOrEqual(t, s.bytes.Load(), 3*int64(len(s.data)))
}

func TestACacheThatKeepsNothingDoesNotMultiplyDownloads(t *testing.T) {
	sizes, partitions := thousand(4000)
	for _, cacheBytes := range []int64{0, 64 << 10, 1 << 20} {
		s := newCompactedObject(t, cacheBytes, sizes)
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(partitions), func(i, j int) { partitions[i], partitions[j] = partitions[j], partitions[i] })
		delivered := s.fetch(t, partitions...)
		require.LessOrEqual(t, s.bytes.Load(), 4*delivered)
	}
}

func TestADamagedRowGroupFailsAloneAmongThoseThatSharedItsGet(t *testing.T) {
	s := newCompactedObject(t, 1<<20, []int{100, 100, 100})
	s.data[s.extents[1].Position+100] ^= 1
	damaged := s.plan(1)
	defer damaged.Release()
	damaged.Expect()
	s.fetch(t, 0, 2)
	require.ErrorAs(t, damaged.Load(t.Context()), new(*bucket.DamageError))

	s.data[s.extents[1].Position+100] ^= 1
	s.fetch(t, 0, 1, 2)
}

func TestEachReadOfAnObjectThatWasEvictedTakesOneGet(t *testing.T) {
	sizes, partitions := thousand(4000)
	for _, s := range []*shared{newWALObject(t, sizes), newCompactedObject(t, 128<<20, sizes)} {
		for range 5 {
			s.fetch(t, partitions...)
			s.reader.Cache.Drop(s.extents[0].Object.Key(""))
		}
		require.EqualValues(t, 5, s.gets.Load())
	}
}

func TestAWALObjectThatIsWantedAllOverIsDownloadedOnce(t *testing.T) {
	sizes, partitions := thousand(8000)
	s := newWALObject(t, sizes)
	s.fetch(t, slices.DeleteFunc(partitions, func(p int) bool { return p%3 != 0 })...)
	gathered, err := s.reader.Gather(t.Context(), s.extents)
	require.NoError(t, err)
	gathered.Release()
	require.EqualValues(t, len(s.data), s.bytes.Load())
}

func TestAFetchRefusesAWALObjectOfAnUnknownVersion(t *testing.T) {
	s := newWALObject(t, []int{100})
	s.data[7] = 9
	run := s.plan(0)
	defer run.Release()
	require.ErrorContains(t, run.Load(t.Context()), "this release reads versions up to")
}

func TestPartitionsThatShareGetsGoThroughManyObjectsTogether(t *testing.T) {
	const objects, cacheBytes = 12, 8 << 20
	sizes, _ := thousand(1000)
	s := newCompactedObject(t, cacheBytes, sizes)
	indexOf := func(partition int) (index sequencer.Index) {
		for i := range objects {
			e := s.extents[partition]
			e.Object.Sequence = uint64(i)
			e.Base, e.End = batch.Offset(i), batch.Offset(i+1)
			index.Extents, index.End = index.Extents.Append(e), e.End
		}
		return index
	}
	var runs []*bucket.Run
	for partition := 0; partition < len(sizes); partition += 25 {
		runs = append(runs, s.reader.Plan(indexOf(partition), 0, 1<<20, true))
		runs[len(runs)-1].Expect()
	}
	for _, run := range runs {
		require.NoError(t, run.Load(t.Context()))
		require.NotZero(t, run.Size())
		run.Release()
	}
	require.LessOrEqual(t, s.bytes.Load(), int64(cacheBytes))
}
