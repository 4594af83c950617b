//go:build !linux

package peers

import "os/exec"

// dieWithParent needs Linux. Elsewhere only its context ends a peer.
func dieWithParent(*exec.Cmd) {}
