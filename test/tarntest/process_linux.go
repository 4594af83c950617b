package tarntest

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent keeps a node from outliving a test that panics or times out.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// awaitStopped waits for a child that was sent SIGSTOP. On a busy machine its threads run on for a while.
func awaitStopped(pid int) error {
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
