//go:build upgrade

package upgrade

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// requireRefusal starts a binary that is too old for the cluster's format on a node's disk. It must
// stop by itself, say why, and leave all but the excepted files and folders as they were.
func (c *cluster) requireRefusal(id int, old build, format metadata.Format, except ...string) {
	c.Stop(id)
	before := c.hashFiles(id, except)
	args := []string{"broker"}
	for key, value := range c.Settings(id) {
		args = append(args, "--set", key+"="+value)
	}
	cmd := exec.CommandContext(c.patient(), old.path, args...)
	output, err := cmd.CombinedOutput()
	require.Error(c.t, err, "%s", output)
	require.Equal(c.t, 1, cmd.ProcessState.ExitCode(), "%s", output)
	require.Regexp(c.t, fmt.Sprintf(`format( version)? %d\b`, format), string(output))
	require.NotContains(c.t, string(output), "serving")
	require.Equal(c.t, before, c.hashFiles(id, except), "%s", output)
}

func (c *cluster) hashFiles(id int, except []string) map[string]string {
	disk, hashes := os.DirFS(c.DataDir(id)), map[string]string{}
	require.NoError(c.t, fs.WalkDir(disk, ".", func(name string, entry fs.DirEntry, err error) error {
		excepted := slices.ContainsFunc(except, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if err != nil || entry.IsDir() || excepted {
			return err
		}
		content, err := fs.ReadFile(disk, name)
		hashes[name] = fmt.Sprintf("%x", sha256.Sum256(content))
		return err
	}))
	require.NotEmpty(c.t, hashes)
	return hashes
}

// awaitSnapshot waits until a node has finished a snapshot that it began after the call.
func (c *cluster) awaitSnapshot(id int) {
	const taken = "tarn_raft_snapshots_total"
	goal := c.gauge(c.t, id, taken) + 2
	c.eventually(func(t *assert.CollectT) { require.GreaterOrEqual(t, c.gauge(t, id, taken), goal) })
}
