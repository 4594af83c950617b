package peers

import (
	"context"
	"errors"
	"os"
	"os/exec"
)

// Browser prepares a run of Node.js that can require playwright-core, and finds Chromium in $CHROMIUM.
func Browser(ctx context.Context, args ...string) *exec.Cmd {
	modules, err := installed("playwright", "node_modules")
	chromium, missing := exec.LookPath("chromium")
	cmd := Command(ctx, "node", args...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules, "CHROMIUM="+chromium)
	return failing(cmd, errors.Join(err, missing))
}
