//go:build compat

// Package stores tests the back ends for Google's and Azure's stores against their emulators.
package stores

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/emulator"
	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func launch(t *testing.T, kind emulator.Kind) *emulator.Server {
	server, err := kind.Launch(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

func onBoth(t *testing.T, test func(*testing.T, *emulator.Server)) {
	for _, kind := range []emulator.Kind{emulator.GCS, emulator.Azure} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			test(t, launch(t, kind))
		})
	}
}
