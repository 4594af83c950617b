package quota

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSharesOfDescriptorsAddUpToTheLimit(t *testing.T) {
	for _, limit := range []int{64, 256, 1000, 1024, 4096, 65_535, 1 << 20, 1<<31 - 1} {
		shares := ShareDescriptors(limit)
		require.Equal(t, limit, 2*shares.Connections+shares.Logs+shares.HTTP+shares.Syncs+shares.Rest)
		require.GreaterOrEqual(t, shares.Logs, limit/8)
		require.Positive(t, min(shares.Connections, shares.HTTP, shares.Syncs, shares.Rest))
	}
}
