//go:build compat

package demo

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// shell runs make on a folder and ports of its own.
type shell struct {
	t         *testing.T
	dir       string
	addresses []string // MinIO's, then the brokers'.
	env       []string
}

func newShell(t *testing.T) *shell {
	binary, err := peers.Tarn(t.Context())
	require.NoError(t, err)
	s := &shell{t: t, dir: filepath.Join(t.TempDir(), "the demo")}
	var ports []string
	for range 10 {
		address := tarntest.FreeAddr(t)
		_, port, _ := strings.Cut(address, ":")
		s.addresses, ports = append(s.addresses, address), append(ports, port)
	}
	s.env = append(os.Environ(), "MAKEFLAGS=", "TARN_BINARY="+binary, "DEMO_DIR="+s.dir, "DEMO_PORTS="+strings.Join(ports, " "))
	t.Cleanup(func() { _, _ = s.make("destroy") })
	return s
}

func (s *shell) make(target string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	cmd := peers.Command(ctx, "make", "--directory=../..", "--old-file=build", target)
	cmd.Env, cmd.WaitDelay = s.env, time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (s *shell) succeeds(target string) string {
	s.t.Helper()
	output, err := s.make(target)
	require.NoError(s.t, err, output)
	s.t.Log(output)
	return output
}

func (s *shell) fails(target, saying string) {
	s.t.Helper()
	output, err := s.make(target)
	require.Error(s.t, err, output)
	require.Contains(s.t, output, saying)
}

func (s *shell) requireNothingLeft() {
	s.t.Helper()
	require.NoDirExists(s.t, s.dir)
	for _, address := range s.addresses {
		listener, err := net.Listen("tcp", address)
		require.NoError(s.t, err)
		listener.Close()
	}
}

func TestTheDemoRunsOnMinIOAndLeavesNothingBehind(t *testing.T) {
	s := newShell(t)
	s.fails("demo", "make up")
	s.succeeds("up")
	s.fails("up", "make destroy")
	s.fails("demo", "make create-topic")
	s.succeeds("create-topic")
	for range 2 {
		assert.Contains(t, s.succeeds("demo"), "All 3000 records came back")
	}

	objects, _ := filepath.Glob(filepath.Join(s.dir, "minio", "tarn", "*"))
	assert.NotEmpty(t, objects)
	replicas, _ := filepath.Glob(filepath.Join(s.dir, "broker-*", "demo-*"))
	assert.Empty(t, replicas)

	s.succeeds("destroy")
	s.requireNothingLeft()
	s.succeeds("destroy")
}

func TestTheLakehouseDemoGoesFromAProducerToDuckDBAndLeavesNothingBehind(t *testing.T) {
	s := newShell(t)
	assert.Contains(t, s.succeeds("lakehouse-demo"), "DuckDB found all 3000 orders")
	s.requireNothingLeft()
}

func TestAFailedStartSaysWhyAndStopsWhatItStarted(t *testing.T) {
	s := newShell(t)
	taken, err := net.Listen("tcp", s.addresses[2])
	require.NoError(t, err)
	defer taken.Close()
	s.fails("up", s.addresses[2]+" is already in use")
	taken.Close()
	s.requireNothingLeft()
}

func TestDestroyLeavesAnyOtherFolderAlone(t *testing.T) {
	s := newShell(t)
	require.NoError(t, os.Mkdir(s.dir, 0o755))
	s.fails("destroy", "left alone")
	assert.DirExists(t, s.dir)
}
