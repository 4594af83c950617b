package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/tablestate"
)

func TestAReasonCannotBreakALineOrSteerTheTerminal(t *testing.T) {
	var printed strings.Builder
	state := tablestate.State{DeadLetters: new(int64(1)), RestValues: new(int64), DeadLetterReason: "é\x1b[2J\n\t\u202e."}
	(&tableDescription{State: state}).printLetters(&printed)
	require.Contains(t, printed.String(), "Latest reason\t"+`"é\x1b[2J\n\t\u202e."`+"\n")
}
