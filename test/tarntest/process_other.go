//go:build !linux

package tarntest

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }

func awaitStopped(int) error { return nil }
