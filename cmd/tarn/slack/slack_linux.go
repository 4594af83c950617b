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

// Loosen starts the program over with more slack, if its command is a server. Call it first in main.
func Loosen() {
	if len(os.Args) < 2 || !slices.Contains([]string{"broker", "compactor", "dev"}, os.Args[1]) || os.Getenv(keepVariable) != "" {
		return
	}
	if now, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err != nil || now != kernelDefaultNs {
		return // Whoever started us has chosen one.
	}
	var files unix.Rlimit
	self, err := os.Executable()
	if err != nil || unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil || unix.Prctl(unix.PR_SET_TIMERSLACK, wantedNs, 0, 0, 0) != nil {
		return
	}
	// Of two settings of a variable the first counts.
	_ = unix.Exec(self, os.Args, append([]string{keepVariable + "=1"}, os.Environ()...))
	// It failed, so the server runs slower. But it has undone the runtime's raising of this limit.
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &files)
}
