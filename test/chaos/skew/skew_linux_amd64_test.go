package skew

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheWallClockFollowsTheFile(t *testing.T) {
	const day = 24 * time.Hour
	path := filepath.Join(t.TempDir(), "clock")
	t.Setenv(Variable, path)
	clock, err := Open(path)
	require.NoError(t, err)
	require.False(t, clock.Followed())
	require.NoError(t, Follow())
	require.True(t, clock.Followed())

	began := time.Now()
	for _, offset := range []time.Duration{3 * day, -day, 0} {
		clock.Set(offset)
		require.Equal(t, offset, time.Since(time.Unix(began.Unix(), 0)).Round(day))
		require.Zero(t, time.Since(began).Round(day))
	}
}
