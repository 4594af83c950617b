package sequencer

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

func TestExtentsActLikeASliceAndOldListsNeverChange(t *testing.T) {
	type version struct {
		list Extents
		want []Extent
	}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var now version
		var versions []version
		var end batch.Offset
		for step := range 100 {
			now.want = slices.Clone(now.want)
			switch roll := random.IntN(10); {
			case roll < 4 || len(now.want) == 0:
				for range random.IntN(3 * pieceExtents) {
					e := Extent{Base: end, End: end + 1 + batch.Offset(random.IntN(3))}
					now.list, now.want, end = now.list.Append(e), append(now.want, e), e.End
				}
			case roll < 9:
				from := random.IntN(len(now.want))
				to := min(from+1+random.IntN(1<<random.IntN(10)), len(now.want))
				with := Extent{Base: now.want[from].Base, End: now.want[to-1].End, Length: uint32(step)}
				require.Equal(t, now.want[from:to], now.list.Between(with.Base, with.End))
				now.list, now.want = now.list.replace(now.want[from].End-1, with), slices.Replace(now.want, from, to, with)
			default:
				last := min(random.IntN(2*len(now.want)), len(now.want)-1)
				now.list, now.want = now.list.From(now.want[last].End).detached(), now.want[last+1:]
			}
			versions = append(versions, now)
		}
		for step, v := range versions {
			first, second := batch.Offset(random.Int64N(int64(end))), batch.Offset(random.Int64N(int64(end)))
			rest := slices.DeleteFunc(slices.Clone(v.want), func(e Extent) bool { return e.End <= max(first, second) })
			backward := slices.Collect(v.list.Backward())
			slices.Reverse(backward)
			require.True(t, slices.Equal(v.want, slices.Collect(v.list.All())), "seed %d, step %d", seed, step)
			require.True(t, slices.Equal(v.want, backward), "seed %d, step %d", seed, step)
			require.True(t, slices.Equal(rest, slices.Collect(v.list.From(first).From(second).All())), "seed %d, step %d", seed, step)
			count := random.IntN(1 << random.IntN(10))
			require.True(t, slices.Equal(rest[:min(count, len(rest))], v.list.From(max(first, second)).Take(count)), "seed %d, step %d", seed, step)
			require.Equal(t, len(v.want), v.list.Len())
		}
	}
}

func TestSwapsLeaveFullPiecesAndShareThem(t *testing.T) {
	const swaps, batches = 10 * pieceExtents, 50
	var list Extents
	for offset := range batch.Offset(swaps * batches) {
		list = list.Append(Extent{Base: offset, End: offset + 1})
	}
	for i := range batch.Offset(swaps) {
		old := list
		if list = list.replace(i*batches, Extent{Base: i * batches, End: (i + 1) * batches}); i > 2*pieceExtents {
			require.Same(t, &old.body[0][0], &list.body[0][0])
		}
	}
	require.Equal(t, swaps, list.Len())
	require.Len(t, list.newSpine(), swaps/pieceExtents)
}
