package commands

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/tarntest"
)

func TestTheShellIsOfferedTheTopicsThatBeginAsTyped(t *testing.T) {
	sh, c := newShell(t)
	for _, topic := range []string{"orders", "order-lines", "clicks"} {
		sh.run("topic create " + topic)
	}
	offered := func(command, server, typed string) []string {
		answer := shell{t: t}.run(cobra.ShellCompRequestCmd + " " + command + " --bootstrap-server " + server + " " + typed)
		names, _, _ := strings.Cut(answer, ":")
		return strings.Fields(names)
	}
	for _, command := range []string{"produce", "consume", "topic describe", "topic alter", "topic delete", "table retry"} {
		require.Equal(t, []string{"order-lines", "orders"}, offered(command, c.Addr(), "or"), command)
	}
	for _, command := range []string{"consume", "lag"} {
		require.Equal(t, []string{"clicks"}, offered(command, c.Addr(), "--topic c"), command)
	}
	require.Empty(t, offered("lag", c.Addr(), "or"))
	require.Empty(t, offered("consume", tarntest.FreeAddr(t), "or"))
}
