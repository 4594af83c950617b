package peers

import "os/exec"

// LocalTieredStorage is the plugin of Kafka's own tests, which keeps tiered segments in the folder rsm.config.dir.
const LocalTieredStorage = "org.apache.kafka.server.log.remote.storage.LocalTieredStorage"

// WithTieredStorage adds LocalTieredStorage to the class path of a command from this package.
func WithTieredStorage(cmd *exec.Cmd) *exec.Cmd { return withLibs(cmd, "tiering") }
