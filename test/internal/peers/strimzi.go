package peers

import (
	"os/exec"
	"path/filepath"
	"slices"
)

// WithQuotaPlugin adds Strimzi's quota plugin to the class path of a command from this package.
func WithQuotaPlugin(cmd *exec.Cmd) *exec.Cmd { return withLibs(cmd, "strimzi") }

func withLibs(cmd *exec.Cmd, peer string) *exec.Cmd {
	libs, err := installed(peer, "libs")
	cmd.Args[slices.Index(cmd.Args, "-cp")+1] += string(filepath.ListSeparator) + filepath.Join(libs, "*")
	return failing(cmd, err)
}
