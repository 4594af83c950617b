//go:build compat

package release

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
)

// The page's nodes take ports 9191-9193, 9291-9293, 9391-9393 and 9491-9493.
func TestTheSecureClusterWorksAsWritten(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(read(t, "docs/guides/security.md"), "\n## A secure cluster\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(section, -1)
	require.Len(t, blocks, 4)
	prepare, properties, nodes, use := blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1]

	ctx, dir := patient(t), t.TempDir()
	path := filepath.Dir(tarnBinary(t)) + ":" + os.Getenv("PATH")
	shell := func(script string) *exec.Cmd {
		cmd := peers.Command(ctx, "bash", "-euo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + path}
		return cmd
	}
	saved := func(name string) string { return strings.TrimSpace(output(t, shell("cat "+name))) }

	output(t, shell(prepare))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "server.properties"), []byte(properties), 0o600))
	for line := range strings.Lines(nodes) {
		node := shell("exec env " + line)
		node.Stderr = t.Output()
		require.NoError(t, node.Start())
		defer func() {
			_ = node.Process.Signal(syscall.SIGINT)
			assert.NoError(t, node.Wait())
		}()
	}
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM([]byte(saved("ca.pem"))))
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}}
	status := func(t require.TestingT, url string) int {
		response, err := browser.Get(url)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	for n := 1; n <= 3; n++ {
		eventually(t, func(t *assert.CollectT) {
			require.Equal(t, http.StatusOK, status(t, fmt.Sprintf("https://localhost:949%d/readyz", n)))
		})
	}

	require.Regexp(t, `(?is)\nhello\n.*authoriz.*\nalice may not\n$`, output(t, shell(use)))
	require.Equal(t, http.StatusUnauthorized, status(t, "https://localhost:9491"))
	require.Equal(t, http.StatusOK, status(t, "https://alice:"+saved("secrets/alice")+"@localhost:9491"))
}
