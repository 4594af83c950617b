package state

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestARecoveryTakesTheChainOfUploadsThatReachesFurthest(t *testing.T) {
	type span struct {
		base, end, start batch.Offset
		epoch            batch.LeaderEpoch
	}
	for name, each := range map[string]struct{ found, want []span }{
		"an attempt that failed is longer": {
			found: []span{{10, 17, 0, 1}, {10, 15, 0, 1}, {15, 20, 0, 1}},
			want:  []span{{10, 15, 0, 1}, {15, 20, 0, 1}},
		},
		"an object landed behind one that did not": {
			found: []span{{10, 15, 0, 1}, {20, 25, 0, 1}},
			want:  []span{{10, 15, 0, 1}},
		},
		"a later leader has other records": {
			found: []span{{10, 30, 0, 1}, {10, 15, 0, 2}, {15, 40, 0, 1}},
			want:  []span{{10, 15, 0, 2}},
		},
		"records were deleted before they were uploaded": {
			found: []span{{10, 15, 0, 1}, {20, 25, 20, 1}, {25, 30, 20, 1}},
			want:  []span{{20, 25, 20, 1}, {25, 30, 20, 1}},
		},
		"none continues the body": {found: []span{{12, 15, 0, 1}}},
	} {
		var ranges []uploadedRange
		for _, s := range each.found {
			ranges = append(ranges, uploadedRange{new(sequencer.Upload), sequencer.Uploaded{
				Leader: sequencer.Leader{Epoch: s.epoch}, Extent: sequencer.Extent{Base: s.base, End: s.end}, Start: s.start,
			}})
		}
		var got []span
		for _, r := range longestChain(ranges, 10) {
			got = append(got, span{r.Extent.Base, r.Extent.End, r.Start, r.Leader.Epoch})
		}
		require.Equal(t, each.want, got, name)
	}
}
