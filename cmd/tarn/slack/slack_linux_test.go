package slack

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// TestMain stands in for the program when it is given a command, and prints what it is running with.
func TestMain(m *testing.M) {
	Loosen()
	if len(os.Args) == 3 && os.Args[2] == "--report" {
		now, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		fmt.Print(os.Getpid(), " ", now, " ", os.Getenv("INHERITED"))
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func TestOnlyAServerThatWasLeftTheDefaultGetsMoreSlack(t *testing.T) {
	runtime.LockOSThread() // A child gets this thread's slack. The thread ends with the test.
	for _, test := range []struct {
		command, keep string
		given, want   int
	}{
		{"broker", "", kernelDefaultNs, wantedNs},
		{"dev", "", kernelDefaultNs, wantedNs},
		{"produce", "", kernelDefaultNs, kernelDefaultNs},
		{"broker", "1", kernelDefaultNs, kernelDefaultNs},
		{"broker", "", 7000, 7000},
	} {
		require.NoError(t, unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(test.given), 0, 0, 0))
		cmd := exec.CommandContext(t.Context(), os.Args[0], test.command, "--report")
		cmd.Env = append(os.Environ(), keepVariable+"="+test.keep, "INHERITED=yes")
		output, err := cmd.Output()
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(cmd.Process.Pid, " ", test.want, " yes"), string(output), "%+v", test)
	}
}
