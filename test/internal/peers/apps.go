package peers

import (
	"context"
	"os/exec"
)

// WithApps adds Kafka Streams, the file connectors, MirrorMaker and ZooKeeper to the class path of
// a command from this package.
func WithApps(cmd *exec.Cmd) *exec.Cmd { return withLibs(cmd, "apps") }

// Burrow prepares a run of Burrow, the lag monitor.
func Burrow(ctx context.Context, args ...string) *exec.Cmd {
	burrow, err := installed("burrow", "usr", "bin", "Burrow")
	return failing(Command(ctx, burrow, args...), err)
}
