package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// The harness is built apart, as it needs a build tag. That also keeps the race detector out of it, under
// which these seeds would take minutes.
func TestASimulatedClusterKeepsItsPromisesThroughAFewSeeds(t *testing.T) {
	harness := filepath.Join(t.TempDir(), "chaos")
	build := exec.CommandContext(t.Context(), "go", "build", "-tags", "synctests", "-ldflags=-w", "-o", harness, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)

	output, err = exec.CommandContext(t.Context(), harness,
		"--simulate", "--seed", "1", "--seeds", "2", "--duration", "2m", "--shrink", "0").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "2 of 2 seeds passed")
}
