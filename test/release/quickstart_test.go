//go:build compat

package release

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// patience bounds every wait. It is long because it measures nothing.
const patience = 2 * time.Minute

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 100*time.Millisecond)
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(filepath.Join("../..", path))
	require.NoError(t, err)
	return string(content)
}

func tarnBinary(t *testing.T) string {
	binary, err := peers.Tarn(t.Context())
	require.NoError(t, err)
	return binary
}

func output(t require.TestingT, cmd *exec.Cmd) string {
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, printed)
	return string(printed)
}

// queryTable pastes the SQL that ends a topic's description into DuckDB, and then a query.
func queryTable(ctx context.Context, t require.TestingT, description, query string, env ...string) string {
	_, sql, found := strings.Cut(description, "-- In DuckDB:")
	require.True(t, found, description)
	cmd := peers.Lakehouse(ctx, "-B", "../demo/duckdb_shell.py")
	cmd.Env, cmd.Stdin = append(env, "HOME="+os.TempDir(), "AWS_EC2_METADATA_DISABLED=true"), strings.NewReader(sql+query)
	return output(t, cmd)
}

func TestTheQuickStartWorksAsWritten(t *testing.T) {
	t.Parallel()
	followQuickStart(t, tarnBinary(t))
}

// followQuickStart runs the README's commands in an empty folder, so it needs ports 9092 and 8080.
// The first block is the broker, and the others are typed in another terminal.
func followQuickStart(t *testing.T, binary string) {
	_, section, _ := strings.Cut(read(t, "README.md"), "\n## Quick start\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	require.Len(t, blocks, 4)
	ctx, dir := patient(t), t.TempDir()
	shell := func(script string) *exec.Cmd {
		cmd := peers.Command(ctx, "bash", "-euo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}
		return cmd
	}

	broker := shell("exec " + blocks[0][1])
	welcome, err := broker.StdoutPipe()
	require.NoError(t, err)
	broker.Stderr = t.Output()
	require.NoError(t, broker.Start())
	defer func() {
		_ = broker.Process.Signal(syscall.SIGINT)
		assert.NoError(t, broker.Wait())
	}()
	require.True(t, printsLine(welcome, "Tarn is ready."))

	require.Contains(t, output(t, shell(blocks[1][1])), "\nhello\n")
	require.Contains(t, output(t, shell(blocks[2][1])), "Created classic topic sales")
	eventually(t, func(t *assert.CollectT) {
		require.Contains(t, queryTable(ctx, t, output(t, shell("tarn topic describe sales")), ""), "kettle")
	})

	output(t, shell(blocks[3][1]))
	eventually(t, func(t *assert.CollectT) {
		require.Regexp(t, `Mode +(classic|tiered)`, output(t, shell("tarn topic describe orders")))
	})
	require.Equal(t, "hello\n", output(t, shell("tarn consume orders --from-beginning --max-messages 1 2>/dev/null")))
}

func printsLine(r io.Reader, line string) bool {
	for lines := bufio.NewScanner(r); lines.Scan(); {
		if lines.Text() == line {
			return true
		}
	}
	return false
}
