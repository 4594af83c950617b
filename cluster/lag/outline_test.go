package lag_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestAnOffloadedPartitionsOutlineHasEachOffsetOnce(t *testing.T) {
	index := sequencer.Index{End: 30}
	for base := batch.Offset(0); base < 30; base += 10 {
		index.Extents = index.Extents.Append(sequencer.Extent{Base: base, End: base + 10, Length: 100, FirstTimestamp: 1, MaxTimestamp: 2})
	}
	log := lag.Outline{
		Start: 12, End: 50,
		Units: []lag.Unit{
			{Base: 15, End: 20, Bytes: 50, FirstMs: 1, LatestMs: 2},
			{Base: 20, End: 40, Bytes: 200, FirstMs: 1, LatestMs: 8},
			{Base: 40, End: 50, Bytes: 100, FirstMs: 8, LatestMs: 9},
		},
		// A marker lies at the body's end.
		Marks: []lag.Mark{{Offset: 35, Ms: 7}, {Offset: 30, Ms: batch.NoTimestamp, SkipTo: 31}, {Offset: 31, Ms: 5}},
	}
	for uploading, bodyEnd := range map[bool]batch.Offset{true: math.MaxInt64, false: 30} {
		require.Equal(t, lag.Outline{Start: 12, End: 50, BodyEnd: bodyEnd, Units: []lag.Unit{
			{Base: 10, End: 20, Bytes: 100, FirstMs: 1, LatestMs: 2},
			{Base: 20, End: 30, Bytes: 100, FirstMs: 1, LatestMs: 2},
			{Base: 30, End: 40, Bytes: 100, FirstMs: 5, LatestMs: 8, Divisible: uploading},
			{Base: 40, End: 50, Bytes: 100, FirstMs: 8, LatestMs: 9, Divisible: uploading},
		}}, lag.OutlineTiers(index, log, uploading))
	}
}
