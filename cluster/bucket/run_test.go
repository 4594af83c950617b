package bucket_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/storage/packed"
)

// oneObject is a store in which every key names the same bytes.
type oneObject struct {
	object.Store
	data []byte
}

func (o oneObject) Get(_ context.Context, _ string, offset int64, into []byte) error {
	copy(into, o.data[offset:])
	return nil
}

type partition struct {
	reader *bucket.Reader
	store  *faulty.Store
	index  sequencer.Index
	object []byte
}

// newPartition takes row groups with a letter for each offset: r is a batch of one record, R a
// large one, and - a batch that the cleaner has emptied.
func newPartition(t *testing.T, groups string) *partition {
	full, err := batch.Build([]batch.Record{{Value: make([]byte, 100)}}, batch.Options{})
	require.NoError(t, err)
	large, err := batch.Build([]batch.Record{{Value: make([]byte, 2000)}}, batch.Options{})
	require.NoError(t, err)
	empty, err := full.Filter(func(batch.Record) bool { return false })
	require.NoError(t, err)
	w, err := packed.NewWriter(nil)
	require.NoError(t, err)
	p := &partition{}
	for letters := range strings.FieldsSeq(groups) {
		base, group := p.index.End, packed.Group{}
		for _, letter := range letters {
			group.Rows = append(group.Rows, packed.Row{Batch: map[rune]batch.Batch{'r': full, 'R': large, '-': empty}[letter], Base: p.index.End})
			p.index.End++
		}
		group.EpochAt = func(batch.Offset) batch.LeaderEpoch { return 0 }
		span, err := w.Add(group)
		require.NoError(t, err)
		p.index.Extents = p.index.Extents.Append(sequencer.Extent{
			Object: sequencer.Object{Format: packed.Format}, Base: base, End: p.index.End,
			Position: span.Position, Length: span.Length, Checksum: span.Checksum,
		})
	}
	p.object, err = w.Finish()
	require.NoError(t, err)
	p.store = faulty.Wrap(oneObject{data: p.object})
	p.reader = &bucket.Reader{Store: p.store, Cache: object.NewCache(p.store, 1<<20, time.Minute, nil), Timeout: time.Minute}
	return p
}

// fetch lists the batches of one read by their offsets, with a - after an empty one.
func (p *partition) fetch(t *testing.T, offset batch.Offset, maxBytes int) (string, error) {
	run := p.reader.Plan(p.index, offset, maxBytes, true)
	defer run.Release()
	if err := run.Load(t.Context()); err != nil {
		return "", err
	}
	var batches []string
	for rest := run.Bytes(); len(rest) > 0; {
		b, after, err := batch.Next(rest)
		require.NoError(t, err)
		batches, rest = append(batches, fmt.Sprint(b.BaseOffset(), map[bool]string{true: "-"}[b.Count() == 0])), after
	}
	require.Len(t, run.Bytes(), run.Size())
	return strings.ReplaceAll(strings.Join(batches, ","), " ", ""), nil
}

func TestConsumersGetAnEmptyBatchOnlyWhenNothingElseCanMoveThemOn(t *testing.T) {
	for _, c := range []struct {
		groups   string
		offset   batch.Offset
		maxBytes int
		want     string
	}{
		{"r- - -r", 0, 1000, "0,4"},
		{"r- r", 1, 1, "2"},
		{"r- - -- rr", 1, 1, "5"},
		{"r- r", 0, 250, "0"},
		{"r- -", 1, 1000, "2-"},
		{"r- -", 1, 1, "2-"},
		{strings.Repeat("- ", 64) + "r", 0, 1, "64"},
		{strings.Repeat("- ", 65) + "r", 0, 1, "64-"},
	} {
		got, err := newPartition(t, c.groups).fetch(t, c.offset, c.maxBytes)
		require.NoError(t, err)
		require.Equal(t, c.want, got, "%+v", c)
	}
}

func TestPlanningARunCopiesNoExtent(t *testing.T) {
	var index sequencer.Index
	for ; index.End < 5000; index.End++ {
		index.Extents = index.Extents.Append(sequencer.Extent{Length: 100, Base: index.End, End: index.End + 1})
	}
	reader, size := &bucket.Reader{}, 0
	require.LessOrEqual(t, testing.AllocsPerRun(10, func() { size = reader.Plan(index, 0, 1<<20, true).Size() }), 1.0)
	require.Equal(t, 500_000, size)
}

func TestAReadIsFilledHoweverItsBatchesAreGrouped(t *testing.T) {
	for _, groups := range []string{"Rrrrrr", "Rr rrrr", "Rrr r rr", "R r r r r r"} {
		p := newPartition(t, groups)
		one := p.reader.Plan(p.index, 1, 1, true)
		require.NoError(t, one.Load(t.Context()))
		size := one.Size()
		one.Release()
		for i, want := range []string{"1", "1,2", "1,2,3", "1,2,3,4", "1,2,3,4,5"} {
			for _, maxBytes := range []int{(i + 1) * size, (i+2)*size - 1} {
				got, err := p.fetch(t, 1, maxBytes)
				require.NoError(t, err)
				require.Equal(t, want, got, "%d bytes of %q", maxBytes, groups)
			}
		}
	}
}

func TestARowGroupThatIsReadOnceLeavesTheCacheUnlessAConsumerReadsIt(t *testing.T) {
	p := newPartition(t, "rrR")
	readOnce := func(maxBytes int) {
		run := p.reader.Plan(p.index, 0, maxBytes, true)
		defer run.Release()
		run.Once()
		require.NoError(t, run.Load(t.Context()))
	}
	readOnce(1)
	readOnce(1 << 20)
	require.Equal(t, 1, p.store.Calls(), "it stays until its last batch is read")
	_, err := p.fetch(t, 0, 1)
	require.NoError(t, err)
	require.Equal(t, 2, p.store.Calls())
	readOnce(1 << 20)
	readOnce(1 << 20)
	require.Equal(t, 2, p.store.Calls())
}

func TestAReadEndsBeforeDamageAndNeverSkipsIt(t *testing.T) {
	p := newPartition(t, "r- r r")
	p.object[slices.Collect(p.index.Extents.All())[1].Position+20]++
	got, err := p.fetch(t, 0, 1000)
	require.NoError(t, err)
	require.Equal(t, "0", got)
	for _, maxBytes := range []int{1, 1000} {
		for _, offset := range []batch.Offset{1, 2} {
			_, err = p.fetch(t, offset, maxBytes)
			require.ErrorAs(t, err, new(*bucket.DamageError))
		}
	}
	got, err = p.fetch(t, 3, 1000)
	require.NoError(t, err)
	require.Equal(t, "3", got)
}

func TestAConsumerThatIsCatchingUpWaitsOnlyForItsFirstRowGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPartition(t, "rrrrrrrr rrrrrrrr rrrrrrrr")
		p.store.Delay(time.Second)
		for offset := range p.index.End {
			began := time.Now()
			got, err := p.fetch(t, offset, 200)
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(offset), got)
			require.Equal(t, offset == 0, time.Since(began) > 0, "at offset %d", offset)
			if offset == 0 {
				require.Equal(t, 1, p.store.Calls(), "the next row group is still far off")
			}
			time.Sleep(time.Second) // The consumer's own work, on the bubble's clock.
		}
		require.Equal(t, 3, p.store.Calls())
	})
}
