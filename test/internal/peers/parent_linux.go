package peers

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no peer behind when a test binary panics or times out.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
