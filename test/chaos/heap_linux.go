package main

import (
	"runtime"
	"syscall"
)

// useHugePages asks the kernel to back the next so many bytes of Go's heap with huge pages. A simulation
// hops between thousands of goroutines, and with small pages spends much of its time translating addresses.
// The advice stays with the addresses, which Go uses again once the slice has been collected.
func useHugePages(bytes int) {
	_ = syscall.Madvise(make([]byte, bytes), syscall.MADV_HUGEPAGE) // Without them it is only slower.
	runtime.GC()
}
