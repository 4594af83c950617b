package security

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// requireModes checks the permissions of whatever matches a pattern, which something must.
func requireModes(t require.TestingT, pattern string, want fs.FileMode) (paths []string) {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), path)
	}
	return paths
}

func TestOnlyTheOwnerCanReadFilesThatHoldUsersKeys(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set(rig.CompactionInterval, "100"), tarntest.Set("tarn.iceberg.commit.interval.ms", "100"))
	rig.CreateTopic(t, c, rig.Diskless, "state", 1, "iceberg.enable=true")
	rig.ProduceValues(t, rig.Client(t, c), "state", "a")
	copies, raft := filepath.Join(c.StoreDir(), "*", "state"), filepath.Join(c.DataDir(1), "raft")
	usual := filepath.Join(t.TempDir(), "usual") // It shows what the umask leaves.
	require.NoError(t, os.WriteFile(usual, nil, 0o644))
	shared, err := os.Stat(usual)
	require.NoError(t, err)

	var folders, pieces []string
	rig.Eventually(t, func(t *assert.CollectT) {
		folders = append(requireModes(t, copies, 0o700), requireModes(t, raft, 0o700)...)
		pieces = requireModes(t, filepath.Join(copies, "*"), 0o600)
		requireModes(t, filepath.Join(c.StoreDir(), "*", "tables", "*", "*", "metadata", "*"), shared.Mode().Perm())
	})

	// What is found readable by all is closed at the next start, that of another cluster too.
	c.Stop(1)
	stranger := filepath.Join(c.StoreDir(), "another", "state")
	for _, folder := range append(folders, stranger, raft+".before-recovery-1") {
		require.NoError(t, os.MkdirAll(folder, 0o755))
		require.NoError(t, os.Chmod(folder, 0o755))
	}
	strangers := filepath.Join(stranger, filepath.Base(pieces[0]))
	require.NoError(t, os.WriteFile(strangers, nil, 0o644))
	c.Restart(1)
	requireModes(t, copies, 0o700)
	requireModes(t, strangers, 0o600)
	requireModes(t, raft+"*", 0o700)
}
