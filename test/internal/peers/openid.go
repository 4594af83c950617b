package peers

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// OpenIDProvider prepares a run of oauth2-mock-server on a port of loopback. openid/provider.js says what it serves.
func OpenIDProvider(ctx context.Context, port string) *exec.Cmd {
	modules, err := installed("openid", "node_modules")
	script := filepath.Join(modules, "..", "..", "..", "test", "internal", "peers", "openid", "provider.js")
	cmd := Command(ctx, "node", script, port)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	return failing(cmd, err)
}
