package quorum

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyItsOwnerCanEnterARaftFolder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ existing, private []string }{
		"new": {private: []string{"raft"}},
		"left open": {
			existing: []string{"raft", "raft.before-recovery-1"},
			private:  []string{"raft", "raft.before-recovery-1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			parent := t.TempDir()
			const replica = "raft.events-0"
			for _, folder := range append(c.existing, replica) {
				require.NoError(t, os.Mkdir(filepath.Join(parent, folder), 0o755))
				require.NoError(t, os.Chmod(filepath.Join(parent, folder), 0o755))
			}
			s, err := openOffline(filepath.Join(parent, "raft"))
			require.NoError(t, err)
			require.NoError(t, s.close())

			modeOf := func(folder string) string {
				info, err := os.Stat(filepath.Join(parent, folder))
				require.NoError(t, err)
				return info.Mode().Perm().String()
			}
			for _, folder := range c.private {
				require.Equal(t, "-rwx------", modeOf(folder), folder)
			}
			require.Equal(t, "-rwxr-xr-x", modeOf(replica))
		})
	}
}
