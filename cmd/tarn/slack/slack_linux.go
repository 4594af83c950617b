package slack

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	kernelDefaultNs, wantedNs = 50_000, 1_000_000
	// keepVariable, set to anything, leaves the slack as it is. It also keeps the program from starting over twice.
	keepVariable = "TARN_KEEP_TIMER_SLACK"
)

func init() {
	if len(os.Args) < 2 || !slices.Contains([]string{"broker", "compactor", "dev"}, os.Args[1]) || os.Getenv(keepVariable) != "" {
		return
	}
	if now, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err != nil || now != kernelDefaultNs {
		return // Whoever started us has chosen one.
	}
	if self, err := os.Executable(); err == nil && unix.Prctl(unix.PR_SET_TIMERSLACK, wantedNs, 0, 0, 0) == nil {
		// Of two settings of a variable the first counts. After a failure the server only runs slower.
		_ = unix.Exec(self, os.Args, append([]string{keepVariable + "=1"}, os.Environ()...))
	}
}
