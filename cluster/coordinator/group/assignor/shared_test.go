package assignor

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSharedLeavesNoMemberIdleAndNoPartitionUnread(t *testing.T) {
	for count := 1; count <= 9; count++ {
		for partitions := int32(1); partitions <= 9; partitions++ {
			members := slices.Repeat([]Member{{Topics: []Topic{{Partitions: partitions}}}}, count)
			readers, loads := make([]int, partitions), []int(nil)
			for _, share := range Shared(members) {
				require.Equal(t, share, slices.Compact(slices.Clone(share)))
				loads = append(loads, len(share))
				for _, p := range share {
					readers[p.Index]++
				}
			}
			require.Positive(t, slices.Min(loads))
			require.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), 1)
			require.Equal(t, slices.Max(readers), slices.Min(readers))
		}
	}
}
