package peers

import (
	"context"
	"os/exec"
)

// WithApps adds Kafka Streams, the file connectors, MirrorMaker and ZooKeeper to the class path of
// a command from this package.
func WithApps(cmd *exec.Cmd) *exec.Cmd { return withLibs(cmd, "apps") }

// MirrorMaker prepares a run of MirrorMaker 2, with the JVM options and the log level that
// connect-mirror-maker.sh gives by default.
func MirrorMaker(ctx context.Context, propertiesPath string) *exec.Cmd {
	const main = "org.apache.kafka.connect.mirror.MirrorMaker"
	return WithApps(java(ctx, stockOptions("-Xms256M", "-Xmx2G"), "INFO", main, []string{propertiesPath}))
}

// Burrow prepares a run of Burrow, the lag monitor.
func Burrow(ctx context.Context, args ...string) *exec.Cmd {
	burrow, err := installed("burrow", "usr", "bin", "Burrow")
	return failing(Command(ctx, burrow, args...), err)
}
