package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestADeployedNodeDoesNotStartAfreshInTheTemporaryFolder(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(file, []byte("num.partitions=3\n"), 0o600))
	for name, c := range map[string]struct {
		sources          settings.Sources
		hasData, refused bool
	}{
		"a file":                  {sources: settings.Sources{File: file}, refused: true},
		"variables":               {sources: settings.Sources{Env: []string{"KAFKA_NODE_ID=1"}}, refused: true},
		"its data is there":       {sources: settings.Sources{File: file}, hasData: true},
		"the default written out": {sources: settings.Sources{File: file, Flags: []string{"log.dir=/tmp/kafka-logs"}}},
		"a trial":                 {sources: settings.Sources{Flags: []string{"num.partitions=3"}}},
	} {
		t.Run(name, func(t *testing.T) {
			values, _, err := settings.Load(c.sources)
			require.NoError(t, err)
			self, dir := values.Node(), filepath.Join(t.TempDir(), "kafka-logs")
			self.LogDirs, self.MetadataDir = []string{dir}, dir // The real default is shared with other programs.
			if c.hasData {
				require.NoError(t, os.MkdirAll(filepath.Join(dir, raftFolder), 0o700))
			}
			claimed, err := claimDisks(self, zerolog.Nop())
			require.NoError(t, claimed.release())
			if c.refused {
				require.ErrorContains(t, err, "log.dirs is not set")
				require.NoDirExists(t, dir)
			} else {
				require.NoError(t, err)
			}
		})
	}
}
