//go:build compat && dist

package release

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

func TestTheShippedArchiveRunsTheQuickStart(t *testing.T) {
	check := peers.Command(t.Context(), "shasum", "--check", "SHA256SUMS")
	check.Dir = "../../.dist"
	output(t, check)

	archives, _ := filepath.Glob("../../.dist/tarn-*-" + runtime.GOOS + "-" + runtime.GOARCH + ".tar.gz")
	require.Len(t, archives, 1, "run make dist")
	dir, name := t.TempDir(), strings.TrimSuffix(filepath.Base(archives[0]), ".tar.gz")
	output(t, peers.Command(t.Context(), "tar", "-xzf", archives[0], "-C", dir))
	binary := filepath.Join(dir, name, "tarn")
	version := strings.Fields(output(t, peers.Command(t.Context(), binary, "version")))[1]
	require.Contains(t, name, "-"+version+"-")
	followQuickStart(t, binary)
}

func TestTheShippedSourceInstallsAndRunsTheQuickStart(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	output(t, peers.Command(t.Context(), "git", "clone", "--quiet", "../..", clone))
	install := peers.Command(t.Context(), "go", "install", "./cmd/tarn")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	output(t, install)
	followQuickStart(t, filepath.Join(bin, "tarn"))
}
