package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyMemoryWithoutPointersLowersTheAllowanceForGarbage(t *testing.T) {
	const mib = 1 << 20
	require.Equal(t, 100, gcPercent(0, 0))
	require.Equal(t, 100, gcPercent(40*mib, 5*mib))
	require.Equal(t, 100, gcPercent(1000*mib, 600*mib))
	require.Equal(t, 16, gcPercent(300*mib, 10*mib))
	require.Equal(t, 10, gcPercent(8000*mib, 10*mib))
}
