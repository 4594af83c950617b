// Package commands runs the client commands against clusters.
package commands

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cmd/tarn/cli"
	"github.com/tarnlog/tarn/test/tarntest"
)

// patience bounds every wait. It is long because it measures nothing.
const patience = time.Minute

// shell runs command lines against a cluster. Arguments are separated by spaces.
type shell struct {
	t       *testing.T
	servers string
}

func newShell(t *testing.T, options ...tarntest.Option) (shell, *tarntest.Cluster) {
	t.Parallel()
	c := tarntest.Start(t, options...)
	return shell{t, c.Addr()}, c
}

// inBothModes gives a test a topic t, made with the given flags.
func inBothModes(t *testing.T, flags string, test func(t *testing.T, sh shell)) {
	t.Parallel()
	for mode, flag := range map[string]string{"classic": "", "diskless": " --diskless"} {
		t.Run(mode, func(t *testing.T) {
			sh, _ := newShell(t)
			sh.run("topic create t " + flags + flag)
			test(t, sh)
		})
	}
}

func (sh shell) exec(ctx context.Context, line string, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	root, args := &cobra.Command{Use: "tarn", SilenceUsage: true, SilenceErrors: true}, strings.Fields(line)
	config := &cobra.Command{Use: "config"}
	config.AddCommand(cli.ConfigCommands()...)
	root.AddCommand(append(cli.Commands(), config)...)
	if sh.servers != "" {
		args = append(args, "--bootstrap-server", sh.servers)
	}
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(out)
	err := root.ExecuteContext(ctx)
	if ctx.Err() == context.DeadlineExceeded {
		return ctx.Err()
	}
	return err
}

// pipe runs a command that must succeed, and returns what it printed.
func (sh shell) pipe(input, line string) string {
	sh.t.Helper()
	var out bytes.Buffer
	require.NoError(sh.t, sh.exec(sh.t.Context(), line, strings.NewReader(input), &out), line)
	return out.String()
}

func (sh shell) run(line string) string {
	sh.t.Helper()
	return sh.pipe("", line)
}

func (sh shell) decode(line string, into any) {
	sh.t.Helper()
	require.NoError(sh.t, json.Unmarshal([]byte(sh.run(line+" --json")), into))
}

func (sh shell) fails(input, line, cause string) {
	sh.t.Helper()
	require.ErrorContains(sh.t, sh.exec(sh.t.Context(), line, strings.NewReader(input), io.Discard), cause, line)
}

func (sh shell) file(content string) string {
	path := filepath.Join(sh.t.TempDir(), "file")
	require.NoError(sh.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// job is a command that runs in the background.
type job struct {
	t         *testing.T
	interrupt context.CancelFunc
	done      chan error

	mu  sync.Mutex
	out bytes.Buffer
}

func (sh shell) start(line string, in io.Reader) *job {
	ctx, interrupt := context.WithCancel(sh.t.Context())
	j := &job{t: sh.t, interrupt: interrupt, done: make(chan error, 1)}
	go func() { j.done <- sh.exec(ctx, line, in, j) }()
	return j
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.out.Write(p)
}

func (j *job) printed() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.out.String()
}

func (j *job) await(output string) {
	j.t.Helper()
	require.Eventually(j.t, func() bool { return j.printed() == output }, patience, 10*time.Millisecond)
}
